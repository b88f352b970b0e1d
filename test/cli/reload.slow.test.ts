import { closeSync, openSync, renameSync, writeFileSync, writeSync } from "node:fs";
import { afterAll, beforeAll, describe, expect, onTestFinished, test } from "vitest";
import { waitFor } from "../../scripts/lib/wait-for.ts";
import { ask, commentWith, planned, statusBecomes } from "../support/conversation.ts";
import { type GiteaForge, startGiteaForge } from "../support/forges/gitea.ts";
import { basicAuth, install, startWorker } from "../support/installation.ts";
import { mountVolume } from "../support/mounted-volume.ts";
import { startSlack } from "../support/receivers.ts";
import { startRedis } from "../support/redis.ts";
import { Scratch } from "../support/scratch.ts";
import { createGate, createProject, withWorkflow } from "../support/terraform-projects.ts";

const BOT = "rotating-bot";
const RELOADED = "Reloaded the config";
const FAILED = "Could not reload the config";
const BANNER = "The config could not be reloaded";
const OPEN = { id: "/.*/", allowed_overrides: ["workflow"], allow_custom_workflows: true };
const rulesWith = (entry = {}, more = {}) => JSON.stringify({ repos: [{ ...OPEN, ...entry }], ...more });

const shared = new Scratch();
let forge: GiteaForge;
beforeAll(async () => {
  forge = await shared.own(startGiteaForge());
});
afterAll(() => shared.stop());

function newScratch() {
  const scratch = new Scratch();
  onTestFinished(() => scratch.stop());
  return scratch;
}

const linesOf = (landfall, text) =>
  landfall
    .output()
    .split("\n")
    .filter((line) => line.includes(text));

/** Makes a change, and returns the next line of the log that has the text. */
async function logged(landfall, text, change) {
  const before = linesOf(landfall, text).length;
  await change();
  return JSON.parse(await waitFor(text, () => linesOf(landfall, text)[before]));
}

const hangUp = (landfall) => process.kill(landfall.pid, "SIGHUP");

const rulesIn = (path) => ({ LANDFALL_REPO_CONFIG_JSON: "", LANDFALL_REPO_CONFIG: path });

test("a rule and a token change during an apply, which finishes, and the next command uses the new ones", async () => {
  const scratch = newScratch();
  const bot = await forge.addUser(BOT);
  const tokens = (method, path = "", body = undefined) =>
    fetch(`${forge.baseUrl}/api/v1/users/${BOT}/tokens${path}`, {
      method,
      headers: { ...basicAuth(bot.password, BOT), "content-type": "application/json" },
      body: JSON.stringify(body),
    });
  const [{ id: oldId }] = await (await tokens("GET")).json();
  const { sha1: newToken } = await (await tokens("POST", "", { name: "next", scopes: ["all"] })).json();
  const volume = mountVolume(scratch.path("volume"), { "repos.yaml": rulesWith(), token: `${bot.token}\n` });
  const landfall = await install(scratch, forge, {
    env: {
      ...rulesIn(volume.path("repos.yaml")),
      LANDFALL_GITEA_USER: BOT,
      LANDFALL_GITEA_TOKEN: "",
      LANDFALL_GITEA_TOKEN_FILE: volume.path("token"),
      LANDFALL_TRUSTED_USERS: forge.users.author,
      NEXT_TOKEN: newToken,
    },
  });
  const [project, gate, leak] = [createProject(scratch), createGate(scratch), scratch.path("leak")];
  writeFileSync(leak, `old=${bot.token} new=${newToken}\n`);
  const look = `cat ${leak}; cat ${volume.path("token")} || echo unreadable; echo "inherited=\${NEXT_TOKEN:+yes}."`;
  const workflow = {
    plan: { steps: ["init", "plan", { run: look }] },
    apply: { steps: ["apply", { run: look }] },
  };
  const repo = await landfall.createRepo();
  await forge.clients.author.addCollaborator(repo.fullName, BOT, "write");
  const opened = await repo.openPull({
    files: {
      "atlantis.yaml": withWorkflow({ dir: "." }, workflow),
      "main.tf": project.sourceThen("first", gate.command),
    },
  });
  const botComments = async () =>
    (await forge.clients.author.commentsBy(BOT, repo.fullName, opened.number)).map(({ body }) => ({
      text: body,
    }));
  const pull = { ...opened, botComments };
  expect(await planned(pull)).toContain("inherited=yes.");

  await pull.comment("atlantis apply");
  await gate.reached();
  const { changed } = await logged(landfall.server(), RELOADED, async () => {
    volume.update({ "repos.yaml": rulesWith({ apply_requirements: ["approved"] }), token: newToken });
    expect((await tokens("DELETE", `/${oldId}`)).status).toBe(204);
  });
  expect(changed).toEqual(["--repo-config", "--gitea-token"]);
  const withOld = await fetch(`${forge.baseUrl}/api/v1/user`, {
    headers: { authorization: `token ${bot.token}` },
  });
  expect(withOld.status).toBe(401);
  gate.open();
  const applied = await commentWith(pull, "Apply complete!");
  await statusBecomes(pull, "apply", "success");
  expect(applied).toMatch(/old=\*\*\* new=\*\*\*.*Permission denied.*unreadable/s);

  await pull.push({ "main.tf": project.source("second") });
  expect(await planned(pull)).toMatch(/old=\*\*\* new=\*\*\*.*unreadable.*inherited=\./s);
  expect(await ask(pull, "atlantis apply")).toMatch(/approv/i);
  expect(project.applied()).toEqual(["first"]);
  await pull.review("maintainer", "approve");
  expect(await ask(pull, "atlantis apply")).toContain("Apply complete!");
  expect(project.applied()).toEqual(["first", "second"]);
  for (const token of [bot.token, newToken]) expect(landfall.server().output()).not.toContain(token);
}, 240_000);

test("policies and a credential follow their volume, and no plan is kept across a change of policies or rules", async () => {
  const scratch = newScratch();
  const policy = (word) => `package main\nwarn contains "the ${word} policy" if input.resource_changes\n`;
  const dir = scratch.path("volume");
  const rules = (entry = {}) =>
    rulesWith(
      { credentials: ["cloud"], ...entry },
      {
        policies: { policy_sets: [{ name: "all", path: `${dir}/policies` }] },
        credentials: { cloud: { TF_VAR_region: { from_file: `${dir}/region`, secret: false } } },
      },
    );
  const volume = mountVolume(dir, {
    "repos.yaml": rules(),
    "policies/main.rego": policy("first"),
    region: "north",
  });
  const landfall = await install(scratch, forge, {
    args: ["--enable-policy-checks"],
    env: rulesIn(volume.path("repos.yaml")),
  });
  const pull = await landfall.openPull({
    "a/main.tf": 'variable "region" {}\nresource "terraform_data" "main" { input = var.region }\n',
  });
  let pushes = 0;
  const push = () => pull.push({ "README.md": `Push ${++pushes}\n` }).then(() => planned(pull));
  const update = (files) =>
    logged(landfall.server(), RELOADED, () => {
      volume.update(files);
      hangUp(landfall.server());
    });
  expect(await planned(pull)).toMatch(/^(?=.*"north")(?=.*the first policy)/s);
  expect(await push()).toContain("Kept from");

  await update({ "policies/main.rego": policy("second"), region: "south" });
  expect(await push()).toMatch(/^(?!.*Kept from)(?=.*"south")(?=.*the second policy)/s);
  await update({ "repos.yaml": rules({ plan_requirements: ["undiverged"] }) });
  expect(await push()).not.toContain("Kept from");
}, 240_000);

test("a plan that was checked by other policies than its discovery saw is not kept once those are back", async () => {
  const scratch = newScratch();
  const redis = await scratch.own(startRedis(scratch.path("redis")));
  const policy = (word) => ({ "main.rego": `package main\nwarn contains "the ${word} policy" if true\n` });
  const volume = mountVolume(scratch.path("volume"), policy("first"));
  const rules = rulesWith(
    { projects: [{ dir: "a", pool: "late" }] },
    { policies: { policy_sets: [{ name: "all", path: volume.path("main.rego") }] } },
  );
  const landfall = await install(scratch, forge, {
    args: ["--enable-policy-checks"],
    env: { ...redis.env, LANDFALL_REPO_CONFIG_JSON: rules },
  });
  const pull = await landfall.openPull({ "a/main.tf": 'resource "terraform_data" "main" {}\n' });
  await statusBecomes(pull, "plan: a/default", "pending");
  volume.update(policy("second"));
  await startWorker(scratch, redis.env, { args: ["--pool=late"] });
  await commentWith(pull, "the second policy");
  await planned(pull);

  volume.update(policy("first"));
  await pull.push({ "README.md": "One\n" });
  expect(await planned(pull)).toMatch(/^(?!.*Kept from).*the first policy/s);
  await pull.push({ "README.md": "Two\n" });
  expect(await planned(pull)).toContain("Kept from");
}, 240_000);

describe("two servers", () => {
  const RULES = "repos:\n- id: /.*/\n  apply_requirements: [approved]\n";
  const PASSWORD = "the-first-password";
  const files = Object.fromEntries(
    ["rules", "config", "api", "password"].map((name) => [name, shared.path(name)]),
  );
  let redis: Awaited<ReturnType<typeof startRedis>>;
  let one: Awaited<ReturnType<typeof install>>;
  let other: typeof one;
  const get = (landfall, path, headers = basicAuth(PASSWORD)) => fetch(`${landfall.url}${path}`, { headers });
  const text = async (...args) => (await get(...args)).text();
  const gauge = async (name) =>
    Number(
      new RegExp(`^atlantis_config_last_reload_${name} (.*)$`, "m").exec(await text(one, "/metrics"))[1],
    );
  const reloadWith = (name, content, outcome = RELOADED) =>
    logged(one.server(), outcome, () => {
      writeFileSync(files[name], content);
      hangUp(one.server());
    });
  const eventually = (probe) => expect.poll(probe, { timeout: 60_000 });

  beforeAll(async () => {
    redis = await shared.own(startRedis(shared.path("redis")));
    writeFileSync(files.rules, RULES);
    writeFileSync(files.config, `api-secret-file: ${files.api}\n`);
    writeFileSync(files.api, "the-first-api-secret");
    writeFileSync(files.password, PASSWORD);
    const args = ["--workers=0", "--web-basic-auth", "--web-public"];
    one = await install(shared, forge, {
      args: [...args, `--web-password-file=${files.password}`, `--config=${files.config}`],
      env: { ...redis.env, ...rulesIn(files.rules) },
    });
    other = await install(shared, forge, { args, env: { ...redis.env, LANDFALL_WEB_PASSWORD: PASSWORD } });
  }, 120_000);

  test("a bad file changes nothing, and says so in the log, the metrics and every dashboard until it is mended", async () => {
    const loadedAt = await gauge("success_timestamp_seconds");
    expect(await gauge("successful")).toBe(1);
    const { level, reason } = await logged(one.server(), FAILED, () => {
      writeFileSync(files.rules, `${RULES}  <b>aply</b>: []\n`);
      writeFileSync(files.api, "the-second-api-secret");
    });
    expect([level, reason]).toEqual(["error", expect.stringContaining(`${files.rules}:4: `)]);
    expect([await gauge("successful"), await gauge("success_timestamp_seconds")]).toEqual([0, loadedAt]);
    await eventually(() => text(other, "/")).toContain(BANNER);
    expect(await text(other, "/projects")).toMatch(/:4: .*&#?\w+;b&#?\w+;aply/);
    expect(await text(other, "/", {})).toMatch(new RegExp(`^(?!.*${BANNER}).*read-only`, "s"));
    const statusWith = async (token) =>
      (await get(one, "/api/v1/projects", { "x-atlantis-token": token })).status;
    expect([await statusWith("the-first-api-secret"), await statusWith("the-second-api-secret")]).toEqual([
      200, 401,
    ]);

    const { changed } = await logged(one.server(), RELOADED, () => {
      writeFileSync(`${files.rules}.new`, `${RULES}metrics: {prometheus: {endpoint: /stats}}\n`);
      renameSync(`${files.rules}.new`, files.rules);
    });
    expect(changed).toEqual(["--repo-config", "--api-secret"]);
    expect([await statusWith("the-first-api-secret"), await statusWith("the-second-api-secret")]).toEqual([
      401, 200,
    ]);
    expect(await text(one, "/stats")).toContain("atlantis_config_last_reload_successful 1");
    expect(await gauge("success_timestamp_seconds")).toBeGreaterThan(loadedAt);
    await eventually(() => text(other, "/")).not.toContain(BANNER);
  });

  test.each([
    ["rules", "", "the file is empty"],
    ["rules", "# The rules\nrepos:\n", "the file is empty"],
    ["rules", "workflows: {}\n", "no longer has `repos`"],
    [
      "rules",
      "credentials:\n  a:\n    B: {value: !hunter2-hunter2 }\n",
      ":3: a value with ! is read as a YAML tag",
    ],
    ["config", "\n", "the file is empty"],
    ["config", "slack-token: *hunter2-hunter2\n", ":1: a value with * names no anchor"],
    ["config", "slack-token: |hunter2-hunter2\n", ":1: this is not valid YAML"],
    ["config", "web-password: hunter2-hunter2\n", "Both --web-password (from the --config file) and"],
    ["api", "\n", "--api-secret-file names an empty file"],
  ])("%s as %j is refused", async (name, content, cause) => {
    const good = { rules: RULES, config: `api-secret-file: ${files.api}\n`, api: "the-second-api-secret" };
    expect((await reloadWith(name, content, FAILED)).reason).toContain(cause);
    expect(one.server().output()).not.toContain("hunter2");
    await reloadWith(name, good[name]);
  });

  test("a file is not read while its writer has it open, however valid its first half is", async () => {
    const file = openSync(files.rules, "w");
    const { reason } = await logged(one.server(), FAILED, () => writeSync(file, "repos:\n- id: /.*/\n"));
    expect(reason).toContain(`${files.rules} is still being written`);
    const { changed } = await logged(one.server(), RELOADED, () => {
      writeSync(file, "  apply_requirements: [approved]\n");
      closeSync(file);
    });
    expect(changed).toEqual([]);
  });

  test("a setting that needs a restart keeps its value, and is named at each reload", async () => {
    const config = `api-secret-file: ${files.api}\n`;
    await reloadWith("config", `${config}disable-global-apply-lock: true\nslack-token: a-slack-token\n`);
    await logged(one.server(), RELOADED, () => hangUp(one.server()));
    const warnings = linesOf(one.server(), "until a restart").map((line) => JSON.parse(line).settings);
    expect(warnings).toEqual([["--disable-global-apply-lock"], ["--disable-global-apply-lock"]]);
    const unlock = await fetch(`${one.url}/apply/unlock`, {
      method: "DELETE",
      headers: { "x-atlantis-token": "the-second-api-secret" },
    });
    expect(unlock.status).toBe(200);
    expect((await reloadWith("config", config)).changed).toEqual(["--slack-token"]);
  });

  test("a new password replaces the old one at once", async () => {
    await reloadWith("password", "the-second-password");
    expect((await get(one, "/projects")).status).toBe(401);
    expect((await get(one, "/projects", basicAuth("the-second-password"))).status).toBe(200);
    await reloadWith("password", PASSWORD);
  });

  test("drift schedules follow the file", async () => {
    await reloadWith("rules", `${RULES}  drift: {schedule: "7 3 1 1 *"}\n`);
    await eventually(() => text(other, "/api/v1/drift")).toContain("7 3 1 1 *");
    await reloadWith("rules", "repos: []\n");
    await eventually(() => text(other, "/api/v1/drift")).not.toContain("7 3 1 1 *");
  });

  test("a server that is killed takes its banner with it", async () => {
    await reloadWith("rules", "", FAILED);
    await eventually(() => text(other, "/")).toContain(BANNER);
    await one.server().stop("SIGKILL");
    await eventually(() => text(other, "/")).not.toContain(BANNER);
  });
});

test("a removed pool's waiting plan moves and its waiting apply is refused, and TFE's and Slack's tokens reload", async () => {
  const scratch = newScratch();
  const redis = await scratch.own(startRedis(scratch.path("redis")));
  const [rules, token] = [scratch.path("rules"), scratch.path("token")];
  writeFileSync(rules, rulesWith({ pool: "old" }));
  writeFileSync(token, "a-short-token");
  const slack = await scratch.own(startSlack("xoxb-the-new-token", ["infra"]));
  const [config, slackToken] = [scratch.path("config"), scratch.path("slack-token")];
  writeFileSync(config, "webhooks: [{event: apply, kind: slack, channel: infra}]\n");
  writeFileSync(slackToken, "xoxb-the-old-token");
  const project = createProject(scratch);
  const landfall = await install(scratch, forge, {
    args: [
      "--workers=0",
      `--config=${config}`,
      `--slack-token-file=${slackToken}`,
      `--slack-api-url=${slack.apiUrl}`,
    ],
    env: { ...redis.env, ...rulesIn(rules) },
  });
  const worker = await startWorker(scratch, redis.env, { args: ["--pool=new", `--tfe-token-file=${token}`] });
  const run = `echo "$TF_TOKEN_app_terraform_io has \${#TF_TOKEN_app_terraform_io} characters"`;
  const pull = await landfall.openPull({
    "atlantis.yaml": withWorkflow({ dir: "." }, { plan: { steps: [{ run }, "init", "plan"] } }),
    "main.tf": project.source("first"),
  });
  const usePools = (pool) =>
    logged(landfall.server(), RELOADED, () => {
      writeFileSync(rules, rulesWith({ pool }));
      hangUp(landfall.server());
    });
  const hasWaitingRun = (pool) =>
    waitFor(`a run of ${pool}`, async () => {
      const { runs } = JSON.parse(await landfall.page("/api/v1/runs?state=queued"));
      return runs.some((one) => one.pool === pool);
    });
  await hasWaitingRun("old");

  await usePools({ plan: "new", apply: "unstaffed" });
  await commentWith(pull, "*** has 13 characters");
  const { changed } = await logged(worker, RELOADED, () => {
    writeFileSync(token, "a-much-longer-token");
    hangUp(worker);
  });
  expect(changed).toEqual(["--tfe-token"]);
  expect(await ask(pull, "atlantis plan")).toContain("*** has 19 characters");

  await pull.comment("atlantis apply");
  await hasWaitingRun("unstaffed");
  writeFileSync(slackToken, "xoxb-the-new-token");
  expect((await usePools("new")).changed).toEqual(["--repo-config", "--slack-token"]);
  await commentWith(pull, "has no worker and is no longer in repos.yaml");
  expect(project.applied()).toEqual([]);
  expect(await ask(pull, "atlantis apply")).toContain("Apply complete!");
  expect(project.applied()).toEqual(["first"]);
  await waitFor("Slack's message", () => slack.messages.length > 0);
  expect(landfall.server().output()).not.toContain("xoxb-");
}, 240_000);
