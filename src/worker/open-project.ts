import { realpath } from "node:fs/promises";
import { delimiter, join, resolve } from "node:path";
import { isInside } from "../core/projects/project.ts";
import type { Step } from "../core/projects/workflow.ts";
import type { ProjectRun } from "../core/runs.ts";
import { rulesOf } from "../core/subject.ts";
import { UserError } from "../core/user-error.ts";
import type { Move } from "../system/run-files.ts";
import type { Manifest } from "./bundle.ts";
import type { RunContext, WorkerContext } from "./context.ts";
import { commandVariables } from "./executor/variables.ts";
import type { Checkout } from "./git/checkout.ts";
import type { ProjectContext } from "./steps/project-context.ts";
import { movedTo } from "./steps/unsaved-variables.ts";
import { StepVariables } from "./steps/variables.ts";
import { otherPrograms } from "./terraform/choose-tool.ts";
import { initHandler } from "./terraform/init.ts";
import { Invocations } from "./terraform/invocations.ts";
import { PluginCache } from "./terraform/plugin-cache.ts";
import { lockedProviders, restoreProviders } from "./terraform/providers.ts";
import { isUnit } from "./terraform/terragrunt.ts";
import { TOOL_NAMES, type Tool } from "./terraform/tool.ts";

interface Opened {
  run: ProjectRun;
  tool: Tool;
  checkout: Checkout;
  /** The plan that is being applied, if any. */
  planned?: { manifest: Manifest; moves: Move[] };
}

/** Sets up what a project's steps run with. */
export async function openProject(
  { run, tool, checkout, planned }: Opened,
  context: RunContext,
  worker: WorkerContext,
): Promise<ProjectContext> {
  const { job, root, environment, injectedSecrets, executor, commands, transcript, signal } = context;
  const { tools, providers, http, log } = worker;
  const { name, workspace } = run.project;
  const { program } = TOOL_NAMES[tool.distribution];
  const dir = resolve(root, run.project.dir);
  const stem = join(dir, `${name === null ? "" : `${name.replaceAll("/", "::")}-`}${workspace}`);
  const files = {
    planFile: `${stem}.tfplan`,
    showFile: `${stem}.json`,
    policyFile: `${stem}-policyout.json`,
  };

  const others = await otherPrograms(tool, context, worker);
  const invocations = await Invocations.open(context, tool, others, initHandler(context, worker));

  const initial = {
    TF_IN_AUTOMATION: "true",
    CHECKPOINT_DISABLE: "1",
    ...environment,
    ...commandVariables(run),
    PATH: [invocations.binDir, environment.PATH, tools.installed.dir].filter(Boolean).join(delimiter),
    TF_PLUGIN_CACHE_DIR: commands.newDir(),
    PWD: dir,
    DIR: dir,
    REPO_REL_DIR: run.project.dir,
    PROJECT_NAME: name ?? "",
    WORKSPACE: workspace,
    PLANFILE: files.planFile,
    SHOWFILE: files.showFile,
    POLICYCHECKFILE: files.policyFile,
    ATLANTIS_TERRAFORM_VERSION: tool.version,
    ATLANTIS_TERRAFORM_DISTRIBUTION: program,
    ATLANTIS_PR_APPROVED: String(job.requirementStatus?.approved ?? false),
    ATLANTIS_PR_MERGEABLE: String(job.requirementStatus?.mergeable ?? false),
  };
  return {
    run,
    tool,
    root,
    dir,
    usesTerragrunt: isUnit(dir) && (planned?.manifest.byTerragrunt ?? true),
    ...files,
    plannedWorkspace: planned?.manifest.workspace,
    varFileDirs: [root, ...job.varFileAllowlist],
    variables: new StepVariables({
      initial,
      secrets: injectedSecrets,
      granted: Object.keys(job.access.credentials),
      skipsStateLock: rulesOf(run.subject).isReadOnly,
      saved: planned?.manifest.savedVariables,
      unsaved: planned && movedTo(planned.manifest.unsavedVariables, planned.moves),
    }),
    holdsToken: context.holdsToken,
    invocations,
    openedAtMs: Date.now(),
    isCommitted: checkout.tracks,
    commands,
    files: executor.files,
    transcript,
    signal,
    providers,
    openPluginCache: (init) => PluginCache.open(init, context, worker),
    parser: context.parser,
    http,
    log,
  };
}

/** Gives a stage that has no `init` step the providers that a hook's `init` installed in its project. */
export async function restoreHookProviders(
  project: ProjectContext,
  dirs: string[],
  steps: Step[],
): Promise<void> {
  if (dirs.length === 0 || steps.length === 0 || steps.some(({ type }) => type === "init")) return;
  const projectDir = await realpath(project.dir);
  const locked = await lockedProviders(
    project,
    dirs.filter((dir) => isInside(projectDir, dir)),
  );
  // A script's own `init` may still get them.
  await restoreProviders(project, locked, []).catch((error: unknown) => {
    if (!(error instanceof UserError)) throw error;
    project.transcript.log(error.message);
  });
}
