import { execFileSync } from "node:child_process";
import { mkdirSync, readdirSync } from "node:fs";
import { afterAll, beforeAll, expect, test } from "vitest";
import { startGitea } from "../../scripts/lib/gitea.ts";
import { GiteaClient } from "../../scripts/lib/gitea-client.ts";
import { toolsBin, toolsPath } from "../../scripts/lib/tools.ts";
import { checkRepo } from "../../src/doctor/repo.ts";
import { gitea } from "../../src/forges/gitea/forge.ts";
import { HttpClient } from "../../src/system/http-client.ts";
import { Proxies } from "../../src/system/proxies.ts";
import { Trust } from "../../src/system/trust.ts";
import { connect } from "../forges/connect.ts";
import { runLandfall } from "../support/cli.ts";
import { startCompanyGitea } from "../support/network/company-gitea.ts";
import { Scratch } from "../support/scratch.ts";

// Nothing here causes an event that these webhooks send, so no address of theirs is ever called.
const SERVER = "https://127.0.0.1:4141";
const EVENTS = `${SERVER}/events`;
const scratch = new Scratch();
const dir = scratch.path("gitea");
const http = new HttpClient(new Trust(undefined, {}), new Proxies({}));
const accounts = {};
let owner: GiteaClient;
let url: string;
let count = 0;

beforeAll(async () => {
  const server = await scratch.own(startGitea(dir));
  url = server.url;
  accounts.owner = await server.addUser("owner");
  accounts.bot = await server.addUser("bot", "write:repository,write:issue,read:organization,read:user");
  accounts.narrow = await server.addUser("narrow", "read:repository");
  owner = new GiteaClient(accounts.owner);
  await owner.createOrganization("acme");
});
afterAll(async () => {
  await http.close();
  await scratch.stop();
});

const hook = (address, more = {}) => ({
  type: "gitea",
  active: true,
  events: ["pull_request"],
  config: { url: address, secret: "the-secret", content_type: "json", channel: "#chat" },
  ...more,
});

async function createRepo(hooks = [], options = {}, parent = "/orgs/acme") {
  const settings = { name: `repo${++count}`, private: true, default_branch: "main", ...options };
  const { full_name: name } = await owner.request("POST", `${parent}/repos`, settings);
  await owner.addCollaborator(name, "bot", "write");
  for (const one of hooks) await owner.request("POST", `/repos/${name}/hooks`, one);
  return name;
}

/** The checks, by the last word of their names. */
async function examine(typed, { as = accounts.owner, ...settings } = {}) {
  const env = { LANDFALL_GITEA_BASE_URL: url, LANDFALL_GITEA_USER: as.name, LANDFALL_GITEA_TOKEN: as.token };
  const context = {
    forges: [connect(gitea, { ...env, LANDFALL_GITEA_PAGE_SIZE: "2" }, http)],
    settings: { repoAllowlist: ["*"], atlantisUrl: SERVER, allowUnsignedWebhooks: false, ...settings },
    http,
    path: toolsPath,
  };
  const { checks } = await checkRepo(context, typed);
  for (const { status, fix } of checks) if (status === "failed") expect(fix).toBeTruthy();
  expect(JSON.stringify(checks)).not.toContain("hunter2");
  return Object.fromEntries(checks.map(({ name, ...rest }) => [name.split(" ").at(-1), rest]));
}

const says = (status, text) => ({ status, detail: expect.stringContaining(text) });

test("a repository that is set up well passes, but for the secret that Gitea does not show", async () => {
  const others = ["a", "b", "c"].map((one) => hook(`https://127.0.0.2/${one}/hunter2`));
  const own = hook("https://user:hunter2@127.0.0.1:4141/events/?key=hunter2");
  const name = await createRepo([...others, own], { auto_init: true });
  expect(await examine(name)).toMatchObject({
    Repository: says("ok", `127.0.0.1/${name} on gitea`),
    allowlist: { status: "ok" },
    permissions: { status: "ok" },
    webhook: {
      status: "warning",
      detail: `An active webhook goes to ${EVENTS}. The forge does not say whether it has a secret.`,
    },
    clone: says("ok", "Fetched main"),
  });
});

test("it is found by each name that people have for it, and by no other", async () => {
  const name = await createRepo();
  for (const typed of [
    `127.0.0.1/${name.toUpperCase()}`,
    `${url}/${name}/pulls/1?tab=files`,
    `${url.replace("://", "://me:hunter2@")}/${name}.git`,
    `${url.replace("http://", "")}/${name}/`,
    `git@127.0.0.1:${name}.git`,
    `ssh://git@127.0.0.1:2222/${name}.git`,
  ])
    expect((await examine(typed)).Repository, typed).toMatchObject(says("ok", name));
  for (const [typed, text] of [
    ["acme/none", "acme/none was not found on gitea"],
    [
      `${url.replace("://", "://me:hunter2@")}/acme/none.git?key=hunter2`,
      "127.0.0.1/acme/none was not found",
    ],
    [`elsewhere.test/${name}`, `There is 127.0.0.1/${name}, on another host`],
    ["acme", "names no repository"],
    ["me:hunter2@127.0.0.1/acme/none", "names no repository"],
    ["", "names no repository"],
  ])
    expect(await examine(typed), typed).toEqual({
      Repository: expect.objectContaining(says("failed", text)),
    });
  expect((await examine(name, { as: accounts.narrow })).Repository).toMatchObject(
    says("failed", "not found"),
  );
  const revoked = { name: "bot", token: "0".repeat(40) };
  expect((await examine(name, { as: revoked })).Repository).toMatchObject(says("failed", "401"));
});

test("the allowlist's verdict names the rule that excludes it", async () => {
  const name = await createRepo();
  const verdict = async (repoAllowlist) => (await examine(name, { repoAllowlist })).allowlist;
  expect(await verdict(["acme/*"])).toMatchObject({ status: "failed", fix: `Add 127.0.0.1/${name} to it.` });
  expect(await verdict(["*", "!*/acme/*"])).toMatchObject(says("failed", "The rule !*/acme/*"));
});

const NO_COMMENTS = ["pull_request_only", "pull_request_sync", "pull_request_label", "issue_comment"];

test.each([
  ["failed", `No webhook goes to ${EVENTS}.`, []],
  ["failed", "Others go to https://127.0.0.2.", [hook("https://127.0.0.2/services/hunter2")]],
  ["failed", "its path is /, not /events", [hook(SERVER)]],
  ["failed", "its path is /webhook, not /events", [hook(`${SERVER}/webhook?key=hunter2`)]],
  ["failed", "its host is 127.0.0.2, not 127.0.0.1", [hook("https://127.0.0.2:4141/events")]],
  ["failed", "; its path is not /events", [hook("https://127.0.0.2:4141/hunter2/events")]],
  ["failed", "its scheme is http, not https", [hook("http://127.0.0.1:4141/events")]],
  ["failed", "its port is 443, not 4141", [hook("https://127.0.0.1/events")]],
  ["failed", "It does not send: Pull Request Comment.", [hook(EVENTS, { events: NO_COMMENTS })]],
  ["failed", "is not active", [hook(EVENTS, { active: false })]],
  ["failed", "its type is slack", [hook(EVENTS, { type: "slack" })]],
  ["warning", "2 active webhooks", [hook(EVENTS), hook(EVENTS, { events: NO_COMMENTS })]],
  [
    "warning",
    "Another active webhook, to https://127.0.0.2,",
    [hook(EVENTS), hook("https://127.0.0.2/events")],
  ],
])("the webhook's check is %s, and says: %s", async (status, text, hooks) => {
  expect((await examine(await createRepo(hooks))).webhook).toMatchObject(says(status, text));
});

test("the webhooks of an organization and of a person count too", async () => {
  await owner.createOrganization("other");
  for (const parent of ["/orgs/other", "/user"]) {
    const name = await createRepo([], {}, parent);
    await owner.request("POST", `${parent}/hooks`, hook(EVENTS));
    expect((await examine(name)).webhook.detail).toContain("An active webhook");
    await owner.addCollaborator(name, "bot", "admin");
    expect((await examine(name, { as: accounts.bot })).webhook).toMatchObject(
      says("warning", `may not list the webhooks of ${name.split("/")[0]}`),
    );
  }
});

test("a system webhook counts, for a token that may see it", async () => {
  const made = execFileSync(
    `${toolsBin}/gitea`,
    "admin user create --admin --username root --email root@example.test --random-password --must-change-password=false --access-token".split(
      " ",
    ),
    { cwd: dir, env: { PATH: toolsPath, HOME: dir, USER: "gitea", GITEA_WORK_DIR: dir }, encoding: "utf8" },
  );
  const as = { url, name: "root", token: made.match(/\b[0-9a-f]{40}\b/)[0] };
  const { config, ...rest } = hook(EVENTS);
  const system = { ...rest, config: { ...config, is_system_webhook: "true" } };
  await new GiteaClient(as).request("POST", "/admin/hooks", system);
  expect((await examine(await createRepo(), { as })).webhook.detail).toContain("An active webhook");
});

test("a token that cannot list webhooks draws a warning, and has all that a plan needs", async () => {
  expect(await examine(await createRepo([hook(EVENTS)]), { as: accounts.bot })).toMatchObject({
    permissions: { status: "ok" },
    webhook: says("warning", "may not list the repository's webhooks"),
  });
});

test("it names what an account or a token that may only read lacks", async () => {
  const name = await createRepo();
  const lacking = async (as) => {
    const { status, detail } = (await examine(name, { as })).permissions;
    expect(status).toBe("failed");
    return [...detail.matchAll(/lacks "(.*?)"/g)].map(([, what]) => what);
  };
  await owner.addCollaborator(name, "bot", "read");
  await owner.addCollaborator(name, "narrow", "write");
  expect(await lacking(accounts.bot)).toEqual(["Code: Write"]);
  expect(await lacking(accounts.narrow)).toEqual(
    ["write:repository", "write:issue", "read:organization", "read:user"].map((scope) => `Scope ${scope}`),
  );
  await owner.request("PATCH", `/repos/${name}`, { has_pull_requests: false });
  expect(await lacking(accounts.owner)).toEqual(["Pull Requests: Read"]);
  await owner.request("PATCH", `/repos/${name}`, { archived: true });
  expect(await lacking(accounts.owner)).toContain("Write to an archived repository");
});

test("a clone fails where the API works, and an empty repository is no proof", async () => {
  expect((await examine(await createRepo())).clone).toMatchObject(says("warning", "no default branch"));
  const name = await createRepo([], { auto_init: true, object_format_name: "sha256" });
  expect((await examine(name)).clone.status).toBe("ok");

  const team = { name: "no-code", permission: "read", units_map: { "repo.issues": "read" } };
  const { id } = await owner.request("POST", "/orgs/acme/teams", team);
  await owner.request("PUT", `/teams/${id}/members/narrow`);
  await owner.request("PUT", `/teams/${id}/repos/${name}`);
  expect(await examine(name, { as: accounts.narrow })).toMatchObject({
    Repository: { status: "ok" },
    clone: says("failed", `Could not fetch ${url}/${name}.git: the forge answered 40`),
  });
});

test("the command clones through the proxy with the company's CA, and leaves nothing behind", async () => {
  const company = await startCompanyGitea(scratch);
  const { author } = company.forge.clients;
  await author.request("POST", "/orgs/platform/repos", { name: "infra", private: true, auto_init: true });
  await author.addCollaborator("platform/infra", company.forge.botUser, "write");
  const temporary = scratch.path("tmp");
  mkdirSync(temporary);
  const env = {
    ...company.forge.env,
    ...company.env,
    PATH: toolsPath,
    TMPDIR: temporary,
    LANDFALL_DATA_DIR: scratch.path("data"),
    LANDFALL_REPO_ALLOWLIST: `${company.host}/platform/*`,
    LANDFALL_ATLANTIS_URL: SERVER,
    LANDFALL_WORKERS: "0",
  };
  const { stdout, exitCode } = await runLandfall(
    ["doctor", "--json", "--repo", `${company.url}/platform/infra`],
    env,
  );
  const { ok, checks } = JSON.parse(stdout);
  expect(checks.slice(-5).map(({ name, status }) => `${status} ${name}`)).toEqual([
    "ok Repository",
    "ok Repository allowlist",
    "ok Repository permissions",
    "warning Repository webhook",
    "ok Repository clone",
  ]);
  expect(checks.at(-1).detail).toMatch(/^Fetched .* through http.*Test Subordinate CA/);
  expect([ok, exitCode, readdirSync(temporary)]).toEqual([true, 0, []]);
  expect(stdout).not.toContain(company.forge.token);

  const unknown = await runLandfall(["doctor", "--repo=platform/none"], env);
  expect(unknown.stdout).toMatch(/FAILED {2}Repository: platform\/none was not found on gitea\.\n +Fix: /);
  expect(unknown.exitCode).toBe(1);
});
