import { writeFileSync } from "node:fs";
import { createServer } from "node:http";
import { buffer } from "node:stream/consumers";
import { afterAll, afterEach, describe, expect, onTestFinished, test, vi } from "vitest";
import { git } from "../../../scripts/lib/git.ts";
import { listenOnLoopback } from "../../../scripts/lib/ports.ts";
import { HttpClient } from "../../../src/system/http-client.ts";
import { Proxies } from "../../../src/system/proxies.ts";
import { Trust } from "../../../src/system/trust.ts";
import { startGithubForge } from "../../support/forges/github/forge.ts";
import { Scratch } from "../../support/scratch.ts";
import { githubFrom, openedPull } from "./setup.ts";

const scratch = new Scratch();
const http = new HttpClient(new Trust(undefined, {}), new Proxies({}));
const server = await scratch.own(startGithubForge());
const apps = await scratch.own(startGithubForge({ asApp: true }));
const forge = githubFrom(http, server.env);

afterEach(() => vi.useRealTimers());
afterAll(() => http.close().then(() => scratch.stop()));

const remoteTip = ({ url, ref }, { authorization }) =>
  git(scratch.dir, "-c", `http.extraHeader=Authorization: ${authorization}`, "ls-remote", url, ref);

test("a request against the OpenAPI description gets 422 and fails the test", async () => {
  const strict = await startGithubForge();
  const headers = { authorization: `Bearer ${strict.token}`, "content-type": "application/json" };
  const statuses = [];
  for (const [method, path, body] of [
    ["GET", "/user"],
    ["GET", "/repos/a/b/pull/1"],
    ["DELETE", "/repos/a/b/pulls/1"],
    ["GET", "/repos/a/b/pulls/one"],
    ["GET", "/repos/a/b/pulls/1/reviews?limit=5"],
    ["POST", "/repos/a/b/statuses/abc", { state: "running" }],
    ["PUT", "/repos/a/b/pulls/1/merge", { head: "abc" }],
    ["POST", "/repos/a/b/issues/1/comments"],
  ]) {
    const reply = await http.request(`${strict.baseUrl}/api/v3${path}`, {
      method,
      headers,
      body: JSON.stringify(body),
    });
    await reply.body.dump();
    statuses.push(reply.statusCode);
  }
  await expect(strict.stop()).rejects.toThrow("body/state must be equal to one of the allowed values");
  expect(statuses).toEqual([200, 422, 422, 422, 422, 422, 422, 422]);
});

test("whatever may alter head, target, draft state or labels is delivered as a change", async () => {
  const seen = [];
  const receiver = createServer(async (request, response) => {
    const body = await buffer(request);
    if (await forge.webhooks.isAuthentic(request.headers, body)) {
      const { type, closed, ref } = forge.webhooks.parse(request.headers, JSON.parse(body.toString()));
      seen.push(`${ref.repo.id} ${closed ? "closed" : type}`);
    }
    response.end();
  });
  const webhookUrl = `http://127.0.0.1:${await listenOnLoopback(receiver)}`;
  onTestFinished(() => void receiver.close());
  const repo = await server.createRepo({ files: { "main.tf": "" }, webhookUrl });
  await repo.push("release", {});
  const pull = await repo.openPull({ files: { "a.tf": "" }, draft: true });
  await pull.push({ "b.tf": "" });
  await pull.markReady();
  await pull.addLabel("infra");
  await pull.retarget("release");
  await pull.comment("plan");
  await pull.close();
  await pull.reopen();
  await pull.merge();
  const expected = [...Array(5).fill("changed"), "comment", "closed", "changed", "closed"];
  expect(seen).toEqual(expected.map((type) => `${repo.id} ${type}`));
});

test("a fork's head is fetched from the target, even once the fork is deleted", async () => {
  const { ref, driver, model } = await openedPull(server, { fork: true, draft: true });
  await driver.addLabel("infra");
  model.source.deleted = true;
  const { pull } = await forge.getPull(ref);
  expect(pull).toMatchObject({ fork: true, draft: true, labels: ["infra"], head: driver.head() });
  const { head } = forge.gitRefs(ref, pull);
  expect(await remoteTip(head, await forge.gitLogin(ref.repo))).toContain(driver.head());
  await expect(remoteTip(head, { authorization: `Bearer ${server.token}` })).rejects.toThrow();
});

test("a new pull request that is not found at first is asked for again", async () => {
  const { ref } = await openedPull(server);
  const faults = [{ status: 404 }];
  const remove = server.intercept(() => faults.pop());
  expect((await forge.getPull(ref).finally(remove)).pull.open).toBe(true);
  expect(faults).toEqual([]);
});

test("comments: found on a later page, only our own, edited, up to the limit", async () => {
  const { ref, driver, model } = await openedPull(server);
  for (let count = 0; count < 7; count++) await driver.comment("copied <!-- mark -->");
  const id = await forge.createComment(ref, "ours <!-- mark -->");
  expect(await forge.findComment(ref, "<!-- mark -->")).toBe(id);
  await forge.editComment(ref, id, "x".repeat(forge.markup.limit));
  expect(await forge.findComment(ref, "<!-- mark -->")).toBeNull();
  await expect(forge.createComment(ref, "x".repeat(forge.markup.limit + 1))).rejects.toMatchObject({
    status: 422,
  });
  const command = String(model.comments[6].id);
  await forge.react(ref, command, "eyes");
  await expect(forge.react(ref, command, "wave")).rejects.toThrow("no reaction wave");
  expect(await driver.reactions()).toEqual(["eyes"]);
});

test("long status names stay distinct, and long or four-byte texts are accepted", async () => {
  const { ref, driver } = await openedPull(server);
  const status = {
    commit: driver.head(),
    state: "pending",
    description: "🚀".repeat(200),
    url: server.baseUrl,
  };
  for (const end of ["a", "b"])
    await forge.setStatus(ref, { ...status, name: `plan: 🚀${"d".repeat(300)}${end}` });
  expect(Object.keys(await driver.statuses()).map((name) => name.length)).toEqual([255, 255]);
});

test("progress does not use up a commit's 1,000 statuses of one name", async () => {
  const { repo, ref, driver } = await openedPull(server);
  const status = { commit: driver.head(), name: "plan", url: server.baseUrl };
  const post = (state, description = "", by = forge) => by.setStatus(ref, { ...status, state, description });
  const { statuses } = repo.model;
  statuses.push(...Array(780).fill({ sha: status.commit, context: "plan", state: "pending" }));
  for (let done = 0; done < 225; done++) await post("pending", `${done}/225`);
  await post("success", "", githubFrom(http, server.env));
  await post("pending", "again");
  expect((await driver.statuses()).plan).toMatchObject({ state: "pending", description: "again" });
  await post("failure");
  expect((await driver.statuses()).plan.state).toBe("failure");
  statuses.push(...Array(20).fill(statuses.at(-1)));
  await expect(post("success")).rejects.toThrow("Push a new commit");
});

test.each([
  [{ message: "Something went wrong while executing your query." }, {}, { isTransient: true }],
  [{ type: "SERVICE_UNAVAILABLE", message: "Try again" }, {}, { isTransient: true }],
  [{ type: "UNPROCESSABLE", message: "No" }, {}, { isTransient: false }],
  [{ message: "No such argument", extensions: { code: "argumentNotAccepted" } }, {}, { isTransient: false }],
  [{ type: "RATE_LIMITED", message: "Wait" }, {}, { status: 429, retryAfterMs: 60_000 }],
  [{ type: "RATE_LIMITED", message: "Wait" }, { "retry-after": "90" }, { retryAfterMs: 90_000 }],
  [
    { type: "RATE_LIMITED", message: "Wait" },
    { date: new Date(1_000_000).toUTCString(), "x-ratelimit-remaining": "0", "x-ratelimit-reset": "1600" },
    { retryAfterMs: 600_000 },
  ],
])("GraphQL answers 200 with the error %j and the headers %j", async (error, headers, expected) => {
  const fault = { status: 200, headers, body: { errors: [error] } };
  const remove = server.intercept(({ path }) => (path === "/api/graphql" ? fault : undefined));
  const asked = forge.people.teamsOf({ owner: "acme" }, server.users.maintainer);
  await expect(asked.finally(remove)).rejects.toMatchObject(expected);
});

test("a rate limit signalled with 403 stops further calls", async () => {
  const limited = githubFrom(http, server.env);
  const remove = server.intercept(() => ({ status: 403, headers: { "retry-after": "600" } }));
  await expect(limited.whoAmI().finally(remove)).rejects.toMatchObject({
    status: 429,
    retryAfterMs: 600_000,
  });
  await expect(limited.whoAmI()).rejects.toThrow("was not sent");
});

test.each([
  ["You have exceeded a secondary rate limit.", { status: 429, retryAfterMs: 60_000 }],
  ["Sorry. Your account was suspended.", { status: 403, isTransient: false }],
])("a 403 with no headers that says %j", async (message, expected) => {
  const remove = server.intercept(({ path }) =>
    path.endsWith("/user") ? { status: 403, body: { message } } : undefined,
  );
  await expect(githubFrom(http, server.env).whoAmI().finally(remove)).rejects.toMatchObject(expected);
});

test("a token file is read at every use", async () => {
  const file = scratch.path("token");
  writeFileSync(file, "expired\n");
  const renewed = githubFrom(http, { ...server.env, LANDFALL_GH_TOKEN: undefined }, { ghTokenFile: file });
  await expect(renewed.whoAmI()).rejects.toMatchObject({ status: 401 });
  writeFileSync(file, "");
  await expect(renewed.whoAmI()).rejects.toMatchObject({ isTransient: true });
  writeFileSync(file, `${server.token}\n`);
  expect(await renewed.whoAmI()).toBe(server.botUser);
});

describe("people", () => {
  test("write access", async () => {
    const { repo } = (await openedPull(server)).ref;
    const asked = [...Object.values(server.users), "nobody"].map((user) => forge.people.canWrite(repo, user));
    expect(await Promise.all(asked)).toEqual([true, true, false, false]);
    await expect(forge.people.canWrite({ ...repo, name: "hidden" }, server.users.author)).rejects.toThrow(
      "404",
    );
    expect(await forge.people.tokenSuffices()).toBe(true);
  });

  test("teams count their child teams, but not the invited", async () => {
    const { maintainer, reader } = server.users;
    const invited = [1, 2, 3, 4].map((n) => ({
      name: `t${n}`,
      slug: `t${n}`,
      members: { [maintainer]: "pending" },
    }));
    server.model.teams.unshift(...invited);
    const isMember = (user, team, owner = "acme") => forge.people.isMember({ owner }, user, team);
    expect(await isMember(maintainer, "platform")).toBe(true);
    expect(await isMember(maintainer, "on call")).toBe(true);
    expect(await isMember(maintainer, "t1")).toBe(false);
    expect(await isMember(maintainer, "absent")).toBe(false);
    expect(await isMember(reader, "platform")).toBe(false);
    expect(await isMember(maintainer, "platform", reader)).toBe(false);
    expect(await forge.people.teamsOf({ owner: "acme" }, maintainer)).toEqual([
      "On Call",
      "on-call",
      "platform",
    ]);
  });

  test("a token that may not know gives no answer", async () => {
    const weak = await scratch.own(startGithubForge({ canReadPermissions: false }));
    const { people } = githubFrom(http, weak.env);
    const { repo } = (await openedPull(weak)).ref;
    await expect(people.canWrite(repo, weak.users.author)).rejects.toMatchObject({ status: 403 });
    await expect(people.isMember(repo, weak.users.maintainer, weak.team)).rejects.toMatchObject({
      status: 403,
    });
    expect(await people.tokenSuffices()).toBe(false);
  });
});

describe("an App", () => {
  const grantOf = ({ authorization }) => apps.model.tokens.get(atob(authorization.slice(6)).split(":")[1]);

  test("serves two installations, and looks each up once", async () => {
    const app = githubFrom(http, { ...apps.env, LANDFALL_GH_APP_SLUG: undefined });
    for (const owner of ["one", "two"]) {
      const { ref } = await openedPull(apps, { owner });
      const id = await app.createComment(ref, "mark");
      expect(await app.findComment(ref, "mark")).toBe(id);
      const login = await app.gitLogin(ref.repo);
      const { pull } = await app.getPull(ref);
      expect(await remoteTip(app.gitRefs(ref, pull).head, login)).toContain(pull.head);
      expect(grantOf(login)).toMatchObject({ installedAt: owner, readOnly: true });
    }
    expect(apps.requests.filter(({ path }) => path.endsWith("/installation"))).toHaveLength(2);
    expect(apps.requests.filter(({ path }) => path.endsWith("/access_tokens"))).toHaveLength(4);
  });

  test("knows its own status where a rule requires it of this App", async () => {
    const app = githubFrom(http, apps.env);
    const { repo, ref } = await openedPull(apps);
    const { pull } = await app.getPull(ref);
    const checks = ["atlantis/plan", "atlantis/apply"].map((context) => ({
      context,
      app_id: apps.model.app.id,
    }));
    repo.model.protection = { checks };
    const status = {
      commit: pull.head,
      name: "atlantis/plan",
      state: "success",
      description: "",
      url: pull.url,
    };
    await app.setStatus(ref, status);
    expect(await app.merging.blockers(ref, pull, (name) => name === "atlantis/apply")).toEqual([]);
  });

  test("gives git 50 minutes at any time, and outlives being installed again", async () => {
    const app = githubFrom(http, apps.env);
    const { ref } = await openedPull(apps);
    vi.useFakeTimers({ toFake: ["Date"] });
    for (const minutes of [0, 5, 6, 70]) {
      vi.setSystemTime(Date.now() + minutes * 60_000);
      expect(grantOf(await app.gitLogin(ref.repo)).expiresAt - Date.now()).toBeGreaterThan(50 * 60_000);
    }
    apps.model.installations.set("acme", apps.model.nextId());
    expect((await app.getPull(ref)).pull.open).toBe(true);
    expect([await app.whoAmI(), await app.people.tokenSuffices()]).toEqual([apps.botUser, true]);
  });

  test("has tokens that belong to no user, and are accepted as --gh-token", async () => {
    const { ref } = await openedPull(apps);
    const { authorization } = await githubFrom(http, apps.env).gitLogin(ref.repo);
    const ghToken = atob(authorization.slice(6)).split(":")[1];
    const borrowed = githubFrom(http, server.env, { ghHostname: apps.baseUrl, ghToken });
    expect([await borrowed.whoAmI(), await borrowed.people.tokenSuffices()]).toEqual([null, null]);
  });

  test("keeps to the installation that is set", async () => {
    const [own, other] = [await openedPull(apps), await openedPull(apps, { owner: "other" })];
    const app = githubFrom(http, apps.env, {
      ghAppInstallationId: String(apps.model.installations.get("acme")),
    });
    expect((await app.getPull(own.ref)).pull.open).toBe(true);
    await expect(app.createComment(other.ref, "text")).rejects.toMatchObject({ status: 404 });
  });
});
