// Which pipeline stands for a commit of a merge request, and what its jobs say.
import { z } from "zod";
import { type PullRef, sameUser } from "../../core/pull.ts";
import { type Api, nullOn } from "../api.ts";
import { path } from "../fields.ts";
import type { IsIgnored } from "../forge.ts";
import {
  list,
  type MergeRequest,
  mergeRequestPath,
  type Pipeline,
  type Project,
  pipelineSchema,
  projectPath,
  userSchema,
} from "./client.ts";

/** The answers for a fork's pipeline, or a deleted one. */
export const INACCESSIBLE = [403, 404];

const jobSchema = z.object({
  name: z.string(),
  status: z.string(),
  ref: z.string().nullable(),
  allow_failure: z.boolean().nullish(),
  pipeline_id: z.int().nullish(),
  author: userSchema.nullish(),
});

/** A job of GitLab's CI, or a status that was posted. */
export type Job = z.output<typeof jobSchema>;

const commitSchema = z.object({ parent_ids: z.string().array() });

/** A commit in a project. A fork's pipelines belong to the fork. */
export interface Commit {
  project: string;
  sha: string;
}

/** In GitLab's order, its own before its branch's and then the newest first, but those that statuses made come last. */
export async function pipelinesOf(api: Api, ref: PullRef, request: MergeRequest): Promise<Pipeline[]> {
  const head = request.head_pipeline;
  const listed = await list(api, `${mergeRequestPath(ref)}/pipelines`, pipelineSchema);
  const rank = (pipeline: Pipeline): number =>
    pipeline.source === "merge_request_event" ? 2 : Number(isCi(pipeline));
  // The head pipeline has more fields, and the list leaves out a private fork's.
  const all = head ? [head, ...listed.filter(({ id }) => id !== head.id)] : listed;
  return all.sort((a, b) => rank(b) - rank(a) || b.id - a.id);
}

/**
 * The first of `pipelines` that tests `commit`. The head pipeline may be another: it lags behind a push, and older
 * versions move it to whichever pipeline of the branch last got a status.
 */
export async function pipelineFor(
  api: Api,
  ref: PullRef,
  request: MergeRequest,
  pipelines: Pipeline[],
  commit: string,
): Promise<Pipeline | null> {
  const offTrain = pipelines.filter((pipeline) => !isOfTrain(pipeline));
  // Each trial merge takes a call, and only the last ones can be of a recent commit.
  const lastMerge = offTrain.find(isOfTrialMerge);
  for (const pipeline of offTrain) {
    const isRecent = pipeline === lastMerge || pipeline.id === request.head_pipeline?.id;
    if (!(isRecent ? await runsOnHead(api, ref, pipeline, commit) : pipeline.sha === commit)) continue;
    // A train's commit may be squashed or rebased. It tests the same head as the pipeline just before it.
    const [first = pipeline] = pipelines;
    const isFollowedByTrain = pipeline === offTrain[0] && first.id > pipeline.id;
    return isFollowedByTrain && commit === request.sha ? first : pipeline;
  }
  return null;
}

/** Whether it runs on `head`, or on GitLab's trial merge of it. */
export async function runsOnHead(api: Api, ref: PullRef, pipeline: Pipeline, head: string): Promise<boolean> {
  if (pipeline.sha === head) return true;
  if (!isOfTrialMerge(pipeline)) return false;
  const merge = await api.find(commitPath(commitOf(ref, pipeline)), commitSchema);
  return merge?.parent_ids.includes(head) ?? false;
}

/** False for one that GitLab made only to hold posted statuses. */
export function isCi({ source }: Pipeline): boolean {
  return (source ?? "external") !== "external";
}

export function isOfTrain({ ref }: Pipeline): boolean {
  return /^refs\/merge-requests\/\d+\/train$/.test(ref);
}

function isOfTrialMerge({ ref }: Pipeline): boolean {
  return /^refs\/merge-requests\/\d+\/(merge|train)$/.test(ref);
}

export function commitOf(ref: PullRef, pipeline: Pipeline): Commit {
  return { project: String(pipeline.project_id ?? ref.repo.uid), sha: pipeline.sha };
}

/** The latest job of each name, in every pipeline of the commit. */
export function jobsOn(api: Api, commit: Commit, query?: Record<string, string>): Promise<Job[]> {
  return list(api, `${commitPath(commit)}/statuses`, jobSchema, query);
}

/** Null for a fork that the token cannot see, where Landfall has posted nothing either. */
export async function jobsIn(
  api: Api,
  ref: PullRef,
  pipeline: Pipeline,
  query?: Record<string, string>,
): Promise<Job[] | null> {
  const commit = commitOf(ref, pipeline);
  const jobs = await jobsOn(api, commit, query).catch(
    nullOn(commit.project === ref.repo.uid ? [] : INACCESSIBLE),
  );
  return jobs?.filter((job) => isInPipeline(job, { pipeline: pipeline.id, ref: pipeline.ref })) ?? null;
}

/** Tells the statuses that `user` posted there. The author alone would not, since a CI job has one too. */
export async function postedBy(api: Api, ref: PullRef, pipeline: Pipeline, user: string): Promise<IsIgnored> {
  const posted = (await jobsIn(api, ref, pipeline, { stage: "external" })) ?? [];
  return (name) => posted.some((job) => job.name === name && sameUser(job.author?.username ?? "", user));
}

/** Older servers do not name a job's pipeline, so its ref is compared. */
export function isInPipeline(job: Job, { pipeline, ref }: { pipeline?: number; ref?: string }): boolean {
  return job.pipeline_id && pipeline ? job.pipeline_id === pipeline : job.ref === ref;
}

export function isFinished({ status }: { status: string }): boolean {
  return ["success", "failed", "canceled", "skipped"].includes(status);
}

/** A pipeline that has only such jobs is skipped. */
export function isSkipped(job: Job): boolean {
  return job.status === "skipped" || (job.status === "manual" && job.allow_failure === true);
}

export function hasPassed(job: Job): boolean {
  return job.status === "success" || isSkipped(job) || (job.allow_failure === true && isFinished(job));
}

export function acceptsSkipped(project: Project): boolean {
  return !project.only_allow_merge_if_pipeline_succeeds || project.allow_merge_on_skipped_pipeline === true;
}

function commitPath({ project, sha }: Commit): string {
  return projectPath(project) + path`/repository/commits/${sha}`;
}
