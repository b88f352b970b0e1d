import { z } from "zod";
import type { PullRef } from "../../core/pull.ts";
import { type Api, ForgeError, isRefusal } from "../api.ts";
import { branchRef, path, type RepoName } from "../fields.ts";

/** Paths start below /rest, where each of Bitbucket's plugins has an API of its own. */
export const CORE = "/api/1.0";

export function repoPath({ owner, name }: RepoName, plugin = CORE): string {
  return plugin + path`/projects/${owner}/repos/${name}`;
}

export function pullPath(ref: PullRef, plugin = CORE): string {
  return repoPath(ref.repo, plugin) + path`/pull-requests/${ref.number}`;
}

/** A pull request may come from a tag, whose ref is kept whole. */
export function sourceRef(headBranch: string): string {
  return headBranch.startsWith("refs/tags/") ? headBranch : branchRef(headBranch);
}

export async function list<T>(
  api: Api,
  listPath: string,
  item: z.ZodType<T>,
  query: Record<string, string> = {},
): Promise<T[]> {
  const from = (start: number): string =>
    `${listPath}?${new URLSearchParams({ ...query, limit: "100", start: String(start) })}`;
  const page = z
    .object({ values: z.array(item), isLastPage: z.boolean(), nextPageStart: z.int().nullish() })
    .refine(({ isLastPage, nextPageStart }) => isLastPage || nextPageStart, "The next page is not named");
  const pages = await api.pages(from(0), page, ({ data }) =>
    data.isLastPage || !data.nextPageStart ? null : from(data.nextPageStart),
  );
  return pages.flatMap(({ values }) => values);
}

/** Bitbucket answers a lack of permission with 401, which would be taken for an outage and tried again. */
export function rethrowDenial(error: unknown): never {
  throw isRefusal(error, 401, "AuthorisationException") ? new ForgeError(error.message, 403) : error;
}
