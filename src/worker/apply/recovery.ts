import { flagValues } from "../../core/commands/terraform-args.ts";
import { backendSteps } from "../../core/projects/workflow.ts";
import type { PlanlessRun, RunResult } from "../../core/runs.ts";
import { say } from "../../core/text/message.ts";
import { UserError } from "../../core/user-error.ts";
import { STATE_INPUT } from "../../runs/state-push.ts";
import { MAX_STATE_BYTES } from "../../runs/state-upload.ts";
import { realPathOf } from "../../system/files.ts";
import type { RunContext, WorkerContext } from "../context.ts";
import { tfDataDir } from "../files.ts";
import { dirHolding, recordDirs } from "../run-dirs.ts";
import type { ProjectContext } from "../steps/project-context.ts";
import { checkVarFiles, runTool, selectWorkspace } from "../steps/steps.ts";
import { localStatePath } from "../terraform/backend.ts";
import { checkOutHead, runStepsWithClaim } from "./planless-commands.ts";

/** At its higher levels Terraform's log has the bodies of a backend's requests. */
const NO_DEBUG_LOG = { TF_LOG: "", TF_LOG_CORE: "", TF_LOG_PATH: "" };

/** Runs `state push` or `state unlock`. */
export async function recover(
  run: PlanlessRun,
  context: RunContext,
  worker: WorkerContext,
): Promise<RunResult> {
  const { workflow } = run.project;
  const project = await checkOutHead(run, backendSteps(workflow, false) ?? [], context, worker);
  const steps = backendSteps(workflow, project.usesTerragrunt);
  if (!steps)
    throw new UserError(
      "Only a script knows this project's backend. Give its workflow the built-in plan step, or a state_rm stage that sets the backend up.",
    );
  const refusal = await runStepsWithClaim(project, steps, context);
  if (refusal) return refusal;
  checkVarFiles(project, { mustExist: true });
  if (run.kind === "state_push") await pushState(project, context);
  else await forceUnlock(project, run.operands);
  return { outcome: "done" };
}

async function forceUnlock(project: ProjectContext, operands: string[]): Promise<void> {
  await selectWorkspace(project, { mayCreate: false });
  await runTool(project, ["force-unlock", "-no-color", "-force", ...project.run.args], {
    operands,
    shown: true,
  });
}

/** The server deletes its copy if this succeeds, so success means that the backend has given the state back. */
async function pushState(project: ProjectContext, context: RunContext): Promise<void> {
  const { run, commands, files, transcript } = project;
  const state = (await context.readPlan(STATE_INPUT))?.toString();
  if (state === undefined) throw new UserError("The server gave this run no state.");
  const digest = await context.parser.run("the rescued state", "stateDigest", state);
  if (!digest)
    throw new UserError(
      "The rescued file is encrypted, or is not a state that Landfall can read. An operator must push it.",
    );
  await requireLastingBackend(project, context);
  await selectWorkspace(project, { mayCreate: true });

  const [pushed, pulled] = [commands.newFile(), commands.newFile()];
  const env = NO_DEBUG_LOG;
  try {
    await files.write(pushed, state);
    // The last flag wins over TF_CLI_ARGS and Terragrunt's arguments. One of those that lacks its value takes the first.
    const lastFlags = ["-lock=true", "-force=false"];
    await runTool(project, ["state", "push", "-no-color", ...run.args], {
      env,
      lastFlags,
      operands: [pushed],
    });
    const variables = ["var", "var-file"].flatMap((name) =>
      flagValues(name, run.args).map((value) => `-${name}=${value}`),
    );
    await runTool(project, ["state", "pull", "-no-color", ...variables], { env, stdoutFile: pulled });
    const stored = (await files.read(pulled, 2 * MAX_STATE_BYTES)) ?? "";
    if ((await context.parser.run("the backend's state", "stateDigest", stored)) !== digest)
      throw new UserError("The push reported no error, but the backend does not have this state.");
  } finally {
    await Promise.all([files.remove(pushed), files.remove(pulled)]);
  }
  // Only now can a link in the path be followed to its end.
  await requireLastingBackend(project, context);
  transcript.note(say`The backend now has the rescued state.`);
}

/** Fails if the state would go to a file that is removed with the run. */
async function requireLastingBackend(project: ProjectContext, { dirs }: RunContext): Promise<void> {
  const { run, files, variables } = project;
  const dir = project.initialisedCopy ?? project.dir;
  const dataDir = tfDataDir(dir, variables.environment);
  const path = await localStatePath(files, dir, run.project.workspace, dataDir);
  if (path !== null && dirHolding(recordDirs(dirs), realPathOf(path) ?? path))
    throw new UserError("This project has no backend outside its checkout. Give it one, and comment again.");
}
