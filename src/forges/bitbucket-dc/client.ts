import type { IncomingHttpHeaders } from "node:http";
import { stringify } from "node:querystring";
import { z } from "zod";
import type { PullRef } from "../../core/pull.ts";
import { type Api, ForgeError, isRefusal, NOT_PERMITTED } from "../api.ts";
import { branchRef, commitHash, path, type RepoName, timestamp, webLink } from "../fields.ts";

/** Paths start below /rest, where each of Bitbucket's plugins has an API of its own. */
export const CORE = "/api/1.0";

/** The second is for an account without a licence. */
const DENIALS = [
  "com.atlassian.bitbucket.AuthorisationException",
  "com.atlassian.bitbucket.auth.NoAccessAuthenticationException",
];

const archivedSchema = z.object({ archived: z.boolean().default(false) });

const errorsSchema = z.object({ errors: z.object({ exceptionName: z.string().nullish() }).array() });

export const userSchema = z.object({ name: z.string() });
export const repositorySchema = z.object({
  id: z.int(),
  slug: z.string(),
  project: z.object({ key: z.string(), name: z.string() }),
});
const ref = z.object({ id: z.string(), latestCommit: commitHash, repository: repositorySchema });

export type Repository = z.output<typeof repositorySchema>;

export const pullSchema = z.object({
  state: z.string(),
  draft: z.boolean().default(false),
  author: z.object({ user: userSchema }),
  fromRef: ref,
  toRef: ref,
  closedDate: timestamp.nullish(),
  properties: z.object({ mergeCommit: z.object({ id: commitHash }).nullish() }).nullish(),
  links: z.object({ self: z.tuple([z.object({ href: webLink })], z.unknown()) }),
});

export type DataCenterPull = z.output<typeof pullSchema>;

const commitsSchema = z.object({ values: z.array(z.object({ id: commitHash })) });

export const commentSchema = z.object({
  id: z.int(),
  version: z.int(),
  text: z.string(),
  author: userSchema.extend({ slug: z.string().optional() }),
  createdDate: timestamp,
});

interface Page<T> {
  values: T[];
  isLastPage: boolean;
  nextPageStart?: number | null;
}

type Query = Record<string, string | string[]>;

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

export async function tipOf(api: Api, repo: RepoName, gitRef: string): Promise<string | undefined> {
  const query = new URLSearchParams({ until: gitRef, limit: "1" });
  return (await api.get(`${repoPath(repo)}/commits?${query}`, commitsSchema)).values[0]?.id;
}

export function pageOf<T>(item: z.ZodType<T>): z.ZodType<Page<T>> {
  return z
    .object({ values: z.array(item), isLastPage: z.boolean(), nextPageStart: z.int().nullish() })
    .refine(({ isLastPage, nextPageStart }) => isLastPage || nextPageStart, "The next page is not named");
}

export function list<T>(api: Api, listPath: string, item: z.ZodType<T>, query: Query = {}): Promise<T[]> {
  return listPages(api, listPath, pageOf(item), query);
}

export async function listPages<T>(
  api: Api,
  listPath: string,
  page: z.ZodType<Page<T>>,
  query: Query,
): Promise<T[]> {
  const from = (start: number): string => `${listPath}?${stringify({ ...query, limit: 100, start })}`;
  const pages = await api.pages(from(0), page, ({ data }) =>
    data.isLastPage || !data.nextPageStart ? null : from(data.nextPageStart),
  );
  return pages.flatMap(({ values }) => values);
}

/** For `catch` after a write. An archived repository answers 409, as does a conflict that is worth another try. */
export function refuseIfArchived(api: Api, repo: RepoName): (error: unknown) => Promise<never> {
  return async (error) => {
    if (isRefusal(error, 409) && (await api.get(repoPath(repo), archivedSchema)).archived)
      throw new ForgeError(`The repository is archived: ${error.message}`, 403);
    throw error;
  };
}

/** A lack of permission shows in the Java exception, or in that Bitbucket names the user whom it refuses. */
export function errorTypeOf(body: unknown, headers: IncomingHttpHeaders): string | undefined {
  const exception = errorsSchema.safeParse(body).data?.errors[0]?.exceptionName ?? "";
  return DENIALS.includes(exception) || "x-ausername" in headers ? NOT_PERMITTED : undefined;
}
