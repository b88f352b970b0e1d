import { z } from "zod";
import type { PullRef } from "../../core/pull.ts";
import type { HttpClient } from "../../system/http-client.ts";
import {
  Api,
  DEFAULT_WAIT_MS,
  ForgeError,
  isRefusal,
  MAX_PAGES,
  nextLink,
  parseReply,
  RATE_LIMITED,
  type Reply,
  requestedWaitMs,
} from "../api.ts";
import { commitHash, nestedPath, type RepoName } from "../fields.ts";
import { basePullSchema, repoPath, repositorySchema } from "../github-compatible.ts";
import { retry } from "../retry.ts";

export const UPGRADE_REQUIRED = "UPGRADE_REQUIRED";
export const TOO_MANY_STATUSES = "TOO_MANY_STATUSES";
const UNDEFINED_FIELD = "undefinedField";
const NOT_FOUND_RETRY_DELAYS_MS = [250, 750, 2_000];

export const pullSchema = basePullSchema.extend({
  mergeable: z.boolean().nullable(),
  mergeable_state: z.string(),
  base: z.object({ ref: z.string(), sha: commitHash, repo: repositorySchema }),
});

export type PullReply = z.output<typeof pullSchema>;

const refusalSchema = z.object({ message: z.string(), errors: z.unknown().optional() });

const errorSchema = z.object({
  message: z.string(),
  type: z.string().default(""),
  path: z.unknown().array().default([]),
  extensions: z.object({ code: z.string().optional() }).optional(),
});

const envelopeSchema = z.object({ data: z.unknown().optional(), errors: errorSchema.array().default([]) });

/** The URLs of one GitHub. `web` also serves git. */
export interface Endpoints {
  web: string;
  rest: string;
  graphql: string;
}

interface Connection<T> {
  nodes: T[];
  pageInfo: { hasNextPage: boolean; endCursor: string | null };
}

/** GitHub's REST and GraphQL APIs, under one rate limit. */
export class Client extends Api {
  readonly #graphqlUrl: string;
  readonly #token: () => Promise<string>;

  constructor(http: HttpClient, endpoints: Endpoints, token: () => Promise<string>) {
    const headers = async (): Promise<Record<string, string>> => ({
      accept: "application/vnd.github+json",
      "x-github-api-version": "2022-11-28",
      authorization: `Bearer ${await token()}`,
    });
    super(http, endpoints.rest, headers, errorTypeOf);
    this.#graphqlUrl = endpoints.graphql;
    this.#token = token;
  }

  async isFineGrained(): Promise<boolean> {
    return (await this.#token()).startsWith("github_pat_");
  }

  /** All items of a list. `page` gives those of one page. */
  async list<T>(listPath: string, page: z.ZodType<T[]>): Promise<T[]> {
    return (await this.pages(`${listPath}?per_page=100`, page, nextLink)).flat();
  }

  /** GraphQL reports errors with a 200. Only the field named `mayBeHidden` may have one, and is then null. */
  async query<T>(query: string, variables: object, schema: z.ZodType<T>, mayBeHidden?: string): Promise<T> {
    const label = `POST ${this.#graphqlUrl}`;
    const reply = await this.call("POST", this.#graphqlUrl, envelopeSchema, { query, variables });
    const error = reply.data.errors.find((each) => !mayBeHidden || !each.path.includes(mayBeHidden));
    if (error) throw toForgeError(`${label} answered: ${error.message}`, error, reply);
    return parseReply(label, schema, reply.data.data);
  }

  /** All nodes of a connection, for a query that takes `$after`. */
  async queryAll<T>(query: string, variables: object, schema: z.ZodType<Connection<T>>): Promise<T[]> {
    const all: T[] = [];
    let after: string | null = null;
    for (let pages = 0; pages < MAX_PAGES; pages++) {
      const { nodes, pageInfo }: Connection<T> = await this.query(query, { ...variables, after }, schema);
      all.push(...nodes);
      if (!pageInfo.hasNextPage) return all;
      after = pageInfo.endCursor;
    }
    throw new ForgeError(`A list at ${this.#graphqlUrl} has more than ${MAX_PAGES} pages`, 413);
  }
}

/** For `catch`: null if the query names a field that this Enterprise Server is too old to have. */
export function nullIfUnsupported(error: unknown): null {
  if (error instanceof ForgeError && error.errorType === UNDEFINED_FIELD) return null;
  throw error;
}

/** What a webhook announces can be unknown to the API for some seconds. */
export function retryNotFound<T>(read: () => Promise<T>): Promise<T> {
  return retry(NOT_FOUND_RETRY_DELAYS_MS, read, (error) => isRefusal(error, 404));
}

export function pullVariables({ repo, number }: PullRef): object {
  return { owner: repo.owner, name: repo.name, number };
}

/** Undefined if there is no such ref. `name` is whole, with `refs/`. */
export async function commitOf(client: Client, repo: RepoName, name: string): Promise<string | undefined> {
  const refPath = `${repoPath(repo)}/git/ref${nestedPath(name.replace(/^refs\//, ""))}`;
  return (await client.find(refPath, z.object({ object: z.object({ sha: commitHash }) })))?.object.sha;
}

export function connectionOf<T>(node: z.ZodType<T>): z.ZodType<Connection<T>> {
  const pageInfo = z.object({ hasNextPage: z.boolean(), endCursor: z.string().nullable() });
  return z.object({ nodes: node.array(), pageInfo });
}

export function endpointsAt(url: string): Endpoints {
  const host = /^(?:api\.)?(github\.com|[^.]+\.ghe\.com)$/.exec(new URL(url).host)?.[1];
  if (!host) return { web: url, rest: `${url}/api/v3`, graphql: `${url}/api/graphql` };
  return { web: `https://${host}`, rest: `https://api.${host}`, graphql: `https://api.${host}/graphql` };
}

function toForgeError(
  message: string,
  { type, extensions }: z.output<typeof errorSchema>,
  reply: Reply<unknown>,
): ForgeError {
  if (type.startsWith("RATE_LIMIT"))
    return new ForgeError(message, 429, requestedWaitMs(reply.headers) || DEFAULT_WAIT_MS);
  if (["FORBIDDEN", "INSUFFICIENT_SCOPES"].includes(type)) return new ForgeError(message, 403);
  // A timeout has only a message, whereas a fault in the query has extensions.
  const isGithubsFault = ["INTERNAL", "SERVICE_UNAVAILABLE"].includes(type) || (!type && !extensions);
  return new ForgeError(message, isGithubsFault ? 500 : 422, 0, extensions?.code);
}

/**
 * These differ from other refusals only in their messages. GitHub documents the message as the sign of a secondary
 * rate limit, and shows an account's plan only to its owners.
 */
function errorTypeOf(body: unknown): string | undefined {
  const { message = "", errors } = refusalSchema.safeParse(body).data ?? {};
  if (/rate limit/i.test(message)) return RATE_LIMITED;
  if (JSON.stringify(errors ?? "").includes("maximum number of statuses")) return TOO_MANY_STATUSES;
  return message.includes("Upgrade to GitHub") ? UPGRADE_REQUIRED : undefined;
}
