import { existsSync, mkdirSync, readdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { expect, onTestFinished, test } from "vitest";
import { toolsPath } from "../../scripts/lib/tools.ts";
import { ask, commentWith, planned, statusBecomes } from "../support/conversation.ts";
import { startBitbucketForge } from "../support/forges/bitbucket/forge.ts";
import { install, startWorker } from "../support/installation.ts";
import { startRedis } from "../support/redis.ts";
import { Scratch } from "../support/scratch.ts";
import { createGate, createProject, withWorkflow } from "../support/terraform-projects.ts";

/** A server that runs nothing itself, on an external Redis. */
async function startFleet(env: Record<string, string> = {}) {
  const scratch = new Scratch();
  onTestFinished(() => scratch.stop());
  const forge = await scratch.own(startBitbucketForge());
  const redis = await scratch.own(startRedis(scratch.path("redis")));
  const landfall = await install(scratch, forge, { args: ["--workers=0"], env: { ...redis.env, ...env } });
  const addWorker = (options?: Parameters<typeof startWorker>[2]) => startWorker(scratch, redis.env, options);
  return { scratch, forge, redis, landfall, addWorker };
}

test("a second worker applies a plan after the first one's disk is gone", async () => {
  const { scratch, landfall, addWorker } = await startFleet();
  const project = createProject(scratch);
  const copy = scratch.path("copy");
  const first = await addWorker();
  const make =
    "mkdir -p build empty && echo made-at-plan-time > build/note && ln -s build/note link && rm doomed";
  const repo = await landfall.createRepo({ ".gitignore": "build/\n", "app/doomed": "" });
  const pull = await repo.openPull({
    files: {
      "app/main.tf": `${project.sourceThen("x", `test -d empty && test ! -e doomed && cp link ${copy}.txt`)}
resource "local_file" "copy" {
  source   = "build/note"
  filename = "${copy}"
}`,
      "atlantis.yaml": withWorkflow(
        { dir: "app", workspace: "staging" },
        { plan: { steps: [{ run: make }, "init", "plan"] } },
      ),
    },
  });
  await repo.push("main", { "README.md": "The base moves on, so the tree is a real merge." });
  await planned(pull);
  await ask(pull, "plan");
  expect(await first.stop()).toBe(0);
  rmSync(first.dataDir, { recursive: true });

  await addWorker();
  expect(await ask(pull, "apply")).toContain("Apply complete! Resources: 3 added");
  expect([readFileSync(copy, "utf8"), readFileSync(`${copy}.txt`, "utf8")]).toEqual([
    "made-at-plan-time\n",
    "made-at-plan-time\n",
  ]);
  expect(project.state("staging")).toContain("local_file");
  expect(project.state()).toBe("");
  expect(existsSync(landfall.dataDir)).toBe(false);
});

test("a plan that depends on its path is refused elsewhere, before anything changes", async () => {
  const { scratch, landfall, addWorker } = await startFleet();
  const project = createProject(scratch);
  const first = await addWorker();
  const pull = await landfall.openPull({ "main.tf": project.sourceOf("sha1(abspath(path.root))") });
  await planned(pull);
  await first.stop();

  const second = await addWorker();
  expect(await ask(pull, "apply")).toContain("The plan depends on the absolute path");
  expect(project.applied()).toEqual([]);
  await ask(pull, "plan");
  // The mirror is only a cache, even while its worker runs.
  rmSync(`${second.dataDir}/mirrors`, { recursive: true });
  expect(await ask(pull, "apply")).toContain("Apply complete!");
});

test("a plan is refused by a worker with another version of Terraform", async () => {
  const { scratch, landfall, addWorker } = await startFleet();
  const project = createProject(scratch);
  const first = await addWorker();
  const pull = await landfall.openPull({ "main.tf": project.source("x") });
  await planned(pull);
  await first.stop();

  const bin = scratch.path("bin");
  mkdirSync(bin);
  writeFileSync(`${bin}/terraform`, `#!/bin/sh\necho '{"terraform_version": "1.2.3"}'\n`, { mode: 0o755 });
  await addWorker({ env: { PATH: `${bin}:${toolsPath}` } });
  expect(await ask(pull, "apply")).toMatch(/made with Terraform \d\S+, and this worker has 1\.2\.3/);
});

test("when a worker is killed its apply saves state and is never retried, while its plan runs again", async () => {
  const { scratch, landfall, addWorker } = await startFleet();
  const [project, applyGate, planGate] = [createProject(scratch), createGate(scratch), createGate(scratch)];
  const doomed = await addWorker();
  const applying = await landfall.openPull({ "main.tf": project.sourceThen("x", applyGate.command) });
  await planned(applying);
  await applying.comment("apply");
  const planning = await landfall.openPull({
    "main.tf": createProject(scratch).source("y"),
    "atlantis.yaml": withWorkflow(
      { dir: "." },
      { plan: { steps: [{ run: planGate.command }, "init", "plan"] } },
    ),
  });
  await Promise.all([applyGate.reached(), planGate.reached()]);
  await doomed.stop("SIGKILL");
  await addWorker();

  expect(await commentWith(applying, "The apply was interrupted")).toContain("Its worker was lost.");
  await planGate.reached(2);
  planGate.open();
  await planned(planning);
  expect(applyGate.arrivals()).toBe(1);
  expect(project.applied()).toEqual(["x"]);
  expect(project.state()).toContain('"name": "main"');
  expect(existsSync(`${project.path}/.default.tfstate.lock.info`)).toBe(false);
  await statusBecomes(applying, "apply", "failure");
});

test("SIGTERM lets an apply finish, and interrupts one that outlasts the timeout", async () => {
  const { scratch, landfall, addWorker } = await startFleet();
  for (const [seconds, expected] of [
    [60, "Apply complete!"],
    [0, "Its worker was shut down."],
  ] as const) {
    const [project, gate] = [createProject(scratch), createGate(scratch)];
    const worker = await addWorker({ args: [`--shutdown-timeout=${seconds}`] });
    const pull = await landfall.openPull({ "main.tf": project.sourceThen("x", gate.command) });
    await planned(pull);
    await pull.comment("apply");
    await gate.reached();
    const stopping = worker.stop();
    if (seconds > 0) {
      const status = async () => (await fetch(`${worker.url}/status`)).json();
      await expect
        .poll(status, { timeout: 30_000 })
        .toMatchObject({ shutting_down: true, in_progress_operations: 1 });
      gate.open();
    }
    expect(await stopping).toBe(0);
    await commentWith(pull, expected);
    expect(project.state()).toContain('"name": "main"');
  }
});

test("a run goes only to its pool, can be cancelled before it starts, and ends at the time limit", async () => {
  const rules = {
    repos: [{ id: "/.*/", pool: "prod", workflow: "slow" }],
    workflows: { slow: { plan: { steps: [{ run: "sleep 60" }] } } },
  };
  const { landfall, addWorker } = await startFleet({ LANDFALL_REPO_CONFIG_JSON: JSON.stringify(rules) });
  const outsider = await addWorker();
  const pull = await landfall.openPull({ "main.tf": "" });
  await statusBecomes(pull, "plan", "pending");
  await ask(pull, "cancel");
  await statusBecomes(pull, "plan", "failure");

  await addWorker({ args: ["--pool=prod", "--run-timeout=3"] });
  expect(await ask(pull, "plan")).toContain("It ran for longer than --run-timeout allows.");
  expect(outsider.output()).not.toContain("Run started");
});

test("plans, logs and jobs are unreadable in Redis, and a close removes the plan", async () => {
  const { scratch, forge, redis, landfall, addWorker } = await startFleet();
  await addWorker();
  const pull = await landfall.openPull({ "main.tf": createProject(scratch).source("tell-tale-value") });
  expect(await planned(pull)).toContain("tell-tale-value");

  // The append-only file has everything that was ever written.
  const files = readdirSync(redis.dir, { recursive: true, encoding: "utf8" }).filter((name) =>
    name.endsWith(".aof"),
  );
  const written = files.map((name) => readFileSync(`${redis.dir}/${name}`, "latin1")).join();
  expect(written).toContain(":plan:");
  for (const text of ["tell-tale-value", forge.token, "successfully initialized", "toolVersion"])
    expect(written).not.toContain(text);

  await pull.close();
  const leftOver = () =>
    redis.use(async (client) =>
      (await client.keys("*")).filter((key) => /:(plan|state|run)(:|$)|:locks$/.test(key)),
    );
  await expect.poll(leftOver, { timeout: 30_000 }).toEqual([]);
});

test("while Redis is away webhooks get a 503, and work goes on when it is back", async () => {
  const { scratch, forge, redis, landfall, addWorker } = await startFleet();
  const project = createProject(scratch);
  await addWorker();
  const repo = await landfall.createRepo();
  await redis.stop();
  const pull = await repo.openPull({ files: { "main.tf": project.source("x") } });
  await pull.comment("plan");
  expect(await repo.redeliverLastComment()).toBe(503);
  expect((await fetch(`${landfall.url}/readyz`)).status).toBe(503);
  expect((await fetch(`${landfall.url}/healthz`)).status).toBe(200);

  await redis.start();
  await expect
    .poll(async () => (await fetch(`${landfall.url}/readyz`)).status, { timeout: 30_000 })
    .toBe(200);
  expect(await repo.redeliverLastComment()).toBe(200);
  await planned(pull);
  await ask(pull, "apply");
  expect(project.applied()).toEqual(["x"]);
  for (const secret of [redis.password, forge.token])
    expect(landfall.server().output()).not.toContain(secret);
});

test("a worker that starts after a kill keeps the state that was left, and mends a damaged mirror", async () => {
  const { scratch, landfall, addWorker } = await startFleet();
  const gate = createGate(scratch);
  const killed = await addWorker();
  const workflow = { apply: { steps: [{ run: `echo precious > errored.tfstate; ${gate.command}` }] } };
  const repo = await landfall.createRepo();
  const pull = await repo.openPull({
    files: {
      "a/main.tf": createProject(scratch).source("x"),
      "atlantis.yaml": withWorkflow({ dir: "a" }, workflow),
    },
  });
  await planned(pull);
  await pull.comment("apply");
  await gate.reached();
  await killed.stop("SIGKILL");
  const filesIn = (folder: string) =>
    readdirSync(`${killed.dataDir}/${folder}`, { recursive: true, withFileTypes: true })
      .filter((entry) => entry.isFile())
      .map((entry) => `${entry.parentPath}/${entry.name}`);
  for (const file of filesIn("mirrors").filter((path) => path.includes("/objects/"))) {
    rmSync(file);
    writeFileSync(file, "");
  }

  await addWorker({ dataDir: killed.dataDir });
  const [run] = (await commentWith(pull, "Landfall has kept it")).match(/\/jobs\/[\w-]+/) ?? [];
  expect(await landfall.page(`${run}/state`)).toBe("precious\n");
  await planned(await repo.openPull({ files: { "b/main.tf": createProject(scratch).source("y") } }));
});

test("an apply that has waited for minutes is refused, even if the forge answers at last", async () => {
  const { scratch, forge, redis, landfall, addWorker } = await startFleet();
  const project = createProject(scratch);
  await addWorker();
  const pull = await landfall.openPull({ "main.tf": project.source("x") });
  await planned(pull);
  const undo = forge.intercept(({ path }) => (path.includes("/rest/") ? { status: 503 } : undefined));
  await pull.comment("apply");
  await landfall.server().stop();
  // An event starts with its time of arrival, in the clear.
  await redis.use(async (client) => {
    const [inbox = ""] = await client.keys("*:inbox:*");
    const event = (await client.lindexBuffer(inbox, 0)) ?? Buffer.alloc(0);
    event.write(String(Date.now() - 6 * 60_000));
    await client.lset(inbox, 0, event);
  });
  undo();
  await landfall.startAgain();
  await commentWith(pull, "no answer came within 5 minutes");
  expect(project.applied()).toEqual([]);
});
