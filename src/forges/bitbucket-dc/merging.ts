import { z } from "zod";
import type { Pull, PullRef } from "../../core/pull.ts";
import { type Api, ForgeError, MergedOtherHead } from "../api.ts";
import { branchRef, commitHash } from "../fields.ts";
import type { Merging } from "../forge.ts";
import { readReviews } from "./activities.ts";
import { findBlockers } from "./blockers.ts";
import { pullPath, pullSchema, refuseIfArchived, repoPath, sourceRef, tipOf } from "./client.ts";

const STRATEGIES = { merge: "no-ff", rebase: "rebase-ff-only", squash: "squash" } as const;

const versionSchema = z.object({ version: z.int() });

const mergedSchema = z.object({
  state: z.string(),
  fromRef: z.object({ latestCommit: commitHash }).optional(),
});

export function bitbucketMerging(api: Api): Merging {
  /** Bitbucket's merge takes no commit, and a push may leave `version` as it is, so this is the last thing read. */
  async function versionAt(ref: PullRef, pull: Pull, head: string): Promise<number> {
    // A pull request learns of a push some time after it, so only the branch shows the latest commit.
    const tip = await tipOf(api, pull.headRepo, sourceRef(pull.headBranch));
    const { fromRef, toRef, version } = await api.get(pullPath(ref), pullSchema.and(versionSchema));
    if (tip !== head || fromRef.latestCommit !== head)
      throw new ForgeError(`The head is no longer ${head}`, 409);
    if (toRef.id !== branchRef(pull.baseBranch)) throw new ForgeError("The target branch has changed", 409);
    return version;
  }

  return {
    reviews: (ref) => readReviews(api, ref),
    blockers: (ref, pull, isIgnored) => findBlockers(api, ref, pull, isIgnored),

    async merge(ref, pull, { head, method, deleteBranch }) {
      const version = await versionAt(ref, pull, head);
      const body = { version, strategyId: method ? STRATEGIES[method] : undefined };
      const { data } = await api
        .call("POST", `${pullPath(ref)}/merge?version=${version}`, mergedSchema, body)
        .catch(refuseIfArchived(api, ref.repo));
      const merged = data.fromRef?.latestCommit ?? head;
      // Where the target has a merge queue, the pull request has only joined it, and still needs its branch.
      if (data.state !== "MERGED") {
        if (merged === head) return "queued";
        throw new ForgeError(`A push arrived meanwhile: the merge queue has ${merged}, not ${head}`, 412);
      }
      if (merged !== head) throw new MergedOtherHead(merged, head);
      const name = sourceRef(pull.headBranch);
      if (!deleteBranch || pull.fork || name.startsWith("refs/tags/")) return "merged";
      // `endPoint` keeps a branch that has new commits. A failure to delete it does not fail the merge.
      await api
        .write("DELETE", `${repoPath(ref.repo, "/branch-utils/1.0")}/branches`, { name, endPoint: head })
        .catch(() => undefined);
      return "merged";
    },
  };
}
