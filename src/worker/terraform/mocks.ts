import { realpath } from "node:fs/promises";
import { basename, dirname, join, relative, resolve } from "node:path";
import { isDeepStrictEqual } from "node:util";
import { z } from "zod";
import { childOf } from "../../core/projects/links.ts";
import type { Missing } from "../../core/runs.ts";
import { boundedJson, parseJsonOrNull } from "../../core/text/json.ts";
import { UserError } from "../../core/user-error.ts";
import type { Variables } from "../../core/variables.ts";
import { realPathOf } from "../../system/files.ts";
import { TERRAGRUNT_CACHE, walk } from "../files.ts";
import type { PlanOutput } from "../plan/output.ts";
import type { ProjectContext } from "../steps/project-context.ts";
import { readSource } from "./hcl.ts";
import type { Invocation } from "./invocations.ts";
import type { Plan } from "./plan-json.ts";
import { isUnit, TerragruntCopy } from "./terragrunt.ts";
import { type Dependency, type Rendered, render } from "./terragrunt-config.ts";

const NO_OUTPUTS = /Config (.+) is a dependency of (.+) that has no outputs, but mock outputs provided/g;
/** Terragrunt takes a state that S3 does not have for one without outputs. */
const UNREADABLE = /Failed to read outputs from (?!.*NoSuchKey)/;

const outputsSchema = z.record(z.string(), z.unknown());

/** A dependency for which Terragrunt gives a unit mock outputs. */
interface Mock {
  /** Continues "mock_outputs of". */
  description: string;
  /** Empty if applying the dependency would change nothing. */
  missing: Missing[];
}

export class MockedOutputs extends UserError {
  readonly missing: Missing[] | undefined;

  constructor(mocks: Mock[]) {
    const named = [...new Set(mocks.map(({ description }) => description))].join(", and of ");
    super(`Terragrunt uses the mock_outputs of ${named}. Nothing that is made with mocks is applied.`);
    const canWait = mocks.every(({ missing }) => missing.length > 0);
    this.missing = canWait ? mocks.flatMap(({ missing }) => missing) : undefined;
  }
}

export function refuseMocks(mocks: Mock[]): void {
  if (mocks.length > 0) throw new MockedOutputs(mocks);
}

/** The mocks that a built-in step's command would get. */
export async function mocksOf(project: ProjectContext, command: "plan" | "import"): Promise<Mock[]> {
  const { dir, tool, variables, invocations } = project;
  if (!isUnit(dir) || !(await declaresMocks(project))) return [];
  const env = { ...variables.environment, TG_TF_PATH: invocations.wrapperFor(tool) };
  return mocksOfUnit(project, dir, env, command, null);
}

/** The mocks of each unit that a plan stage's scripts planned. */
export async function mocksOfScripts(project: ProjectContext, output: PlanOutput): Promise<Mock[]> {
  const { run, dir, variables, invocations } = project;
  if (run.project.workflow.plan.every(({ type }) => type !== "run")) return [];
  const plans = output.invocations.filter(({ command }) => command === "plan");
  const units = await unitsOf(plans, dir);
  if (units.length === 0 || !(await declaresMocks(project))) return [];
  const env = {
    ...variables.environment,
    ...(await invocations.terragruntVariables()),
    TG_TF_PATH: invocations.wrapperFor(plans.at(-1)?.program ?? output.tool),
  };
  const mocks: Mock[] = [];
  for (const unit of units) mocks.push(...(await mocksOfUnit(project, unit, env, "plan", output.plan)));
  return mocks;
}

/** A copy is beside its unit, unless the cache was moved. Then it is the project's, or that of any unit below it. */
async function unitsOf(plans: Invocation[], projectDir: string): Promise<string[]> {
  const originOf = ({ dir }: Invocation): string | undefined => {
    const [above = dir, below] = dir.split(`/${TERRAGRUNT_CACHE}/`);
    if (below === undefined) return TerragruntCopy.around(dir, projectDir) ? undefined : dir;
    return isUnit(above) ? above : undefined;
  };
  const origins = plans.map(originOf);
  if (origins.length > 0 && origins.every((dir) => dir !== undefined))
    return [...new Set(origins)].filter(isUnit);
  if (isUnit(projectDir)) return [projectDir];
  const below: string[] = [];
  if (plans.length > 0)
    for await (const { path, entry } of walk(projectDir, isOwnDirectory))
      if (entry.name === "terragrunt.hcl") below.push(dirname(path));
  return below.filter((dir) => !TerragruntCopy.around(dir, projectDir));
}

function isOwnDirectory(name: string): boolean {
  return ![".git", ".terraform", TERRAGRUNT_CACHE].includes(name);
}

/** A repository without mocks is spared the questions, which an old Terragrunt cannot answer. */
async function declaresMocks({ root, files }: ProjectContext): Promise<boolean> {
  for await (const { path, entry } of walk(root, isOwnDirectory)) {
    const isConfig = /(?<!\.lock)\.hcl(\.json)?$/.test(entry.name) && !entry.isDirectory();
    if (isConfig && (await readSource(files, path)).includes("mock_outputs")) return true;
  }
  return false;
}

/** `plan` is one that has already been made. */
async function mocksOfUnit(
  project: ProjectContext,
  unit: string,
  env: Variables,
  command: string,
  plan: Plan | null,
): Promise<Mock[]> {
  const { config, log } = await render(project, unit, env);
  if (!config) throw cannotTell(project, log);
  const mocks = await mocksOfReadFiles(project, log);
  for (const [block, dependency] of Object.entries(config.dependency ?? {})) {
    if (!mayMock(dependency, command)) continue;
    const path = resolve(unit, dependency.config_path ?? "");
    const dir = await dirInRepository(project, path);
    const add = (why: string, missing: Missing[] = []): number =>
      mocks.push({ description: `the dependency "${block}" (${dir}), which ${why}`, missing });
    if (dependency.enabled === false) add("is not enabled");
    else if (dependency.skip) add("has skip_outputs");
    else {
      const { real, given } = await readOutputs(project, unit, env, path, dependency);
      const mocked = Object.keys(given).filter((name) => !isDeepStrictEqual(given[name], real[name]));
      const missing = mocked.map((output): Missing => ({ what: "output", block, dir, output }));
      if (Object.keys(real).length === 0) add("has no outputs", [{ what: "state", block, dir }]);
      else if (mocked.length > 0) add(`lacks ${mocked.join(", ")}`, missing);
      else if (plan && hasMockValue(plan, config, dependency)) add("had no outputs when the plan read them");
    }
  }
  return mocks;
}

function mayMock(dependency: Dependency, command: string): boolean {
  const { enabled, mock_outputs: outputs, mock_outputs_allowed_terraform_commands: allowed } = dependency;
  if (Object.keys(outputs ?? {}).length === 0) return false;
  return enabled === false || !allowed?.length || allowed.includes(command);
}

/** A dependency's own outputs, and those that Terragrunt gives once it has merged the mocks in. */
async function readOutputs(
  project: ProjectContext,
  unit: string,
  env: Variables,
  path: string,
  dependency: Dependency,
): Promise<Record<"real" | "given", Record<string, unknown>>> {
  const { commands, files } = project;
  const dir = commands.newDir();
  const merge = dependency.mock_outputs_merge_with_state ? "shallow" : "no_merge";
  const strategy = dependency.mock_outputs_merge_strategy_with_state ?? merge;
  await files.write(
    join(dir, "values.json"),
    JSON.stringify({ path, strategy, mocks: dependency.mock_outputs }),
  );
  await files.write(
    join(dir, "terragrunt.hcl"),
    `locals { values = jsondecode(file("\${get_terragrunt_dir()}/values.json")) }
dependency "real" {
  config_path  = local.values.path
  mock_outputs = {}
}
dependency "given" {
  config_path                            = local.values.path
  mock_outputs                           = local.values.mocks
  mock_outputs_merge_strategy_with_state = local.values.strategy
}
inputs = { real = dependency.real.outputs, given = dependency.given.outputs }
`,
  );
  const { config, log } = await render(project, unit, env, join(dir, "terragrunt.hcl"));
  const { data } = z.object({ real: outputsSchema, given: outputsSchema }).safeParse(config?.inputs);
  if (!data || UNREADABLE.test(log)) throw cannotTell(project, log);
  return data;
}

/** A file that `read_terragrunt_config` reads may have dependencies too. Only a warning tells of those. */
async function mocksOfReadFiles(project: ProjectContext, log: string): Promise<Mock[]> {
  const mocks: Mock[] = [];
  for (const [, target = "", reader = ""] of log.matchAll(NO_OUTPUTS)) {
    // A dependency's own mocks do not reach its state, and the unit's own are asked for apart.
    if (basename(reader) === "terragrunt.hcl" && !(await readsUnitFile(project, reader))) continue;
    if (!(await readSource(project.files, reader)).includes("mock_outputs")) continue;
    const dir = await dirInRepository(project, target);
    mocks.push({
      description: `a dependency in ${basename(reader)} (${dir}), which has no outputs`,
      missing: [{ what: "state", dir }],
    });
  }
  return mocks;
}

async function readsUnitFile(project: ProjectContext, file: string): Promise<boolean> {
  const [dir, ownDir] = [await dirInRepository(project, file), await dirInRepository(project, project.dir)];
  const { inputs = [] } = project.run.project;
  return (
    dir !== ownDir &&
    inputs.some(({ kind, path }) => kind === "unknown" || path === childOf(dir, basename(file)))
  );
}

/** Whether the plan has a mock where the unit now has another value, as when the dependency was applied meanwhile. */
function hasMockValue(
  { variables }: Plan,
  config: NonNullable<Rendered["config"]>,
  dependency: Dependency,
): boolean {
  const equals = (planned: unknown, value: unknown): boolean =>
    isDeepStrictEqual(planned, value) ||
    (typeof planned === "string" &&
      value !== null &&
      isDeepStrictEqual(parseJsonOrNull(boundedJson("A variable of the plan", planned)), value));
  return Object.entries(config.inputs ?? {}).some(([name, now]) => {
    const planned = variables[name]?.value;
    return (
      !equals(planned, now) &&
      Object.values(dependency.mock_outputs ?? {}).some((mock) => equals(planned, mock))
    );
  });
}

/** `path` is a unit or its file. */
async function dirInRepository({ root }: ProjectContext, path: string): Promise<string> {
  const dir = /\.hcl(\.json)?$/.test(path) ? dirname(path) : path;
  return relative(await realpath(root), realPathOf(dir) ?? dir) || ".";
}

function cannotTell({ transcript }: ProjectContext, log: string): UserError {
  if (!transcript.isVerbose) transcript.show(log);
  return new UserError(
    "Landfall cannot tell whether Terragrunt uses mock_outputs here, since terragrunt render failed.",
  );
}
