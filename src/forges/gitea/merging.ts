import { z } from "zod";
import type { Pull, PullRef } from "../../core/pull.ts";
import { ForgeError, isRefusal, nullOn } from "../api.ts";
import { commitHash, path, timestamp } from "../fields.ts";
import type { IsIgnored } from "../forge.ts";
import { DISMISSAL, type Merging } from "../forge.ts";
import { pullPath, repoPath, userSchema } from "../github-compatible.ts";
import { pollWhile, retry } from "../retry.ts";
import type { Client } from "./client.ts";
import { globToRegExp } from "./glob.ts";
import { signatureSchema, unmetSigning } from "./signing.ts";
import { readStatuses, unmetStatuses } from "./statuses.ts";

const reviewSchema = z.object({
  id: z.int(),
  // A request that a team should review has no user.
  user: userSchema.nullish(),
  state: z.string(),
  commit_id: z.string(),
  submitted_at: timestamp.nullish(),
  official: z.boolean(),
  stale: z.boolean(),
  dismissed: z.boolean(),
});

type GiteaReview = z.output<typeof reviewSchema>;

const mergeStateSchema = z.object({
  mergeable: z.boolean(),
  draft: z.boolean().default(false),
  merge_base: z.string(),
  base: z.object({ ref: z.string() }),
});

type MergeState = z.output<typeof mergeStateSchema>;

const mergeStyleSchema = z.object({ default_merge_style: z.string() });

const branchSchema = z.object({
  commit: signatureSchema.extend({ id: commitHash }),
  protected: z.boolean(),
  required_approvals: z.int(),
  enable_status_check: z.boolean(),
  status_check_contexts: z.array(z.string()).nullable(),
  /** Empty unless the token is an administrator's. */
  effective_branch_protection_name: z.string(),
});

const protectionSchema = z.object({
  block_on_rejected_reviews: z.boolean(),
  block_on_official_review_requests: z.boolean(),
  block_on_outdated_branch: z.boolean(),
  ignore_stale_approvals: z.boolean().default(false),
  protected_file_patterns: z.string().default(""),
  require_signed_commits: z.boolean(),
});

type Protection = z.output<typeof protectionSchema>;

const filesSchema = z.object({ filename: z.string() }).array();
const dependenciesSchema = z
  .object({ state: z.string() })
  .array()
  .nullable()
  .transform((issues) => issues ?? []);

/** No delay is needed, since each try first waits for Gitea's conflict check. */
const MERGE_RETRY_DELAYS_MS = [0, 0];

/** Only an administrator may read these rules. For other tokens, those that a review can satisfy are taken to be on. */
const ASSUMED_RULES: Protection = {
  block_on_rejected_reviews: true,
  ignore_stale_approvals: true,
  block_on_official_review_requests: false,
  block_on_outdated_branch: false,
  protected_file_patterns: "",
  require_signed_commits: false,
};

export function giteaMerging(api: Client): Merging {
  async function allReviews(ref: PullRef): Promise<GiteaReview[]> {
    return (await api.list(`${pullPath(ref)}/reviews`, reviewSchema.array())).sort((a, b) => a.id - b.id);
  }

  /** `mergeable` is also false while Gitea checks for conflicts. */
  function checkedState(ref: PullRef): Promise<MergeState> {
    return pollWhile(
      () => api.get(pullPath(ref), mergeStateSchema),
      ({ mergeable, draft }) => !mergeable && !draft,
    );
  }

  /** Gitea ignores case and patterns that are not valid, and its `*` stops at a dot too. */
  async function changesAny(ref: PullRef, patterns: string): Promise<boolean> {
    const globs = patterns
      .toLowerCase()
      .split(";")
      .map((one) => one.trim())
      .filter(Boolean)
      .flatMap((one) => globToRegExp(one, "./") ?? []);
    if (globs.length === 0) return false;
    const files = await api.list(`${pullPath(ref)}/files`, filesSchema);
    return files.some(({ filename }) => globs.some((glob) => glob.test(filename.toLowerCase())));
  }

  /** The list is a 404 where dependencies are turned off. */
  async function hasOpenDependency({ repo, number }: PullRef): Promise<boolean> {
    const list = repoPath(repo) + path`/issues/${number}/dependencies`;
    const issues = await api.list(list, dependenciesSchema).catch(nullOn(404));
    return issues?.some(({ state }) => state !== "closed") ?? false;
  }

  /** Gitea's `mergeable` knows nothing of these. */
  async function unmetRules(
    ref: PullRef,
    pull: Pull,
    state: MergeState,
    isIgnored: IsIgnored,
  ): Promise<string[]> {
    const repo = repoPath(ref.repo);
    const branch = await api.get(repo + path`/branches/${pull.baseBranch}`, branchSchema);
    if (!branch.protected) return [];
    const name = branch.effective_branch_protection_name;
    const rules = name
      ? await api.get(repo + path`/branch_protections/${name}`, protectionSchema)
      : ASSUMED_RULES;
    const found = unmetReviews(await allReviews(ref), branch.required_approvals, rules);
    if (rules.block_on_outdated_branch && state.merge_base !== branch.commit.id) {
      found.push(`it is behind ${pull.baseBranch}`);
    }
    if (await changesAny(ref, rules.protected_file_patterns)) found.push("it changes a protected file");
    if (rules.require_signed_commits)
      found.push(...(await unmetSigning(api, ref, pull.baseBranch, branch.commit)));
    if (!branch.enable_status_check) return found;
    const statuses = await readStatuses(api, repo + path`/commits/${pull.head}/status`);
    return [...found, ...unmetStatuses(branch.status_check_contexts ?? [], statuses, isIgnored)];
  }

  return {
    async reviews(ref) {
      const reviews = (await allReviews(ref)).flatMap(
        ({ user, state, dismissed, commit_id, submitted_at }) =>
          user && ["APPROVED", "REQUEST_CHANGES"].includes(state)
            ? {
                user: user.login,
                approves: state === "APPROVED" && !dismissed,
                // Gitea stores the commit as its API was given it, which need not be a whole hash.
                commit: /^[0-9a-f]{7,64}$/.test(commit_id) ? commit_id : null,
                at: submitted_at ?? null,
              }
            : [],
      );
      return [...new Map(reviews.map((review) => [review.user, review])).values()];
    },

    async blockers(ref, pull, isIgnored) {
      if (!pull.open) return ["it is not open"];
      const state = await checkedState(ref);
      const found = await unmetRules(ref, pull, state, isIgnored);
      if (await hasOpenDependency(ref))
        found.push("it depends on an issue or pull request that is still open");
      if (state.draft) return ["it is a draft", ...found];
      return state.mergeable ? found : ["it has conflicts, or Gitea is still looking for them", ...found];
    },

    async merge(ref, pull, { head, method, deleteBranch }) {
      const style = method ?? (await api.get(repoPath(ref.repo), mergeStyleSchema)).default_merge_style;
      const body = { Do: style, head_commit_id: head, delete_branch_after_merge: deleteBranch && !pull.fork };
      let seemedMergeable = false;
      const checkAndMerge = async (): Promise<void> => {
        const { base, mergeable } = await checkedState(ref);
        if (base.ref !== pull.baseBranch) throw new ForgeError("The target branch has changed", 409);
        seemedMergeable = mergeable;
        await api.write("POST", `${pullPath(ref)}/merge`, body);
      };
      // Any merge into the target, even a refused one, restarts the conflict check a moment later. Gitea's 405 for
      // that has no code, and the check may be over before it can be read, so every unexpected 405 is retried.
      await retry(MERGE_RETRY_DELAYS_MS, checkAndMerge, (error) => seemedMergeable && isRefusal(error, 405));
      return "merged";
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
  // Gitea keeps `official` on just the latest review of each person whose review counts.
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
