// A stand-in for GitHub Enterprise Server: real git over HTTP, and APIs that refuse what the real ones do.
import { generateKeyPairSync } from "node:crypto";
import express, { type Express, type RequestHandler } from "express";
import { startHost } from "../common/host.ts";
import { type Interceptor, type LoggedRequest, Traffic } from "../common/traffic.ts";
import { withFields } from "../common/with-fields.ts";
import { botUser, newSecret } from "../names.ts";
import type { RepoOptions, TestForge } from "../types.ts";
import { appRoutes } from "./access.ts";
import { gitRoutes } from "./git-http.ts";
import { graphql } from "./graphql.ts";
import { hookRoutes } from "./hook-routes.ts";
import { notFound, Refusal, sendError } from "./http.ts";
import type { Instance, Permissions } from "./model.ts";
import { Description } from "./openapi.ts";
import { peopleRoutes } from "./people-routes.ts";
import { commentRoutes, pullRoutes } from "./pull-routes.ts";
import { createTestRepo, type GithubRepo, users } from "./repo-driver.ts";
import { branchRoutes, statusRoutes } from "./repo-routes.ts";

const restRoot = "/api/v3";

interface GithubForge extends TestForge {
  createRepo(options: RepoOptions & { owner?: string }): Promise<GithubRepo>;
  model: Instance;
  /** A token of the bot's account. No such token can have Checks. */
  newFineGrainedToken(permissions: Permissions): string;
  /** Every request answered so far, for all repositories. */
  requests: LoggedRequest[];
  /** Returns a function that removes the interceptor. */
  intercept(interceptor: Interceptor): () => void;
}

/** `stop` rejects if any request or `merge_group` webhook went against GitHub's published schemas. */
export async function startGithubForge({
  asApp = false,
  canReadPermissions = true,
} = {}): Promise<GithubForge> {
  const description = new Description();
  const { server, origin: baseUrl, dir, stop } = await startHost("github");
  const [token, webhookSecret] = [`ghp_${newSecret()}`, newSecret()];
  let lastId = 0;
  const instance: Instance = {
    baseUrl,
    dir,
    nextId: () => ++lastId,
    webhookSecret,
    repositories: [],
    permissions: {
      [users.author]: "write",
      [users.maintainer]: "admin",
      [users.reader]: "read",
      [botUser]: "write",
    },
    teams: [
      { name: "platform", slug: "platform", members: {} },
      { name: "On Call", slug: "on-call", parent: "platform", members: { [users.maintainer]: "active" } },
    ],
    tokens: new Map([[token, { login: botUser }]]),
    canReadPermissions,
    isOld: false,
    organizationHooks: [],
    violations: [],
    installations: new Map(),
  };
  const identity = asApp ? registerApp(instance) : { LANDFALL_GH_USER: botUser, LANDFALL_GH_TOKEN: token };
  const traffic = new Traffic();
  const { violations } = instance;
  server.on("request", createApp(instance, traffic, noteViolations(description, violations)));

  return {
    name: "GitHub",
    baseUrl,
    botUser: asApp ? `${botUser}[bot]` : botUser,
    token,
    webhookSecret,
    users,
    team: "platform",
    has: { labels: true, reactions: true },
    env: { LANDFALL_GH_HOSTNAME: baseUrl, LANDFALL_GH_WEBHOOK_SECRET: webhookSecret, ...identity },
    model: instance,
    newFineGrainedToken(permissions) {
      const made = `github_pat_${newSecret()}`;
      instance.tokens.set(made, { login: botUser, permissions: { ...permissions, checks: undefined } });
      return made;
    },
    requests: traffic.requests,
    intercept: (interceptor) => traffic.intercept(interceptor),
    createRepo: (options) => createTestRepo(instance, options),
    hidingPermissions: (_repo, during) => withFields(instance, { canReadPermissions: false }, during),
    async stop() {
      await stop();
      if (violations.length > 0)
        throw new Error(`Against GitHub's published schemas:\n${violations.join("\n")}`);
    },
  };
}

function registerApp(instance: Instance): Record<string, string> {
  const { publicKey, privateKey } = generateKeyPairSync("rsa", {
    modulusLength: 2048,
    publicKeyEncoding: { type: "spki", format: "pem" },
    privateKeyEncoding: { type: "pkcs1", format: "pem" },
  });
  const permissions = {
    ...{ metadata: "read", checks: "read", issues: "read", members: "read", merge_queues: "read" },
    ...{ contents: "write", pull_requests: "write", statuses: "write" },
  };
  instance.app = { id: instance.nextId(), slug: botUser, publicKey, permissions };
  return {
    LANDFALL_GH_APP_ID: String(instance.app.id),
    LANDFALL_GH_APP_KEY: privateKey,
    LANDFALL_GH_APP_SLUG: botUser,
  };
}

function noteViolations(description: Description, violations: string[]): RequestHandler {
  return ({ method, url, body }, response, next) => {
    const fault = description.faultOf(method, url, body);
    if (fault) violations.push(`${method} ${url}: ${fault}`);
    response.locals.fault = fault;
    next();
  };
}

const refuseBadRequest: RequestHandler = (request, response, next) => {
  if (response.locals.fault) throw new Refusal(422, `Invalid request.\n\n${response.locals.fault}`);
  if (!request.get("user-agent"))
    throw new Refusal(403, "Please make sure your request has a User-Agent header");
  next();
};

function createApp(instance: Instance, traffic: Traffic, check: RequestHandler): Express {
  const routes = [appRoutes, peopleRoutes, pullRoutes, commentRoutes, branchRoutes, statusRoutes, hookRoutes];
  return (
    express()
      .disable("etag")
      .use("/api", express.json({ limit: "10mb" }))
      // First, so that a request which a test makes fail is checked too.
      .use(restRoot, check)
      .use(traffic.middleware)
      .use(restRoot, refuseBadRequest, ...routes.map((each) => each(instance)))
      .post("/api/graphql", graphql(instance))
      .use(gitRoutes(instance))
      .use((_request, _response, next) => next(notFound()))
      .use(sendError)
  );
}
