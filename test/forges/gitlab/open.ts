import { gitlab } from "../../../src/forges/gitlab/forge.ts";
import { commitMerge } from "../../support/forges/gitlab/merge-requests.ts";
import { createPipeline, setJob } from "../../support/forges/gitlab/pipelines.ts";
import { connect, pullWithoutLandfall } from "../connect.ts";

/** A merge request in a new project with these settings, and ways to give it pipelines and statuses. */
export async function openRequest(server, settings = {}, options = {}) {
  const { instance } = server;
  const forge = connect(gitlab, server.env);
  const opened = await pullWithoutLandfall(server, forge, options);
  const { pull, ref } = opened;
  const request = server.mergeRequest(pull);
  Object.assign(request.project.settings, settings);

  /** `jobs` has each job's status, by its name. */
  function withJobs(pipeline, jobs) {
    for (const [name, status] of Object.entries(jobs))
      setJob(instance, pipeline, { name, status, author: instance.users.author });
    return pipeline;
  }

  return {
    ...opened,
    forge,
    request,
    withJobs,
    project: request.project,
    status: (state, name = "atlantis/apply") =>
      forge.setStatus(ref, {
        commit: pull.head(),
        branch: pull.branch,
        name,
        state,
        description: state,
        url: "http://127.0.0.1/jobs/1",
      }),
    branchPipeline: (jobs, fields = {}) =>
      withJobs(
        createPipeline(instance, request.source, { sha: pull.head(), ref: pull.branch, ...fields }),
        jobs,
      ),
    async mergedResultsPipeline(jobs, fields = {}) {
      const where = {
        sha: await commitMerge(request),
        sourceSha: pull.head(),
        ref: "refs/merge-requests/1/merge",
      };
      return withJobs(createPipeline(instance, request.project, { ...where, ...fields }), jobs);
    },
  };
}

export const jobsOf = ({ jobs }) => Object.fromEntries(jobs.map(({ name, status }) => [name, status]));
