import { commandName } from "../core/commands/action.ts";
import { argvOf, type Hook, type Hooks, hooksFor } from "../core/projects/workflow.ts";
import type { DiscoverRun, HookResult, HooksRun, RunResult } from "../core/runs.ts";
import { UserError } from "../core/user-error.ts";
import { scriptShell } from "../system/programs.ts";
import { loadPlan, restoreHookFiles, unpackBundle } from "./bundle.ts";
import type { RunContext } from "./context.ts";
import { CommandFailed } from "./executor/commands.ts";
import { commandVariables } from "./executor/variables.ts";
import { checkOut } from "./git/checkout.ts";
import type { Mirrors } from "./git/mirrors.ts";
import { readSource } from "./terraform/hcl.ts";

const MAX_DESCRIPTION_LENGTH = 255;
const QUOTED_OUTPUT_LENGTH = 2000;

type RunWithHooks = DiscoverRun | HooksRun;

/**
 * Runs the hooks in the run's checkout. The first that fails skips the rest.
 * `results` gets one for each hook that is started, so that it is known however the run ends.
 */
export async function runHooks(run: RunWithHooks, context: RunContext, results: HookResult[]): Promise<void> {
  const runAll = async (): Promise<void> => {
    for (const hook of hooksOf(run, context.job.rules.hooks))
      await runHook(run, hook, context, addResult(results, run, hook));
  };
  try {
    await context.waitFor(runAll());
  } catch (error) {
    if (!(error instanceof CommandFailed)) throw error;
    // The comment of a command that failed this early has only the reason to show.
    if (failureStopsCommand(run, context))
      throw new UserError(`${error.message}\n${error.output.slice(-QUOTED_OUTPUT_LENGTH)}`.trim());
  }
}

/** For a run that is nothing but its hooks. Without a checkout, the first of them has failed. */
export async function checkOutAndRunHooks(
  run: HooksRun,
  context: RunContext,
  mirrors: Mirrors,
  results: HookResult[],
): Promise<RunResult> {
  try {
    await checkOutWithPlans(run, context, mirrors);
  } catch (error) {
    const [first] = hooksOf(run, context.job.rules.hooks);
    if (first) addResult(results, run, first).description = "could not be started.";
    if (!(error instanceof UserError) || failureStopsCommand(run, context)) throw error;
    context.transcript.log(error.message);
    return { outcome: "done" };
  }
  await runHooks(run, context, results);
  return { outcome: "done" };
}

export function hooksOf(run: RunWithHooks, hooks: Hooks): Hook[] {
  return hooksFor(hooks[phaseOf(run)], commandName(run.action));
}

function phaseOf(run: RunWithHooks): keyof Hooks {
  return run.kind === "hooks" ? run.phase : "pre";
}

function failureStopsCommand(run: RunWithHooks, { job, signal }: RunContext): boolean {
  return signal.aborted || (phaseOf(run) === "pre" && job.failOnPreWorkflowHookError);
}

function addResult(results: HookResult[], run: RunWithHooks, { description }: Hook): HookResult {
  const result = {
    name: `${phaseOf(run)}_workflow_hook: ${description}`,
    succeeded: false,
    description: "failed.",
  };
  results.push(result);
  return result;
}

async function runHook(
  run: RunWithHooks,
  hook: Hook,
  { commands, executor, transcript, environment, root }: RunContext,
  result: HookResult,
): Promise<void> {
  const statusFile = commands.newFile();
  const env = {
    ...environment,
    ...commandVariables(run),
    PWD: root,
    DIR: root,
    PROJECT_NAME: run.selection.by === "name" ? run.selection.name : "",
    COMMAND_NAME: commandName(run.action),
    OUTPUT_STATUS_FILE: statusFile,
    ...(run.kind === "hooks" && run.phase === "post" ? { COMMAND_HAS_ERRORS: String(run.hasErrors) } : {}),
  };
  try {
    const argv = argvOf(hook, scriptShell(environment.PATH));
    await commands.run({ title: `The hook "${hook.description}"`, argv, cwd: root, env });
    Object.assign(result, { succeeded: true, description: "succeeded." });
  } finally {
    const written = transcript
      .mask(await readSource(executor.files, statusFile))
      .replace(/\s+/g, " ")
      .trim();
    if (written) result.description = written.slice(0, MAX_DESCRIPTION_LENGTH);
  }
}

async function checkOutWithPlans(run: HooksRun, context: RunContext, mirrors: Mirrors): Promise<void> {
  const { job, readPlan, transcript } = context;
  const baseCommit = run.baseCommit ?? (await mirrors.fetch(context)).tips.base;
  await checkOut(await mirrors.withCommits(context, baseCommit), job, baseCommit, context);
  await restoreHookFiles(run.hookFilesId, context);
  for (const planId of run.planIds) {
    // It may have been applied or discarded since.
    const bundle = await loadPlan(planId, readPlan);
    if (!bundle) continue;
    transcript.addSecrets(bundle.manifest.injectedSecrets);
    // What a plan had in its home directory must not become the hooks' own config.
    await unpackBundle(bundle, { ...context, dirs: { checkout: context.root, scratch: context.scratchDir } });
  }
}
