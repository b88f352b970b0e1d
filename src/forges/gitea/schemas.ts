import { z } from "zod";
import { commitHash, timestamp, webLink } from "../fields.ts";
import { repository, userSchema } from "../github-dialect.ts";

export const pullSchema = z.object({
  html_url: webLink,
  user: userSchema,
  state: z.string(),
  draft: z.boolean().default(false),
  labels: z.array(z.object({ name: z.string() })).nullish(),
  base: z.object({ ref: z.string(), repo_id: z.int() }),
  // A closed pull request whose branch or fork is gone may have no commit and no repository.
  head: z.object({
    ref: z.string(),
    sha: commitHash.or(z.literal("")),
    repo_id: z.int(),
    repo: repository.nullish(),
  }),
});

export const commentSchema = z.object({
  id: z.int(),
  body: z.string(),
  user: userSchema,
  created_at: timestamp,
});

export const actionSchema = z.object({ action: z.string(), is_pull: z.boolean().default(false) });

export const commentEventSchema = z.object({
  issue: z.object({ number: z.int() }),
  comment: commentSchema,
  repository,
});

export const teamSchema = z.object({
  id: z.int(),
  name: z.string(),
  permission: z.string(),
  units_map: z.record(z.string(), z.string()).nullish(),
});

export type Team = z.output<typeof teamSchema>;

export const permissionSchema = z.object({ permission: z.string() });

export const ownershipSchema = z.object({ is_owner: z.boolean() });

export const reviewSchema = z.object({
  id: z.int(),
  // A request that a team should review has no user.
  user: userSchema.nullish(),
  state: z.string(),
  commit_id: z.string(),
  official: z.boolean(),
  stale: z.boolean(),
  dismissed: z.boolean(),
});

export type GiteaReview = z.output<typeof reviewSchema>;

export const mergeStateSchema = z.object({
  mergeable: z.boolean(),
  draft: z.boolean().default(false),
  merge_base: z.string(),
  base: z.object({ ref: z.string() }),
});

export type MergeState = z.output<typeof mergeStateSchema>;

export const mergeStyleSchema = z.object({ default_merge_style: z.string() });

export const branchSchema = z.object({
  commit: z.object({ id: commitHash }),
  protected: z.boolean(),
  required_approvals: z.int(),
  enable_status_check: z.boolean(),
  status_check_contexts: z.array(z.string()).nullable(),
  /** Empty unless the token is an administrator's. */
  effective_branch_protection_name: z.string(),
});

export const protectionSchema = z.object({
  block_on_rejected_reviews: z.boolean(),
  block_on_official_review_requests: z.boolean(),
  block_on_outdated_branch: z.boolean(),
  ignore_stale_approvals: z.boolean().default(false),
});

export type Protection = z.output<typeof protectionSchema>;

const status = z.object({ context: z.string(), status: z.string() });

export type Status = z.output<typeof status>;

export const statusesSchema = z
  .object({ statuses: z.array(status).nullish() })
  .transform(({ statuses }) => statuses ?? []);
