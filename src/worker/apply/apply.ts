import { join } from "node:path";
import { flagName } from "../../core/commands/terraform-args.ts";
import type { Step } from "../../core/projects/workflow.ts";
import { shortCommit } from "../../core/pull.ts";
import type { ApplyRun, RunResult } from "../../core/runs.ts";
import { listOf, plainText, say, shortList } from "../../core/text/message.ts";
import { UserError } from "../../core/user-error.ts";
import { PLAN_GONE } from "../../runs/claim.ts";
import { type Bundle, type Manifest, StalePlan, unpackBundle } from "../bundle.ts";
import type { RunContext, WorkerContext } from "../context.ts";
import { type Checkout, checkOut } from "../git/checkout.ts";
import type { Mirror } from "../git/mirror.ts";
import { layoutOf, type Tree } from "../git/tree.ts";
import { openProject } from "../open-project.ts";
import type { Parser } from "../parser/parser.ts";
import { serveTrees } from "../parser/remote-tree.ts";
import { checkUnsavedVariables } from "../steps/apply-variables.ts";
import type { ProjectContext } from "../steps/project-context.ts";
import { runSteps } from "../steps/steps.ts";
import { checkTerragrunt } from "../steps/terragrunt.ts";
import { toolOfPlan } from "../terraform/choose-tool.ts";
import { lockedProviders, restoreProviders } from "../terraform/providers.ts";

const FILES_NAMED = 5;

/** Applies one stored plan. Nothing outside the worker changes before the claim. */
export async function apply(
  run: ApplyRun,
  bundle: Bundle | null,
  context: RunContext,
  worker: WorkerContext,
): Promise<{ result: RunResult; checkout?: Checkout }> {
  const { job, root, transcript } = context;
  const steps = run.project.workflow.apply;
  refuseTarget(steps);
  if (!bundle) throw new StalePlan(PLAN_GONE);
  const { manifest } = bundle;
  transcript.addSecrets(manifest.injectedSecrets);
  checkPath(manifest, root);

  // Check that neither branch has changed what the plan was made from.
  const { mirror, tips } = await worker.mirrors.fetch(context);
  if (!run.isOnTarget) checkHead(run, tips.head);
  if (tips.base !== run.baseCommit) {
    const changed = await changesSincePlan(run, mirror, tips.base);
    const baseTree = (): Promise<Tree> => mirror.tree(tips.base);
    // The server has checked what landed after a merge: the next merge is applied after this one.
    if (!run.followsMerge) await checkInputs(run, manifest, changed, baseTree, context.parser);
    await checkDeletion(run, job.rules.configFile, changed, baseTree, context.parser);
  }

  // Restore the plan's directory, with its tool and providers. Nothing of the project runs for that.
  const checkout = await checkOut(mirror, job, run.baseCommit, context, worker.cachedCheckouts);
  checkCommit(run, manifest, checkout.commit);
  const moves = await unpackBundle(bundle, context);
  const tool = await toolOfPlan(manifest, run.project, context, worker);
  const project = await openProject({ run, tool, checkout, planned: { manifest, moves } }, context, worker);
  const dirs = manifest.needProviders.map((dir) => join(root, dir));
  const locked = await lockedProviders(project, dirs, manifest.initVariables);
  await restoreProviders(project, [...manifest.providers, ...locked], moves);
  if (project.usesTerragrunt && steps.some(({ type }) => type === "apply")) await checkTerragrunt(project);
  // A script may yet give a variable or write a file, so after one the step checks for itself.
  const first = steps.find((step) => step.type === "apply" || !("extraArgs" in step));
  if (first?.type === "apply") checkUnsavedVariables(project, first.extraArgs);

  // Claim the plan. From here on it is used up, whatever happens.
  const refusal = await context.claim(run.planId);
  if (refusal) return { result: refusal };

  // Run the apply stage.
  await runSteps(project, steps).finally(() => noteWithheldSecrets(project));
  // A provisioner or a script may leave a daemon that goes on writing in the checkout.
  return { result: { outcome: "applied" }, checkout: context.executor.killsDaemons ? checkout : undefined };
}

function refuseTarget(steps: Step[]): void {
  if (steps.some((step) => step.type === "apply" && step.extraArgs.map(flagName).includes("target")))
    throw new UserError(
      "-target has no effect on a saved plan. Move it from the apply step to the plan step.",
    );
}

function checkPath({ boundToPath }: Manifest, root: string): void {
  if (boundToPath === null || boundToPath === root) return;
  throw new StalePlan(
    `The plan depends on the absolute path ${boundToPath}, which is ${root} on this worker. Give all workers the same --data-dir. The cause is abspath or path.cwd, which path.module can replace, or Terragrunt's cache.`,
  );
}

function checkHead({ revision }: ApplyRun, head: string): void {
  if (head === revision.head) return;
  throw new StalePlan(
    `The head moved from ${shortCommit(revision.head)} to ${shortCommit(head)} after the plan.`,
  );
}

/** The files that the target branch has changed. */
async function changesSincePlan(
  { revision, baseCommit, followsMerge }: ApplyRun,
  mirror: Mirror,
  tip: string,
): Promise<string[]> {
  if (!(await (followsMerge ? mirror.isAncestor(baseCommit, tip) : mirror.has([baseCommit]))))
    throw new StalePlan(`${revision.baseBranch} was rewritten after the plan.`);
  return mirror.changesBetween(baseCommit, tip);
}

async function checkInputs(
  { revision, project }: ApplyRun,
  { inputs }: Manifest,
  changed: string[],
  baseTree: () => Promise<Tree>,
  parser: Parser,
): Promise<void> {
  const all = [
    ...(project.inputs ?? []),
    ...(project.upstreamInputs ?? []),
    ...inputs.map((path) => ({ path })),
  ];
  const query = { changed, inputs: all, whenModified: project.whenModified };
  const files = await parser.run("the project's inputs", "changedInputs", query);
  if (files.length === 0 && project.dataScript) {
    const trees = serveTrees(baseTree);
    const read = await parser.run(
      "the project's inputs",
      "scriptInputs",
      { changed, dir: project.dir },
      trees,
    );
    if (read.length > 0)
      throw new StalePlan(
        `${revision.baseBranch} has changed ${shortList(read, FILES_NAMED)} since the plan, which a script may read (${project.dataScript}).`,
      );
  }
  if (files.length === 0) return;
  const unknown = project.inputs?.find(({ kind }) => kind === "unknown");
  const why = unknown
    ? ` Any change counts, since not all of the project's inputs are known (${unknown.origin}).`
    : "";
  throw new StalePlan(
    `${revision.baseBranch} has changed ${shortList(files, FILES_NAMED)} since the plan.${why}`,
  );
}

/** A deleted project is not destroyed if the target branch has gained something that may use its state. */
async function checkDeletion(
  { project: { deletion, dir }, revision }: ApplyRun,
  configFile: string,
  changed: string[],
  baseTree: () => Promise<Tree>,
  parser: Parser,
): Promise<void> {
  if (!deletion) return;
  const tree = await baseTree();
  const { real, via } = (await layoutOf(tree)).links.resolve(configFile);
  // What a submodule holds may not be known here.
  const unknown = changed.find(
    (file) => file === real || via.includes(file) || tree.submodules.includes(file),
  );
  const reason = unknown
    ? say`${unknown} is not as it was`
    : await parser.run(
        revision.baseBranch,
        "findStateUser",
        { changed, state: deletion.state, dir },
        serveTrees(() => tree),
      );
  if (reason) throw new StalePlan(`${revision.baseBranch} has changed since the plan: ${plainText(reason)}.`);
}

/** A plan that was kept is applied in the later commit, which has the inputs that the plan itself records. */
function checkCommit({ keptAt, project }: ApplyRun, manifest: Manifest, commit: string): void {
  const isKept = keptAt !== undefined && manifest.digest !== undefined && manifest.digest === project.digest;
  if (commit === (isKept ? keptAt : manifest.commit)) return;
  throw new StalePlan(
    "This worker did not get the tree that was planned. Has --checkout-strategy or git changed?",
  );
}

function noteWithheldSecrets({ variables, transcript }: ProjectContext): void {
  const names = variables.withheld.filter(({ isSecret }) => isSecret).map(({ name }) => name);
  if (names.length === 0) return;
  transcript.note(
    say`**The plan's value was used for ${listOf(names)}**, since a plan saves its variables. To let plan and apply differ, mark the variable ${"ephemeral = true"} or use the provider's own environment variable.`,
  );
}
