import { z } from "zod";
import { type MergeParams, type Pull, type PullRef, shortCommit } from "../../core/pull.ts";
import { pause } from "../../system/waiting.ts";
import { type Api, ForgeError, MergedOtherHead } from "../api.ts";
import { header } from "../fields.ts";
import type { Merging } from "../forge.ts";
import { readReviews } from "./activity.ts";
import { findBlockers } from "./blockers.ts";
import { branchPath, branchSchema, type CloudPull, linkPath, pullPath, pullSchema } from "./client.ts";
import { headRepo, isFork } from "./pulls.ts";

const STRATEGIES = { merge: "merge_commit", rebase: "rebase_fast_forward", squash: "squash" };
const WITH_DEFAULT_STRATEGY = "fields=%2Bdestination.branch.default_merge_strategy";
const POLL_DELAYS_MS = [250, 500, 1_000, 2_000, 4_000, 8_000, 15_000, 30_000];

const mergeTaskSchema = z.union([
  z.object({ task_status: z.literal("PENDING") }),
  z.object({ task_status: z.literal("SUCCESS"), merge_result: z.unknown() }),
  z.object({ error: z.object({ message: z.string() }) }),
]);

const resultSchema = z
  .object({
    state: z.string(),
    queued: z.boolean().nullish(),
    source: z.object({ commit: z.object({ hash: z.string() }).nullish() }).optional(),
  })
  .refine((pull) => pull.state === "MERGED" || isQueued(pull));

export function cloudMerging(api: Api, countsOwnBuilds: boolean): Merging {
  return {
    reviews: (ref, pull) => readReviews(api, ref, pull),
    blockers: (ref, pull, isIgnored) => findBlockers(api, ref, pull, { isIgnored, countsOwnBuilds }),
    merge: (ref, pull, order) => merge(api, ref, pull, order),
  };
}

/** Bitbucket takes no expected head, so the head is read just before, and checked again afterwards. */
async function merge(api: Api, ref: PullRef, pull: Pull, order: MergeParams): Promise<"merged" | "queued"> {
  const present = await api.get(`${pullPath(ref)}?${WITH_DEFAULT_STRATEGY}`, pullSchema);
  const { source, destination } = present;
  const moved = new ForgeError(
    `The head is no longer ${shortCommit(order.head)}, so nothing was merged`,
    412,
  );
  if (!source.commit || !order.head.startsWith(source.commit.hash)) throw moved;
  if (destination.branch.name !== pull.baseBranch) {
    throw new ForgeError(`The target is no longer ${pull.baseBranch}, so nothing was merged`, 412);
  }
  // An earlier try may have merged it and lost the answer.
  if (present.state === "MERGED") return "merged";
  if (isQueued(present)) return "queued";
  // The pull request lags behind a push, and has only a short hash. The branch has the full, current one.
  const branch = await api.get(branchPath(headRepo(present), source.branch.name), branchSchema);
  if (branch.target.hash !== order.head) throw moved;

  const { data, headers } = await api.call("POST", `${pullPath(ref)}/merge`, z.unknown(), {
    type: "pullrequest",
    merge_strategy: order.method
      ? STRATEGIES[order.method]
      : (destination.branch.default_merge_strategy ?? undefined),
    close_source_branch: order.deleteBranch && !isFork(present),
  });
  const task = header(headers, "location");
  const reply = resultSchema.safeParse(data).data;
  const result =
    reply ?? (task ? resultSchema.safeParse(await awaitTask(api, linkPath(task))).data : undefined);
  if (!result) throw new ForgeError("Bitbucket accepted the merge, but has not merged it", 408);
  const hash = result.source?.commit?.hash ?? order.head;
  const isMerged = result.state === "MERGED";
  if (order.head.startsWith(hash)) return isMerged ? "merged" : "queued";
  if (isMerged) throw new MergedOtherHead(hash, order.head);
  throw new ForgeError(
    `A push arrived meanwhile: the merge queue has ${hash}, not ${shortCommit(order.head)}`,
    412,
  );
}

/** Where the target has a merge queue, a merge only joins it. */
function isQueued({ state, queued }: Pick<CloudPull, "state" | "queued">): boolean {
  return queued === true || state === "QUEUED";
}

async function awaitTask(api: Api, taskPath: string): Promise<unknown> {
  for (const wait of POLL_DELAYS_MS) {
    await pause(wait);
    const task = await api.get(taskPath, mergeTaskSchema);
    if ("error" in task) throw new ForgeError(`Bitbucket did not merge it: ${task.error.message}`, 400);
    if (task.task_status === "SUCCESS") return task.merge_result;
  }
  throw new ForgeError("Bitbucket has begun the merge, but has not finished it", 408);
}
