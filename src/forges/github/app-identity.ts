import { createAppAuth } from "@octokit/auth-app";
import { z } from "zod";
import type { HttpClient } from "../../system/http-client.ts";
import { isRefusal } from "../api.ts";
import { path, type RepoName, timestamp } from "../fields.ts";
import { repoPath } from "../github-dialect.ts";
import { Client, type Identity } from "./client.ts";
import type { Site } from "./site.ts";

/** A token lasts an hour, and a job that waits in a queue is promised 50 minutes of it. */
const MIN_LIFE_MS = 52 * 60_000;

/** Git's token travels to workers, so it can do nothing but read. */
const TOKEN_REQUESTS = { api: {}, git: { permissions: { contents: "read" } } };

const appSchema = z.object({ slug: z.string(), permissions: z.object({ members: z.string().optional() }) });
const installationSchema = z.object({ id: z.int() });
const tokenSchema = z.object({ token: z.string(), expires_at: timestamp });

type Use = keyof typeof TOKEN_REQUESTS;

export interface App {
  id: number;
  privateKey: string;
  slug: string | undefined;
  /** Null to find each repository's own. */
  installationId: number | null;
}

export class AppIdentity implements Identity {
  readonly botUser: string;
  readonly #http: HttpClient;
  readonly #site: Site;
  readonly #app: App;
  readonly #asApp: Client;
  readonly #installations = new Map<string, number>();
  readonly #clients = new Map<number, Client>();
  readonly #tokens = new Map<string, { token: string; expiresAt: number }>();
  #login: string | undefined;

  constructor(http: HttpClient, site: Site, app: App) {
    this.botUser = `${app.slug ?? "landfall"}[bot]`;
    this.#http = http;
    this.#site = site;
    this.#app = app;
    // Only the library's signing is used: its own requests would pass by the operator's proxy and CA.
    const sign = createAppAuth({ appId: app.id, privateKey: app.privateKey });
    this.#asApp = new Client(http, site, async () => (await sign({ type: "app" })).token);
  }

  async clientFor(repo: RepoName): Promise<Client> {
    const { id } = await this.#signIn(repo, "api");
    const client = this.#clients.get(id) ?? new Client(this.#http, this.#site, () => this.#token(id, "api"));
    this.#clients.set(id, client);
    return client;
  }

  async gitToken(repo: RepoName): Promise<string> {
    return (await this.#signIn(repo, "git")).token;
  }

  async commenter(): Promise<string> {
    this.#login ??= await this.#askLogin();
    return this.#login;
  }

  async whoAmI(): Promise<string | null> {
    const login = await this.#askLogin();
    // Without a slug there is no name that it could contradict.
    return this.#app.slug ? login : null;
  }

  async canReadPeople(): Promise<boolean> {
    return (await this.#asApp.get("/app", appSchema)).permissions.members !== undefined;
  }

  async #askLogin(): Promise<string> {
    return `${(await this.#asApp.get("/app", appSchema)).slug}[bot]`;
  }

  async #signIn(repo: RepoName, use: Use): Promise<{ id: number; token: string }> {
    const key = repoPath(repo);
    const known = this.#app.installationId ?? this.#installations.get(key);
    const id = known ?? (await this.#asApp.get(`${key}/installation`, installationSchema)).id;
    this.#installations.set(key, id);
    try {
      return { id, token: await this.#token(id, use) };
    } catch (error) {
      if (!known || this.#app.installationId || !isRefusal(error, 404)) throw error;
      // An App that was removed and installed again has a new installation.
      this.#installations.delete(key);
      return this.#signIn(repo, use);
    }
  }

  async #token(id: number, use: Use): Promise<string> {
    const key = `${id} ${use}`;
    const now = Date.now();
    const held = this.#tokens.get(key);
    if (held && held.expiresAt - now > MIN_LIFE_MS) return held.token;
    const tokensPath = path`/app/installations/${id}/access_tokens`;
    const { data, time } = await this.#asApp.call("POST", tokensPath, tokenSchema, TOKEN_REQUESTS[use]);
    // Its life is measured on GitHub's clock, which may differ from ours.
    this.#tokens.set(key, { token: data.token, expiresAt: now + data.expires_at - (time ?? now) });
    return data.token;
  }
}
