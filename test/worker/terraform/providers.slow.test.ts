import { readdirSync } from "node:fs";
import { expect, test } from "vitest";
import { ask, commentWith, planned } from "../../support/conversation.ts";
import { createProject, withWorkflow } from "../../support/terraform-projects.ts";
import { startFleetWithMirror } from "../../support/tools/fleet.ts";
import { zipOf } from "../../support/tools/zip.ts";

test("a run that swaps its package and its lock file poisons no other run", async () => {
  const { scratch, landfall, mirror, store } = await startFleetWithMirror();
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
  const { scratch, landfall, mirror } = await startFleetWithMirror();
  const pull = await landfall.openPull({
    "main.tf": createProject(scratch).source("x"),
    ".terraform.lock.hcl": mirror.lockFile(`h1:${"A".repeat(43)}=`),
  });
  expect(await commentWith(pull, "does not match the lock file")).toContain(
    "terraform providers lock -platform=",
  );
});

test("a run step's own init fills no shared cache, and its plan can be applied", async () => {
  const { scratch, landfall, mirror } = await startFleetWithMirror();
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
  const { scratch, landfall, mirror } = await startFleetWithMirror();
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
    const { scratch, landfall, swapWorker, mirror } = await startFleetWithMirror(["--max-plan-size=1"]);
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
