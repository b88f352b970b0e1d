import { z } from "zod";
import type { HttpClient } from "../../system/http-client.ts";
import { Api, ForgeError, nextLink } from "../api.ts";
import type { RepoName } from "../fields.ts";
import type { Site } from "./site.ts";

const MAX_PAGES = 100;
const RATE_LIMIT_WAIT_MS = 60_000;

const envelopeSchema = z.object({
  data: z.unknown().optional(),
  errors: z
    .object({ message: z.string(), type: z.string().default(""), path: z.unknown().array().default([]) })
    .array()
    .default([]),
});

export interface Connection<T> {
  nodes: T[];
  pageInfo: { hasNextPage: boolean; endCursor: string | null };
}

export function connectionOf<T>(node: z.ZodType<T>): z.ZodType<Connection<T>> {
  const pageInfo = z.object({ hasNextPage: z.boolean(), endCursor: z.string().nullable() });
  return z.object({ nodes: node.array(), pageInfo });
}

/** Whom Landfall acts as: an account, or an App. */
export interface Identity {
  readonly botUser: string;
  clientFor(repo: RepoName): Promise<Client>;
  gitToken(repo: RepoName): Promise<string>;
  /** The login that our comments bear. */
  commenter(): Promise<string>;
  whoAmI(): Promise<string | null>;
  canReadPeople(): Promise<boolean | null>;
}

/** GitHub's REST and GraphQL APIs, under one rate limit. */
export class Client extends Api {
  readonly #graphqlUrl: string;

  constructor(http: HttpClient, site: Site, token: () => Promise<string>) {
    super(http, site.rest, async () => ({
      accept: "application/vnd.github+json",
      "x-github-api-version": "2022-11-28",
      authorization: `Bearer ${await token()}`,
    }));
    this.#graphqlUrl = site.graphql;
  }

  /** All items of a list. `page` gives those of one page. */
  async list<T>(listPath: string, page: z.ZodType<T[]>): Promise<T[]> {
    return (await this.pages(`${listPath}?per_page=100`, page, nextLink)).flat();
  }

  /** GraphQL reports errors with a 200. Only the field named `mayBeHidden` may have one, and is then null. */
  async query<T>(query: string, variables: object, schema: z.ZodType<T>, mayBeHidden?: string): Promise<T> {
    const { data: reply } = await this.call("POST", this.#graphqlUrl, envelopeSchema, { query, variables });
    const error = reply.errors.find((each) => !mayBeHidden || !each.path.includes(mayBeHidden));
    if (error) {
      const message = `POST ${this.#graphqlUrl} answered: ${error.message}`;
      if (error.type.startsWith("RATE_LIMIT")) throw new ForgeError(message, 429, RATE_LIMIT_WAIT_MS);
      throw new ForgeError(message, ["FORBIDDEN", "INSUFFICIENT_SCOPES"].includes(error.type) ? 403 : 422);
    }
    const parsed = schema.safeParse(reply.data);
    if (parsed.success) return parsed.data;
    const fault = z.prettifyError(parsed.error).replace(/\s+/g, " ");
    throw new ForgeError(`POST ${this.#graphqlUrl} gave an unexpected reply: ${fault}`);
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
