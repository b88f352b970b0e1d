import type { Pull, PullRef } from "../../core/pull.ts";
import { type Api, ForgeError, MergedOtherHead } from "../api.ts";
import { branchRef } from "../fields.ts";
import type { Merging } from "../forge.ts";
import { judgeBuilds } from "./builds.ts";
import { pullPath, repoPath, rethrowDenial, sourceRef } from "./rest.ts";
import {
  commitsSchema,
  mergeCheckSchema,
  mergedSchema,
  pullSchema,
  reviewersSchema,
  versionSchema,
} from "./schemas.ts";

const STRATEGIES = { merge: "no-ff", rebase: "rebase-ff-only", squash: "squash" } as const;
const BUILDS_VETO = /^Not all required builds are successful yet/i;

export function bitbucketMerging(api: Api): Merging {
  /** A pull request learns of a push some time after it, so only the branch shows the latest commit. */
  async function tipOf(pull: Pull): Promise<string | undefined> {
    const query = new URLSearchParams({ until: sourceRef(pull.headBranch), limit: "1" });
    return (await api.get(`${repoPath(pull.headRepo)}/commits?${query}`, commitsSchema)).values[0]?.id;
  }

  /** Bitbucket's merge takes no commit, and a push may leave `version` as it is, so this is the last thing read. */
  async function versionAt(ref: PullRef, pull: Pull, head: string): Promise<number> {
    const tip = await tipOf(pull);
    const { fromRef, toRef, version } = await api.get(pullPath(ref), pullSchema.and(versionSchema));
    if (tip !== head || fromRef.latestCommit !== head)
      throw new ForgeError(`The head is no longer ${head}`, 409);
    if (toRef.id !== branchRef(pull.baseBranch)) throw new ForgeError("The target branch has changed", 409);
    return version;
  }

  return {
    async reviews(ref, pull) {
      const { reviewers, participants } = await api.get(pullPath(ref), reviewersSchema);
      return [...reviewers, ...participants]
        .filter(({ status }) => status !== "UNAPPROVED")
        .map(({ user, status, lastReviewedCommit }) => ({
          user: user.name,
          approves: status === "APPROVED",
          atHead: lastReviewedCommit ? lastReviewedCommit === pull.head : null,
        }));
    },

    async blockers(ref, pull, isIgnored) {
      if (!pull.open) return ["it is not open"];
      if (pull.draft) return ["it is a draft"];
      const check = await api.get(`${pullPath(ref)}/merge`, mergeCheckSchema).catch(rethrowDenial);
      const vetoes = check.vetoes.map(({ summaryMessage }) => summaryMessage);
      const found = vetoes.filter((veto) => !BUILDS_VETO.test(veto));
      if (found.length < vetoes.length) found.push(...(await judgeBuilds(api, ref, pull, isIgnored)));
      if (check.conflicted) found.push("it has conflicts");
      else if (check.outcome === "UNKNOWN") found.push("Bitbucket could not check it for conflicts");
      else if (!check.canMerge && vetoes.length === 0) found.push("Bitbucket refuses, and gives no reason");
      return found;
    },

    async merge(ref, pull, { head, method, deleteBranch }) {
      const version = await versionAt(ref, pull, head).catch(rethrowDenial);
      const body = { version, strategyId: method ? STRATEGIES[method] : undefined };
      const { data } = await api
        .call("POST", `${pullPath(ref)}/merge?version=${version}`, mergedSchema, body)
        .catch(rethrowDenial);
      const merged = data.fromRef?.latestCommit ?? head;
      if (merged !== head) throw new MergedOtherHead(merged, head);
      const name = sourceRef(pull.headBranch);
      if (!deleteBranch || pull.fork || name.startsWith("refs/tags/")) return;
      // `endPoint` spares a branch that has moved on. The merge stands even if the branch may not be deleted.
      await api
        .write("DELETE", `${repoPath(ref.repo, "/branch-utils/1.0")}/branches`, { name, endPoint: head })
        .catch(() => undefined);
    },
  };
}
