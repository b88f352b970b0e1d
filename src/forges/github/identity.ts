import { createAppAuth } from "@octokit/auth-app";
import { z } from "zod";
import { memoize } from "../../core/memoize.ts";
import type { HttpClient } from "../../system/http-client.ts";
import { isRefusal, nullOn, type Reply } from "../api.ts";
import { header, path, type RepoName, timestamp } from "../fields.ts";
import { repoPath, userSchema } from "../github-compatible.ts";
import { Client, type Endpoints } from "./client.ts";

/** A token lasts an hour. A run gets one as it starts, and it must last through the run, so only a new one is reused. */
const MIN_TOKEN_LIFE_MS = 52 * 60_000;

/** Git's token travels to workers, so it can do nothing but read. */
const TOKEN_REQUESTS = { api: {}, git: { permissions: { contents: "read" } } };

const NEEDED_SCOPES = [/^(public_)?repo$/, /^(read|write|admin):org$/];

const appSchema = z.object({ slug: z.string(), permissions: z.object({ members: z.string().optional() }) });
const installationSchema = z.object({ id: z.int() });
const grantsSchema = z.object({ permissions: z.record(z.string(), z.string()), events: z.string().array() });
export const hookConfigSchema = z.object({ url: z.string().default(""), secret: z.string().nullish() });
const tokenSchema = z.object({ token: z.string(), expires_at: timestamp });

type Use = keyof typeof TOKEN_REQUESTS;

export interface App {
  id: number;
  privateKey: string;
  slug: string | undefined;
  /** Null to find each repository's own. */
  installationId: number | null;
}

/** What the repository's owner has agreed to, which can lag behind the App's settings. */
export interface Installation extends z.output<typeof grantsSchema> {
  kind: "app";
  readHookConfig(): Promise<z.output<typeof hookConfigSchema> | null>;
}

/** Only an App and a classic token list what they may do. */
export type Credential =
  Installation | { kind: "classic"; scopes: string[] } | { kind: "fine-grained" | "app-token" };

/** Whom Landfall acts as: an account, or an App. */
export interface Identity {
  readonly botUser: string;
  clientFor(repo: RepoName): Promise<Client>;
  gitToken(repo: RepoName): Promise<string>;
  /** The login that our comments are posted under. */
  commenter(): Promise<string>;
  whoAmI(): Promise<string | null>;
  canReadPeople(): Promise<boolean | null>;
  credentialFor(repo: RepoName): Promise<Credential>;
  /** Null unless Landfall signs in with an App's own key. */
  readonly appId: number | null;
}

export function tokenIdentity(
  http: HttpClient,
  endpoints: Endpoints,
  user: string,
  token: () => Promise<string>,
): Identity {
  const client = new Client(http, endpoints, token);

  async function account(): Promise<Reply<{ login: string }> | null> {
    try {
      return await client.call("GET", "/user", userSchema);
    } catch (error) {
      if (!isRefusal(error, 403)) throw error;
      // A token file often holds an App's token, which belongs to no user. Only such a token may read this list.
      const listed = await client
        .get("/installation/repositories?per_page=1", z.unknown())
        .catch(nullOn(403));
      if (listed) return null;
      throw error;
    }
  }

  async function credential(): Promise<Credential> {
    const reply = await account();
    if (!reply) return { kind: "app-token" };
    const scopes = header(reply.headers, "x-oauth-scopes");
    if (scopes === undefined || (await client.isFineGrained())) return { kind: "fine-grained" };
    return { kind: "classic", scopes: scopes.split(/,\s*/) };
  }

  return {
    botUser: user,
    appId: null,
    clientFor: async () => client,
    gitToken: token,
    commenter: async () => user,
    whoAmI: async () => (await account())?.data.login ?? null,
    async canReadPeople() {
      const own = await credential();
      return own.kind === "classic"
        ? NEEDED_SCOPES.every((needed) => own.scopes.some((scope) => needed.test(scope)))
        : null;
    },
    credentialFor: credential,
  };
}

export function appIdentity(http: HttpClient, endpoints: Endpoints, app: App): Identity {
  // Only the library's signing is used: its own requests would bypass the operator's proxy and CA.
  const sign = createAppAuth({ appId: app.id, privateKey: app.privateKey });
  const asApp = new Client(http, endpoints, async () => (await sign({ type: "app" })).token);
  const installations = new Map<string, number>();
  const clients = new Map<number, Client>();
  const tokens = new Map<string, { token: string; expiresAt: number }>();
  const askLogin = async (): Promise<string> => `${(await asApp.get("/app", appSchema)).slug}[bot]`;
  let ownLogin: string | undefined;

  async function signIn(repo: RepoName, use: Use): Promise<{ id: number; token: string }> {
    const key = repoPath(repo);
    const known = app.installationId ?? installations.get(key);
    const id = known ?? (await asApp.get(`${key}/installation`, installationSchema)).id;
    installations.set(key, id);
    try {
      return { id, token: await tokenFor(id, use) };
    } catch (error) {
      if (!known || app.installationId || !isRefusal(error, 404)) throw error;
      // An App that was removed and installed again has a new installation.
      installations.delete(key);
      return signIn(repo, use);
    }
  }

  async function tokenFor(id: number, use: Use): Promise<string> {
    const key = `${id} ${use}`;
    const now = Date.now();
    const cached = tokens.get(key);
    if (cached && cached.expiresAt - now > MIN_TOKEN_LIFE_MS) return cached.token;
    const tokensPath = path`/app/installations/${id}/access_tokens`;
    const { data, time } = await asApp.call("POST", tokensPath, tokenSchema, TOKEN_REQUESTS[use]);
    // Its life is measured on GitHub's clock, which may differ from ours.
    tokens.set(key, { token: data.token, expiresAt: now + data.expires_at - (time ?? now) });
    return data.token;
  }

  return {
    botUser: `${app.slug ?? "landfall"}[bot]`,
    appId: app.id,
    async clientFor(repo) {
      const { id } = await signIn(repo, "api");
      return memoize(clients, id, () => new Client(http, endpoints, () => tokenFor(id, "api")));
    },
    gitToken: async (repo) => (await signIn(repo, "git")).token,
    async commenter() {
      ownLogin ??= await askLogin();
      return ownLogin;
    },
    async whoAmI() {
      const login = await askLogin();
      // Without a slug there is no configured name to compare it with.
      return app.slug ? login : null;
    },
    canReadPeople: async () => (await asApp.get("/app", appSchema)).permissions.members !== undefined,
    credentialFor: async (repo) => ({
      kind: "app",
      ...(await asApp.get(`${repoPath(repo)}/installation`, grantsSchema)),
      readHookConfig: () => asApp.find("/app/hook/config", hookConfigSchema),
    }),
  };
}
