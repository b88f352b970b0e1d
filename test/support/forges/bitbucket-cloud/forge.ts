// A stand-in for Bitbucket Cloud: real git over HTTP, and a REST API that refuses what the real one does.
import { randomUUID } from "node:crypto";
import express from "express";
import { startHost } from "../common/host.ts";
import { type Interceptor, type LoggedRequest, Traffic } from "../common/traffic.ts";
import { withFields } from "../common/with-fields.ts";
import { botUser, newSecret } from "../names.ts";
import type { TestForge } from "../types.ts";
import { gitRoutes } from "./git-http.ts";
import { botEmail, sendError } from "./http.ts";
import type { Instance, User } from "./model.ts";
import { createTestRepo } from "./repo-driver.ts";
import { restRoutes } from "./rest.ts";

interface BitbucketCloudForge extends TestForge {
  /** Every request answered so far, for all repositories. */
  requests: LoggedRequest[];
  /** Returns a function that removes the interceptor. */
  intercept(interceptor: Interceptor): () => void;
  /** For what no driver does, such as making a fork private. */
  instance: Instance;
}

type Options = Partial<Pick<Instance, "tokenKind" | "mayReadPermissions" | "slowMerges">>;

/** Everyone has the same nickname, as they may. */
function newUser(type: User["type"] = "user"): User {
  return { type, account_id: `712020:${randomUUID()}`, uuid: `{${randomUUID()}}`, nickname: botUser };
}

export async function startBitbucketCloudForge(options: Options = {}): Promise<BitbucketCloudForge> {
  const { tokenKind = "api", mayReadPermissions = true, slowMerges = false } = options;
  const { server, origin: baseUrl, dir, stop } = await startHost("bitbucket-cloud");
  let lastId = 0;
  const instance: Instance = {
    baseUrl,
    dir,
    bot: newUser(tokenKind === "access" ? "app_user" : "user"),
    token: newSecret(),
    tokenKind,
    mayReadPermissions,
    slowMerges,
    lacksScopes: [],
    ownsWorkspace: false,
    workspaceHooks: [],
    webhookSecret: newSecret(),
    repositories: [],
    nextId: () => ++lastId,
  };
  const people = { author: newUser(), maintainer: newUser(), reader: newUser() };
  const user = tokenKind === "access" ? "x-token-auth" : botUser;
  const common = {
    // Under the weaker prefix, so that an installation's own address wins.
    ATLANTIS_ATLANTIS_URL: "http://127.0.0.1:4141",
    LANDFALL_BITBUCKET_CLOUD_API_URL: baseUrl,
    LANDFALL_BITBUCKET_CLOUD_GIT_URL: baseUrl,
    ...(tokenKind === "api" && { LANDFALL_BITBUCKET_API_USER: botEmail }),
  };

  const traffic = new Traffic();
  const app = express().disable("etag").use(traffic.middleware).use("/2.0", restRoutes(instance));
  server.on("request", app.use(gitRoutes(instance)).use(sendError));

  return {
    name: "Bitbucket Cloud",
    baseUrl,
    botUser: user,
    token: instance.token,
    webhookSecret: instance.webhookSecret,
    users: {
      author: people.author.account_id,
      maintainer: people.maintainer.account_id,
      reader: people.reader.account_id,
    },
    team: null,
    has: { labels: false, reactions: false },
    env: {
      ...common,
      LANDFALL_BITBUCKET_USER: user,
      LANDFALL_BITBUCKET_TOKEN: instance.token,
      LANDFALL_BITBUCKET_WEBHOOK_SECRET: instance.webhookSecret,
    },
    envBesideOthers: {
      ...common,
      LANDFALL_BITBUCKET_CLOUD_USER: user,
      LANDFALL_BITBUCKET_CLOUD_TOKEN: instance.token,
      LANDFALL_BITBUCKET_CLOUD_WEBHOOK_SECRET: instance.webhookSecret,
    },
    instance,
    requests: traffic.requests,
    intercept: (interceptor) => traffic.intercept(interceptor),
    createRepo: (repo) => createTestRepo(instance, people, repo),
    hidingPermissions: (_repo, during) => withFields(instance, { mayReadPermissions: false }, during),
    stop,
  };
}
