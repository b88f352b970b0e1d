import { writeFile } from "node:fs/promises";
import { join, resolve } from "node:path";
import { quote } from "shlex";
import { DISTRIBUTIONS, type Project } from "../../core/projects/project.ts";
import { findProgram, scriptShell } from "../../system/programs.ts";
import { type Manifest, StalePlan } from "../bundle.ts";
import type { RunContext, WorkerContext } from "../context.ts";
import { type RequiredVersions, RootModule } from "./root-module.ts";
import { isUnit } from "./terragrunt.ts";
import { toolWantedBy } from "./terragrunt-config.ts";
import { type Program, TOOL_NAMES, type Tool } from "./tool.ts";
import { checkSupported, type ToolChoice } from "./tool-installer.ts";
import { probeInRun } from "./version-probe.ts";

/** The version of Terraform or OpenTofu for a run that has no plan to follow. */
export async function chooseTool(
  project: Project,
  context: RunContext,
  worker: WorkerContext,
): Promise<ToolChoice> {
  const { tools, log } = worker;
  const dir = resolve(context.root, project.dir);
  // A workflow that calls Terragrunt by itself also tells it which tool to run.
  const isBuiltIn = isUnit(dir) && project.workflow.plan.some(({ type }) => type === "plan");
  const unit = isBuiltIn ? await toolWantedBy(dir, context) : null;
  const distribution = project.terraformDistribution ?? unit?.distribution ?? tools.defaultDistribution;
  const dirs = [unit?.sourceDir ?? [], dir].flat();
  const found = await Promise.all(
    dirs.map((one) =>
      new RootModule(one, distribution, context.executor.files, context.parser).requiredVersions(),
    ),
  );
  const required = allOf(found, unit?.constraints ?? []);
  const request = { distribution, version: project.terraformVersion, ...required };
  const choice = await tools.choose(request, probeInRun(context, dir), context.signal);
  if (choice.listFailure)
    log.warn({ reason: choice.listFailure }, "Could not list versions, so an installed one is used");
  return { ...choice, tool: await wrapIfShim(choice.tool, context, worker) };
}

/** `more` hold for every version of either distribution. */
function allOf(found: RequiredVersions[], more: string[]): RequiredVersions {
  const ofTofu = found.flatMap(({ tofu }) => tofu ?? []);
  const tofu = {
    constraints: [...ofTofu.flatMap(({ constraints }) => constraints), ...more],
    hasLanguageBlock: ofTofu.some(({ hasLanguageBlock }) => hasLanguageBlock),
  };
  const constraints = [...found.flatMap(({ constraints }) => constraints), ...more];
  return ofTofu.length > 0 ? { constraints, tofu } : { constraints };
}

/** The tool that made a plan. The plan's directory has been restored by now. */
export async function toolOfPlan(
  { distribution, toolVersion: version, versionWasRequested }: Manifest,
  project: Project,
  context: RunContext,
  worker: WorkerContext,
): Promise<Tool> {
  const { tools } = worker;
  const probe = probeInRun(context, resolve(context.root, project.dir));
  // A download that fails may work next time, so it does not make the plan stale.
  const tool =
    versionWasRequested && tools.downloads
      ? await tools.obtain({ distribution, version }, probe, context.signal)
      : await tools.installed.find(distribution, version, probe);
  if (tool) return wrapIfShim(tool, context, worker);
  const { title, program } = TOOL_NAMES[distribution];
  const other = await tools.installed.onPath(distribution, probe);
  throw new StalePlan(
    `The plan was made with ${title} ${version}, and this worker has ${other?.version ?? `no ${program} on PATH`}.`,
  );
}

/** The other distribution, if it is on PATH. A script may run it. */
export async function otherPrograms(
  tool: Tool,
  context: RunContext,
  worker: WorkerContext,
): Promise<Program[]> {
  const programs: Program[] = [];
  for (const distribution of DISTRIBUTIONS.filter((one) => one !== tool.distribution)) {
    const path = findProgram([TOOL_NAMES[distribution].program], context.environment.PATH);
    if (path) programs.push(await wrapIfShim({ distribution, path }, context, worker));
  }
  return programs;
}

/** A program that a project's script ran, with the version that it has there. */
export async function toolAt(
  program: Program,
  project: Project,
  context: RunContext,
  { tools }: WorkerContext,
): Promise<Tool> {
  const probe = probeInRun(context, resolve(context.root, project.dir));
  const tool = { ...program, version: await tools.installed.versionWith(probe, program.path) };
  checkSupported(tool);
  return tool;
}

/**
 * Steps reach the tool by wrappers in a folder of the run's, at the start of PATH. A shim would find itself
 * there when it looks for the next program of its name, and may go by the name or place that it is called by.
 * So a script stands in for it, which calls it by its own path and without the run's folders on PATH.
 */
async function wrapIfShim<Found extends Program>(
  tool: Found,
  { scratchDir, environment }: RunContext,
  { tools }: WorkerContext,
): Promise<Found> {
  if (!(await tools.installed.isShim(tool.path))) return tool;
  const path = join(scratchDir, TOOL_NAMES[tool.distribution].program);
  const script = `#!${scriptShell(environment.PATH)}
PATH=$(
  set -f; IFS=:
  for dir in $PATH; do case $dir in (${quote(scratchDir)}/*) ;; (*) printf %s: "$dir" ;; esac; done
)
PATH=\${PATH%:}
exec ${quote(tool.path)} "$@"
`;
  // The run could have put a link in its place.
  await writeFile(path, script, { mode: 0o700, flag: "wx" });
  return { ...tool, path };
}
