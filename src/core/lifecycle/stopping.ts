import { changesState, commandName } from "../commands/action.ts";
import {
  type LockTarget,
  nameOf,
  type ProjectName,
  projectId,
  projectLabel,
  sameTarget,
} from "../projects/project.ts";
import { ProjectIndex } from "../projects/project-index.ts";
import { type Selection, selector } from "../projects/selection.ts";
import type { RunStop, StopMode } from "../runs.ts";
import { comment, listOf, type Message, say } from "../text/message.ts";
import type { SubjectEvent } from "./events.ts";
import {
  allTasks,
  type Command,
  isChoosingPlans,
  isDiscovering,
  isInRun,
  type ProjectState,
  pendingMerge,
  type Task,
  unfinishedTasks,
  type Work,
} from "./state.ts";
import { reportPlanDiscarded } from "./statuses.ts";
import { abandonDiscovery, endTask } from "./task-results.ts";
import type { Transition } from "./transition.ts";

/** Stops every plan, and every change of state that has not begun. One under way is left to finish. */
export function stopCommands(transition: Transition, reason: Message): void {
  for (const command of transition.state.commands)
    stopCommand(transition, command, safeMode(command), reason);
}

function safeMode({ kind }: Command | Task): StopMode {
  return changesState(kind) ? "withdraw" : "interrupt";
}

export function stopCommand(transition: Transition, command: Command, mode: StopMode, reason: Message): void {
  stopAllWork(transition, command, { mode, reason });
}

export function stopTask(transition: Transition, task: Task, mode: StopMode, reason: Message): void {
  stopWork(transition, task, { mode, reason });
}

function stopAllWork(transition: Transition, command: Command, stop: RunStop): void {
  if (command.discovery && command.discovery.status !== "done") {
    requestStop(transition, command.discovery, stop);
    // Discovery changes nothing, so there is no need to wait for it to end.
    command.discovery.status = "done";
    command.notes.push(say`Stopped because ${stop.reason}.`);
  }
  for (const task of command.tasks) stopWork(transition, task, stop);
}

function stopWork(transition: Transition, task: Task, stop: RunStop): void {
  if (task.status === "done") return;
  requestStop(transition, task, stop);
  if (task.status === "queued") endTask(transition, task, { outcome: "cancelled" });
}

function requestStop(transition: Transition, work: Work, stop: RunStop): void {
  if (work.stop?.mode === "interrupt" || work.stop?.mode === stop.mode) return;
  work.stop = stop;
  if (work.status === "running" && work.runId)
    transition.effects.push({ type: "stop-run", runId: work.runId, ...stop });
}

function cancelBy(user: string): RunStop {
  return { mode: "interrupt", reason: say`${user} cancelled it`, cancelledBy: user };
}

function cancelCommand(transition: Transition, command: Command, user: string): void {
  if (isDiscovering(command)) abandonDiscovery(transition, command, "Plan cancelled.");
  stopAllWork(transition, command, cancelBy(user));
}

export function cancel(transition: Transition, user: string): void {
  const { commands } = transition.state;
  transition.state.cancelledAt = transition.facts.receivedAt;
  if (commands.length === 0) {
    transition.notice(say`Nothing is running, so there is nothing to cancel.`);
    return;
  }
  for (const command of commands) cancelCommand(transition, command, user);
  transition.audit(user, "cancel");
  transition.notice(say`Cancelling. A running Terraform is interrupted and given time to save its state.`);
}

/** Stops one run. The rest of its command goes on, unless the event names that command. */
export function cancelRun(
  transition: Transition,
  { user, runId, commandId }: SubjectEvent & { type: "cancel-run" },
): void {
  if (commandId) transition.state.cancelledRunId = runId;
  for (const command of transition.state.commands) {
    const task = command.tasks.find((one) => isInRun(one, runId));
    if (command.id === commandId || isInRun(command.discovery, runId)) {
      cancelCommand(transition, command, user);
      transition.audit(user, "cancel", { runId, detail: `The whole ${commandName(command.kind)} command` });
    } else if (task) {
      stopWork(transition, task, cancelBy(user));
      transition.audit(user, "cancel", { runId, project: nameOf(task.project) });
    }
  }
  if (transition.state.postHooks.some((hooks) => hooks.runId === runId)) {
    transition.effects.push({ type: "stop-run", runId, ...cancelBy(user) });
    transition.audit(user, "cancel", { runId });
  }
}

/** Frees one lock for an operator. */
export function release(transition: Transition, user: string, target: LockTarget): void {
  if (!projectsOf(transition).some((project) => sameTarget(project, target))) return;
  const project = { dir: target.dir, workspace: target.workspace, name: null };
  const consequence = releaseTargets(transition, user, [project]);
  transition.notice(say`${user} freed the lock on ${projectLabel(project)} from the dashboard${consequence}`);
}

/** Those that may have a lock or wait for one. */
function projectsOf({ state }: Transition): ProjectName[] {
  const unfinished = unfinishedTasks(state);
  const named = [...state.projects, ...unfinished].map(({ project }) => nameOf(project));
  return [...new Map(named.map((project) => [projectId(project), project])).values()];
}

/**
 * Frees these projects' locks, and discards the plans that they guarded. What was applied stays applied.
 * Returns the end of a sentence that says so.
 */
function releaseTargets(transition: Transition, user: string, projects: ProjectName[]): Message {
  const { state } = transition;
  const freed = ProjectIndex.of(projects);
  const isFreed = ({ project }: ProjectState | Task): boolean => freed.at(project).length > 0;
  const entries = state.projects.filter(isFreed);
  const tasks = unfinishedTasks(state).filter(isFreed);
  for (const task of tasks) stopTask(transition, task, safeMode(task), say`${user} freed its lock`);
  // It would wait for this lock for ever.
  const merge = pendingMerge(state);
  if (merge) stopCommand(transition, merge, "interrupt", say`${user} freed a lock`);
  reportDiscards(transition, entries, user);
  // The entries stay, so that the statuses cannot pass without them.
  for (const entry of entries) {
    Object.assign(entry, { unlockedBy: user, applyStarted: false });
    if (!["applying", "applied", "apply-failed"].includes(entry.current.phase))
      entry.current = { phase: "discarded" };
  }
  for (const project of projects) transition.audit(user, "unlock", { project });

  if (tasks.length === 0 && entries.every(({ current }) => current.phase === "applied"))
    return say`. What was applied stays applied.`;
  const isChanging = tasks.some((task) => changesState(task.kind) && task.status === "running");
  const [plans, lock] = projects.length > 1 ? ["their plans", "A lock"] : ["its plan", "It"];
  const when = isChanging ? say` ${[lock]} is kept until the running apply ends.` : [];
  return say`, which discards ${[plans]}.${when} Comment ${comment("plan")} to start again.`;
}

function unlockSelected(transition: Transition, user: string, selection: Selection): void {
  const all = projectsOf(transition);
  const selected = all.filter(selector(selection));
  const later = transition.state.commands.some(isChoosingPlans)
    ? say` A plan is still choosing its projects, and will take their locks.`
    : [];
  if (selected.length === 0) {
    const known = all.length > 0 ? say` It has ${listOf(all.map(projectLabel))}.` : [];
    transition.notice(
      say`**Nothing was unlocked.** No project of this pull request matches.${known}${later}`,
    );
    return;
  }
  // Projects of one directory and workspace share a lock.
  const targets = ProjectIndex.of(selected);
  const freed = all.filter((project) => targets.at(project).length > 0);
  const consequence = releaseTargets(transition, user, freed);
  transition.notice(say`${user} unlocked ${listOf(freed.map(projectLabel))}${consequence}${later}`);
}

/** Corrects the comments and statuses that still offer these projects' plans. */
function reportDiscards(transition: Transition, entries: ProjectState[], user: string): void {
  const planIds = entries.flatMap((entry) => {
    if (entry.current.phase === "planned")
      reportPlanDiscarded(transition, entry.project, entry.current.plan, user);
    return transition.livePlan(entry)?.id ?? [];
  });
  if (planIds.length > 0) transition.report({ kind: "discard-plans", id: transition.newId(), planIds, user });
}

export function unlock(transition: Transition, user: string, only?: Selection): void {
  const { facts } = transition;
  const label = facts.settings.disableUnlockLabel;
  const pull = facts.forge?.status === "found" ? facts.forge.pull : null;
  if (label !== undefined && (!pull || pull.labels.includes(label))) {
    const why = pull ? say`It has the label` : say`The forge could not be asked for the label`;
    transition.notice(say`**Nothing was unlocked.** ${why} ${label}.`);
    return;
  }
  if (only) unlockSelected(transition, user, only);
  else unlockAll(transition, user);
}

function unlockAll(transition: Transition, user: string): void {
  const { state } = transition;
  stopCommands(transition, say`${user} unlocked the pull request`);
  if (state.projects.length > 0 || state.commands.length > 0) state.planError = "Plans discarded by unlock.";
  reportDiscards(transition, state.projects, user);
  state.projects = [];
  transition.audit(user, "unlock");
  const applying = allTasks(state)
    .filter(({ kind, status }) => changesState(kind) && status === "running")
    .map(({ project }) => projectLabel(project));
  const kept = applying.length > 0 ? say` The lock on ${listOf(applying)} is kept until its apply ends.` : [];
  transition.notice(
    say`This pull request's plans are discarded and its locks are freed.${kept} Comment ${comment("plan")} to start again.`,
  );
}
