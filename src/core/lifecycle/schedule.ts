import { changesState } from "../commands/action.ts";
import { nameOf } from "../projects/project.ts";
import { gateKey } from "../requirements/gates.ts";
import type { Run } from "../runs.ts";
import { reasonNotToDestroy } from "./deletions.ts";
import { blockersOf, gateOf } from "./gates.ts";
import { hooksRun } from "./hooks.ts";
import { holdsAllLocks, otherHolder, takeLockNow } from "./locks.ts";
import { reasonToSkip, TasksAhead } from "./ordering.ts";
import {
  type Command,
  isDiscovering,
  isDone,
  isOwnedBy,
  revisionOfRun,
  type Task,
  type Work,
} from "./state.ts";
import { reportTaskStatus } from "./statuses.ts";
import { endTask } from "./task-results.ts";
import { originOf, runOfTask } from "./task-run.ts";
import type { Transition } from "./transition.ts";

const BACKGROUND_RUNS = 2;

/** Dispatches whatever is queued and no longer has anything ahead of it. */
export function dispatchReadyWork(transition: Transition): void {
  const { state, facts } = transition;
  // One discovery at a time, so that a later command always takes over from an earlier one.
  const choosing = state.commands.find(isDiscovering);
  if (choosing?.discovery?.status === "queued" && !mustWait(transition, choosing)) {
    transition.effects.push({
      type: "dispatch-run",
      run: firstRun(transition, choosing, newRunId(transition, choosing.discovery)),
      origin: { retryOf: choosing.discovery.retryOf },
    });
  }

  const atOnce = Math.min(
    facts.settings.parallelPoolSize,
    transition.rules.isBackground ? BACKGROUND_RUNS : Infinity,
  );
  const ahead: Task[] = [];
  const earlierCommands = new TasksAhead(transition, ahead, false);
  for (const command of state.commands) {
    // Later commands wait until this one's tasks are known.
    if (command === choosing) break;
    const own: Task[] = [];
    const earlierTasks = new TasksAhead(transition, own, true);
    let running = command.tasks.filter(({ status }) => status === "running").length;
    for (const task of command.tasks) {
      const isReady =
        task.status === "queued" &&
        running < atOnce &&
        !earlierTasks.holdUp(task) &&
        !earlierCommands.holdUp(task);
      if (isReady) dispatchOrSkip(transition, command, task);
      if (isReady && task.status === "running") running++;
      if (task.status !== "done") own.push(task);
    }
    for (const task of own) ahead.push(task);
  }
}

/** What is deployed cannot be compared while it may change, nor applied on merge before its turn. */
function mustWait(transition: Transition, command: Command): boolean {
  if (!command.compared) return false;
  const { commands } = transition.state;
  const isChanging = commands
    .slice(0, commands.indexOf(command))
    .some((one) => changesState(one.kind) && !isDone(one));
  return isChanging || (command.trigger === "merge" && !holdsAllLocks(transition));
}

function firstRun({ state }: Transition, command: Command, id: string): Run {
  if (command.kind === "apply") return hooksRun(state.subject, command, id, "pre");
  const { revision, user, selection, args, trigger, kind: action, compared } = command;
  const { merged, head } = revision;
  const applied = state.projects
    .filter(({ applyStarted }) => applyStarted && action === "plan")
    .map(({ project }) => nameOf(project));
  return {
    kind: "discover",
    id,
    subject: state.subject,
    // A comparison is of the merged commit, and a comment is for the present head.
    ...revisionOfRun(command, (compared && merged?.commit) || ""),
    ...(merged && { merge: { ...merged, head } }),
    user,
    action,
    selection,
    args,
    automatic: trigger === "push",
    applied: compared ?? command.group?.applied ?? state.unapplied ?? applied,
  };
}

function dispatchOrSkip(transition: Transition, command: Command, task: Task): void {
  const because = reasonNotToDestroy(transition, command, task) ?? reasonToSkip(transition, command, task);
  if (because) endTask(transition, task, { outcome: "skipped", because });
  else if (changesState(task.kind)) dispatchStateChange(transition, command, task);
  else dispatchTask(transition, command, task);
}

/** Its gates are judged when a worker asks to start it. Here it is only refused for what is already known. */
function dispatchStateChange(transition: Transition, command: Command, task: Task): void {
  const isReplanning = mustReplan(transition, task);
  const blockers = [
    ...(transition.facts.gates[gateKey(gateOf(command, task))] ?? []),
    ...blockersOf(transition, task, isReplanning),
  ];
  // Only the pull request that left a state can push it, and no holder can change anything until then.
  const needsLock = task.kind !== "state_push" || !otherHolder(transition, task.project);
  const reasons =
    blockers.length > 0 || !needsLock ? blockers : takeLockNow(transition, task.project, command);
  if (reasons.length > 0) {
    endTask(transition, task, { outcome: "blocked", reasons });
    return;
  }
  task.isReplanning = isReplanning;
  dispatchTask(transition, command, task);
}

function dispatchTask(transition: Transition, command: Command, task: Task): void {
  const entry = transition.entryOf(task.project);
  if (entry && task.kind === "plan" && isOwnedBy(entry, task)) entry.upstreamChanged = false;
  const run = runOfTask(transition, command, task, newRunId(transition, task));
  transition.effects.push({ type: "dispatch-run", run, origin: originOf(task) });
  reportTaskStatus(transition, command, task, null);
}

function newRunId(transition: Transition, work: Work): string {
  work.status = "running";
  work.runId = transition.newId();
  work.attempts++;
  return work.runId;
}

/** Whether an apply's plan, if it has one, was made before something that it may read had changed. */
function mustReplan(transition: Transition, { kind, plan, project }: Task): boolean {
  return kind === "apply" && (plan === null || transition.entryOf(project)?.upstreamChanged === true);
}
