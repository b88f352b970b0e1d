// A stand-in for Bitbucket Data Center: real git over HTTP, and a REST API that refuses what the real one does.
import { once } from "node:events";
import { mkdtemp, rm } from "node:fs/promises";
import { createServer } from "node:http";
import { createServer as createTlsServer } from "node:https";
import { tmpdir } from "node:os";
import { join } from "node:path";
import express, { type Express } from "express";
import { listenOnLoopback } from "../../../../scripts/lib/ports.ts";
import { authorUser, botUser, newSecret } from "../names.ts";
import type { TestForge, TestPull } from "../types.ts";
import { sendError } from "./errors.ts";
import { gitRoutes } from "./git-http.ts";
import { pullUrl } from "./json.ts";
import type { Site } from "./model.ts";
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
}

export async function startBitbucketForge(
  options: { tls?: { cert: string; key: string } } = {},
): Promise<BitbucketForge> {
  const server = options.tls ? createTlsServer(options.tls) : createServer();
  const port = await listenOnLoopback(server);
  const baseUrl = `${options.tls ? "https" : "http"}://127.0.0.1:${port}${contextPath}`;
  const dir = await mkdtemp(join(tmpdir(), "landfall-bitbucket-"));

  let lastId = 0;
  const nextId = () => ++lastId;
  const author = { id: nextId(), name: authorUser, displayName: "Developer", token: newSecret() };
  const bot = { id: nextId(), name: botUser, displayName: "Landfall Bot", token: newSecret() };
  const site: Site = { baseUrl, dir, users: [author, bot], repositories: [], nextId };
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
    env: {
      LANDFALL_BITBUCKET_BASE_URL: baseUrl,
      LANDFALL_BITBUCKET_USER: botUser,
      LANDFALL_BITBUCKET_TOKEN: bot.token,
      LANDFALL_BITBUCKET_WEBHOOK_SECRET: webhookSecret,
    },
    requests: traffic.requests,
    intercept: (interceptor) => traffic.intercept(interceptor),
    createRepo: (repo) =>
      createTestRepo({ site, author, bot, project, personalProject, webhookSecret }, repo),
    async deletePull({ url }) {
      const pull = site.repositories.flatMap(({ pulls }) => pulls).find((p) => pullUrl(site, p) === url);
      if (!pull) throw new Error(`${url} is not on this forge`);
      await deletePull(site, pull, author);
    },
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
