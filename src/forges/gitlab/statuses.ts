import type { PullRef } from "../../core/pull.ts";
import { type Api, isRefusal, nullOn } from "../api.ts";
import { path, shorten } from "../fields.ts";
import type { StatusUpdate } from "../forge.ts";
import { retry } from "../retry.ts";
import {
  isFork,
  mergeRequestPath,
  mergeRequestRef,
  mergeRequestSchema,
  type Pipeline,
  projectPath,
  projectSchema,
} from "./client.ts";
import {
  acceptsSkipped,
  type Commit,
  commitOf,
  hasPassed,
  INACCESSIBLE,
  isFinished,
  isInPipeline,
  isSkipped,
  type Job,
  jobsIn,
  jobsOn,
  pipelineFor,
  pipelinesOf,
  postedBy,
  runsOnHead,
} from "./pipelines.ts";

const STATES = { pending: "running", success: "success", failure: "failed" };
const FIELD_LIMIT = 255;
const RETRY_DELAYS_MS = [100, 400, 1_500];

/** Where a status is posted. Without a pipeline, GitLab takes the newest of the commit and ref, or makes one. */
interface Target extends Commit {
  ref: string | undefined;
  pipeline: number | undefined;
}

/**
 * A status is a job in a pipeline, and is posted to the one that stands for its commit. A final status is also posted
 * to every other pipeline where the job is still running, since those would otherwise never finish.
 */
export async function setStatus(
  api: Api,
  ref: PullRef,
  update: StatusUpdate,
  botUser: string,
): Promise<void> {
  const status = { ...update, name: shorten(update.name, FIELD_LIMIT) };
  const request = await api.get(mergeRequestPath(ref), mergeRequestSchema);
  const pipelines = await pipelinesOf(api, ref, request);
  const main = await pipelineFor(api, ref, request, pipelines, status.commit);

  const unfinished =
    status.state === "pending" ? [] : await unfinishedTargets(api, ref, status, pipelines, main);
  const ended: boolean[] = [];
  // These go first: older versions make the pipeline that was last posted to the head pipeline.
  for (const target of unfinished) ended.push(await postIfAllowed(api, target, status));

  if (main) {
    if (await mustStayClosed(api, ref, main)) return;
    try {
      return await post(api, { ...commitOf(ref, main), ref: main.ref, pipeline: main.id }, status);
    } catch (error) {
      if (!isRefusal(error, INACCESSIBLE) || (await mustStayHead(api, ref, main, botUser))) throw error;
    }
  }
  if (ended.includes(true)) return;

  // A fork's branch may be named like one in the target project, whose pipelines this status must not join.
  const branch = isFork(request) ? mergeRequestRef(ref) : status.branch;
  await post(api, { project: ref.repo.uid, sha: status.commit, ref: branch, pipeline: undefined }, status);
}

/**
 * GitLab works out a pipeline's status from its jobs. So one that ended without running any, as `[skip ci]` or a bad
 * configuration makes it, would pass with our status alone.
 */
async function mustStayClosed(api: Api, ref: PullRef, pipeline: Pipeline): Promise<boolean> {
  if (pipeline.status === "skipped")
    return !acceptsSkipped(await api.get(projectPath(ref.repo.uid), projectSchema));
  if (!isFinished(pipeline) || pipeline.status === "success") return false;
  return Boolean(pipeline.yaml_errors) || ((await jobsIn(api, ref, pipeline))?.every(isSkipped) ?? false);
}

/** An archived pipeline takes no status. A new one would take its place, and hide the jobs that did not pass. */
async function mustStayHead(api: Api, ref: PullRef, pipeline: Pipeline, botUser: string): Promise<boolean> {
  if (commitOf(ref, pipeline).project !== ref.repo.uid) return false;
  const isOurs = await postedBy(api, ref, pipeline, botUser);
  const jobs = (await jobsIn(api, ref, pipeline)) ?? [];
  return jobs.some((job) => !hasPassed(job) && !isOurs(job.name));
}

/** Where the job is still running, apart from `main`. */
async function unfinishedTargets(
  api: Api,
  ref: PullRef,
  status: StatusUpdate,
  pipelines: Pipeline[],
  main: Pipeline | null,
): Promise<Target[]> {
  const commits: Commit[] = [{ project: ref.repo.uid, sha: status.commit }];
  for (const pipeline of pipelines) {
    const commit = commitOf(ref, pipeline);
    const isKnown = commits.some(({ project, sha }) => project === commit.project && sha === commit.sha);
    if (isKnown || pipeline === main || isFinished(pipeline)) continue;
    if (await runsOnHead(api, ref, pipeline, status.commit)) commits.push(commit);
  }
  const targets: Target[] = [];
  for (const commit of commits) {
    const found = await jobsOn(api, commit, { name: status.name }).catch(nullOn(INACCESSIBLE));
    for (const job of (found ?? []).filter((job) => !isFinished(job))) {
      for (const pipeline of holdersOf(job, commit, pipelines))
        targets.push({ ...commit, ref: job.ref ?? undefined, pipeline });
    }
  }
  return targets.filter(({ pipeline }) => !main || pipeline !== main.id);
}

/** Older servers do not name a running job's pipeline. Left to choose, they would take the newest, even a skipped one. */
function holdersOf(job: Job, { sha }: Commit, pipelines: Pipeline[]): (number | undefined)[] {
  if (job.pipeline_id) return [job.pipeline_id];
  const alike = pipelines.filter((pipeline) => pipeline.sha === sha && pipeline.ref === job.ref);
  return alike.length === 0
    ? [undefined]
    : alike.filter((pipeline) => !isFinished(pipeline)).map(({ id }) => id);
}

async function postIfAllowed(api: Api, target: Target, status: StatusUpdate): Promise<boolean> {
  return (await post(api, target, status).catch(nullOn(INACCESSIBLE))) !== null;
}

async function post(api: Api, target: Target, status: StatusUpdate): Promise<void> {
  const send = (): Promise<void> =>
    api.write("POST", projectPath(target.project) + path`/statuses/${target.sha}`, {
      name: status.name,
      state: STATES[status.state],
      description: shorten(status.description, FIELD_LIMIT),
      target_url: status.url.length <= FIELD_LIMIT ? status.url : undefined,
      ref: target.ref,
      pipeline_id: target.pipeline,
    });
  try {
    // GitLab takes one status of a commit at a time.
    await retry(RETRY_DELAYS_MS, send, (error) => isRefusal(error, 409));
  } catch (error) {
    if (status.state !== "pending" || !isRefusal(error, 400)) throw error;
    // GitLab refuses to start a job that is already running, with the same status as an invalid request.
    const jobs = await jobsOn(api, target, { name: status.name });
    if (!jobs.some((job) => job.status === STATES.pending && isInPipeline(job, target))) throw error;
  }
}
