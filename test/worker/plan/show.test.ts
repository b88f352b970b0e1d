import { mkdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { execa } from "execa";
import { afterAll, expect, test } from "vitest";
import { terraformEnvironment, toolsBin } from "../../../scripts/lib/tools.ts";
import { Commands } from "../../../src/worker/executor/commands.ts";
import { localExecutor } from "../../../src/worker/executor/executor.ts";
import { showPlan } from "../../../src/worker/plan/show.ts";
import { HclParser } from "../../../src/worker/terraform/hcl-parser.ts";
import { Scratch } from "../../support/scratch.ts";

const scratch = new Scratch();
afterAll(() => scratch.stop());

const MODULE = `terraform {
  required_providers {
    null = { source = "registry.terraform.io/hashicorp/null" }
  }
}
variable "value" { sensitive = true }
resource "null_resource" "main" { triggers = { value = var.value, dir = abspath(path.module) } }
`;

test.each([
  ["terraform", "terraform"],
  ["opentofu", "tofu"],
])("%s shows a plan away from its project just as it does there", async (distribution, program) => {
  const [dir, runDir] = [scratch.path("project"), scratch.path("run")];
  for (const one of [join(dir, "module"), runDir]) mkdirSync(one, { recursive: true });
  writeFileSync(join(dir, "module/main.tf"), MODULE);
  writeFileSync(
    join(dir, "main.tf"),
    'variable "v" {}\nmodule "m" {\nsource = "./module"\nvalue = var.v\n}\n',
  );
  const [path, planFile] = [join(toolsBin, program), join(dir, "plan")];
  const env = { ...terraformEnvironment(runDir), HOME: runDir };
  const run = async (...args) => (await execa(path, args, { cwd: dir, env, extendEnv: false })).stdout;
  await run("init");
  await run("plan", "-var=v=1", `-out=${planFile}`);

  // The ordinary way would need this executor's `start`.
  const executor = { ...localExecutor(), start: undefined };
  const project = {
    dir,
    planFile,
    tool: { distribution, path, version: JSON.parse(await run("version", "-json")).terraform_version },
    variables: { environment: env },
    commands: new Commands(executor, runDir),
    files: executor.files,
    parser: new HclParser(),
    transcript: { log: () => undefined },
  };
  const made = { workingDir: dir, dataDir: join(dir, ".terraform"), env: {}, decrypts: false };
  const json = await showPlan(project, made, executor, true);
  expect(json).toContain("module.m.null_resource.main");
  expect(json).toBe(await run("show", "-json", planFile));
});
