import type { PullRef } from "../../core/pull.ts";
import { type Api, isRefusal } from "../api.ts";
import { path, shorten } from "../fields.ts";
import type { StatusUpdate } from "../forge.ts";
import { retried } from "../patience.ts";
import { type Commit, commitOf, isFinished, statusesOf, testsHead } from "./pipelines.ts";
import { isFork, list, mergeRequestPath, mergeRequestRef, projectPath } from "./rest.ts";
import { mergeRequestSchema, pipelineSchema } from "./schemas.ts";

const STATES = { pending: "running", success: "success", failure: "failed" };
const FIELD_LIMIT = 255;
const RETRY_DELAYS_MS = [100, 400, 1_500];

/** Without a pipeline, GitLab takes the newest of the commit and ref, or makes one. */
interface Place extends Commit {
  ref: string | undefined;
  pipeline: number | undefined;
}

/**
 * A status is a job in a pipeline. It goes to the pipeline that the merge request watches, and ends in every
 * other where it was begun, which would otherwise run for ever. GitLab is asked which those are.
 */
export async function setStatus(api: Api, ref: PullRef, update: StatusUpdate): Promise<void> {
  const status = { ...update, name: shorten(update.name, FIELD_LIMIT) };
  const request = await api.get(mergeRequestPath(ref), mergeRequestSchema);
  const head = request.head_pipeline;
  const watched: Place | null =
    head && (await testsHead(api, ref, head, status.commit))
      ? { ...commitOf(ref, head), ref: head.ref, pipeline: head.id }
      : null;

  const begun = status.state === "pending" ? [] : await placesBegun(api, ref, status, watched);
  const others = begun.filter(({ pipeline }) => !watched || pipeline !== watched.pipeline);
  const ended: boolean[] = [];
  for (const place of others) ended.push(await postIfAllowed(api, place, status));
  if ((watched && (await postIfAllowed(api, watched, status))) || ended.includes(true)) return;

  // A fork's branch may be named like one of the target's, whose pipelines these must not join.
  const branch = isFork(request) ? mergeRequestRef(ref) : status.branch;
  await post(api, { project: ref.repo.uid, sha: status.commit, ref: branch, pipeline: undefined }, status);
}

async function placesBegun(
  api: Api,
  ref: PullRef,
  status: StatusUpdate,
  watched: Place | null,
): Promise<Place[]> {
  const commits: Commit[] = [{ project: ref.repo.uid, sha: status.commit }];
  for (const pipeline of await list(api, `${mergeRequestPath(ref)}/pipelines`, pipelineSchema)) {
    const commit = commitOf(ref, pipeline);
    const isKnown = commits.some(({ project, sha }) => project === commit.project && sha === commit.sha);
    if (isKnown || isFinished(pipeline) || pipeline.id === watched?.pipeline) continue;
    if (await testsHead(api, ref, pipeline, status.commit)) commits.push(commit);
  }
  const places: Place[] = [];
  for (const commit of commits) {
    const found = await statusesOf(api, commit, { name: status.name }).catch((error: unknown) => {
      if (isOutOfReach(error)) return [];
      throw error;
    });
    for (const job of found.filter((job) => !isFinished(job))) {
      places.push({ ...commit, ref: job.ref ?? undefined, pipeline: job.pipeline_id ?? undefined });
    }
  }
  return places;
}

/** As with a pipeline that is a fork's, or has been deleted. */
function isOutOfReach(error: unknown): boolean {
  return isRefusal(error, [403, 404]);
}

async function postIfAllowed(api: Api, place: Place, status: StatusUpdate): Promise<boolean> {
  try {
    await post(api, place, status);
    return true;
  } catch (error) {
    if (isOutOfReach(error)) return false;
    throw error;
  }
}

async function post(api: Api, place: Place, status: StatusUpdate): Promise<void> {
  const send = (): Promise<void> =>
    api.write("POST", projectPath(place.project) + path`/statuses/${place.sha}`, {
      name: status.name,
      state: STATES[status.state],
      description: shorten(status.description, FIELD_LIMIT),
      target_url: status.url.length <= FIELD_LIMIT ? status.url : undefined,
      ref: place.ref,
      pipeline_id: place.pipeline,
    });
  try {
    // GitLab takes one status of a commit at a time.
    await retried(RETRY_DELAYS_MS, send, (error) => isRefusal(error, 409));
  } catch (error) {
    if (status.state !== "pending" || !isRefusal(error, 400, "Cannot transition status")) throw error;
  }
}
