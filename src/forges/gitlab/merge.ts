import { z } from "zod";
import { type MergeParams, type PullRef, sameUser } from "../../core/pull.ts";
import { type Api, ForgeError, isRefusal } from "../api.ts";
import { path } from "../fields.ts";
import { overlookedBlockers } from "./blockers.ts";
import {
  isFork,
  type MergeRequest,
  mergeRequestPath,
  mergeRequestSchema,
  type Project,
  projectPath,
  projectSchema,
  rethrowDenial,
} from "./client.ts";
import { isOfTrain, pipelineFor, pipelinesOf } from "./pipelines.ts";

const MAY_NOT_MERGE = "The account may not merge";

type Outcome = "merged" | "queued";

/** An earlier try whose reply was lost may have done it already, or may land at any moment. */
export async function merge(api: Api, ref: PullRef, order: MergeParams, botUser: string): Promise<Outcome> {
  const project = await api.get(projectPath(ref.repo.uid), projectSchema);
  const { request, outcome } = await readProgress(api, ref, project, order.head);
  if (outcome) return outcome;
  try {
    return await mergeOrJoinTrain(api, ref, { request, project }, order, botUser);
  } catch (error) {
    const late = isRefusal(error, [405, 409]) && (await readProgress(api, ref, project, order.head)).outcome;
    if (!late) throw error;
    return late;
  }
}

async function readProgress(
  api: Api,
  ref: PullRef,
  project: Project,
  head: string,
): Promise<{ request: MergeRequest; outcome: Outcome | null }> {
  // Before the head is read, so that a place which a push has since taken away does not count.
  const isOnTrain =
    project.merge_trains_enabled && (await api.find(trainPath(ref), z.object({ id: z.int() })));
  const request = await api.get(mergeRequestPath(ref), mergeRequestSchema);
  if (request.sha !== head) throw new ForgeError("The merge request's head has moved", 409);
  if (request.state === "merged") return { request, outcome: "merged" };
  // With no status, it is tried again.
  if (!isOnTrain && request.state === "locked") throw new ForgeError("GitLab is still merging it");
  return { request, outcome: isOnTrain ? "queued" : null };
}

async function mergeOrJoinTrain(
  api: Api,
  ref: PullRef,
  { request, project }: { request: MergeRequest; project: Project },
  order: MergeParams,
  botUser: string,
): Promise<Outcome> {
  const pipeline = await pipelineFor(api, ref, request, await pipelinesOf(api, ref, request), order.head);
  const blockers = pipeline
    ? await overlookedBlockers(api, ref, { request, project, pipeline }, botUser)
    : [];
  if (blockers.length > 0)
    throw new ForgeError(`Pipelines must succeed, but ${blockers.join(", and ")}`, 422);

  // Sent when false too, or the author's tick box would decide.
  const deletesBranch = order.deleteBranch && !isFork(request);
  if (!project.merge_trains_enabled) {
    const squash = await chooseSquash(api, ref, request, project, order.method);
    await mergeNow(api, ref, { sha: order.head, squash, should_remove_source_branch: deletesBranch });
    return "merged";
  }

  if (request.merge_when_pipeline_succeeds)
    throw new ForgeError("It is already set to auto-merge, and has not joined the merge train yet", 409);
  // GitLab would take it again, though the train's pipeline failed or a person removed it.
  if (pipeline && isOfTrain(pipeline) && sameUser(pipeline.user?.username ?? "", botUser))
    throw new ForgeError("It has left the merge train unmerged. Add it again on GitLab", 422);
  const squash = await chooseSquash(api, ref, request, project, order.method);
  // A train takes this from the merge request alone.
  if ((request.force_remove_source_branch ?? false) !== deletesBranch)
    await api.write("PUT", mergeRequestPath(ref), { remove_source_branch: deletesBranch });
  await joinTrain(api, ref, { sha: order.head, squash });
  return "queued";
}

async function mergeNow(api: Api, ref: PullRef, body: object): Promise<void> {
  const { data } = await api
    .call("PUT", `${mergeRequestPath(ref)}/merge`, z.object({ state: z.string() }), body)
    .catch(rethrowDenial(MAY_NOT_MERGE));
  if (data.state !== "merged") throw new ForgeError(`GitLab left the merge request ${data.state}`, 422);
}

/**
 * Without `auto_merge`, GitLab joins now or refuses, and leaves nothing waiting. The train merges only `sha`, and a
 * push removes the merge request from it. The merge API would not do: it can bypass the train if the pipeline passed.
 */
async function joinTrain(api: Api, ref: PullRef, body: object): Promise<void> {
  try {
    await api.write("POST", trainPath(ref), body).catch(rethrowDenial(MAY_NOT_MERGE));
  } catch (error) {
    if (!isRefusal(error, 400)) throw error;
    // GitLab gives no reason.
    throw new ForgeError(
      `A merge train needs a finished pipeline, and every merge check to pass: ${error.message}`,
      400,
    );
  }
}

function trainPath({ repo, number }: PullRef): string {
  return projectPath(repo.uid) + path`/merge_trains/merge_requests/${number}`;
}

/** A request chooses only whether to squash. The rest is the project's setting, which would silently win. */
async function chooseSquash(
  api: Api,
  ref: PullRef,
  request: MergeRequest,
  { merge_method, squash_option }: Project,
  method: MergeParams["method"],
): Promise<boolean> {
  // GitLab refuses a merge that must squash unless it is asked to.
  if (!method) return request.squash_on_merge ?? squash_option === "always";
  const squash = method === "squash";
  const refusal = new ForgeError(`The project's merge settings do not allow the method ${method}`, 422);
  if (!squash && (merge_method === "ff") !== (method === "rebase")) throw refusal;
  const isChosen = ({ squash_on_merge, squash: isTicked = false }: MergeRequest): boolean =>
    (squash_on_merge ?? (squash_option === "always" || (squash_option !== "never" && isTicked))) === squash;
  if (isChosen(request)) return squash;
  // A merge ignores `squash: false`. The reply also shows whether the project or a branch rule overrides the choice.
  const { data } = await api.call("PUT", mergeRequestPath(ref), mergeRequestSchema, { squash });
  if (isChosen(data)) return squash;
  await api.write("PUT", mergeRequestPath(ref), { squash: request.squash ?? false });
  throw refusal;
}
