import { z } from "zod";
import type { PullRef } from "../../core/pull.ts";
import { type Api, ForgeError, isRefusal } from "../api.ts";
import { commitHash, header, path, timestamp, webLink } from "../fields.ts";

export const userSchema = z.object({ username: z.string() });
export const projectSchema = z.object({
  path_with_namespace: z.string(),
  only_allow_merge_if_pipeline_succeeds: z.boolean().nullish(),
  allow_merge_on_skipped_pipeline: z.boolean().nullish(),
  merge_trains_enabled: z.boolean().nullish(),
  automatic_rebase_enabled: z.boolean().nullish(),
  merge_method: z.string().optional(),
  squash_option: z.string().optional(),
});

export type Project = z.output<typeof projectSchema>;

export const pipelineSchema = z.object({
  id: z.int(),
  project_id: z.int().optional(),
  sha: commitHash,
  ref: z.string(),
  status: z.string(),
  source: z.string().nullish(),
  // A list leaves these out.
  yaml_errors: z.string().nullish(),
  user: userSchema.nullish(),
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
  squash: z.boolean().optional(),
  squash_on_merge: z.boolean().optional(),
  force_remove_source_branch: z.boolean().nullish(),
  // True for every kind of auto-merge.
  merge_when_pipeline_succeeds: z.boolean().nullish(),
  diverged_commits_count: z.int().nullish(),
  diff_refs: z.object({ start_sha: commitHash.nullish() }).nullish(),
  merge_commit_sha: commitHash.nullish(),
  squash_commit_sha: commitHash.nullish(),
  merged_at: timestamp.nullish(),
  merge_user: userSchema.nullish(),
  // The same on older servers.
  merged_by: userSchema.nullish(),
});

export type MergeRequest = z.output<typeof mergeRequestSchema>;

export const approvalsSchema = z.object({
  approvals_left: z.int().nullish(),
  approved_by: z.object({ user: userSchema, approved_at: timestamp.nullish() }).array(),
});

export const noteSchema = z.object({
  id: z.int(),
  body: z.string(),
  author: userSchema,
  system: z.boolean(),
  created_at: timestamp,
});

/** By id, which survives a rename or a move to another group. */
export function projectPath(id: string | number): string {
  return path`/projects/${id}`;
}

export function mergeRequestPath({ repo, number }: PullRef): string {
  return projectPath(repo.uid) + path`/merge_requests/${number}`;
}

/** Kept in the target project, for forks too. */
export function mergeRequestRef({ number }: PullRef): string {
  return `refs/merge-requests/${number}/head`;
}

export function isDraft(request: MergeRequest): boolean {
  return request.draft ?? request.work_in_progress ?? false;
}

export function isFork(request: MergeRequest): boolean {
  return request.source_project_id !== request.target_project_id;
}

/** For `catch`: some calls answer a lack of permission with 401, which would be taken for an outage and tried again. */
export function rethrowDenial(reason: string): (error: unknown) => never {
  return (error) => {
    throw isRefusal(error, 401) ? new ForgeError(`${reason}: ${error.message}`, 403) : error;
  };
}

/** Goes by page number, since the Link header names the public host, which may not be the one that Landfall calls. */
export async function list<T>(
  api: Api,
  listPath: string,
  item: z.ZodType<T>,
  query: Record<string, string> = {},
): Promise<T[]> {
  const pagePath = (page: string): string =>
    `${listPath}?${new URLSearchParams({ ...query, per_page: "100", page })}`;
  const pages = await api.pages(pagePath("1"), item.array(), ({ headers }) => {
    const next = header(headers, "x-next-page");
    return next && pagePath(next);
  });
  return pages.flat();
}
