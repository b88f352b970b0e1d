import { cpSync, mkdirSync } from "node:fs";
import { join } from "node:path";
import { execa } from "execa";
import { afterAll, beforeAll, expect, test } from "vitest";
import { startLandfall } from "../../scripts/lib/landfall.ts";
import { terraformEnvironment } from "../../scripts/lib/tools.ts";
import { asOperator, OPERATOR_ARGS } from "../support/busy-slot.ts";
import { ask, commentWith, planned, statusBecomes } from "../support/conversation.ts";
import { startBitbucketForge } from "../support/forges/bitbucket/forge.ts";
import { install, startWorker } from "../support/installation.ts";
import { projectDir } from "../support/project-copy.ts";
import { startRedis } from "../support/redis.ts";
import { Scratch } from "../support/scratch.ts";
import { createGate, createProject } from "../support/terraform-projects.ts";

/** The last commit that stores format 1. */
const FORMAT_1 = "d25438c";
const scratch = new Scratch();
const hasHistory = !(await execa("git", ["cat-file", "-e", FORMAT_1], { cwd: projectDir, reject: false }))
  .failed;
if (!hasHistory)
  console.warn(`The upgrade tests are skipped: this clone does not have the commit ${FORMAT_1}.`);
/** Starts that release in place of this one. */
let asFormat1: string[];

beforeAll(async () => {
  if (!hasHistory) return;
  const cwd = scratch.path("format-1");
  mkdirSync(cwd);
  await execa("git", ["archive", FORMAT_1], { cwd: projectDir, buffer: false }).pipe("tar", ["-x"], { cwd });
  const env = { npm_config_prefix: undefined, npm_config_local_prefix: undefined };
  const install = ["ci", "--omit=dev", "--ignore-scripts", "--prefer-offline", "--no-audit", "--no-fund"];
  await execa("npm", install, { cwd, env });
  const typeRoots = join(projectDir, "node_modules/@types");
  await execa(
    join(projectDir, "node_modules/.bin/tsc"),
    ["-p", "tsconfig.build.json", "--noCheck", "--typeRoots", typeRoots],
    { cwd },
  );
  cpSync(join(cwd, "src/web/static"), join(cwd, "dist/web/static"), { recursive: true });
  asFormat1 = ["sh", "-c", 'node=$1; shift 2; exec "$node" "$0" "$@"', join(cwd, "dist/cli/main.js")];
});
afterAll(() => scratch.stop());

async function startFormat1(rules = {}) {
  const forge = await scratch.own(startBitbucketForge());
  // That release needs the commands of Redis 6.2.
  const redis = await scratch.own(startRedis(scratch.path("redis"), undefined, [], []));
  const args = ["--workers=0", "--api-secret=the-api-secret", "--enable-drift-detection", ...OPERATOR_ARGS];
  const options = { args, env: { ...redis.env, ...rules }, wrapper: asFormat1 };
  const landfall = await install(scratch, forge, options);
  const dataDir = scratch.path("worker");
  const env = { ...terraformEnvironment(scratch.path("terraform")), ...redis.env };
  const worker = await scratch.own(
    startLandfall({ command: "worker", args: ["--data-dir", dataDir], env, wrapper: asFormat1 }),
  );
  async function upgradeServer() {
    options.wrapper = [];
    await landfall.startAgain();
  }
  return { forge, redis, landfall, worker, dataDir, upgradeServer, operator: asOperator(landfall.url) };
}

test.runIf(hasHistory)(
  "all that format 1 stored is there after an upgrade, and its work goes on",
  async () => {
    const { forge, redis, landfall, worker, dataDir, upgradeServer, operator } = await startFormat1();
    const [shared, queued, unhandled] = [1, 2, 3].map(() => createProject(scratch));
    const repo = await landfall.createRepo({ "live/main.tf": createProject(scratch).source("live") });
    // The path ties this plan to the place of its checkout.
    const holder = await repo.openPull({
      files: { "app/main.tf": shared.sourceOf("substr(abspath(path.root), 0, 1)") },
    });
    await planned(holder);
    const waiter = await repo.openPull({ files: { "app/main.tf": shared.source("second") } });
    await commentWith(waiter, "Waiting for a lock");
    const [queuedPull, unhandledPull] = await Promise.all(
      [queued, unhandled].map((project) => landfall.openPull({ "main.tf": project.source("x") })),
    );
    await Promise.all([planned(queuedPull), planned(unhandledPull)]);
    await operator.send("POST", "/apply/lock");
    await operator.send("DELETE", "/apply/unlock");

    await worker.stop();
    await queuedPull.comment("apply");
    await operator.runIn("queued", "apply");
    const body = JSON.stringify({ repository: repo.fullName, type: "bitbucket-dc" });
    const headers = { "x-atlantis-token": "the-api-secret" };
    const driftCheck = fetch(`${landfall.url}/api/drift/detect`, { method: "POST", headers, body }).catch(
      () => null,
    );
    await operator.runIn("queued", "discover");
    const hang = forge.hang();
    await unhandledPull.comment("apply");
    const pages = () => Promise.all(["/locks", "/runs", "/audit"].map(operator.json));
    const before = await pages();
    expect(before.map(({ locks, runs, entries }) => (locks ?? runs ?? entries).length)).toEqual([3, 5, 6]);
    await landfall.server().stop("SIGKILL");
    await driftCheck;

    await upgradeServer();
    // A page may have gained keys.
    expect(await pages()).toMatchObject(before);
    hang.resume();
    await startWorker(scratch, redis.env, { dataDir });
    await Promise.all([queuedPull, unhandledPull].map((pull) => statusBecomes(pull, "apply", "success")));
    expect(await ask(holder, "apply")).toContain("Apply complete!");
    await holder.close();
    await planned(waiter);
    expect([shared, queued, unhandled].map((project) => project.applied())).toEqual([["/"], ["x"], ["x"]]);
    await expect.poll(async () => JSON.stringify(await operator.json("/drift"))).toContain('"drifted"');
  },
);

test.runIf(hasHistory)(
  "in a rollout, a worker of format 1 finishes its apply and takes no new run",
  async () => {
    const { redis, landfall, worker, upgradeServer } = await startFormat1();
    const [project, gate] = [createProject(scratch), createGate(scratch)];
    const pull = await landfall.openPull({ "main.tf": project.sourceThen("x", gate.command) });
    await planned(pull);
    await pull.comment("apply");
    await gate.reached();
    await landfall.server().stop();
    await upgradeServer();
    const started = worker.output().match(/Run started/g)?.length;
    const next = await landfall.openPull({ "main.tf": createProject(scratch).source("y") });
    gate.open();
    await statusBecomes(pull, "apply", "success");

    await startWorker(scratch, redis.env);
    await planned(next);
    expect(worker.output().match(/Run started/g)).toHaveLength(started);
    expect(project.applied()).toEqual(["x"]);
  },
);

test.runIf(hasHistory)("format 1's approvals are kept as assumed, and its pull requests go on", async () => {
  const rules = { repos: [{ id: "/.*/", apply_requirements: ["approved"] }] };
  const { forge, redis, landfall, worker, upgradeServer, operator } = await startFormat1({
    LANDFALL_REPO_CONFIG_JSON: JSON.stringify(rules),
  });
  const [first, second] = [1, 2].map(() => createProject(scratch));
  const [applied, pushed] = await Promise.all(
    [first, second].map((project) => landfall.openPull({ "main.tf": project.source("x") })),
  );
  for (const pull of [applied, pushed]) {
    await planned(pull);
    await pull.review("maintainer", "approve");
  }
  await ask(applied, "apply");
  await pushed.push({ "main.tf": second.source("y") });
  await planned(pushed);
  const approvals = async () => (await operator.json("/audit?action=approve")).entries;
  const before = await approvals();
  expect(before).toMatchObject([{ user: forge.users.maintainer, commit: applied.head() }]);
  await Promise.all([landfall.server().stop(), worker.stop()]);

  await upgradeServer();
  await startWorker(scratch, redis.env);
  expect(await approvals()).toEqual([{ ...before[0], commitSource: "assumed" }]);
  expect(await ask(pushed, "apply")).toContain("cannot compare that commit");
  await pushed.review("maintainer", "approve");
  await ask(pushed, "apply");
  expect(second.applied()).toEqual(["y"]);
  for (const pull of [applied, pushed]) {
    await pull.merge();
    await expect
      .poll(async () => (await pull.statuses())["atlantis/apply"].description)
      .toContain("nothing left");
  }
});
