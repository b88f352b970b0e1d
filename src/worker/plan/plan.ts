import { existsSync } from "node:fs";
import { type Backend, pointsAtState } from "../../core/projects/backends.ts";
import { hasScripts } from "../../core/projects/workflow.ts";
import { setsFor } from "../../core/requirements/policies.ts";
import type { PlanRun, RunResult, StateVersion } from "../../core/runs.ts";
import { say } from "../../core/text/message.ts";
import { UserError } from "../../core/user-error.ts";
import { MAX_STATE_BYTES } from "../../runs/state-upload.ts";
import { restoreHookFiles } from "../bundle.ts";
import type { RunContext, WorkerContext } from "../context.ts";
import { hasOtherRules } from "../discover/digest.ts";
import { CommandFailed } from "../executor/commands.ts";
import { type Checkout, checkOut } from "../git/checkout.ts";
import { openProject, restoreHookProviders } from "../open-project.ts";
import { dirHolding, recordDirs } from "../run-dirs.ts";
import type { ProjectContext } from "../steps/project-context.ts";
import { runSteps } from "../steps/steps.ts";
import { backendInJson, localStatePath, recordedBackend } from "../terraform/backend.ts";
import { chooseTool } from "../terraform/choose-tool.ts";
import { mocksOfScripts, refuseMocks } from "../terraform/mocks.ts";
import { hasManagedResources, isManaged } from "../terraform/plan-json.ts";
import type { Installed } from "../terraform/providers.ts";
import { findConftest } from "./conftest.ts";
import { findUntracedInputs } from "./inputs.ts";
import { hasPlanStep, inspectWrittenFiles, type PlanOutput, readOutput } from "./output.ts";
import { packPlan } from "./pack.ts";
import { leavesPartOut } from "./partial.ts";
import { checkPolicies } from "./policies.ts";
import { changedOutputsOf, summarisePlan } from "./summary.ts";

const SAVING_REFUSED = "Saving a generated plan is currently not supported";

/** Plans one project, and packs all that its apply will need. */
export async function plan(
  run: PlanRun,
  context: RunContext,
  worker: WorkerContext,
): Promise<{ result: RunResult; bundle: Buffer; checkout?: Checkout }> {
  const { job, transcript } = context;
  const { workflow, deletion } = run.project;

  // Check out.
  const mirror = await worker.mirrors.withCommits(context, run.baseCommit);
  const checkout = await checkOut(mirror, job, run.baseCommit, context, worker.cachedCheckouts);
  const initialisedByHooks = await restoreHookFiles(run.hookFilesId, context);

  // Run the plan stage.
  const { tool, wasRequested } = await chooseTool(run.project, context, worker);
  const project = await openProject({ run, tool, checkout }, context, worker);
  await restoreHookProviders(project, initialisedByHooks, workflow.plan);
  await runPlanStage(project);

  // Read what it left.
  const [output, differences] = await Promise.all([
    readOutput(project, context, worker),
    checkout.differences(),
  ]);
  const { json, plan, fingerprint, diffDigest, modules, args, invocations } = output;
  refuseMocks(await mocksOfScripts(project, output));
  if (deletion) await checkDestroyPlan(project, output, deletion.state);
  const dirs = recordDirs(context.dirs);
  const installed = {
    invocations,
    dirs,
    ...(await inspectWrittenFiles(output, checkout, differences.written, context.dirs)),
  };
  const localState = await readLocalState(project, output, installed);
  const summary = plan && summarisePlan(plan);
  if (summary && diffDigest) transcript.setResources(summary, diffDigest);
  const madePlan = { plan, args, moduleDirs: modules.dirByKey, isDeletion: !!deletion };
  const isPartial = await leavesPartOut(madePlan, project.files, context.parser);

  // Pack the plan.
  const versionWasRequested = wasRequested && output.tool === tool;
  const untracedInputs = await findUntracedInputs(run.project, output, checkout);
  const bundle = await packPlan(
    { project, output, installed, checkout, differences, versionWasRequested, untracedInputs },
    context,
  );

  // Check policies. This comes last, so that no step of that stage can alter what is applied.
  const sets = setsFor({ ...job.rules, enablePolicyChecks: job.enablePolicyChecks }, run.project);
  const asPlanned = { ...project, tool: output.tool };
  const verdicts = await checkPolicies(asPlanned, sets, json, () => findConftest(context, worker));
  // A digest of other rules would let a push keep this plan once they are back.
  const hasUntracedInputs = untracedInputs.length > 0 || (await hasOtherRules(job, run.project));

  const result: RunResult = {
    outcome: "planned",
    changes: summary?.changes ?? null,
    fingerprint,
    changedOutputs: plan ? changedOutputsOf(plan) : undefined,
    verdicts,
    localState,
    ...(plan && !hasManagedResources(plan.prior_state?.values?.root_module) && { startsEmpty: true }),
    ...(isPartial && { partial: true }),
    ...(hasUntracedInputs && { hasUntracedInputs }),
  };
  // A daemon could go on writing in the checkout. Terragrunt's hooks are scripts too.
  const mayLeaveDaemon = output.terragrunt || hasScripts([...workflow.plan, ...workflow.policy_check]);
  return {
    result,
    bundle,
    checkout: mayLeaveDaemon && !context.executor.killsDaemons ? undefined : checkout,
  };
}

async function runPlanStage(project: ProjectContext): Promise<void> {
  // A plan file committed to the repository must never be taken for this run's.
  await project.files.remove(project.planFile);
  try {
    await runSteps(project, project.run.project.workflow.plan);
  } catch (error) {
    // Without a saved plan an apply would plan afresh, and could do what nobody reviewed.
    if (error instanceof CommandFailed && error.output.includes(SAVING_REFUSED)) {
      project.transcript.note(
        say`**This workspace runs remotely and cannot save a plan**, and Landfall applies only saved plans. Set the workspace's execution mode to Local, or use a ${"cloud"} block with Terraform 1.6 or later.`,
      );
    }
    throw error;
  }
}

/** Undefined if the project has a backend that outlasts the run. */
async function readLocalState(
  project: ProjectContext,
  { workingDir, dataDir, workspace, terragrunt }: PlanOutput,
  { initialised, dirs }: Installed,
): Promise<StateVersion | "empty" | undefined> {
  const { files, transcript } = project;
  // A script may have run Terraform in several other directories.
  const isKnown = hasPlanStep(project) || existsSync(dataDir) || initialised.length === 0;
  const paths = await Promise.all(
    (isKnown ? [{ dir: workingDir, dataDir }] : initialised).map((one) =>
      localStatePath(files, one.dir, workspace, one.dataDir),
    ),
  );
  const path = paths.find((path) => path !== null && dirHolding(dirs, path));
  if (!path) return undefined;
  // A script may use a backend that is recorded elsewhere, so only its apply shows whether it has one.
  if (hasPlanStep(project) || terragrunt) {
    transcript.note(
      say`**This project keeps its state in the checkout**, where the next plan will not find it. Give it a remote backend before you apply, or each apply will need an operator to take its state out of Landfall.`,
    );
  }
  const text = await files.read(path, MAX_STATE_BYTES);
  return (text && (await project.parser.run("the local state", "stateVersion", text))) || "empty";
}

/** A script, a variable or an argument may have led Terraform to another state, or to another kind of plan. */
async function checkDestroyPlan(
  { files }: ProjectContext,
  { plan, dataDir }: PlanOutput,
  state: Backend,
): Promise<void> {
  const used = await recordedBackend(files, dataDir);
  if (used?.type !== state.type || !pointsAtState(backendInJson(used.type, used.config), state))
    throw new UserError(
      "No destroy is offered: Terraform did not use the backend that the project's files name.",
    );
  if (!plan) throw new UserError("No destroy is offered: the workflow left no plan that Terraform can read.");
  const kept = plan.resource_changes
    .filter(isManaged)
    .find(
      ({ change: { actions, after } }) =>
        (after ?? null) !== null || actions.some((action) => !["delete", "forget", "no-op"].includes(action)),
    );
  if (kept) throw new UserError(`No destroy is offered: the plan would not destroy ${kept.address}.`);
}
