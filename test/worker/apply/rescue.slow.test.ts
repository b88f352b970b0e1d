import { execFile } from "node:child_process";
import { existsSync, mkdirSync, readdirSync, readFileSync, writeFileSync } from "node:fs";
import { dirname } from "node:path";
import { promisify } from "node:util";
import { expect, onTestFinished, test } from "vitest";
import { terraformEnvironment } from "../../../scripts/lib/tools.ts";
import { waitFor } from "../../../scripts/lib/wait-for.ts";
import { ask, commentWith, planned, statusBecomes } from "../../support/conversation.ts";
import { startBitbucketForge } from "../../support/forges/bitbucket/forge.ts";
import { basicAuth, install, startWorker } from "../../support/installation.ts";
import { startBrokenBackend } from "../../support/network/http-backend.ts";
import { startRedis } from "../../support/redis.ts";
import { Scratch } from "../../support/scratch.ts";
import { createGate, createProject, withWorkflow } from "../../support/terraform-projects.ts";

const OPERATOR = basicAuth("open-sesame");
const VIEWER = { "x-atlantis-token": "the-api-secret" };
const KEPT = "Landfall has kept it";

async function setUp(more: string[] = []) {
  const scratch = new Scratch();
  onTestFinished(() => scratch.stop());
  const forge = await scratch.own(startBitbucketForge());
  const redis = await scratch.own(startRedis(scratch.path("redis")));
  const backend = await scratch.own(startBrokenBackend());
  const args = [
    "--workers=0",
    "--web-basic-auth",
    "--web-password=open-sesame",
    "--api-secret=the-api-secret",
  ];
  const landfall = await install(scratch, forge, { args: [...args, ...more], env: redis.env });
  const addWorker = (dataDir?: string) => startWorker(scratch, redis.env, { dataDir });
  const call = (path: string, method = "GET", headers: object = OPERATOR, body?: object) =>
    fetch(landfall.url + path, { method, headers: { ...headers }, body: body && JSON.stringify(body) });
  const held = async () => (await (await call("/api/v1/states")).json()).states;
  const project = createProject(scratch);
  const gate = createGate(scratch);
  return {
    scratch,
    redis,
    backend,
    landfall,
    project,
    gate,
    worker: await addWorker(),
    addWorker,
    call,
    held,
    /** The project without a backend. Its apply waits at the gate once it has made one resource. */
    source: project.sourceThen("x", gate.command).replace(project.backend, ""),
    /** The page of the one state that waits. */
    async rescuedRun() {
      const states = await held();
      expect(states).toHaveLength(1);
      return `/jobs/${states[0].runId}`;
    },
    /** Saves the wait for the lease of a worker that no longer renews it. */
    expireLeases: (pattern: string) =>
      redis.use(async (client) => Promise.all((await client.keys(pattern)).map((key) => client.del(key)))),
    async pushByHand(block: string, state: string) {
      const cwd = scratch.path("laptop");
      const options = { cwd, env: terraformEnvironment(cwd) };
      writeFileSync(`${cwd}/main.tf`, block);
      writeFileSync(`${cwd}/rescued`, state);
      for (const args of [["init"], ["state", "push", "rescued"]])
        await promisify(execFile)("terraform", args, options);
    },
  };
}

const filesUnder = (dir: string) => readdirSync(dir, { recursive: true, encoding: "utf8" });
const isSaved = ({ dataDir }) =>
  waitFor("its copy to go", () => readdirSync(`${dataDir}/unsaved`).length === 0);
const hasErrored = ({ dataDir }) =>
  waitFor("errored.tfstate", () => filesUnder(dataDir).some((name) => name.endsWith("errored.tfstate")));

test("a state that the backend refuses holds up every change until an operator has pushed and dismissed it", async () => {
  const { redis, backend, landfall, project, gate, source, worker, call, ...fleet } = await setUp([
    "--allow-commands=all",
  ]);
  gate.open();
  const repo = await landfall.createRepo({ "main.tf": backend.block + source });
  const first = await repo.openPull({ files: { "a.tf": "" } });
  await planned(first);
  const failure = await ask(first, "apply");
  const run = await fleet.rescuedRun();
  expect(failure).toContain("The backend did not take the state of [run ");
  expect(failure).toContain(`](${landfall.url}${run}). ${KEPT}`);
  expect(await ask(first, "apply")).toContain(KEPT);
  await isSaved(worker);
  await first.close();

  const second = await repo.openPull({ files: { "b.tf": "" } });
  expect(await commentWith(second, "This plan cannot be applied")).not.toContain("Comment `apply`");
  for (const command of [
    "apply",
    "atlantis import null_resource.main 1",
    "atlantis state rm null_resource.main",
  ])
    expect(await ask(second, command)).toMatch(/Nothing was run.*rescued state.*terraform state push/s);
  const body = { Repository: repo.fullName, Type: "BitbucketDC", Ref: "main", Paths: [{ Directory: "." }] };
  await ask(second, "unlock");
  expect(await (await call("/api/apply", "POST", VIEWER, body)).text()).toContain(`the run at ${run}`);
  await ask(second, "plan");

  for (const [path, method] of [
    ["state", "GET"],
    ["state/dismiss", "POST"],
    ["state/forget", "POST"],
  ]) {
    const answers = await Promise.all([{}, VIEWER].map((who) => call(`${run}/${path}`, method, who)));
    expect(answers.map(({ status }) => status)).toEqual([401, 403]);
  }
  for (const page of [run, "/states"]) expect(await (await call(page)).text()).toContain(`href="${run}`);
  const state = await (await call(`${run}/state`)).text();
  const { lineage } = JSON.parse(state);
  const written = filesUnder(redis.dir).filter((name) => name.endsWith(".aof"));
  expect(written.map((name) => readFileSync(`${redis.dir}/${name}`, "latin1")).join()).not.toContain(lineage);

  backend.mend();
  await fleet.pushByHand(backend.block, state);
  expect((await call(`${run}/state/dismiss?digest=older`, "POST")).status).toBe(409);
  expect((await call(`${run}/state/dismiss`, "POST")).status).toBe(200);
  expect([(await call(`${run}/state`)).status, await fleet.held()]).toEqual([404, []]);
  expect(await ask(second, "apply")).toContain("this plan began before");
  expect(await ask(second, "plan")).toContain("No changes");
  expect(await ask(second, "apply")).toContain("Applied");
  expect(project.applied()).toEqual(["x"]);
  const { entries } = await (await call("/api/v1/audit")).json();
  expect(entries.filter(({ action }) => action.endsWith("_state"))).toMatchObject([
    { action: "dismiss_state", user: "atlantis" },
    { action: "download_state", user: "atlantis", detail: "errored.tfstate" },
    { action: "rescue_state" },
  ]);
});

test("a worker that is paused until its apply is called interrupted still saves the state, and the advice is taken back", async () => {
  const { backend, landfall, gate, source, worker, call, rescuedRun, expireLeases } = await setUp();
  const pull = await landfall.openPull({ "main.tf": backend.block + source });
  await planned(pull);
  await pull.comment("apply");
  await gate.reached();
  process.kill(worker.pid, "SIGSTOP");
  try {
    gate.open();
    await hasErrored(worker);
    await expireLeases("*:alive");
    expect(await commentWith(pull, "The apply was interrupted")).toContain("Comment `plan");
  } finally {
    process.kill(worker.pid, "SIGCONT");
  }

  expect(await commentWith(pull, "has sent a state")).toContain(KEPT);
  expect(await commentWith(pull, /was interrupted.*has kept it/s)).not.toContain("Comment `plan");
  expect(await (await call(`${await rescuedRun()}/state`)).text()).toContain('"name": "second"');
  await isSaved(worker);
});

test("a state stays on its worker's disk while Redis is away, through a restart too", async () => {
  const { redis, backend, landfall, gate, source, worker, addWorker, call, rescuedRun } = await setUp();
  const pull = await landfall.openPull({ "main.tf": backend.block + source });
  await planned(pull);
  await pull.comment("apply");
  await gate.reached();
  await redis.stop();
  gate.open();
  await waitFor("a first try", () => worker.output().includes("A run's state waits for Redis"));
  await worker.stop("SIGKILL");
  await redis.start();

  await isSaved(await addWorker(worker.dataDir));
  expect(await (await call(`${await rescuedRun()}/state`)).text()).toContain('"name": "main"');
  await commentWith(pull, KEPT);
});

test("a project with no backend is not applied twice, even by another worker while the first is dead", async () => {
  const { landfall, project, gate, source, worker, addWorker, call, rescuedRun, expireLeases } =
    await setUp();
  const pull = await landfall.openPull({ "main.tf": source });
  await planned(pull);
  await pull.comment("apply");
  await gate.reached();
  await worker.stop("SIGKILL");
  await expireLeases("*:alive");
  expect(await commentWith(pull, "The apply was interrupted")).toContain("It has not reached Landfall");
  await expireLeases("*:applying:*");
  await addWorker();
  await ask(pull, "plan");
  expect(await ask(pull, "apply")).toContain("Nothing was run");
  const run = await rescuedRun();
  expect((await call(`${run}/state`)).status).toBe(404);

  await addWorker(worker.dataDir);
  await commentWith(pull, "has sent a state");
  await expect.poll(async () => (await call(`${run}/state`)).text()).toContain('"name": "main"');
  expect(project.applied()).toEqual(["x"]);
});

test("a project with no backend goes on only from its kept state: committed, or pushed to a backend", async () => {
  const { landfall, project, gate, source, call, rescuedRun, pushByHand } = await setUp();
  gate.open();
  const pull = await landfall.openPull({ "main.tf": source });
  const planAndApply = async (files = {}) => {
    if (Object.keys(files).length > 0) await pull.push(files).then(() => planned(pull));
    else await ask(pull, "plan");
    return ask(pull, "apply");
  };
  const takeState = async () => {
    const run = await rescuedRun();
    const state = await (await call(`${run}/state`)).text();
    await call(`${run}/state/dismiss`, "POST");
    await commentWith(pull, new RegExp(`dismissed.*${run}`));
    return state;
  };
  await planned(pull);
  expect(await ask(pull, "apply")).toMatch(/Apply complete.*No backend has the state.*has kept it/s);
  expect(await planAndApply()).toMatch(/Nothing was run.*Give the project a backend/s);
  const first = await takeState();
  expect(await planAndApply()).toContain("this plan starts from an empty state");

  const more = { "terraform.tfstate": first, "more.tf": 'resource "null_resource" "more" {}\n' };
  expect(await planAndApply(more)).toMatch(/1 added.*has kept it/s);
  const second = await takeState();
  expect(await planAndApply()).toContain("this plan starts from an older state");

  const moved = { "terraform.tfstate": null, "backend.tf": project.backend };
  expect(await planAndApply(moved)).toContain("this plan starts from an empty state");
  await pushByHand(project.backend, second);
  expect(await planAndApply()).toContain("Resources: 0 added");
  expect(project.applied()).toEqual(["x"]);
});

const scripts = (program: string) => ({
  plan: { steps: [{ run: `terraform init >/dev/null; ${program} plan -out $PLANFILE` }] },
  apply: { steps: [{ run: `${program} apply $PLANFILE` }] },
});

test.each([
  [
    "a local backend of any name",
    { "b.tf": 'terraform {\n backend "local" { path = "kept/it.json" }\n}' },
    {},
  ],
  [
    "a local backend in the run's home",
    { "b.tf": 'terraform {\n backend "local" {}\n}' },
    { plan: { steps: [{ run: "terraform init -backend-config=path=$HOME/it.tfstate" }, "plan"] } },
  ],
  ["scripts", {}, scripts("terraform")],
  [
    "Terragrunt",
    { "terragrunt.hcl": 'terraform { source = "." }\nterraform_binary = "terraform"' },
    scripts("terragrunt"),
  ],
])(
  "a state in the checkout is not started again until it is forgotten, with %s",
  async (_what, files, workflow) => {
    const { landfall, project, gate, source, call, rescuedRun } = await setUp();
    gate.open();
    const pull = await landfall.openPull({
      ...files,
      "main.tf": source,
      "atlantis.yaml": withWorkflow({ dir: "." }, workflow),
    });
    await planned(pull);
    expect(await ask(pull, "apply")).toContain(KEPT);
    const run = await rescuedRun();
    expect(await (await call(`${run}/state`)).text()).toContain('"name": "main"');
    expect((await call(`${run}/state/forget`, "POST")).status).toBe(409);
    await call(`${run}/state/dismiss`, "POST");
    await commentWith(pull, "dismissed");
    await ask(pull, "plan");
    expect(await ask(pull, "apply")).toContain("this plan starts from an empty state");
    expect(project.applied()).toEqual(["x"]);

    await call(`${run}/state/forget`, "POST");
    expect(await ask(pull, "apply")).toContain("2 added");
  },
);

test("a script that runs Terraform in another directory goes on once that has the state in a backend", async () => {
  const { landfall, project, gate, source, call, rescuedRun, pushByHand } = await setUp();
  gate.open();
  const [plan, apply] = ["init; terraform -chdir=infra plan -out $PLANFILE", "apply $PLANFILE"].map(
    (args) => ({
      steps: [{ run: `terraform -chdir=infra ${args}` }],
    }),
  );
  const pull = await landfall.openPull({
    "infra/main.tf": source,
    "atlantis.yaml": withWorkflow({ dir: "." }, { plan, apply }),
  });
  await planned(pull);
  await ask(pull, "apply");
  const run = await rescuedRun();
  await pushByHand(project.backend, await (await call(`${run}/state`)).text());
  await call(`${run}/state/dismiss`, "POST");
  await commentWith(pull, "dismissed");
  await pull.push({ "infra/backend.tf": project.backend });
  await planned(pull);
  expect(await ask(pull, "apply")).toContain("Resources: 0 added");
});

test("an apply whose state the backend refused has failed, even if a script hides that", async () => {
  const { backend, landfall, gate, source } = await setUp(["--automerge"]);
  gate.open();
  const workflow = { apply: { steps: [{ run: "terraform apply $PLANFILE 2>&1 | tail -5" }] } };
  const pull = await landfall.openPull({
    "main.tf": backend.block + source,
    "atlantis.yaml": withWorkflow({ dir: "." }, workflow),
  });
  await planned(pull);
  expect(await ask(pull, "apply")).toContain("Terraform could not save its state");
  await statusBecomes(pull, "apply", "failure");
});

test("an apply with no backend that is killed before it writes a state holds up the next", async () => {
  const { landfall, project, source } = await setUp();
  const workflow = { apply: { steps: [{ run: "kill -9 $$" }] } };
  const pull = await landfall.openPull({
    "main.tf": source,
    "atlantis.yaml": withWorkflow({ dir: "." }, workflow),
  });
  await planned(pull);
  expect(await ask(pull, "apply")).toContain("It has not reached Landfall");
  await ask(pull, "plan");
  expect([await ask(pull, "apply"), project.applied()]).toEqual([
    expect.stringContaining("Nothing was run"),
    [],
  ]);
});

test("an import keeps a local state of any name", async () => {
  const { landfall, call, rescuedRun } = await setUp(["--allow-commands=all"]);
  const main = 'terraform {\n backend "local" { path = "state.json" }\n}\nresource "terraform_data" "a" {}\n';
  const pull = await landfall.openPull({ "main.tf": main });
  await planned(pull);
  expect(await ask(pull, "atlantis import terraform_data.a one")).toContain(KEPT);
  expect(await (await call(`${await rescuedRun()}/state`)).text()).toContain('"id": "one"');
});

test("with a backend, a copy of its state or of a committed one holds nothing up", async () => {
  const { landfall, project, held } = await setUp();
  const copy = "terraform state pull > backup.tfstate; cp -r tests copied";
  const pull = await landfall.openPull({
    "main.tf": project.source("x"),
    "tests/terraform.tfstate": '{"serial": 1, "lineage": "a"}',
    "atlantis.yaml": withWorkflow({ dir: "." }, { apply: { steps: ["apply", { run: copy }] } }),
  });
  await planned(pull);
  expect(await ask(pull, "apply")).toContain("Applied");
  expect(await held()).toEqual([]);
});

test("of several files each is downloaded by name, and what is no state of the run's is left out", async () => {
  const { scratch, landfall, project, call, rescuedRun } = await setUp();
  const outside = scratch.path("outside");
  mkdirSync(outside);
  const odd = '<b>"odd";/terraform.tfstate';
  const script = [
    `echo one > errored.tfstate; echo three > $TMPDIR/errored.tfstate; mkdir -p 'sub/${dirname(odd)}'; echo two > 'sub/${odd}'`,
    `echo secret > ${outside}/errored.tfstate; ln -s ${outside} dir; ln -s ${outside}/errored.tfstate sub/errored.tfstate`,
    "mkfifo sub/terraform.tfstate; TF_DATA_DIR=elsewhere terraform init",
  ].join("; ");
  const pull = await landfall.openPull({
    "main.tf": project.source("x"),
    "fixture/terraform.tfstate": "{}",
    "atlantis.yaml": withWorkflow({ dir: "." }, { apply: { steps: ["apply", { run: script }] } }),
  });
  await planned(pull);
  await ask(pull, "apply");
  const run = await rescuedRun();
  const choice = await call(`${run}/state`);
  expect([choice.status, (await choice.json()).files]).toEqual([
    409,
    ["errored.tfstate", `sub/${odd}`, "../TMPDIR/errored.tfstate"],
  ]);
  const named = (file: string) => call(`${run}/state?${new URLSearchParams({ file })}`);
  expect(await (await named(`sub/${odd}`)).text()).toBe("two\n");
  expect((await named("sub/errored.tfstate")).status).toBe(404);
  expect(await (await call(run)).text()).toContain("sub/&#60;b&#62;");
});

test("what a worker of format 1 rescued, or left when it was killed, stays on its disk and is named", async () => {
  const { scratch, addWorker } = await setUp();
  const dataDir = scratch.path("old");
  for (const dir of ["rescued/a-run", "abandoned/1/checkouts/a"]) {
    mkdirSync(`${dataDir}/${dir}`, { recursive: true });
    writeFileSync(`${dataDir}/${dir}/errored.tfstate`, dir);
  }
  const worker = await addWorker(dataDir);
  expect(worker.output()).toContain("No run is known for these state files");
  expect(
    ["a-run", "1/a"].map((dir) => readFileSync(`${dataDir}/rescued/${dir}/errored.tfstate`, "utf8")),
  ).toEqual(["rescued/a-run", "abandoned/1/checkouts/a"]);
  expect(existsSync(`${dataDir}/abandoned/1`)).toBe(false);
});
