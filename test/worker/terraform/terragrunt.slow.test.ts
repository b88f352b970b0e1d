import { mkdirSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { startStateBackend } from "../../../scripts/lib/state-backend.ts";
import { toolsBin } from "../../../scripts/lib/tools.ts";
import { ask, planned } from "../../support/conversation.ts";
import { NOTHING_WRITABLE } from "../../support/installation.ts";
import { withWorkflow } from "../../support/terraform-projects.ts";
import { startFleet } from "../../support/tools/fleet.ts";
import { startProviderMirror } from "../../support/tools/provider-mirror.ts";

function workflow(pathVariable: string) {
  const env = [
    {
      env: {
        name: pathVariable,
        command: 'echo "$ATLANTIS_TERRAFORM_DISTRIBUTION$ATLANTIS_TERRAFORM_VERSION"',
      },
    },
    { env: { name: "TG_TF_FORWARD_STDOUT", value: "true" } },
  ];
  const plan = {
    command: "terragrunt plan -input=false -no-color -out $PLANFILE",
    output: "strip_refreshing",
  };
  return {
    plan: {
      steps: [
        ...env,
        { run: plan },
        { run: { command: "terragrunt show -json $PLANFILE > $SHOWFILE", output: "hide" } },
      ],
    },
    apply: { steps: [...env, { run: "terragrunt apply -input=false -no-color $PLANFILE" }] },
  };
}

/** A unit that takes its backend from the root, and its code from a module that uses another. */
function repository(stateUrl: string, pathVariable: string, distribution: string) {
  return {
    "atlantis.yaml": withWorkflow(
      { dir: "live/app", terraform_distribution: distribution },
      workflow(pathVariable),
    ),
    "root.hcl": `remote_state {
  backend  = "http"
  generate = { path = "backend.tf", if_exists = "overwrite" }
  config   = { address = "${stateUrl}/app" }
}`,
    "modules/name/main.tf": 'output "name" { value = "first" }\n',
    "modules/app/main.tf": `variable "size" {}
module "name" { source = "../name" }
resource "null_resource" "app" { triggers = { value = "\${module.name.name} \${var.size}" } }
`,
  };
}

const UNIT = `include "root" { path = find_in_parent_folders("root.hcl") }
terraform { source = "../../modules//app" }
inputs = { size = "large" }
`;

test("Terragrunt's plan is counted, goes stale with its module, and is applied on another worker", async () => {
  const { scratch, landfall, swapWorker } = await startFleet();
  const state = await scratch.own(startStateBackend());
  await swapWorker(NOTHING_WRITABLE);
  const repo = await landfall.createRepo(repository(state.url, "TERRAGRUNT_TFPATH", "terraform"));
  const pull = await repo.openPull({ files: { "live/app/terragrunt.hcl": UNIT } });
  expect(await planned(pull)).toContain("Terraform will perform the following actions");
  expect((await pull.statuses())["atlantis/plan: live/app/default"].description).toContain("1 to add");

  await repo.push("main", { "modules/name/main.tf": 'output "name" { value = "second" }\n' });
  expect(await ask(pull, "apply")).toContain("main has changed modules/name/main.tf since the plan");
  await ask(pull, "plan");
  await swapWorker(NOTHING_WRITABLE);
  expect(await ask(pull, "apply")).toContain("Apply complete! Resources: 1 added");
  expect(state.read("app")).toContain("second large");
});

test("what a plan wrote in Terragrunt's cache reaches a worker with the same --data-dir, and others refuse", async () => {
  const { scratch, landfall, swapWorker } = await startFleet();
  const state = await scratch.own(startStateBackend());
  const { dataDir } = await swapWorker(NOTHING_WRITABLE);
  const repo = await landfall.createRepo(repository(state.url, "TG_TF_PATH", "opentofu"));
  const pull = await repo.openPull({
    files: {
      "live/app/terragrunt.hcl": UNIT.replace(
        '{ source = "../../modules//app" }',
        `{
  source = "../../modules//app"
  after_hook "build" {
    commands = ["plan"]
    execute  = ["sh", "-c", "echo built > artifact"]
  }
}`,
      ),
      "modules/app/copy.tf": `resource "terraform_data" "copy" {
  provisioner "local-exec" { command = "echo the artifact is $(cat artifact)" }
}`,
    },
  });
  expect(await planned(pull)).toContain("OpenTofu will perform the following actions");
  await swapWorker(NOTHING_WRITABLE);
  expect(await ask(pull, "apply")).toContain("Give all workers the same --data-dir");

  await swapWorker(NOTHING_WRITABLE, dataDir);
  await ask(pull, "plan");
  await swapWorker(NOTHING_WRITABLE, dataDir);
  const applied = await ask(pull, "apply");
  expect(applied).toContain("Apply complete! Resources: 2 added");
  expect(applied).toContain("the artifact is built");
});

test("the built-in steps take a unit's providers from the store, and say when Terragrunt is missing", async () => {
  const { scratch, landfall, swapWorker } = await startFleet();
  const state = await scratch.own(startStateBackend());
  const mirror = await scratch.own(startProviderMirror(scratch.path("mirror")));
  await swapWorker({ ...mirror.env, ...NOTHING_WRITABLE });
  const { "atlantis.yaml": _, ...files } = repository(state.url, "", "");
  const repo = await landfall.createRepo(files);
  const pull = await repo.openPull({
    files: { "live/app/terragrunt.hcl": UNIT, "live/app/.terraform.lock.hcl": mirror.lockFile(mirror.h1) },
  });
  expect(await planned(pull)).toContain("1 to add");
  expect(await ask(pull, "plan")).toContain("1 to add");
  expect(await ask(pull, "apply")).toContain("Apply complete! Resources: 1 added");
  expect(mirror.downloads()).toBe(1);

  const bin = scratch.path("bin");
  mkdirSync(bin, { recursive: true });
  for (const name of ["terraform", "git"]) symlinkSync(join(toolsBin, name), join(bin, name));
  await swapWorker({ PATH: `${bin}:/usr/bin:/bin` });
  expect(await ask(pull, "plan")).toContain("the worker has no terragrunt on PATH");
});
