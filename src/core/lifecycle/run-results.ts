import { changesState, isRecovery } from "../commands/action.ts";
import { tooManyProjects } from "../projects/choice.ts";
import { nameOf, type Project, projectLabel, sameProject, sameTarget } from "../projects/project.ts";
import type { TaskOutcome } from "../reports.ts";
import { headInputsOf } from "../requirements/approvals.ts";
import { type Discovery, type RunResult, reasonOf } from "../runs.ts";
import { listOf, say } from "../text/message.ts";
import { endComparison, failComparison } from "./closing.ts";
import { noteUnfinishedDestroy } from "./deletions.ts";
import { adoptDeployments, recordDefaultBranch, recordDeployment } from "./deployments.ts";
import { unmet } from "./gates.ts";
import { reportHooks } from "./hooks.ts";
import { checkMergeGroup } from "./merge-groups.ts";
import { withOnlyUnapplied } from "./merged-pulls.ts";
import { inOrder, isDownstreamOf } from "./ordering.ts";
import { createPlanTasks } from "./plan-command.ts";
import { createRecoveryTask } from "./recovery.ts";
import { partialIfStateLacking } from "./rescues.ts";
import {
  type Command,
  isInRun,
  isOwnedBy,
  mayHaveChangedState,
  newTask,
  type ProjectState,
  type Task,
  type Work,
} from "./state.ts";
import { reportTaskStatus } from "./statuses.ts";
import { stopTask } from "./stopping.ts";
import { abandonDiscovery, endTask, planOf } from "./task-results.ts";
import type { Transition } from "./transition.ts";
import { mayProvide, pendingUpstreams } from "./waiting.ts";

/** Bounds the retries of a plan that takes down every worker that runs it. */
const MAX_ATTEMPTS = 3;

export function recordResult(transition: Transition, runId: string, result: RunResult): void {
  const { state } = transition;
  const after = state.postHooks.find((hooks) => hooks.runId === runId);
  if (after) reportHooks(transition, after.revision, runId, result);
  state.postHooks = state.postHooks.filter((hooks) => hooks !== after);

  for (const command of state.commands) {
    if (command.discovery && isInRun(command.discovery, runId)) {
      reportHooks(transition, command.revision, runId, result);
      if (shouldRetry(command.discovery, result))
        Object.assign(command.discovery, { status: "queued", retryOf: runId });
      else endDiscovery(transition, command, runId, withinProjectLimit(transition, result));
    }
    const task = command.tasks.find((one) => isInRun(one, runId));
    if (!task || result.outcome === "discovered") continue;
    if (task.isReplanning || !changesState(task.kind)) recordPlan(transition, command, task, result);
    else {
      // A change of state is never retried: nobody knows how far it got.
      reportTaskStatus(transition, command, task, result);
      notifyOfApply(transition, command, task, result);
      endTask(transition, task, result);
      markDownstream(transition, task, result);
      noteUnfinishedDestroy(transition, task, result);
    }
    if (task.status === "done") recordDeployment(transition, command, task, result);
  }
}

function recordPlan(
  transition: Transition,
  command: Command,
  task: Task,
  ending: TaskOutcome & RunResult,
): void {
  const result =
    ending.outcome === "failed"
      ? classifyPlanFailure(transition, command, task, ending)
      : partialIfStateLacking(transition, task, ending);
  reportTaskStatus(transition, command, task, result ?? ending);
  const entry = transition.entryOf(task.project);
  // The digest does not cover all that such a plan was made from.
  if (entry && ending.outcome === "planned" && ending.hasUntracedInputs)
    entry.project = {
      ...entry.project,
      digest: undefined,
      version: entry.project.version && { ...entry.project.version, mayReadMore: true },
    };
  if (result === null || shouldRetry(task, ending)) requeue(task, task.runId ?? undefined);
  else if (task.isReplanning && result.outcome === "planned") compareWithReviewed(transition, task, result);
  else endTask(transition, task, result);
}

/** An apply goes on with its new plan only if that makes exactly the changes that were reviewed. */
function compareWithReviewed(
  transition: Transition,
  task: Task,
  result: TaskOutcome & { outcome: "planned" },
): void {
  const entry = transition.entryOf(task.project);
  if (task.stop || !entry || !isOwnedBy(entry, task)) {
    endTask(transition, task, { outcome: "cancelled" });
    return;
  }
  const reviewed = task.plan;
  task.plan = planOf(transition, task, result);
  entry.upstreamChanged = false;
  if (result.fingerprint !== undefined && result.fingerprint === reviewed?.fingerprint) requeue(task);
  else
    endTask(transition, task, { outcome: "replanned", changes: result.changes, isFirst: reviewed === null });
}

function requeue(task: Task, retryOf?: string): void {
  Object.assign(task, { status: "queued", runId: null, isReplanning: false, retryOf });
}

function shouldRetry(work: Work, result: RunResult): boolean {
  return result.outcome === "interrupted" && !work.stop && work.attempts < MAX_ATTEMPTS;
}

function endDiscovery(transition: Transition, command: Command, runId: string, result: RunResult): void {
  const { state } = transition;
  if (command.discovery) command.discovery.status = "done";
  if (result.outcome === "done") return;
  if (result.outcome !== "discovered") {
    const error = reasonOf(result) ?? "The run was cancelled.";
    if (command.compared) failComparison(transition, command, error);
    else command.error = error;
    abandonDiscovery(transition, command, "Plan failed.");
    for (const task of command.tasks)
      stopTask(transition, task, "withdraw", say`its pre-workflow hooks did not succeed`);
    return;
  }
  if (command.revision.head === "") {
    command.revision = { ...command.revision, head: result.head };
    state.revision = command.revision;
  }
  command.baseCommit = result.baseCommit;
  if (result.hasHookFiles) command.hookFilesId = runId;
  state.parallelism = result.parallelism;
  state.regexpPrefixes = result.regexpPrefixes;
  if (command.compared) {
    endComparison(transition, command, result);
    return;
  }
  if (command.group) {
    checkMergeGroup(transition, command, result);
    return;
  }
  const { revision } = command;
  const inputs = state.subject.kind === "pull" && !revision.merged && headInputsOf(result);
  if (inputs) transition.effects.push({ type: "head-inputs", revision, inputs });
  if (state.subject.kind === "pull" && !revision.merged) adoptDeployments(transition, result.choice.selected);
  else recordDefaultBranch(transition, command, result.head, result.choice.selected);
  const found = revision.merged ? withOnlyUnapplied(transition, command, result) : result;
  if (command.kind === "plan") createPlanTasks(transition, command, found);
  else if (isRecovery(command.kind)) createRecoveryTask(transition, command, found);
  else createPlanlessTasks(transition, command, found);
}

function notifyOfApply(
  transition: Transition,
  { revision, user }: Command,
  task: Task,
  result: TaskOutcome,
): void {
  if (!transition.facts.settings.notifies || task.kind !== "apply" || !mayHaveChangedState(task, result))
    return;
  const apply = { revision, user, project: nameOf(task.project), succeeded: result.outcome === "applied" };
  transition.report({ kind: "notification", id: task.id, apply });
}

/** Turns the choice of too many projects into a failure. */
function withinProjectLimit({ rules, facts: { settings } }: Transition, result: RunResult): RunResult {
  const count = result.outcome === "discovered" && rules.limitsProjects ? result.choice.selected.length : 0;
  const reason = tooManyProjects(count, settings.maxProjectsPerCommand);
  return reason ? { outcome: "failed", reason } : result;
}

/** Notes that a run may have changed what the projects downstream of it were planned from. */
function markDownstream(transition: Transition, task: Task, result: TaskOutcome): void {
  const { state } = transition;
  // Projects that are in no order may be applied side by side, so this one's plan may have become outdated meanwhile.
  const own = transition.entryOf(task.project);
  if (own?.upstreamChanged && own.current.phase === "applied") own.current = { phase: "deferred" };
  if (!mayHaveChangedState(task, result) || task.plan?.changes?.any === false) return;
  for (const entry of state.projects.filter((other) => other !== own)) {
    const isOrdered = isDownstreamOf(entry.project, task.project);
    if (!isOrdered && !readsChangedOutput(entry.project, task)) continue;
    // Plans that cannot be read would set each other back for ever.
    if (!isOrdered && entry.current.phase === "applied" && task.plan?.changes === null) continue;
    entry.upstreamChanged = true;
    if (entry.current.phase === "applied") entry.current = { phase: "deferred" };
  }
}

/** For a reader that is in no later stage, as in a cycle. Only outputs count, so that such projects come to rest. */
function readsChangedOutput(reader: Project, { project, plan }: Task): boolean {
  if (!reader.hasUnknownUpstream && !reader.upstreams?.some((one) => sameTarget(one, project))) return false;
  const read = reader.hasUnknownUpstream
    ? null
    : project.readers?.find((one) => sameProject(one, reader))?.outputs;
  return plan?.changedOutputs?.some((name) => read?.includes(name) ?? true) ?? true;
}

/** A plan may have failed only because an upstream project is not applied yet. Null means to retry once the upstream plans end. */
function classifyPlanFailure(
  transition: Transition,
  command: Command,
  task: Task,
  failure: TaskOutcome & { outcome: "failed" },
): TaskOutcome | null {
  if (!failure.missing || task.stop) return failure;
  const needs = failure.missing.map((missing) => ({
    missing,
    pending: pendingUpstreams(transition.state.projects, task.project, missing),
  }));
  if (needs.some(({ pending }) => pending.length === 0)) return failure;
  const isPlanning = (entry: ProjectState): boolean =>
    entry.current.phase === "planning" && command.tasks.some((other) => isOwnedBy(entry, other));
  if (task.attempts === 1 && needs.some(({ pending }) => pending.some(isPlanning))) return null;
  const providers = needs.map(({ missing, pending }) =>
    pending.filter((entry) => mayProvide(entry, missing)),
  );
  if (providers.some((entries) => entries.length === 0)) return failure;
  return {
    outcome: "deferred",
    on: [...new Set(providers.flat())].map(({ project }) => projectLabel(project)),
    reason: failure.reason,
  };
}

/** Gives `import`, `state rm` or `version` its tasks. These need no plan, and leave none. */
function createPlanlessTasks(
  transition: Transition,
  command: Command,
  { choice, baseCommit }: Discovery,
): void {
  const { kind, user } = command;
  if (kind === "import" && choice.selected.length > 1) {
    const labels = listOf(choice.selected.map(projectLabel));
    command.notes.push(
      say`**Nothing was imported.** An import goes into one project. Choose among ${labels} with ${"-d"} or ${"-p"}.`,
    );
    return;
  }
  const tasks = choice.selected.map((project) => newTask(transition.newId(), kind, { project, baseCommit }));
  command.tasks = inOrder(tasks);
  // `version` runs in the pull request's tree, so it needs what a plan needs. The others are judged as they start.
  for (const task of changesState(kind) ? [] : tasks) {
    const reasons = unmet(transition, { action: kind, project: task.project, user });
    if (reasons.length > 0) endTask(transition, task, { outcome: "blocked", reasons });
  }
}
