import { changesState } from "../commands/action.ts";
import { sameTarget } from "../projects/project.ts";
import { type Message, say } from "../text/message.ts";
import { rememberApplied } from "./deployments.ts";
import { blockersOf, gateOf, unmet } from "./gates.ts";
import { revisionOrRefusal } from "./pull-changes.ts";
import { allTasks, type Command, runsOfCommands, type Task, taskOfRun } from "./state.ts";
import { stopTask } from "./stopping.ts";
import type { Transition } from "./transition.ts";

/** Answers a worker that asks for permission to start a run. Only what is true now counts. */
export function decideStart(transition: Transition, runId: string): void {
  const { state, facts, effects } = transition;
  const refuse = (reasons: Message[]): void => void effects.push({ type: "refuse-start", runId, reasons });
  const running = taskOfRun(state, runId);
  if (!running) {
    // Hooks, and the choice of projects, have no gates of their own.
    const known = [...runsOfCommands(state), ...state.postHooks.map((hooks) => hooks.runId)];
    if (!known.includes(runId)) refuse([say`Nothing waits for this run any more`]);
    else if (facts.forbidden) refuse([facts.forbidden]);
    else effects.push({ type: "allow-start", runId });
    return;
  }

  const { command, task } = running;
  if (facts.forge?.status === "unavailable") {
    const reason = say`the forge could not be asked for the pull request's present state`;
    for (const other of command.tasks)
      if (other === task || other.status === "queued") stopTask(transition, other, "withdraw", reason);
  }
  // A close or a push that the forge's answer has just shown stops the task too. That ends its run.
  if (task.stop) return;
  const reasons = reasonsToRefuse(transition, command, task);
  if (reasons.length > 0) {
    refuse(reasons);
    return;
  }
  task.startedAt = facts.receivedAt;
  if (task.kind === "plan") command.requirementStatus ??= facts.requirementStatus;
  if (changesState(task.kind) && !task.isReplanning) recordStateChange(transition, command, task);
  effects.push({ type: "allow-start", runId, approvals: task.approvals });
}

function reasonsToRefuse(transition: Transition, command: Command, task: Task): Message[] {
  if (transition.facts.forbidden) return [transition.facts.forbidden];
  const reasons = unmet(transition, gateOf(command, task));
  if (!changesState(task.kind)) return reasons;
  const revision = revisionOrRefusal(transition) ?? say`This server no longer serves this pull request.`;
  if (Array.isArray(revision)) return [revision];
  return [...reasons, ...blockersOf(transition, task, task.isReplanning)];
}

function recordStateChange(transition: Transition, command: Command, task: Task): void {
  transition.state.mergeRetry = undefined;
  task.approvals = transition.facts.approvalsAtStart;
  if (task.kind === "state_unlock") return;
  if (task.kind === "apply") rememberApplied(transition.state, task.project);
  else discardPlansOfTarget(transition, command, task);
  const entry = transition.entryOf(task.project);
  if (entry) Object.assign(entry, { applyStarted: true, unlockedBy: undefined, hasYielded: undefined });
}

/** The task is about to change the state that every plan of its directory and workspace was made from. */
function discardPlansOfTarget(
  transition: Transition,
  { user }: Command,
  { kind, project, baseCommit }: Task,
): void {
  const { state } = transition;
  const reason = say`${kind.replace("_", " ")} has changed its state`;
  for (const task of allTasks(state)) {
    if (task.kind === "apply" && sameTarget(task.project, project))
      stopTask(transition, task, "withdraw", reason);
  }
  if (!transition.entryOf(project))
    state.projects.push({
      project,
      current: { phase: "stale", reason },
      user,
      args: [],
      applyStarted: false,
      baseCommit,
    });
  for (const entry of state.projects) {
    // A plan that is still to be made will see the change.
    if (sameTarget(entry.project, project) && entry.current.phase !== "planning")
      entry.current = { phase: "stale", reason };
  }
}
