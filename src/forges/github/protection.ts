import { z } from "zod";
import type { PullRef, Repo } from "../../core/pull.ts";
import { isRefusal } from "../api.ts";
import { path } from "../fields.ts";
import { repoPath } from "../github-compatible.ts";
import { type Client, pullVariables, UPGRADE_REQUIRED } from "./client.ts";

/** Rules that Landfall checks, and rules that never keep an open pull request from being merged. */
const UNDERSTOOD_RULES = [
  ...["pull_request", "required_status_checks", "required_signatures"],
  ...["creation", "deletion", "non_fast_forward", "required_linear_history", "merge_queue"],
  ...["branch_name_pattern", "tag_name_pattern", "copilot_code_review"],
  ...["file_path_restriction", "file_extension_restriction", "max_file_path_length", "max_file_size"],
];

const checksRuleSchema = z.object({
  required_status_checks: z.object({ context: z.string(), integration_id: z.int().nullish() }).array(),
  strict_required_status_checks_policy: z.boolean(),
});

const reviewRuleSchema = z.object({
  required_approving_review_count: z.int(),
  require_code_owner_review: z.boolean(),
  require_last_push_approval: z.boolean(),
  required_review_thread_resolution: z.boolean(),
  required_reviewers: z.object({ minimum_approvals: z.int() }).array().default([]),
  allowed_merge_methods: z.string().array().optional(),
});

const ruleSchema = z.union([
  z
    .object({ type: z.literal("required_status_checks"), parameters: checksRuleSchema.optional() })
    .transform(({ type, parameters }): Rule => ({ type, checks: parameters })),
  z
    .object({ type: z.literal("pull_request"), parameters: reviewRuleSchema.optional() })
    .transform(({ type, parameters }): Rule => ({ type, reviews: parameters })),
  z.object({ type: z.string().refine((type) => !["required_status_checks", "pull_request"].includes(type)) }),
]);

const branchSchema = z.object({
  protection: z.object({
    required_status_checks: z
      .object({
        enforcement_level: z.string().optional(),
        contexts: z.string().array(),
        checks: z.object({ context: z.string(), app_id: z.int().nullable() }).array().default([]),
      })
      .optional(),
  }),
});

// refUpdateRule has some of the rules. branchProtectionRule has all of them, but only administrators may read it.
const PROTECTION = `query Protection($owner: String!, $name: String!, $number: Int!) {
  repository(owner: $owner, name: $name) {
    pullRequest(number: $number) {
      reviewDecision
      baseRef {
        refUpdateRule { requiresConversationResolution requiresSignatures }
        branchProtectionRule {
          requiresConversationResolution requiresSignatures: requiresCommitSignatures
          requiresStrictStatusChecks requiresDeployments lockBranch
        }
      }
    }
  }
}`;

const flags = z.record(z.string(), z.unknown()).nullish();
const pullRequest = z.object({
  reviewDecision: z.string().nullable(),
  baseRef: z.object({ refUpdateRule: flags, branchProtectionRule: flags }),
});
const protectionSchema = z
  .object({ repository: z.object({ pullRequest }) })
  .transform(({ repository }) => repository.pullRequest);

type ReviewRule = z.output<typeof reviewRuleSchema>;

interface Rule {
  type: string;
  checks?: z.output<typeof checksRuleSchema>;
  reviews?: ReviewRule;
}

export interface RequiredCheck {
  name: string;
  /** Null if any source will do. */
  appId: number | null;
}

/** What branch protection and rulesets together demand of a pull request. */
export interface Protection {
  checks: RequiredCheck[];
  reviewRules: ReviewRule[];
  /** GitHub's own summary of the reviews. Under rulesets it can be null although some are needed. */
  reviewDecision: string | null;
  needsResolvedThreads: boolean;
  needsSignatures: boolean;
  /** Null if the token may not know. */
  needsUpToDate: boolean | null;
  /** Rules that Landfall cannot check. */
  unverifiableRules: string[];
}

/** The active rules of all rulesets, the organization's too. */
export function readRules(client: Client, repo: Repo, branch: string): Promise<Rule[]> {
  const rulesPath = repoPath(repo) + path`/rules/branches/${branch}`;
  return client.list<Rule>(rulesPath, ruleSchema.array()).catch((error: unknown) => {
    // A free plan has no rulesets in private repositories.
    if (isRefusal(error, 403) && error.errorType === UPGRADE_REQUIRED) return [];
    // Nor has an old Enterprise Server. If it is the repository that is not found, the callers' other calls fail.
    if (isRefusal(error, 404)) return [];
    throw error;
  });
}

export async function readProtection(client: Client, ref: PullRef, branch: string): Promise<Protection> {
  const { repo } = ref;
  const [rules, classicChecks, { reviewDecision, baseRef }] = await Promise.all([
    readRules(client, repo, branch),
    readClassicChecks(client, repo, branch),
    client.query(PROTECTION, pullVariables(ref), protectionSchema, "branchProtectionRule"),
  ]);
  const classic = { ...baseRef.refUpdateRule, ...baseRef.branchProtectionRule };
  const reviewRules = rules.flatMap(({ reviews }) => reviews ?? []);
  const rulesetChecks = rules.flatMap(({ checks }) => checks?.required_status_checks ?? []);
  const isStrict =
    classic.requiresStrictStatusChecks === true ||
    rules.some(({ checks }) => checks?.strict_required_status_checks_policy);
  const mayBeStrict = classicChecks.length > 0 && !baseRef.branchProtectionRule;
  const namesReviewers = reviewRules.some((rule) => rule.required_reviewers.some((r) => r.minimum_approvals));
  return {
    checks: [
      ...classicChecks,
      ...rulesetChecks.map(({ context, integration_id }) => requiredCheck(context, integration_id)),
    ],
    reviewRules,
    reviewDecision,
    needsResolvedThreads:
      classic.requiresConversationResolution === true ||
      reviewRules.some((rule) => rule.required_review_thread_resolution),
    needsSignatures:
      classic.requiresSignatures === true || rules.some(({ type }) => type === "required_signatures"),
    needsUpToDate: isStrict || (mayBeStrict ? null : false),
    unverifiableRules: [
      ...rules.map(({ type }) => type).filter((type) => !UNDERSTOOD_RULES.includes(type)),
      ...(namesReviewers ? ["required_reviewers"] : []),
      ...(classic.requiresDeployments ? ["required_deployments"] : []),
      ...(classic.lockBranch ? ["lock_branch"] : []),
    ],
  };
}

/** From the branch itself, because its /protection is for administrators only. */
async function readClassicChecks(client: Client, repo: Repo, branch: string): Promise<RequiredCheck[]> {
  const { protection } = await client.get(repoPath(repo) + path`/branches/${branch}`, branchSchema);
  const required = protection.required_status_checks;
  if (!required || required.enforcement_level === "off") return [];
  return [
    ...required.contexts.map((name) => requiredCheck(name, null)),
    ...required.checks.map(({ context, app_id }) => requiredCheck(context, app_id)),
  ];
}

function requiredCheck(name: string, appId: number | null | undefined): RequiredCheck {
  return { name, appId: appId && appId > 0 ? appId : null };
}
