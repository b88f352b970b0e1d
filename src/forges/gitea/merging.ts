import type { Pull, PullRef } from "../../core/pull.ts";
import { ForgeError, isRefusal } from "../api.ts";
import { path } from "../fields.ts";
import { DISMISSAL, type Merging } from "../forge.ts";
import { pullPath, repoPath } from "../github-dialect.ts";
import { retried, settled } from "../patience.ts";
import { unmetStatuses } from "./required-statuses.ts";
import { list, type Rest } from "./rest.ts";
import {
  branchSchema,
  type GiteaReview,
  type MergeState,
  mergeStateSchema,
  mergeStyleSchema,
  type Protection,
  protectionSchema,
  reviewSchema,
  statusesSchema,
} from "./schemas.ts";

/** The look before each try does the waiting. */
const MERGE_RETRIES_MS = [0, 0];

/** Only an administrator may read these rules. For other tokens, those that a review can satisfy are taken to be on. */
const ASSUMED: Protection = {
  block_on_rejected_reviews: true,
  ignore_stale_approvals: true,
  block_on_official_review_requests: false,
  block_on_outdated_branch: false,
};

export function giteaMerging(rest: Rest): Merging {
  const { api } = rest;

  async function allReviews(ref: PullRef): Promise<GiteaReview[]> {
    return (await list(rest, `${pullPath(ref)}/reviews`, reviewSchema.array())).sort((a, b) => a.id - b.id);
  }

  /** `mergeable` is also false while Gitea looks for conflicts. */
  function settledState(ref: PullRef): Promise<MergeState> {
    return settled(
      () => api.get(pullPath(ref), mergeStateSchema),
      ({ mergeable, draft }) => !mergeable && !draft,
    );
  }

  /** Gitea's `mergeable` knows nothing of these. */
  async function unmetRules(
    ref: PullRef,
    pull: Pull,
    state: MergeState,
    isIgnored: (name: string) => boolean,
  ): Promise<string[]> {
    const repo = repoPath(ref.repo);
    const branch = await api.get(repo + path`/branches/${pull.baseBranch}`, branchSchema);
    if (!branch.protected) return [];
    const name = branch.effective_branch_protection_name;
    const rules = name ? await api.get(repo + path`/branch_protections/${name}`, protectionSchema) : ASSUMED;
    const found = unmetReviews(await allReviews(ref), branch.required_approvals, rules);
    if (rules.block_on_outdated_branch && state.merge_base !== branch.commit.id) {
      found.push(`it is behind ${pull.baseBranch}`);
    }
    if (!branch.enable_status_check) return found;
    const statuses = await list(rest, repo + path`/commits/${pull.head}/status`, statusesSchema);
    return [...found, ...unmetStatuses(branch.status_check_contexts ?? [], statuses, isIgnored)];
  }

  return {
    async reviews(ref, pull) {
      const verdicts = (await allReviews(ref)).flatMap(({ user, state, dismissed, commit_id }) =>
        user && ["APPROVED", "REQUEST_CHANGES"].includes(state)
          ? {
              user: user.login,
              approves: state === "APPROVED" && !dismissed,
              atHead: commit_id ? commit_id === pull.head : null,
            }
          : [],
      );
      return [...new Map(verdicts.map((verdict) => [verdict.user, verdict])).values()];
    },

    async blockers(ref, pull, isIgnored) {
      if (!pull.open) return ["it is not open"];
      const state = await settledState(ref);
      const found = await unmetRules(ref, pull, state, isIgnored);
      if (state.draft) return ["it is a draft", ...found];
      return state.mergeable ? found : ["it has conflicts, or Gitea is still looking for them", ...found];
    },

    async merge(ref, pull, { head, method, deleteBranch }) {
      const style = method ?? (await api.get(repoPath(ref.repo), mergeStyleSchema)).default_merge_style;
      const body = { Do: style, head_commit_id: head, delete_branch_after_merge: deleteBranch && !pull.fork };
      let seemedMergeable = false;
      const lookAndMerge = async (): Promise<void> => {
        const { base, mergeable } = await settledState(ref);
        if (base.ref !== pull.baseBranch) throw new ForgeError("The target branch has changed", 409);
        seemedMergeable = mergeable;
        await api.write("POST", `${pullPath(ref)}/merge`, body);
      };
      // Any merge into the target, even a refused one, makes Gitea look for conflicts again a moment later.
      const isLookingAgain = (error: unknown): boolean =>
        seemedMergeable && isRefusal(error, 405, "try again later");
      await retried(MERGE_RETRIES_MS, lookAndMerge, isLookingAgain);
    },

    // Gitea lets only the repository's administrators do this.
    async discardApprovals(ref) {
      for (const { id, state, dismissed } of await allReviews(ref)) {
        if (state !== "APPROVED" || dismissed) continue;
        await api.write("POST", pullPath(ref) + path`/reviews/${id}/dismissals`, { message: DISMISSAL });
      }
    },
  };
}

function unmetReviews(reviews: GiteaReview[], required: number, rules: Protection): string[] {
  // Gitea keeps `official` on just the latest review of each person whose word counts.
  const official = (wanted: string): GiteaReview[] =>
    reviews.filter(({ state, official, dismissed }) => state === wanted && official && !dismissed);
  const approvals = official("APPROVED").filter(
    ({ stale }) => !(stale && rules.ignore_stale_approvals),
  ).length;
  const found = approvals < required ? [`it has ${approvals} of ${required} required approvals`] : [];
  if (rules.block_on_rejected_reviews && official("REQUEST_CHANGES").length > 0) {
    found.push("a reviewer has requested changes");
  }
  if (rules.block_on_official_review_requests && official("REQUEST_REVIEW").length > 0) {
    found.push("a requested review has not been given");
  }
  return found;
}
