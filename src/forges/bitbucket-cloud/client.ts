import { z } from "zod";
import type { PullRef } from "../../core/pull.ts";
import type { Api } from "../api.ts";
import { commitHash, path, type RepoName, webLink } from "../fields.ts";

export const API_VERSION = "/2.0";

/** A nickname is display text that anyone can take. Where there is no account id, the UUID is used. */
export const accountIdSchema = z.union([
  z.object({ account_id: z.string().min(1) }).transform((user) => user.account_id),
  z.object({ uuid: z.string().min(1) }).transform((user) => user.uuid),
]);

const links = z.object({ html: z.object({ href: webLink }) });
const repository = z.object({ uuid: z.string(), full_name: z.string().regex(/^[^/]+\/[^/]+$/) });

/** A repository's `name` is for display. Its slug is only in the full name. */
export const repositorySchema = repository.extend({ links });

export const shortCommitSchema = z.object({ hash: z.string().regex(/^[0-9a-f]{12,64}$/) });

export const pullSchema = z.object({
  links,
  author: accountIdSchema,
  state: z.string(),
  draft: z.boolean().default(false),
  queued: z.boolean().nullish(),
  updated_on: z.string(),
  merge_commit: shortCommitSchema.nullish(),
  closed_by: accountIdSchema.nullish(),
  destination: z.object({
    repository,
    branch: z.object({ name: z.string(), default_merge_strategy: z.string().nullish() }),
    commit: shortCommitSchema.nullish(),
  }),
  // A pull request whose fork is gone has no commit and no repository.
  source: z.object({
    repository: repository.nullish(),
    branch: z.object({ name: z.string() }),
    commit: shortCommitSchema.nullish(),
  }),
  participants: z.array(
    z.object({ user: accountIdSchema, approved: z.boolean(), state: z.string().nullish() }),
  ),
});

export type CloudPull = z.output<typeof pullSchema>;

export const commitSchema = z.object({ hash: commitHash });

export const branchSchema = z.object({ target: commitSchema });

export function branchPath(repo: RepoName, branch: string): string {
  return repoPath(repo) + path`/refs/branches/${branch}`;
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

export async function list<T>(api: Api, first: string, item: z.ZodType<T>): Promise<T[]> {
  const page = z.object({ values: z.array(item), next: z.string().nullish() });
  const pages = await api.pages(first, page, ({ data }) => data.next && linkPath(data.next));
  return pages.flatMap(({ values }) => values);
}
