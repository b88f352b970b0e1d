import { z } from "zod";
import { commitHash, timestamp, webLink } from "../fields.ts";

export const userSchema = z.object({ username: z.string() });
export const accountSchema = userSchema.extend({ id: z.int() });
export const groupSchema = z.object({ id: z.int(), full_path: z.string() });

export const memberSchema = z.object({
  access_level: z.int(),
  state: z.string(),
  membership_state: z.string().default("active"),
});

export const projectSchema = z.object({
  path_with_namespace: z.string(),
  only_allow_merge_if_pipeline_succeeds: z.boolean().nullish(),
  merge_method: z.string().optional(),
  squash_option: z.string().optional(),
});

export const pipelineSchema = z.object({
  id: z.int(),
  project_id: z.int().optional(),
  sha: commitHash,
  ref: z.string(),
  status: z.string(),
  yaml_errors: z.string().nullish(),
});

export type Pipeline = z.output<typeof pipelineSchema>;

export const mergeRequestSchema = z.object({
  web_url: webLink,
  author: userSchema,
  state: z.string(),
  draft: z.boolean().optional(),
  work_in_progress: z.boolean().optional(),
  labels: z.string().array(),
  // A merge request whose branch or fork is gone may have no commit and no project.
  sha: commitHash.nullable(),
  source_project_id: z.int().nullable(),
  target_project_id: z.int(),
  source_branch: z.string(),
  target_branch: z.string(),
  head_pipeline: pipelineSchema.nullish(),
  detailed_merge_status: z.string().optional(),
  has_conflicts: z.boolean().optional(),
  blocking_discussions_resolved: z.boolean().optional(),
  diverged_commits_count: z.int().nullish(),
});

export type MergeRequest = z.output<typeof mergeRequestSchema>;

export const commitSchema = z.object({ parent_ids: z.string().array() });
export const versionSchema = z.object({
  id: z.int(),
  head_commit_sha: z.string().nullable(),
  created_at: timestamp,
});
export const reviewerSchema = z.object({ user: userSchema, state: z.string() });

export const approvalsSchema = z.object({
  approvals_left: z.int().nullish(),
  approved_by: z.object({ user: userSchema, approved_at: timestamp.nullish() }).array(),
});

export const statusSchema = z.object({
  name: z.string(),
  status: z.string(),
  ref: z.string().nullable(),
  allow_failure: z.boolean().nullish(),
  pipeline_id: z.int().nullish(),
});

export type Status = z.output<typeof statusSchema>;

export const noteSchema = z.object({
  id: z.int(),
  body: z.string(),
  author: userSchema,
  system: z.boolean(),
  created_at: timestamp,
});

const project = z.object({ id: z.int(), path_with_namespace: z.string(), git_http_url: webLink });

export type EventProject = z.output<typeof project>;

/** The API has another name than webhooks for the URL. */
export const repositorySchema = project
  .omit({ git_http_url: true })
  .extend({ http_url_to_repo: webLink, default_branch: z.string().nullish() });

export const actionSchema = z.object({
  object_attributes: z.object({
    action: z.string().optional(),
    noteable_type: z.string().optional(),
    system: z.boolean().nullish(),
  }),
});

export const mergeRequestEventSchema = z.object({
  user: userSchema,
  project,
  object_attributes: z.object({ iid: z.int() }),
});

export const noteEventSchema = z.object({
  user: userSchema,
  project,
  merge_request: z.object({ iid: z.int() }),
  object_attributes: z.object({ id: z.int(), note: z.string(), created_at: timestamp }),
});
