import { z } from "zod";
import { MERGE_METHODS, type MergeParams, type Pull, type PullRef, type Repo } from "../../core/pull.ts";
import { ForgeError, isRefusal } from "../api.ts";
import { branchRef, nestedPath, path } from "../fields.ts";
import { DISMISSAL, type Merging } from "../forge.ts";
import { pullPath, repoPath } from "../github-compatible.ts";
import { pollWhile } from "../retry.ts";
import { BEHIND, whyBlocked } from "./blockers.ts";
import { type Client, commitOf, type PullReply, pullSchema } from "./client.ts";
import type { Identity } from "./identity.ts";
import { enqueue, type QueueState, readQueueState } from "./merge-queue.ts";
import { readRules } from "./protection.ts";
import { readReviews, reviewSchema } from "./reviews.ts";

/** "unstable" means that a check has not passed which is not required. */
const MERGEABLE_STATES = ["clean", "unstable", "has_hooks"];

const methodsSchema = z.object({
  allow_merge_commit: z.boolean().default(true),
  allow_rebase_merge: z.boolean().default(true),
  allow_squash_merge: z.boolean().default(true),
});

export function githubMerging(identity: Identity): Merging {
  return {
    reviews: async (ref, pull) => readReviews(await identity.clientFor(ref.repo), ref, pull),

    async blockers(ref, pull, isIgnored) {
      const client = await identity.clientFor(ref.repo);
      const now = await pollWhile(() => client.get(pullPath(ref), pullSchema), isChecking);
      const state = now.mergeable_state;
      if (now.state !== "open") return ["it is closed"];
      if (now.head.sha !== pull.head || now.base.ref !== pull.baseBranch) return ["it has just changed"];
      if (now.draft) return ["it is a draft"];
      if (now.mergeable === false || state === "dirty") return ["it conflicts with its target"];
      if (isChecking(now)) return ["GitHub has not yet worked out whether it can be merged"];
      if (state === "behind") return [BEHIND];
      if (state === "blocked") return [...new Set(await whyBlocked(identity, ref, pull, isIgnored))];
      return MERGEABLE_STATES.includes(state) ? [] : [`GitHub calls its state ${state}`];
    },

    async merge(ref, pull, order) {
      const client = await identity.clientFor(ref.repo);
      // This is asked first, since an account that may bypass the queue would otherwise merge past it.
      const queue = await readQueueState(client, ref);
      if (!queue) await mergeHead(client, ref, pull, order);
      else if ((await joinQueue(client, ref, queue, order.head)) === "queued") return "queued";
      if (order.deleteBranch && !pull.fork) await deleteBranch(client, ref.repo, pull.headBranch, order.head);
      return "merged";
    },

    async discardApprovals(ref) {
      const client = await identity.clientFor(ref.repo);
      const reviews = `${pullPath(ref)}/reviews`;
      for (const { id, state } of await client.list(reviews, reviewSchema.array())) {
        if (state === "APPROVED")
          await client.write("PUT", reviews + path`/${id}/dismissals`, { message: DISMISSAL });
      }
    },
  };
}

function isChecking({ state, mergeable, mergeable_state }: PullReply): boolean {
  return state === "open" && (mergeable === null || mergeable_state === "unknown");
}

async function mergeHead(client: Client, ref: PullRef, pull: Pull, order: MergeParams): Promise<void> {
  const method = order.method ?? (await allowedMethod(client, ref.repo, pull.baseBranch));
  try {
    const body = { sha: order.head, merge_method: method };
    await client.call("PUT", `${pullPath(ref)}/merge`, z.object({ merged: z.literal(true) }), body);
  } catch (error) {
    if (!isRefusal(error, [405, 409])) throw error;
    const now = await client.get(pullPath(ref), pullSchema);
    checkHead(now.head.sha, order.head);
    // If it is merged, the reply to an earlier try was lost.
    if (!now.merged) throw error;
  }
}

/** The queue's own settings decide the method. The branch must stay, since deleting it closes the pull request. */
async function joinQueue(
  client: Client,
  ref: PullRef,
  queue: QueueState,
  head: string,
): Promise<"merged" | "queued"> {
  try {
    await enqueue(client, queue, head);
    return "queued";
  } catch (error) {
    const now = isRefusal(error, 422) ? await readQueueState(client, ref) : null;
    if (!now) throw error;
    checkHead(now.headRefOid, head);
    // The reply to an earlier try was lost, or someone else was quicker.
    if (now.merged) return "merged";
    if (now.isInMergeQueue) return "queued";
    throw error;
  }
}

/** GitHub's own refusal of a moved head would be retried. */
function checkHead(present: string, ordered: string): void {
  if (present !== ordered) throw new ForgeError("The pull request's head has moved", 412);
}

/** The first that the repository and its rulesets allow, in Atlantis's order. */
async function allowedMethod(client: Client, repo: Repo, branch: string): Promise<string> {
  const [given, rules] = await Promise.all([
    client.get(repoPath(repo), methodsSchema),
    readRules(client, repo, branch),
  ]);
  const allowed = {
    merge: given.allow_merge_commit && !rules.some(({ type }) => type === "required_linear_history"),
    rebase: given.allow_rebase_merge,
    squash: given.allow_squash_merge,
  };
  const method = MERGE_METHODS.find(
    (each) =>
      allowed[each] && rules.every(({ reviews }) => reviews?.allowed_merge_methods?.includes(each) ?? true),
  );
  if (!method) throw new ForgeError("The repository's settings and rulesets allow no merge method", 405);
  return method;
}

async function deleteBranch(client: Client, repo: Repo, branch: string, merged: string): Promise<void> {
  const name = nestedPath(branch);
  const readTip = (): Promise<string | undefined> => commitOf(client, repo, branchRef(branch));
  // What was pushed since the merge would be lost.
  if ((await readTip()) !== merged) return;
  await client.write("DELETE", `${repoPath(repo)}/git/refs/heads${name}`).catch(async (error: unknown) => {
    // The repository may delete merged branches by itself.
    if (!isRefusal(error, 422) || (await readTip())) throw error;
  });
}
