import { z } from "zod";
import type { PullRef } from "../../core/pull.ts";
import type { Api } from "../api.ts";
import { path, type RepoName } from "../fields.ts";

export const API_VERSION = "/2.0";

/** A repository's `name` is for display. Its slug is only in the full name. */
export function splitFullName(fullName: string): RepoName {
  const [owner = "", name = ""] = fullName.split("/");
  return { owner, name };
}

export function repoPath({ owner, name }: RepoName): string {
  return path`/repositories/${owner}/${name}`;
}

export function pullPath(ref: PullRef): string {
  return repoPath(ref.repo) + path`/pullrequests/${ref.number}`;
}

/** Bitbucket's links name its own host, even when they come through a gateway. */
export function linkPath(link: string): string {
  const start = link.indexOf(`${API_VERSION}/`);
  return start < 0 ? link : link.slice(start + API_VERSION.length);
}

export async function listAll<T>(api: Api, first: string, item: z.ZodType<T>): Promise<T[]> {
  const page = z.object({ values: z.array(item), next: z.string().nullish() });
  const pages = await api.pages(first, page, ({ data }) => data.next && linkPath(data.next));
  return pages.flatMap(({ values }) => values);
}
