// Statuses are jobs of a pipeline, with a state machine.
import { Router } from "express";
import { z } from "zod";
import { git } from "../../../../scripts/lib/git.ts";
import {
  accessLevel,
  findProject,
  findRequest,
  found,
  projectRoute,
  Refusal,
  requestRoute,
  sendPage,
  validated,
} from "./http.ts";
import type { Instance, Job, MergeRequest, Pipeline, Project, User } from "./model.ts";

const short = z.string().max(255);
const statusBody = z.object({
  state: z.enum(["pending", "running", "success", "failed", "canceled", "skipped"]),
  name: short.default("default"),
  ref: short.optional(),
  description: short.optional(),
  target_url: z.url().max(255).optional(),
  pipeline_id: z.int().optional(),
});

export const isActive = ({ status }: Job) => ["created", "pending", "running"].includes(status);

export const isOfTrain = ({ ref }: Pipeline) => ref.endsWith("/train");

export function pipelineStatus({ jobs, statusWithoutJobs }: Pipeline): string {
  if (jobs.length === 0) return statusWithoutJobs ?? "created";
  if (
    jobs.every(({ status, allow_failure }) => status === "skipped" || (allow_failure && status === "manual"))
  )
    return "skipped";
  if (jobs.some(isActive)) return "running";
  const counted = jobs.filter(({ allow_failure }) => !allow_failure);
  if (counted.some(({ status }) => status === "manual")) return "manual";
  return counted.some(({ status }) => status === "failed" || status === "canceled") ? "failed" : "success";
}

export function pipelineJson(pipeline: Pipeline): object {
  const { id, project_id, sha, ref, source } = pipeline;
  return { id, project_id, sha, ref, source, status: pipelineStatus(pipeline) };
}

export function pipelineOfHead({ headPipeline, sha }: MergeRequest): Pipeline | undefined {
  return headPipeline && headOf(headPipeline) === sha ? headPipeline : undefined;
}

const headOf = ({ sourceSha, sha }: Pipeline) => sourceSha ?? sha;
const allRequests = ({ projects }: Instance) => projects.flatMap(({ requests }) => requests);

/** A merge request's own pipelines come before its branch's, and then the newest comes first. */
function inOrder({ pipelines }: MergeRequest): Pipeline[] {
  const isOwn = ({ source }: Pipeline) => source === "merge_request_event";
  return [...pipelines.filter(isOwn), ...pipelines.filter((pipeline) => !isOwn(pipeline))];
}

/** The merge requests that it belongs to then choose their head pipeline again. */
export function createPipeline(
  instance: Instance,
  project: Project,
  fields: Pick<Pipeline, "sha" | "ref" | "sourceSha"> & Partial<Pipeline>,
): Pipeline {
  const source = fields.ref.startsWith("refs/") ? "merge_request_event" : "push";
  const pipeline: Pipeline = { source, ...fields, id: instance.nextId(), project_id: project.id, jobs: [] };
  project.pipelines.unshift(pipeline);
  for (const request of allRequests(instance)) {
    const isOfBranch = request.source === project && request.sourceBranch === fields.ref;
    const isOfRequest =
      request.project === project &&
      pipeline.source === "merge_request_event" &&
      fields.ref.startsWith(`refs/merge-requests/${request.iid}/`);
    if (!isOfBranch && !isOfRequest) continue;
    request.pipelines.unshift(pipeline);
    request.headPipeline = inOrder(request).find((it) => headOf(it) === request.sha) ?? request.headPipeline;
  }
  return pipeline;
}

export function setJob(instance: Instance, pipeline: Pipeline, fields: Omit<Job, "id">): Job {
  const job = { ...fields, id: instance.nextId() };
  pipeline.jobs = [...pipeline.jobs.filter(({ name }) => name !== job.name), job];
  return job;
}

async function parentsOf(project: Project, sha: unknown): Promise<string[]> {
  const isHash = /^[0-9a-f]{40}$/.test(String(sha));
  const parents = isHash ? git(project.gitDir, "log", "-1", "--format=%P", String(sha)) : undefined;
  return found(await parents?.catch(() => undefined), "Commit").split(" ");
}

function checkTransition(pipeline: Pipeline, author: User, name: string, state: string): void {
  const open = pipeline.jobs.find((job) => job.name === name && job.author === author && isActive(job));
  if (!open || (state !== "pending" && !(state === "running" && open.status === "running"))) return;
  const event = state === "pending" ? "enqueue" : "run";
  throw new Refusal(400, `Cannot transition status via :${event} from :${open.status}`);
}

export function pipelineRoutes(instance: Instance): Router {
  const commitRoute = `${projectRoute}/repository/commits/:sha`;
  return Router()
    .get(`${requestRoute}/pipelines`, (request, response) => {
      const target = findRequest(instance, request);
      const seesSource = accessLevel(instance, target.source, instance.users.bot) > 0;
      const visible = inOrder(target).filter(
        ({ project_id }) => seesSource || project_id === target.project.id,
      );
      sendPage(request, response, visible.map(pipelineJson));
    })
    .get(commitRoute, async ({ params }, response) => {
      response.json({
        id: params.sha,
        parent_ids: await parentsOf(findProject(instance, params.id), params.sha),
      });
    })
    .get(`${commitRoute}/statuses`, async (request, response) => {
      const { params, query } = request;
      const project = findProject(instance, params.id);
      await parentsOf(project, params.sha);
      const statuses = project.pipelines
        .filter(({ sha }) => sha === params.sha)
        .flatMap(({ id, sha, ref, jobs }) =>
          jobs.map((job) => ({
            allow_failure: false,
            ...job,
            pipeline_id: project.hidesPipelineIds ? undefined : id,
            sha,
            ref,
          })),
        )
        .filter(({ name }) => query.name === undefined || name === query.name)
        .filter(({ isExternal }) => query.stage === undefined || (query.stage === "external" && isExternal));
      sendPage(
        request,
        response,
        statuses.sort((a, b) => a.id - b.id),
      );
    })
    .post(`${projectRoute}/statuses/:sha`, async ({ params, body }, response) => {
      const project = findProject(instance, params.id);
      const { state, ref, pipeline_id, ...fields } = validated(statusBody, body);
      const sha = String(params.sha);
      await parentsOf(project, sha);
      const matching = project.pipelines.find(
        (it) =>
          !it.isArchived && it.sha === sha && it.ref === (ref ?? it.ref) && it.id === (pipeline_id ?? it.id),
      );
      if (pipeline_id) found(matching, "Pipeline for pipeline_id, sha and ref");
      const pipeline =
        matching ??
        createPipeline(instance, project, {
          sha,
          ref: found(ref, "References for commit"),
          source: "external",
        });
      const author = instance.users.bot;
      checkTransition(pipeline, author, fields.name, state);
      const job = setJob(instance, pipeline, { ...fields, author, status: state, isExternal: true });
      for (const request of project.statusMovesHeadPipeline ? allRequests(instance) : []) {
        if (request.source === project && request.sourceBranch === pipeline.ref && request.sha === sha)
          request.headPipeline = pipeline;
      }
      response.status(201).json(job);
    });
}
