import { afterAll, describe, expect, test } from "vitest";
import { HttpClient } from "../../../src/system/http-client.ts";
import { Proxies } from "../../../src/system/proxies.ts";
import { Trust } from "../../../src/system/trust.ts";
import { withFields } from "../../support/forges/common/with-fields.ts";
import { startGithubForge } from "../../support/forges/github/forge.ts";
import { Scratch } from "../../support/scratch.ts";
import { githubFrom } from "./setup.ts";

const scratch = new Scratch();
const http = new HttpClient(new Trust(undefined, {}), new Proxies({}));
const server = await scratch.own(startGithubForge());
const apps = await scratch.own(startGithubForge({ asApp: true }));
const url = "https://landfall.example.test/events";
const events = ["pull_request", "issue_comment"];

afterAll(() => http.close().then(() => scratch.stop()));

/** A new repository. Each question is asked of a new forge, so no token is reused. */
async function inspected(host, owner = "acme") {
  const repo = await host.createRepo({ files: { "main.tf": "" }, webhookUrl: "", owner });
  const found = await githubFrom(http, host.env).findRepo(repo.fullName);
  const setup = (ghToken) =>
    (ghToken
      ? githubFrom(http, server.env, { ghHostname: host.baseUrl, ghToken })
      : githubFrom(http, host.env)
    ).setup;
  const permissions = (token) => setup(token).permissions(found);
  return {
    repo,
    found,
    permissions,
    webhooks: (token) => setup(token).webhooks(found),
    lacks: async (token) =>
      (await permissions(token)).missing.map(({ name, isRequired }) => (isRequired ? name : `(${name})`)),
  };
}

function classicToken(scopes, login = server.botUser) {
  const token = `ghp_${server.model.nextId()}`;
  server.model.tokens.set(token, { login, scopes });
  return token;
}

describe("permissions", () => {
  test("a classic token lacks scopes, or its account a role", async () => {
    const { permissions, lacks } = await inspected(server);
    expect(await permissions()).toEqual({ missing: [], unknown: null });
    expect(await lacks(classicToken(["public_repo", "repo:status"]))).toEqual([
      "The scope repo",
      "(The scope read:org)",
    ]);
    expect(await lacks(classicToken(["admin:org", "repo"], server.users.reader))).toEqual([
      "The Write role in the repository",
    ]);
    const personal = await inspected(server, server.users.maintainer);
    expect(await personal.lacks(classicToken(["repo"]))).toEqual([]);
  });

  test("a fine-grained token is tried with reads alone, and never has Checks", async () => {
    const { repo, permissions, lacks } = await inspected(server);
    repo.enableMergeQueue({ isClassic: true });
    const before = server.requests.length;
    expect(await lacks(server.newFineGrainedToken({}))).toEqual([
      ...["Contents: read", "Pull requests: write", "Commit statuses: write"],
      ...["(Checks: read)", "(Members: read)", "(Merge queues: read)"],
    ]);
    expect(await permissions(server.newFineGrainedToken(apps.model.app.permissions))).toEqual({
      missing: [
        {
          name: "Checks: read",
          effect: expect.stringContaining("No fine-grained token can"),
          isRequired: false,
        },
      ],
      unknown: expect.stringContaining("what this token may write"),
    });
    const posted = server.requests.slice(before).filter(({ method }) => method !== "GET");
    expect(new Set(posted.map(({ path }) => path))).toEqual(new Set(["/api/graphql"]));
  });

  test("an App lacks what its installation was not granted, and Merge queues only where there is one", async () => {
    const { repo, permissions, lacks } = await inspected(apps);
    expect(await permissions()).toEqual({ missing: [], unknown: null });
    const granted = {
      contents: "read",
      pull_requests: "write",
      statuses: "read",
      checks: "write",
      issues: "read",
    };
    await withFields(apps.model.app, { permissions: granted }, async () => {
      const expected = ["Commit statuses: write", "(Contents: write)", "(Members: read)"];
      expect(await lacks()).toEqual(expected);
      repo.enableMergeQueue();
      expect(await lacks()).toEqual([...expected, "(Merge queues: read)"]);
    });
  });

  test("an App's token in --gh-token needs no role, and cannot see the App's webhook", async () => {
    const { permissions, webhooks } = await inspected(apps);
    apps.model.tokens.set("ghs_1", {
      login: apps.botUser,
      installedAt: "acme",
      permissions: apps.model.app.permissions,
    });
    expect(await permissions("ghs_1")).toEqual({ missing: [], unknown: expect.any(String) });
    expect((await webhooks("ghs_1")).unknown).toContain("the App or");
  });

  test("an old server has no queue to ask about, and an outage is no missing permission", async () => {
    const { lacks } = await inspected(server);
    await withFields(server.model, { isOld: true }, async () => expect(await lacks()).toEqual([]));
    const remove = server.intercept(({ path }) => (path.endsWith("/pulls") ? { status: 502 } : undefined));
    await expect(lacks(server.newFineGrainedToken({})).finally(remove)).rejects.toMatchObject({
      status: 502,
    });
  });
});

describe("webhooks", () => {
  test("those of the repository and the organization, as far as the token may list them", async () => {
    const { repo, webhooks } = await inspected(server);
    repo.model.hooks = [
      { url, events, secret: "s" },
      { url, events: ["*"], secret: "s", active: false },
      { url, events: ["push"] },
      { url, events: [...events, "merge_group"] },
    ];
    server.model.organizationHooks = [{ url: `${url}/all`, events: ["pull_request"] }];
    expect(await webhooks()).toEqual({
      webhooks: [],
      unknown: "The token may not list the webhooks of the repository or the organization.",
    });
    expect(await webhooks(classicToken(["repo"], server.users.maintainer))).toEqual({
      webhooks: [
        { url, isActive: true, missingEvents: [], hasSecret: true },
        { url, isActive: false, missingEvents: [], hasSecret: true },
        { url, isActive: true, missingEvents: ["Pull requests", "Issue comments"], hasSecret: false },
        { url, isActive: true, missingEvents: [], hasSecret: false },
      ],
      unknown: "The token may not list the webhooks of the organization.",
    });
    repo.enableMergeQueue();
    const all = await webhooks(classicToken(["repo", "admin:org_hook"], server.users.maintainer));
    expect(all.unknown).toBeNull();
    expect(all.webhooks.map(({ missingEvents }) => missingEvents.join())).toEqual([
      "Merge groups",
      "",
      "Pull requests,Issue comments,Merge groups",
      "",
      "Issue comments,Merge groups",
    ]);
  });

  test("an App's own, unless it is switched off", async () => {
    const { repo, webhooks } = await inspected(apps);
    expect((await webhooks()).webhooks).toEqual([]);
    repo.enableMergeQueue();
    apps.model.app.hook = { url, events, secret: "s" };
    expect((await webhooks()).webhooks).toEqual([
      { url, isActive: true, missingEvents: ["Merge group"], hasSecret: true },
    ]);
  });
});
