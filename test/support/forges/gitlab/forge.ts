// A stand-in for GitLab: real git over HTTP, and a REST API that refuses what the real one does.
import express, { type Express, Router } from "express";
import { startHost } from "../common/host.ts";
import { type Interceptor, type LoggedRequest, Traffic } from "../common/traffic.ts";
import { withFields } from "../common/with-fields.ts";
import { authorUser, botUser, newSecret } from "../names.ts";
import type { TestForge, TestPull } from "../types.ts";
import { gitRoutes } from "./git-http.ts";
import { hookRoutes } from "./hooks.ts";
import { found, Refusal, sendError } from "./http.ts";
import { memberRoutes } from "./members.ts";
import { mergeRequestRoutes, requestUrl } from "./merge-requests.ts";
import { mergeTrainRoutes } from "./merge-trains.ts";
import { access, type Instance, type MergeRequest, type User } from "./model.ts";
import { noteRoutes } from "./notes.ts";
import { pipelineRoutes } from "./pipelines.ts";
import { createTestRepo } from "./repo-driver.ts";

const prefix = "/gitlab";
const repositoryGroup = "acme/infrastructure";
const team = "acme/platform";

interface GitlabOptions {
  /** False gives the bot a fine-grained token that may not read groups or members. */
  mayReadPermissions?: boolean;
  /** One that starts with `whsec_` signs webhooks. */
  webhookSecret?: string;
}

interface GitlabForge extends TestForge {
  /** Every request answered so far, for all repositories. */
  requests: LoggedRequest[];
  /** Returns a function that removes the interceptor. */
  intercept(interceptor: Interceptor): () => void;
  /** The model itself, for arranging what only GitLab has. */
  instance: Instance;
  mergeRequest(pull: TestPull): MergeRequest;
}

export async function startGitlabForge(options: GitlabOptions = {}): Promise<GitlabForge> {
  const { server, origin, dir, stop } = await startHost("gitlab");
  const baseUrl = origin + prefix;
  const instance = createSite(baseUrl, dir, options);
  const { token, webhookSecret, users } = instance;
  const traffic = new Traffic();
  server.on("request", createApp(instance, traffic));

  return {
    name: "GitLab",
    baseUrl,
    botUser,
    token,
    webhookSecret,
    team,
    instance,
    users: {
      author: users.author.username,
      maintainer: users.maintainer.username,
      reader: users.reader.username,
    },
    has: { labels: true, reactions: true },
    env: {
      LANDFALL_GITLAB_HOSTNAME: baseUrl,
      LANDFALL_GITLAB_USER: botUser,
      LANDFALL_GITLAB_TOKEN: token,
      LANDFALL_GITLAB_WEBHOOK_SECRET: webhookSecret,
    },
    requests: traffic.requests,
    intercept: (interceptor) => traffic.intercept(interceptor),
    createRepo: (repo) => createTestRepo(instance, repositoryGroup, repo),
    mergeRequest: ({ url }) =>
      found(
        instance.projects.flatMap(({ requests }) => requests).find((it) => requestUrl(instance, it) === url),
      ),
    hidingPermissions: (_repo, during) => withFields(instance, { mayReadPermissions: false }, during),
    stop,
  };
}

function createSite(baseUrl: string, dir: string, options: GitlabOptions): Instance {
  const { mayReadPermissions = true, webhookSecret = newSecret() } = options;
  let lastId = 0;
  let lastTime = 0;
  const nextId = () => ++lastId;
  const user = (username: string): User => ({ id: nextId(), username, state: "active" });
  const group = (full_path: string, ...members: [User, number][]) => ({
    id: nextId(),
    full_path,
    members: new Map(members),
    hooks: [],
  });
  const users = {
    author: user(authorUser),
    maintainer: user("maintainer"),
    reader: user("reader"),
    bot: user(botUser),
  };
  return {
    baseUrl,
    dir,
    users,
    scopes: ["api"],
    mayReadPermissions,
    isEnterprise: true,
    webhookSecret,
    nextId,
    token: `glpat-${newSecret()}`,
    groups: [
      group("acme", [users.bot, access.developer], [users.reader, access.reporter]),
      group(repositoryGroup, [users.maintainer, access.maintainer]),
      group(team, [users.maintainer, access.developer]),
      group(`${team}/on-call`),
    ],
    projects: [],
    quickActions: [],
    now() {
      lastTime = Math.max(Date.now(), lastTime + 1);
      return new Date(lastTime).toISOString();
    },
  };
}

function createApp(instance: Instance, traffic: Traffic): Express {
  const api = Router()
    .use((request, _response, next) => {
      const isBot =
        request.get("private-token") === instance.token ||
        request.get("authorization") === `Bearer ${instance.token}`;
      next(isBot ? undefined : new Refusal(401, "401 Unauthorized"));
    })
    .use(({ method }, _response, next) => {
      const mayOnlyRead = instance.scopes?.every((scope) => scope.startsWith("read_"));
      next(mayOnlyRead && method !== "GET" ? new Refusal(403, { error: "insufficient_scope" }) : undefined);
    })
    .use(express.json({ limit: "10mb" }))
    .use(memberRoutes(instance), mergeRequestRoutes(instance), noteRoutes(instance), pipelineRoutes(instance))
    .use(hookRoutes(instance), mergeTrainRoutes(instance))
    .use((_request, _response, next) => next(new Refusal(404, { error: "404 Not Found" })));
  return express()
    .disable("etag")
    .use(traffic.middleware)
    .use(`${prefix}/api/v4`, api)
    .use(prefix, gitRoutes(instance))
    .use(sendError);
}
