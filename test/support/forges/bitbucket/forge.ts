// A stand-in for Bitbucket Data Center: real git over HTTP, and a REST API that refuses what the real one does.
import express, { type Express } from "express";
import { startHost } from "../common/host.ts";
import { type Interceptor, type LoggedRequest, Traffic } from "../common/traffic.ts";
import { withFields } from "../common/with-fields.ts";
import { botUser, newSecret, teamName, users } from "../names.ts";
import type { RepoOptions, Role, TestForge, TestPull, TestRepo } from "../types.ts";
import { sendError } from "./errors.ts";
import { type GitBackend, gitRoutes } from "./git-http.ts";
import { cloneUrl, pullUrl } from "./json.ts";
import type { Instance, MergeChecks, Repository, User } from "./model.ts";
import { deletePull } from "./pulls.ts";
import { type BitbucketRepo, createTestRepo } from "./repo-driver.ts";
import { restRoutes } from "./rest.ts";

const contextPath = "/bitbucket";

export interface BitbucketForge extends TestForge {
  createRepo(options: RepoOptions): Promise<BitbucketRepo>;
  /** Every request answered so far, for all repositories. */
  requests: LoggedRequest[];
  nextAnswer: Traffic["nextAnswer"];
  /** Returns a function that removes the interceptor. */
  intercept(interceptor: Interceptor): () => void;
  hang: Traffic["hang"];
  /** Leaves that person only the right to read. */
  revokeWrite(repo: TestRepo, role: Role): void;
  deletePull(pull: TestPull): Promise<void>;
  setMergeChecks(repo: TestRepo, checks: Partial<MergeChecks>): void;
  /** For what no driver does, such as changing the bot's permission or a webhook's events. */
  instance: Instance;
  bot: User;
  repositoryOf(repo: TestRepo): Repository;
}

export async function startBitbucketForge(
  options: {
    tls?: { cert: string; key: string };
    mayReadPermissions?: boolean;
    gitBackend?: GitBackend;
  } = {},
): Promise<BitbucketForge> {
  const { server, origin, dir, stop } = await startHost("bitbucket", options.tls);
  const baseUrl = origin + contextPath;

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
  const instance: Instance = {
    baseUrl,
    dir,
    users: [...Object.values(people), bot],
    repositories: [],
    listsPullBuilds: true,
    nextId,
  };
  const project = { id: nextId(), key: "PLAT", name: "Cloud Platform" };
  const personalKey = `~${author.name.toUpperCase()}`;
  const personalProject = { id: nextId(), key: personalKey, name: author.displayName, owner: author };
  const webhookSecret = newSecret();

  function repositoryOf(repo: TestRepo) {
    const repository = instance.repositories.find((one) => cloneUrl(instance, one) === repo.cloneUrl);
    if (!repository) throw new Error(`${repo.id} is not on this forge`);
    return repository;
  }

  const traffic = new Traffic();
  server.on("request", createApp(instance, traffic, options.gitBackend));

  return {
    name: "Bitbucket Data Center",
    baseUrl,
    botUser,
    token: bot.token,
    webhookSecret,
    users,
    team: teamName,
    has: { labels: false, reactions: true },
    env: {
      LANDFALL_BITBUCKET_BASE_URL: baseUrl,
      LANDFALL_BITBUCKET_USER: botUser,
      LANDFALL_BITBUCKET_TOKEN: bot.token,
      LANDFALL_BITBUCKET_WEBHOOK_SECRET: webhookSecret,
    },
    instance,
    bot,
    repositoryOf,
    requests: traffic.requests,
    nextAnswer: (signal) => traffic.nextAnswer(signal),
    intercept: (interceptor) => traffic.intercept(interceptor),
    createRepo: (repo) =>
      createTestRepo({ instance, people, bot, project, personalProject, webhookSecret }, repo),
    async deletePull({ url }) {
      const pull = instance.repositories
        .flatMap(({ pulls }) => pulls)
        .find((p) => pullUrl(instance, p) === url);
      if (!pull) throw new Error(`${url} is not on this forge`);
      await deletePull(instance, pull, author);
    },
    setMergeChecks: (repo, checks) => void Object.assign(repositoryOf(repo).checks, checks),
    revokeWrite: (repo, role) => void repositoryOf(repo).permissions.set(people[role], "REPO_READ"),
    hang: (matches) => traffic.hang(matches),
    hidingPermissions: (_repo, during) => withFields(bot, { unlicensed: true }, during),
    stop,
  };
}

function createApp(instance: Instance, traffic: Traffic, gitBackend?: GitBackend): Express {
  return express()
    .disable("etag")
    .enable("case sensitive routing")
    .use(traffic.middleware)
    .use(`${contextPath}/rest`, restRoutes(instance))
    .use(`${contextPath}/scm`, gitRoutes(instance, gitBackend))
    .use(sendError);
}
