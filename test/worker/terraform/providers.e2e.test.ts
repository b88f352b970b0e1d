import { readdirSync, rmSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { ask, commentWith, planned } from "../../support/conversation.ts";
import { createProject, withWorkflow } from "../../support/terraform-projects.ts";
import { startFleet } from "../../support/tools/fleet.ts";
import { startProviderMirror } from "../../support/tools/provider-mirror.ts";
import { zipOf } from "../../support/tools/zip.ts";

async function setUp(serverArgs: string[] = [], workerEnv = {}) {
  const { scratch, landfall, swapWorker } = await startFleet(serverArgs);
  const mirror = await scratch.own(startProviderMirror(scratch.path("mirror")));
  const { dataDir } = await swapWorker({ ...mirror.env, LANDFALL_WORKERS: "20", ...workerEnv });
  return { scratch, landfall, swapWorker, mirror, store: join(dataDir, "providers") };
}

test("twenty plans that start at once download their provider once, however they are locked and initialised", async () => {
  const { scratch, landfall, mirror, store } = await setUp();
  const locks = [null, null, mirror.lockFile(mirror.h1), mirror.lockFile(`h1:${"A".repeat(43)}=`, mirror.zh)];
  const dirs = Array.from({ length: 20 }, (_, index) => `p${index}`);
  const files = dirs.flatMap((dir, index) => [
    [`${dir}/main.tf`, createProject(scratch).source("x")],
    ...(locks[index % 4] ? [[`${dir}/.terraform.lock.hcl`, locks[index % 4]]] : []),
  ]);
  const steps = [{ run: "terraform init" }, { run: "terraform plan -out $PLANFILE" }];
  const pull = await landfall.openPull({
    ...Object.fromEntries(files),
    "atlantis.yaml": JSON.stringify({
      version: 3,
      projects: dirs.map((dir, index) => ({ dir, workflow: index < 10 ? "default" : "script" })),
      workflows: { script: { plan: { steps } } },
    }),
  });
  const comment = await commentWith(pull, /(\| 1 \| 0 \| 0 \| \[Planned\][\s\S]*?){20}/);
  expect(mirror.downloads(), comment).toBe(1);
  expect(readdirSync(store)).toHaveLength(1);
  for (const dir of ["p0", "p19"]) expect(await ask(pull, `apply -d ${dir}`)).toContain("Apply complete!");
  expect(mirror.downloads()).toBe(1);

  // An apply on a cold worker fills the store for the plans after it.
  rmSync(store, { recursive: true });
  expect(await ask(pull, "apply -d p1")).toContain("Apply complete!");
  expect(await ask(pull, "plan -d p4")).toContain("1 to add");
  expect(mirror.downloads()).toBe(2);
}, 300_000);

test.each([
  ["terraform", "on"],
  ["tofu", "off"],
])(
  "Terragrunt's units share one download, even twenty of one step (%s, sandbox %s)",
  async (program, sandbox) => {
    const { landfall, mirror } = await setUp([], { LANDFALL_SANDBOX: sandbox });
    const main = `terraform {\n  required_providers {\n    null = { source = "${mirror.address}" }\n  }\n}\n`;
    const units = ["alone", ...Array.from({ length: 20 }, (_, index) => `all/u${index}`)];
    const run = `TG_TF_PATH=${program} terragrunt run --all --non-interactive --parallelism 20 -- init`;
    const terraform_distribution = program === "tofu" ? "opentofu" : "terraform";
    const files = units.flatMap((unit) => [
      [`${unit}/main.tf`, main],
      [`${unit}/terragrunt.hcl`, ""],
    ]);
    const pull = await landfall.openPull({
      ...Object.fromEntries(files),
      "atlantis.yaml": JSON.stringify({
        version: 3,
        projects: [
          { dir: "alone", terraform_distribution, autoplan: { enabled: false } },
          { dir: "all", terraform_distribution, workflow: "all" },
        ],
        workflows: {
          all: { plan: { steps: [{ run: `${run} >/dev/null && echo all $((19 + 1)) passed` }] } },
        },
      }),
    });
    await commentWith(pull, "all 20 passed");
    expect(mirror.downloads()).toBe(1);
    expect(await ask(pull, "plan -d alone")).toContain("No changes");
    expect(mirror.downloads()).toBe(1);
  },
);

test("a run that swaps its package and its lock file poisons no other run", async () => {
  const { scratch, landfall, mirror, store } = await setUp();
  const swap = [
    "terraform init",
    "package=$(echo .terraform/providers/*/*/*/*/*)",
    "! echo Swapped > $package/LICENSE.txt",
    "cp -RL $package copy && chmod -R u+w copy && echo Swapped > copy/LICENSE.txt",
    `mkdir -p plugins/${mirror.address}/3.3.0 && mv copy plugins/${mirror.address}/3.3.0/$(basename $package)`,
    "rm -r .terraform .terraform.lock.hcl",
    "terraform init -plugin-dir=plugins",
    "terraform plan -out $PLANFILE",
  ].join(" && ");
  const open = (dir: string, run: string) =>
    landfall.openPull({
      [`${dir}/main.tf`]: createProject(scratch).source("x"),
      "atlantis.yaml": withWorkflow({ dir }, { plan: { steps: [{ run }] } }),
    });
  await planned(await open("swaps", swap));
  expect(readdirSync(store)).toHaveLength(2);
  const reads = "terraform init >/dev/null && echo It has: $(cat .terraform/providers/*/*/*/*/*/LICENSE.txt)";
  expect(await commentWith(await open("reads", reads), "It has:")).toContain("It has: A licence");
  expect(mirror.downloads()).toBe(1);
});

test("a lock file from another platform is refused, and the comment says how to fix it", async () => {
  const { scratch, landfall, mirror } = await setUp();
  const pull = await landfall.openPull({
    "main.tf": createProject(scratch).source("x"),
    ".terraform.lock.hcl": mirror.lockFile(`h1:${"A".repeat(43)}=`),
  });
  expect(await commentWith(pull, "does not match the lock file")).toContain(
    "terraform providers lock -platform=",
  );
});

test("a run step's own init fills no shared cache, and its plan can be applied", async () => {
  const { scratch, landfall, mirror } = await setUp();
  const pull = await landfall.openPull({
    "main.tf": createProject(scratch).source("x"),
    "atlantis.yaml": withWorkflow({ dir: "." }, { plan: { steps: [{ run: "terraform init" }, "plan"] } }),
  });
  await planned(pull);
  expect(await ask(pull, "apply")).toContain("Apply complete!");
  expect(readdirSync(mirror.sharedCache)).toEqual([]);
  expect(mirror.downloads()).toBe(1);
});

test("OpenTofu applies a plan whose provider comes from Terraform's registry", async () => {
  const { scratch, landfall, mirror } = await setUp();
  const source =
    'terraform {\n  required_providers {\n    null = { source = "registry.terraform.io/hashicorp/null" }\n  }\n}\n';
  const pull = await landfall.openPull({
    "main.tf": createProject(scratch).source("x") + source,
    "atlantis.yaml": "version: 3\nprojects: [{dir: ., terraform_distribution: opentofu}]",
  });
  await planned(pull);
  expect(await ask(pull, "apply")).toContain("Apply complete!");
  expect(mirror.downloads()).toBe(1);
});

test.each(["true", "false"])(
  "an apply is refused, and keeps its plan, until its worker can get the plan's provider (store: %s)",
  async (isStoreOn) => {
    // The provider is several times this size.
    const { scratch, landfall, swapWorker, mirror } = await setUp(["--max-plan-size=1"]);
    const project = createProject(scratch);
    const pull = await landfall.openPull({ "main.tf": project.source("x") });
    await planned(pull);
    await swapWorker({ ...mirror.env, LANDFALL_USE_TF_PLUGIN_CACHE: isStoreOn });
    const path = "/registry.terraform.io/hashicorp/null/null.zip";
    const original = mirror.files.get(path);

    mirror.files.delete(path);
    expect(await ask(pull, "apply")).toContain("hashicorp/null 3.3.0 could not be installed on this worker");
    mirror.files.set(path, zipOf({ [mirror.binaryName]: mirror.binary, "LICENSE.txt": "Another" }));
    expect(await ask(pull, "apply")).toContain("is not the package that was used before");
    expect(project.applied()).toEqual([]);

    mirror.files.set(path, original);
    expect(await ask(pull, "apply")).toContain("Apply complete!");
    expect(project.applied()).toEqual(["x"]);
  },
);
