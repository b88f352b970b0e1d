import { realpath } from "node:fs/promises";
import { basename, dirname, join, relative, resolve } from "node:path";
import { isDeepStrictEqual } from "node:util";
import { z } from "zod";
import { flagName } from "../../core/commands/terraform-args.ts";
import type { Missing } from "../../core/runs.ts";
import { boundedJson, parseJsonOrNull } from "../../core/text/json.ts";
import { UserError } from "../../core/user-error.ts";
import type { Variables } from "../../core/variables.ts";
import { realPathOf } from "../../system/files.ts";
import { walk } from "../files.ts";
import type { PlanOutput } from "../plan/output.ts";
import type { ProjectContext } from "../steps/project-context.ts";
import { readSource } from "./hcl.ts";
import type { Plan } from "./plan-json.ts";
import { isOwnDirectory, plannedUnits } from "./planned-units.ts";
import { isUnit } from "./terragrunt.ts";
import { type Dependency, type Rendered, render, renderRead } from "./terragrunt-config.ts";
import { TRACED } from "./terragrunt-trace.ts";

const READS_COMMAND = /get_terraform_(command|cli_args)\s*\(/;
const MOCKS_OF_READ_FILE = /(?<!\/terragrunt\.hcl) that has no outputs, but mock outputs provided/;
/** Terragrunt takes a state that S3 does not have for one without outputs. */
const UNREADABLE = /Failed to read outputs from (?!.*NoSuchKey)/;

const outputsSchema = z.record(z.string(), z.unknown());

/** A dependency for which Terragrunt gives a unit mock outputs. */
interface Mock {
  /** Continues "mock_outputs of". */
  description: string;
  /** Empty if applying the dependency would change nothing. */
  missing: Missing[];
  /** Landfall could not tell whether there are any. */
  isUnknown?: boolean;
}

/** How Terragrunt is run in a unit. */
interface UnitRun {
  unit: string;
  env: Variables;
  /** The tool's command, with its arguments. */
  command: string[];
  /** Set if the plan has already been made: what it has, and the outputs that Terragrunt read for it. */
  made?: { plan: Plan | null; outputs: unknown[] };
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
  const known = mocks.filter(({ isUnknown }) => !isUnknown);
  if (known.length > 0) throw new MockedOutputs(known);
  if (mocks[0])
    throw new UserError(
      `Landfall cannot tell whether Terragrunt uses the mock_outputs of ${mocks[0].description}.`,
    );
}

/** The mocks that a built-in step's command would get. */
export async function mocksOf(project: ProjectContext, command: string[]): Promise<Mock[]> {
  const { dir, tool, variables, invocations } = project;
  if (!isUnit(dir) || !(await declaresMocks(project))) return [];
  const env = { ...variables.environment, TG_TF_PATH: invocations.wrapperFor(tool) };
  return mocksOfUnit(project, { unit: dir, env, command });
}

/** The mocks that a built-in step's plan got. The plan runs even with mocks, to show its own errors. */
export async function mocksOfPlan(
  project: ProjectContext,
  command: string[],
  plan: () => Promise<void>,
): Promise<Mock[]> {
  // Afterwards, a dependency that was applied meanwhile would hide them.
  const [mocks, checked] = await withOutputsRead(project, () => mocksOf(project, command));
  const [, used] = await withOutputsRead(project, plan);
  // A dependency may also have lost its outputs since.
  return mocks.length > 0 || areAmong(used, checked) ? mocks : mocksOf(project, command);
}

/** The mocks of each unit that a plan stage's scripts planned. */
export async function mocksOfScripts(project: ProjectContext, output: PlanOutput): Promise<Mock[]> {
  if (project.run.project.workflow.plan.every(({ type }) => type !== "run")) return [];
  const planned = (await plannedUnits(project, output)).filter(
    ({ units, caller, env }) => units.length > 0 || (caller && env.TG_CONFIG),
  );
  if (planned.length === 0 || !(await declaresMocks(project))) return [];
  const mocks: Mock[] = [];
  for (const { caller, units, env, args } of planned) {
    if (units.length === 0) mocks.push(unknown(`${env.TG_CONFIG}, since that file was not found`));
    const outputs = await outputsIn(project, caller ? project.invocations.outputRecords(caller) : []);
    const [command, made] = [["plan", ...args], { plan: output.plan, outputs }];
    for (const unit of units) mocks.push(...(await mocksOfUnit(project, { unit, env, command, made })));
  }
  return mocks;
}

/** A repository without mocks is spared the questions, which an old Terragrunt cannot answer. */
async function declaresMocks(project: ProjectContext): Promise<boolean> {
  for await (const { text } of configsIn(project)) if (text.includes("mock_outputs")) return true;
  return false;
}

async function* configsIn({ root, files }: ProjectContext): AsyncIterable<{ name: string; text: string }> {
  for await (const { path, entry } of walk(root, isOwnDirectory))
    if (/(?<!\.lock)\.hcl(\.json)?$/.test(entry.name) && !entry.isDirectory())
      yield { name: entry.name, text: await readSource(files, path) };
}

/** Looks at the unit's own `dependency` blocks, and at those that it reaches through other files. */
async function mocksOfUnit(project: ProjectContext, run: UnitRun): Promise<Mock[]> {
  const { unit, env } = run;
  const ownFile = resolve(unit, env.TG_CONFIG || "terragrunt.hcl");
  const traced = await render(project, unit, { ...env, ...TRACED });
  // A Terragrunt that `run_cmd` starts prints its trace too, which may spoil its answer.
  const rendered = traced.config ? traced : await render(project, unit, env);
  const { config, parsed, log } = rendered;
  if (!config) throw cannotTell(project, log);
  const mention = async (files: string[], words: RegExp): Promise<boolean> => {
    for (const file of files) if (words.test(await readSource(project.files, file))) return true;
    return false;
  };
  const { read = [], included = [] } = parsed ?? {};
  const command = run.command.filter((arg) => flagName(arg) !== "out");
  const readAgain = (file: string, more: Variables = {}): Promise<Rendered> =>
    renderRead(project, dirname(ownFile), { ...env, ...more }, file, command);
  const all = [ownFile, ...read, ...included];
  const needsCommand = (await mention(all, READS_COMMAND)) && (await mention(all, /mock_outputs/));
  const own = needsCommand ? await readAgain(ownFile, parsed ? TRACED : {}) : rendered;
  const byFile = new Map([[ownFile, own]]);
  for (const file of [...read, ...(own.parsed?.read ?? [])])
    if (!byFile.has(file) && (await mention([file], /mock_outputs|^[ \t]*"?include\b/m)))
      byFile.set(file, await readAgain(file));

  const mocks: Mock[] = [];
  for (const [file, { config: found }] of byFile) {
    if (!found) mocks.push(unknown(`${basename(file)}, since Terragrunt could not evaluate that file again`));
    for (const [block, dependency] of Object.entries(found?.dependency ?? {})) {
      if (!mayMock(dependency, command[0] ?? "")) continue;
      const name = file === ownFile ? `"${block}"` : `"${block}" in ${basename(file)}`;
      const path = resolve(dirname(file), dependency.config_path ?? "");
      const mock = await mockOf(project, run, config, { block, path, dependency });
      if (mock) mocks.push({ ...mock, description: `the dependency ${name} ${mock.description}` });
    }
  }
  if (!parsed && (MOCKS_OF_READ_FILE.test(log) || (await readsFileWithMocks(project))))
    mocks.push(
      unknown(
        "a file that read_terragrunt_config reads, since Terragrunt did not say which files it read. It does from version 0.97.2",
      ),
    );
  return mocks;
}

/** Its description starts with the dependency's directory. */
async function mockOf(
  project: ProjectContext,
  { unit, env, made }: UnitRun,
  config: NonNullable<Rendered["config"]>,
  { block, path, dependency }: { block: string; path: string; dependency: Dependency },
): Promise<Mock | null> {
  const dir = await dirInRepository(project, path);
  const mock = (why: string, missing: Missing[] = []): Mock => ({
    description: `(${dir}), which ${why}`,
    missing,
  });
  if (dependency.enabled === false) return mock("is not enabled");
  if (dependency.skip) return mock("has skip_outputs");
  const [{ real, given }, now] = await withOutputsRead(project, () =>
    readOutputs(project, unit, env, path, dependency),
  );
  if (Object.keys(real).length === 0) return mock("has no outputs", [{ what: "state", block, dir }]);
  const mocked = Object.keys(given).filter((name) => !isDeepStrictEqual(given[name], real[name]));
  const missing = mocked.map((output): Missing => ({ what: "output", block, dir, output }));
  if (mocked.length > 0) return mock(`lacks ${mocked.join(", ")}`, missing);
  if (made?.plan && hasMockValue(made.plan, config, dependency))
    return mock("had no outputs when the plan read them");
  if (!made?.outputs.length || areAmong(now, made.outputs)) return null;
  return { ...mock("had other outputs when the plan read them. Plan again"), isUnknown: true };
}

/** Also returns the dependencies' outputs that Terragrunt read meanwhile. */
async function withOutputsRead<T>(project: ProjectContext, work: () => Promise<T>): Promise<[T, unknown[]]> {
  const earlier = project.invocations.outputRecords();
  const result = await work();
  const added = project.invocations.outputRecords().filter((file) => !earlier.includes(file));
  return [result, await outputsIn(project, added)];
}

function areAmong(some: unknown[], all: unknown[]): boolean {
  return some.every((one) => all.some((other) => isDeepStrictEqual(one, other)));
}

/** What `output -json` printed, which warnings may surround. */
async function outputsIn({ files }: ProjectContext, records: string[]): Promise<unknown[]> {
  const texts = await Promise.all(records.map((file) => readSource(files, file)));
  return texts.map((text) =>
    parseJsonOrNull(
      boundedJson("A dependency's outputs", text.slice(text.indexOf("{"), text.lastIndexOf("}") + 1)),
    ),
  );
}

function unknown(description: string): Mock {
  return { description, missing: [], isUnknown: true };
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

/** For a Terragrunt that does not say which files it read. */
async function readsFileWithMocks(project: ProjectContext): Promise<boolean> {
  const [names, calls]: [string[], string[]] = [[], []];
  for await (const { name, text } of configsIn(project)) {
    if (text.includes("mock_outputs")) names.push(name);
    calls.push(...(text.match(/read_terragrunt_config.*/g) ?? []));
  }
  return names.some((name) => calls.some((call) => call.includes(name)));
}

/**
 * Whether the plan has a mock where the unit now has another value, as when the dependency was applied meanwhile.
 * This works even if Terragrunt read the outputs straight from S3.
 */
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
