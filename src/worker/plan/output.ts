import { existsSync } from "node:fs";
import { basename, dirname, resolve } from "node:path";
import { cliArgsIn } from "../../core/commands/terraform-args.ts";
import { realPathOf } from "../../system/files.ts";
import type { RunContext, WorkerContext } from "../context.ts";
import { tfDataDir, walk } from "../files.ts";
import type { Checkout } from "../git/checkout.ts";
import type { RunDirs } from "../run-dirs.ts";
import { type ProjectContext, selectedWorkspace } from "../steps/project-context.ts";
import { findUnsavedVariables, flagsNow, type UnsavedVariables } from "../steps/unsaved-variables.ts";
import { toolAt } from "../terraform/choose-tool.ts";
import { type Invocation, savedAt } from "../terraform/invocations.ts";
import type { Plan } from "../terraform/plan-json.ts";
import type { Installed } from "../terraform/providers.ts";
import { TerragruntCopy } from "../terraform/terragrunt.ts";
import type { Tool } from "../terraform/tool.ts";
import { type UsedModules, usedModules } from "./inputs.ts";
import { showPlan } from "./show.ts";

const DATA_DIR = ".terraform";

/** What the plan stage left, and how it was made. */
export interface PlanOutput {
  /** From `show -json`. Null if a custom workflow left no plan that Terraform can read. */
  json: string | null;
  plan: Plan | null;
  fingerprint?: string;
  diffDigest?: string;
  /** A script may have run the other distribution. */
  tool: Tool;
  /** Where Terraform ran: the project's directory, Terragrunt's copy of it, or wherever a script went. */
  workingDir: string;
  /** Its `.terraform` or `TF_DATA_DIR`. */
  dataDir: string;
  terragrunt: TerragruntCopy | null;
  workspace: string;
  modules: UsedModules;
  /** The arguments of `plan`, as far as they are known. */
  args: string[];
  unsavedVariables: UnsavedVariables;
  invocations: Invocation[];
}

export function hasPlanStep({ run }: ProjectContext): boolean {
  return run.project.workflow.plan.some(({ type }) => type === "plan");
}

export async function readOutput(
  project: ProjectContext,
  context: RunContext,
  worker: WorkerContext,
): Promise<PlanOutput> {
  const { run, files, variables, planFile } = project;
  const invocations = await project.invocations.list();
  const plans = plansThatCount(project, invocations);
  // The plan file can speak for only one directory, even if a script saved each plan under its name.
  const isOnePlan = new Set(plans.map(({ dir }) => dir)).size <= 1;
  const made = isOnePlan ? plans.at(-1) : undefined;
  const terragrunt = made
    ? TerragruntCopy.around(made.dir, project.dir)
    : await TerragruntCopy.find(project.dir);
  const workingDir = made?.dir ?? terragrunt?.dir ?? project.dir;
  const isOwnTool = !made || made.program.path === project.tool.path;
  const tool = isOwnTool ? project.tool : await toolAt(made.program, run.project, context, worker);
  const env = { ...variables.environment, ...made?.variables };
  const dataDir = tfDataDir(workingDir, env);
  const args = plans.length > 0 ? plans.flatMap((one) => one.args) : cliArgsIn(env, "plan");
  const madePlan = {
    tool,
    dirs: [...new Set([workingDir, ...plans.map(({ dir }) => dir)])],
    invocation: made,
    invocations,
    planFile: existsSync(planFile) ? planFile : ((made && savedAt(made)) ?? planFile),
    environment: env,
  };
  const unsavedVariables = await findUnsavedVariables(project, madePlan);
  // A value may be a passphrase, so it stays out of the command line.
  const flags = unsavedVariables.decrypts && flagsNow(unsavedVariables);
  const showEnv = { ...made?.variables, ...(flags && { TF_CLI_ARGS_show: flags }) };
  const location = { workingDir, dataDir, env: showEnv, decrypts: unsavedVariables.decrypts };
  const json = isOnePlan
    ? await showPlan({ ...project, tool }, location, context.executor, hasPlanStep(project))
    : null;
  return {
    json,
    ...(json === null ? { plan: null } : await context.parser.run("the plan", "plan", json)),
    tool,
    workingDir,
    dataDir,
    terragrunt,
    workspace: await selectedWorkspace(files, workingDir, env),
    modules: await usedModules(files, workingDir, dataDir),
    args,
    unsavedVariables,
    invocations,
  };
}

/** The plans that an apply may use. Beside a saved one, a plan that is not saved is only a preview. */
function plansThatCount(project: ProjectContext, invocations: Invocation[]): Invocation[] {
  const plans = invocations.filter(({ command }) => command === "plan");
  const saved = plans.filter(savedAt);
  const own = saved.findLast((one) => savedAt(one) === project.planFile);
  if (own && (hasPlanStep(project) || saved.every(({ dir }) => dir === own.dir))) return [own];
  return saved.length > 0 ? saved : plans;
}

/** Looks through what a run wrote for the directories that `init` prepared, and for providers' zips. */
export async function inspectWrittenFiles(
  { workingDir, dataDir, invocations }: PlanOutput,
  { root, files: committed }: Checkout,
  inCheckout: string[],
  { HOME, TMPDIR }: RunDirs,
): Promise<Pick<Installed, "initialised" | "zips">> {
  const written = inCheckout.map((path) => resolve(root, path));
  const paths = [...written];
  for (const top of written.filter((path) => basename(path) !== DATA_DIR))
    for await (const { path } of walk(top, (name) => name !== DATA_DIR && name !== ".git"))
      if (basename(path) === DATA_DIR || isProviderZip(path)) paths.push(path);
  const candidates = [
    ...invocations.map(({ dir, variables }) => ({ dir, dataDir: tfDataDir(dir, variables) })),
    { dir: workingDir, dataDir },
    ...paths.flatMap((path) => (basename(path) === DATA_DIR ? { dir: dirname(path), dataDir: path } : [])),
  ];
  // Git names a file by its real path, and a project may be behind a link.
  const initialised = new Map<string, { dir: string; dataDir: string }>();
  for (const { dir, dataDir } of candidates) {
    const real = realPathOf(dataDir);
    if (real !== null && !initialised.has(real)) initialised.set(real, { dir, dataDir: real });
  }
  const zips = [...paths, ...committed.keys()].filter(isProviderZip).map((path) => resolve(root, path));
  for (const top of [HOME ?? [], TMPDIR ?? []].flat())
    for await (const { path } of walk(top, (name) => name !== ".cache"))
      if (isProviderZip(path)) zips.push(path);
  return { initialised: [...initialised.values()], zips };
}

function isProviderZip(path: string): boolean {
  return path.endsWith(".zip") && basename(path).startsWith("terraform-provider-");
}
