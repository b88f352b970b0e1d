import { z } from "zod";
import type { Pull, PullRef } from "../../core/pull.ts";
import { path } from "../fields.ts";
import type { IsIgnored } from "../forge.ts";
import { pullPath, repoPath } from "../github-compatible.ts";
import { unmetChecks } from "./checks.ts";
import { type Client, connectionOf, pullVariables } from "./client.ts";
import type { Identity } from "./identity.ts";
import { readQueueState } from "./merge-queue.ts";
import { canWrite } from "./people.ts";
import { type Protection, readProtection } from "./protection.ts";
import { type LatestReview, latestReviews } from "./reviews.ts";

export const BEHIND = "the branch is behind its target";
const CHANGES_REQUESTED = "a reviewer has requested changes";
const REVIEW_REQUIRED = "a required approval is missing";

/** GitHub lists no more of a pull request's commits than this. */
const MAX_LISTED_COMMITS = 250;

const THREADS = `query Threads($owner: String!, $name: String!, $number: Int!, $after: String) {
  repository(owner: $owner, name: $name) {
    pullRequest(number: $number) {
      reviewThreads(first: 100, after: $after) { nodes { isResolved } pageInfo { hasNextPage endCursor } }
    }
  }
}`;

const reviewThreads = connectionOf(z.object({ isResolved: z.boolean() }));
const threadsSchema = z
  .object({ repository: z.object({ pullRequest: z.object({ reviewThreads }) }) })
  .transform(({ repository }) => repository.pullRequest.reviewThreads);

const commitSchema = z.object({
  commit: z.object({ verification: z.object({ verified: z.boolean() }).optional() }),
});

interface RuleContext {
  client: Client;
  ref: PullRef;
  pull: Pull;
  protection: Protection;
}

/** GitHub gives no reason for "blocked". An ignored status may be one of several, so every rule is checked. */
export async function whyBlocked(
  identity: Identity,
  ref: PullRef,
  pull: Pull,
  isIgnored: IsIgnored,
): Promise<string[]> {
  const client = await identity.clientFor(ref.repo);
  const protection = await readProtection(client, ref, pull.baseBranch);
  const context = { client, ref, pull, protection };
  const [unmet, ...others] = await Promise.all([
    unmetChecks(identity, { repo: ref.repo, commit: pull.head }, protection.checks, isIgnored),
    reviewBlockers(context),
    threadBlockers(context),
    signatureBlockers(context),
    outdatedBlockers(context),
  ]);
  const reasons = [
    ...unmet
      .filter(({ name }) => !isIgnored(name))
      .map(({ name, why }) => `the required check ${name} ${why}`),
    ...others.flat(),
  ];
  if (reasons.length > 0) return reasons;
  if (protection.unverifiableRules.length > 0) {
    return protection.unverifiableRules.map((rule) => `Landfall cannot tell whether the rule ${rule} is met`);
  }
  return unmet.length > 0 ? [] : ["GitHub blocks the merge and does not say why"];
}

async function reviewBlockers({ client, ref, pull, protection }: RuleContext): Promise<string[]> {
  const { reviewDecision, reviewRules } = protection;
  if (reviewDecision === "CHANGES_REQUESTED") return [CHANGES_REQUESTED];
  if (reviewDecision !== null && reviewDecision !== "APPROVED") return [REVIEW_REQUIRED];
  if (reviewRules.length === 0) return [];

  const reviews: LatestReview[] = [];
  for (const review of await latestReviews(client, ref)) {
    if (review.user !== pull.author && (await canWrite(client, ref.repo, review.user))) reviews.push(review);
  }
  if (reviews.some(({ requestsChanges }) => requestsChanges)) return [CHANGES_REQUESTED];
  const approvals = reviews.filter(({ approves }) => approves);
  return reviewRules.flatMap((rule) => {
    if (approvals.length < rule.required_approving_review_count) return [REVIEW_REQUIRED];
    if (rule.require_last_push_approval && !approvals.some(({ commit }) => commit === pull.head)) {
      return ["the latest push has not been approved"];
    }
    // Only GitHub knows who owns the files and who pushed last.
    const needsDecision = rule.require_code_owner_review || rule.require_last_push_approval;
    return needsDecision && !reviewDecision ? ["GitHub does not confirm that the right people approved"] : [];
  });
}

async function threadBlockers({ client, ref, protection }: RuleContext): Promise<string[]> {
  if (!protection.needsResolvedThreads) return [];
  const threads = await client.queryAll(THREADS, pullVariables(ref), threadsSchema);
  return threads.every(({ isResolved }) => isResolved) ? [] : ["a conversation is unresolved"];
}

async function signatureBlockers({ client, ref, protection }: RuleContext): Promise<string[]> {
  if (!protection.needsSignatures) return [];
  const commits = await client.list(`${pullPath(ref)}/commits`, commitSchema.array());
  if (commits.length >= MAX_LISTED_COMMITS) return ["there are too many commits to check their signatures"];
  return commits.every(({ commit }) => commit.verification?.verified) ? [] : ["a commit is not signed"];
}

async function outdatedBlockers({ client, ref, pull, protection }: RuleContext): Promise<string[]> {
  if (protection.needsUpToDate === false) return [];
  const comparison = repoPath(ref.repo) + path`/compare/${pull.baseBranch}...${pull.head}?per_page=1`;
  const { behind_by } = await client.get(comparison, z.object({ behind_by: z.int() }));
  // A merge queue brings the branch up to date by itself.
  if (behind_by === 0 || (await readQueueState(client, ref))) return [];
  return [
    protection.needsUpToDate ? BEHIND : `${BEHIND}, and the token may not read whether that is allowed`,
  ];
}
