// A stand-in for Bitbucket Data Center: real git over HTTP, and a REST API that refuses what the real one does.
import { once } from "node:events";
import { mkdtemp, rm } from "node:fs/promises";
import { createServer } from "node:http";
import { createServer as createTlsServer } from "node:https";
import { tmpdir } from "node:os";
import { join } from "node:path";
import express, { type Express } from "express";
import { listenOnLoopback } from "../../../../scripts/lib/ports.ts";
import { withFields } from "../common/with-fields.ts";
import { botUser, newSecret, teamName, users } from "../names.ts";
import type { TestForge, TestPull, TestRepo } from "../types.ts";
import { sendError } from "./errors.ts";
import { gitRoutes } from "./git-http.ts";
import { cloneUrl, pullUrl } from "./json.ts";
import type { MergeChecks, Site, User } from "./model.ts";
import { deletePull } from "./pulls.ts";
import { createTestRepo } from "./repo-driver.ts";
import { restRoutes } from "./rest.ts";
import { type Interceptor, type LoggedRequest, Traffic } from "./traffic.ts";

const contextPath = "/bitbucket";

export interface BitbucketForge extends TestForge {
  /** Every request answered so far, for all repositories. */
  requests: LoggedRequest[];
  /** Returns a function that removes the interceptor. */
  intercept(interceptor: Interceptor): () => void;
  deletePull(pull: TestPull): Promise<void>;
  setMergeChecks(repo: TestRepo, checks: Partial<MergeChecks>): void;
}

export async function startBitbucketForge(
  options: { tls?: { cert: string; key: string }; mayReadPermissions?: boolean } = {},
): Promise<BitbucketForge> {
  const server = options.tls ? createTlsServer(options.tls) : createServer();
  const port = await listenOnLoopback(server);
  const baseUrl = `${options.tls ? "https" : "http"}://127.0.0.1:${port}${contextPath}`;
  const dir = await mkdtemp(join(tmpdir(), "landfall-bitbucket-"));

  let lastId = 0;
  const nextId = () => ++lastId;
  const newUser = (name: string, displayName: string): User => ({
    id: nextId(),
    name,
    displayName,
    token: newSecret(),
  });
  const author = newUser(users.author, "Developer");
  const bot = { ...newUser(botUser, "Landfall Bot"), unlicensed: options.mayReadPermissions === false };
  // A search for the reader finds this user too, who may write and is in the group.
  const maintainer = { ...newUser(users.maintainer, "Maintainer and proofreader"), groups: [teamName] };
  const people = { author, maintainer, reader: newUser(users.reader, "Reader") };
  const site: Site = { baseUrl, dir, users: [...Object.values(people), bot], repositories: [], nextId };
  const project = { id: nextId(), key: "PLAT", name: "Cloud Platform" };
  const personalKey = `~${author.name.toUpperCase()}`;
  const personalProject = { id: nextId(), key: personalKey, name: author.displayName, owner: author };
  const webhookSecret = newSecret();

  const traffic = new Traffic();
  server.on("request", createApp(site, traffic));

  return {
    name: "Bitbucket Data Center",
    baseUrl,
    botUser,
    token: bot.token,
    webhookSecret,
    users,
    team: teamName,
    has: { labels: false, reactions: true, approvalCommits: true },
    env: {
      LANDFALL_BITBUCKET_BASE_URL: baseUrl,
      LANDFALL_BITBUCKET_USER: botUser,
      LANDFALL_BITBUCKET_TOKEN: bot.token,
      LANDFALL_BITBUCKET_WEBHOOK_SECRET: webhookSecret,
    },
    requests: traffic.requests,
    intercept: (interceptor) => traffic.intercept(interceptor),
    createRepo: (repo) =>
      createTestRepo({ site, people, bot, project, personalProject, webhookSecret }, repo),
    async deletePull({ url }) {
      const pull = site.repositories.flatMap(({ pulls }) => pulls).find((p) => pullUrl(site, p) === url);
      if (!pull) throw new Error(`${url} is not on this forge`);
      await deletePull(site, pull, author);
    },
    setMergeChecks(repo, checks) {
      const repository = site.repositories.find((candidate) => cloneUrl(site, candidate) === repo.cloneUrl);
      if (!repository) throw new Error(`${repo.id} is not on this forge`);
      Object.assign(repository.checks, checks);
    },
    hidingPermissions: (_repo, during) => withFields(bot, { unlicensed: true }, during),
    async stop() {
      const closed = once(server.close(), "close");
      server.closeAllConnections();
      await closed;
      await rm(dir, { recursive: true, force: true, maxRetries: 5 });
    },
  };
}

function createApp(site: Site, traffic: Traffic): Express {
  return express()
    .disable("etag")
    .enable("case sensitive routing")
    .use(traffic.middleware)
    .use(`${contextPath}/rest`, restRoutes(site))
    .use(`${contextPath}/scm`, gitRoutes(site))
    .use(sendError);
}
