import type { z } from "zod";
import type { PullRef, Repo } from "../../core/pull.ts";
import type { Api } from "../api.ts";
import { path } from "../fields.ts";
import { header } from "../signature.ts";
import type { MergeRequest } from "./schemas.ts";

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

/** The owner is the whole chain of groups. */
export function splitFullPath(fullPath: string): Pick<Repo, "owner" | "name"> {
  const slash = fullPath.lastIndexOf("/");
  return { owner: fullPath.slice(0, slash), name: fullPath.slice(slash + 1) };
}

export function isDraft(request: MergeRequest): boolean {
  return request.draft ?? request.work_in_progress ?? false;
}

export function isFork(request: MergeRequest): boolean {
  return request.source_project_id !== request.target_project_id;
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
