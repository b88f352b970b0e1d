import { existsSync } from "node:fs";
import { rm } from "node:fs/promises";
import { join, resolve } from "node:path";
import { isDrift } from "../../core/drift.ts";
import { flagName, flagValues } from "../../core/terraform-args.ts";
import { UserError } from "../../core/user-error.ts";
import type { BuiltInStep } from "../../core/workflow.ts";
import { expandVariables } from "../environment.ts";
import type { Workbench } from "../workbench.ts";
import { checkVarFiles } from "./var-files.ts";

const UNATTENDED = ["-input=false", "-no-color"];

type Runner = (bench: Workbench, extraArgs: string[]) => Promise<void>;

const RUNNERS: Record<BuiltInStep["type"], Runner> = {
  init,
  plan,
  apply(bench, extraArgs) {
    const { commands, run, planned } = bench.parts;
    // Terraform would apply a first plan to whichever workspace is selected, without a word.
    const env = { TF_WORKSPACE: planned?.workspace ?? run.project.workspace };
    const args = ["apply", ...UNATTENDED, ...extraArgs, ...run.args, bench.planFile];
    return commands.run(bench.terraform(args, { env, shown: true }));
  },
  show: (bench, extraArgs) =>
    bench.parts.commands.run(
      bench.terraform(["show", "-json", "-no-color", ...extraArgs, bench.planFile], {
        stdoutFile: bench.showFile,
      }),
    ),
  // The providers must be configured as they are for a plan. A variable that the comment gives still wins.
  import: (bench, extraArgs) =>
    changeState(bench, ["import", ...UNATTENDED, ...workspaceVarFile(bench), ...extraArgs]),
  // The local backend's own place for the backup is in the checkout, and may not exist.
  state_rm: (bench, extraArgs) =>
    changeState(bench, [
      "state",
      "rm",
      "-no-color",
      `-backup=${bench.parts.commands.newFile()}`,
      ...extraArgs,
    ]),
  policy_check: () => Promise.reject(new UserError("The policy_check step runs only in its own stage.")),
};

export function runBuiltInStep(bench: Workbench, { type, extraArgs }: BuiltInStep): Promise<void> {
  return RUNNERS[type](
    bench,
    extraArgs.map((arg) => expandVariables(arg, bench.environment)),
  );
}

async function init(bench: Workbench, extraArgs: string[]): Promise<void> {
  const { checkout, planned } = bench.parts;
  const lockFile = join(bench.dir, ".terraform.lock.hcl");
  // At apply it is the plan's own, and names the providers that the plan needs.
  if (!planned && existsSync(lockFile) && !(await checkout.tracks(lockFile))) await rm(lockFile);
  const defaults = [...UNATTENDED, ...(planned || existsSync(lockFile) ? [] : ["-upgrade"])];
  const given = extraArgs.map(flagName);
  await bench.init(["init", ...defaults.filter((arg) => !given.includes(flagName(arg))), ...extraArgs]);
}

async function plan(bench: Workbench, extraArgs: string[]): Promise<void> {
  const { commands, run } = bench.parts;
  await selectWorkspace(bench);
  const given = [...extraArgs, ...run.args, ...workspaceVarFile(bench)];
  if (run.project.deletion) given.push("-destroy");
  bench.varFiles.push(...flagValues("var-file", given).map((file) => resolve(bench.dir, file)));
  await checkVarFiles(bench, { mustExist: true });
  await commands.run(
    bench.terraform(["plan", `-out=${bench.planFile}`, ...UNATTENDED, ...given], { shown: true }),
  );
}

async function changeState(bench: Workbench, command: string[]): Promise<void> {
  const { commands, run } = bench.parts;
  await checkVarFiles(bench, { mustExist: true });
  await selectWorkspace(bench);
  const operands = "operands" in run ? run.operands : [];
  await commands.run(bench.terraform([...command, ...run.args, "--", ...operands], { shown: true }));
}

function workspaceVarFile({ dir, parts }: Workbench): string[] {
  const file = join(dir, "env", `${parts.run.project.workspace}.tfvars`);
  return existsSync(file) ? [`-var-file=${file}`] : [];
}

async function selectWorkspace(bench: Workbench): Promise<void> {
  const { commands, run } = bench.parts;
  const { workspace } = run.project;
  if ((await bench.selectedWorkspace()) === workspace) return;
  const select = bench.terraform(["workspace", "select", "-no-color", workspace]);
  // A new workspace is a write to the backend.
  if (isDrift(run.ref)) return commands.run(select);
  if (await commands.succeeds(select)) return;
  await commands.run(bench.terraform(["workspace", "new", "-no-color", workspace]));
}
