import { existsSync, mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { afterAll, beforeAll, expect, test } from "vitest";
import { launchChromium } from "../../scripts/lib/browser.ts";
import { waitFor } from "../../scripts/lib/wait-for.ts";
import { expectAccessible, openTab, skipsBrowser } from "../support/browser.ts";
import { startBitbucketForge } from "../support/forges/bitbucket/forge.ts";
import { startGitlabForge } from "../support/forges/gitlab/forge.ts";
import type { TestRepo } from "../support/forges/types.ts";
import { type Installation, install } from "../support/installation.ts";
import { startReceiver } from "../support/receivers.ts";
import { startRedis } from "../support/redis.ts";
import { Scratch } from "../support/scratch.ts";
import { createGate, createProject, withWorkflow } from "../support/terraform-projects.ts";

const SECRET = "the-api-secret";
const MARKUP = "<img src=x onerror=alert(1)>";

const scratch = new Scratch();
const [rulesFile, managed] = [scratch.path("repos.yaml"), scratch.path("managed")];
const policyDir = scratch.path("policies");
let servers: Installation[];
let repo: TestRepo;
let redis: Awaited<ReturnType<typeof startRedis>>;
let receiver: Awaited<ReturnType<typeof startReceiver>>;

function writeRules(...entries) {
  const open = { id: "/.*/", allowed_overrides: ["workflow"], allow_custom_workflows: true };
  const policies = { policy_sets: [{ name: "files", source: "local", path: policyDir, mode: "audit" }] };
  writeFileSync(
    rulesFile,
    JSON.stringify({ repos: [{ ...open, plan_requirements: ["approved"] }, ...entries], policies }),
  );
}

async function restartWith(...entries) {
  writeRules(...entries);
  await Promise.all(servers.map((one) => one.server().stop()));
  await Promise.all(servers.map((one) => one.startAgain()));
  for (const one of servers) await waitFor("the start", () => one.server().output().includes("is ready"));
}

async function send(path, body = undefined, token = SECRET) {
  const response = await fetch(servers[1].url + path, {
    method: body ? "POST" : "GET",
    body: JSON.stringify(body),
    headers: { "X-Atlantis-Token": token },
  });
  return { status: response.status, body: await response.json() };
}

const target = (of = repo) => ({ repository: of.fullName, type: "BitbucketDC" });
const detect = (more = {}, of = repo) => send("/api/drift/detect", { ...target(of), ...more });
const status = async (more = {}) =>
  (await send(`/api/drift/status?${new URLSearchParams({ ...target(), ...more })}`)).body.data;
const logs = () => servers.map((one) => one.server().output()).join("");

async function nextCheck() {
  const latest = async () => (await status()).projects[0]?.detection_id;
  const before = await latest();
  await waitFor("a check", async () => (await latest()) !== before);
}

beforeAll(async () => {
  const forge = await scratch.own(startBitbucketForge());
  redis = await scratch.own(startRedis(scratch.path("redis")));
  receiver = await scratch.own(startReceiver());
  const config = scratch.path("config.yaml");
  writeFileSync(config, JSON.stringify({ webhooks: [{ event: "drift", kind: "http", url: receiver.url }] }));
  mkdirSync(policyDir);
  const rule =
    'deny contains "no local files" if input.planned_values.root_module.resources[_].type == "local_file"';
  writeFileSync(`${policyDir}/files.rego`, `package main\nimport rego.v1\n${rule}\n`);
  writeRules();
  const env = {
    ...redis.env,
    ATLANTIS_CONFIG: config,
    ATLANTIS_API_SECRET: SECRET,
    ATLANTIS_ENABLE_POLICY_CHECKS: "true",
    ATLANTIS_ENABLE_DRIFT_DETECTION: "true",
    LANDFALL_REPO_CONFIG_JSON: "",
    LANDFALL_REPO_CONFIG: rulesFile,
    LANDFALL_WEB_BASIC_AUTH: "true",
    LANDFALL_WEB_PASSWORD: "the-password",
  };
  servers = await Promise.all([[], ["--workers=0"]].map((args) => install(scratch, forge, { env, args })));
  const resource = `resource "local_file" "motd" {\n  filename = "${managed}"\n  content = "as planned"\n}\n`;
  repo = await servers[0].createRepo({
    "net/main.tf": createProject(scratch).backend + resource,
    "modules/unused/main.tf": "",
  });
  expect((await send("/api/apply", { ...target(), ref: "main", paths: [{ directory: "net" }] })).status).toBe(
    200,
  );
});
afterAll(() => scratch.stop());

test("a check by call finds a project clean, tells nobody, and reports what breaks a policy", async () => {
  expect(await detect({ ref: "main", include_plan_output: true })).toMatchObject({
    status: 200,
    body: {
      success: true,
      data: {
        projects: [
          { directory: "net", has_drift: false, plan_output: expect.stringContaining("No changes") },
        ],
        summary: { total_projects: 1, projects_without_drift: 1 },
      },
    },
  });
  expect(await status({ path: "./net/" })).toMatchObject({ projects: [{ ref: "main" }] });
  expect(await status({ ref: "other" })).toMatchObject({ projects: [] });
  expect(receiver.posts).toEqual([]);
  expect(JSON.stringify((await send("/api/v1/policies")).body)).toContain("no local files");
});

test("the dashboard tells a check's runs from those of other API calls", async () => {
  const page = async (path) =>
    (await fetch(servers[0].url + path, { headers: { "X-Atlantis-Token": SECRET } })).text();
  const { runs } = (await send("/api/v1/runs?q=@drift")).body;
  for (const path of ["/runs?q=@drift", `/jobs/${runs[0].id}`, "/audit?q=@drift"]) {
    const text = await page(path);
    expect(text, path).toContain("Drift check");
    expect(text, path).not.toMatch(/API call|Drift check @drift/);
  }
  expect(await page("/runs?kind=apply")).toContain("API call @api");
});

test("a file altered by hand is drift after one scheduled run of two servers, and is announced once", async () => {
  writeFileSync(managed, "by hand");
  await restartWith(
    { id: repo.id, drift: { schedule: "*/3 * * * * *" } },
    { id: "/nothing-yet/", drift: { schedule: "0 6 * * *", timezone: "Europe/Oslo" } },
  );
  await nextCheck();
  const [first] = (await status()).projects;
  expect(first).toMatchObject({ has_drift: true, drift: { to_add: 1, total_changes: 1 } });
  await nextCheck();
  expect(logs()).toContain("has no repository yet");
  const { schedules } = (await send("/api/v1/drift")).body;
  expect(schedules.map(({ repos }) => repos)).toEqual([[], [repo.id]]);
  const firings = logs()
    .split("\n")
    .filter((line) => /(Started|Left out) a drift check/.test(line))
    .map((line) => JSON.parse(line).firingId);
  expect(new Set(firings).size).toBeGreaterThan(1);
  expect(firings).toHaveLength(new Set(firings).size);

  await restartWith(
    { id: "/.*/", drift: { schedule: "@yearly" } },
    { id: "/nothing-yet/", drift: { schedule: "0 6 * * *", timezone: "Europe/Oslo" } },
  );
  await waitFor(
    "all work to end",
    async () => !(await redis.use((client) => client.exists("{landfall}:pending"))),
  );
  expect(await redis.use((client) => client.zcard("{landfall}:drift:delayed"))).toBe(2);
  expect(receiver.posts).toMatchObject([
    {
      body: {
        repository: repo.fullName,
        ref: "main",
        detection_id: first.detection_id,
        projects_with_drift: 1,
        projects: [{ path: "net", has_drift: true, to_add: 1 }],
      },
    },
  ]);
  expect(readFileSync(managed, "utf8")).toBe("by hand");
});

test("a check holds no lock, runs alone, and shows a failed plan as an error", async () => {
  const gate = createGate(scratch);
  const steps = [{ run: `${gate.command}; echo "args: $TF_CLI_ARGS_plan"; exit 1` }];
  const other = await servers[0].createRepo({
    [`${MARKUP}/main.tf`]: "",
    "atlantis.yaml": withWorkflow({ dir: MARKUP, autoplan: { enabled: false } }, { plan: { steps } }),
  });
  const running = detect({ include_plan_output: true }, other);
  await gate.reached();
  expect((await send("/api/locks")).body.Locks).toBeNull();
  expect(await detect({}, other)).toMatchObject({ status: 409, body: { error: { code: "CONFLICT" } } });
  gate.open();
  expect(await running).toMatchObject({
    status: 207,
    body: {
      data: {
        projects: [{ error: expect.any(String), plan_output: expect.stringContaining("args: -lock=false") }],
        summary: { projects_with_drift: 0, projects_without_drift: 0, projects_with_errors: 1 },
      },
    },
  });
});

test("a webhook makes a repository known to a regex", async () => {
  const shown = await servers[0].createRepo();
  const covered = async () => (await send("/api/v1/drift")).body.schedules.flatMap(({ repos }) => repos);
  expect(await covered()).not.toContain(shown.id);
  await shown.openPull({ files: { "notes.txt": "x" } });
  await waitFor("the repository to be covered", async () => (await covered()).includes(shown.id));
});

test("an exact id is looked up on the forge, unless the allowlist leaves it out", async () => {
  const forge = await scratch.own(startGitlabForge());
  const create = () => forge.createRepo({ files: { "README.md": "x" }, webhookUrl: receiver.url });
  const [barred, served] = [await create(), await create()];
  const repos = [barred, served].map(({ id }) => ({ id, drift: { schedule: "@yearly" } }));
  const env = {
    ATLANTIS_API_SECRET: SECRET,
    LANDFALL_REPO_ALLOWLIST: served.id,
    LANDFALL_REPO_CONFIG_JSON: JSON.stringify({ repos }),
    LANDFALL_WEB_BASIC_AUTH: "true",
    LANDFALL_WEB_PASSWORD: "the-password",
  };
  const { url, server } = await install(scratch, forge, { env, args: ["--workers=0"] });
  await waitFor("the warning", () => server().output().includes("has no repository yet"));
  const get = (path) => fetch(url + path, { headers: { "X-Atlantis-Token": SECRET } });
  const covered = async () =>
    (await (await get("/api/v1/drift")).json()).schedules.flatMap((one) => one.repos);
  await expect.poll(covered, { timeout: 20_000 }).toEqual([served.id]);
  expect(await (await get("/api/drift/status")).text()).toContain("--enable-drift-detection");
});

test("a check creates no workspace", async () => {
  const project = createProject(scratch);
  const fresh = await servers[0].createRepo({ "main.tf": project.backend });
  const { status, body } = await detect(
    { paths: [{ workspace: "absent" }], include_plan_output: true },
    fresh,
  );
  expect([status, body.data.projects[0].plan_output]).toEqual([
    207,
    expect.stringContaining("doesn't exist"),
  ]);
  expect(existsSync(`${project.path}/workspaces/absent`)).toBe(false);
});

test("what cannot be done is refused in the envelope, and changes no result", async () => {
  const before = (await status()).projects;
  for (const [answer, code, words] of [
    [await send("/api/drift/detect", target(), "wrong"), 401, "X-Atlantis-Token"],
    [await send("/api/drift/status"), 400, "repository: is required"],
    [await detect({ ref: "refs/pull-requests/1/from" }), 400, "a branch, a tag or a commit"],
    [await detect({ projects: ["absent"] }), 500, 'No project is named "absent"'],
    [await send("/api/drift/remediate", target()), 403, "never applies"],
    [await send("/api/drift/remediate/7"), 403, "never applies"],
  ] as const) {
    const error = { message: expect.stringContaining(words) };
    expect(answer).toMatchObject({ status: code, body: { success: false, error } });
  }
  expect((await status()).projects).toEqual(before);
});

test.skipIf(skipsBrowser)("the page needs a sign-in, and shows results and schedules as text", async () => {
  const url = `${servers[0].url}/drift`;
  expect((await fetch(url)).status).toBe(401);
  const browser = await launchChromium();
  await scratch.own(Promise.resolve({ stop: () => browser.close() }));
  const { page, faults } = await openTab(browser, {
    httpCredentials: { username: "atlantis", password: "the-password" },
  });
  await page.goto(url);
  const row = (text) => page.locator("tr", { hasText: text }).innerText();
  expect(await row("local_file.motd")).toMatch(/Drifted\s+1 to add/);
  expect(await row(MARKUP)).toContain("Error");
  expect(await row("/nothing-yet/")).toContain("No repository yet");
  expect(await page.locator("main img").count()).toBe(0);
  await expectAccessible(page);
  await page.getByRole("link", { name: "net", exact: true }).click();
  await page.locator("main", { hasText: "will be created" }).waitFor();
  expect(faults).toEqual([]);
});
