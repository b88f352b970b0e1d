import { isPartialPlan } from "../commands/terraform-args.ts";
import { nameOf, projectLabel } from "../projects/project.ts";
import { type CommandAnswer, type Row, succeeded } from "../reports.ts";
import { heldFor } from "../rescued-states.ts";
import { listOf, type Message, say } from "../text/message.ts";
import { deletionNotes } from "./deletions.ts";
import { impactNotes } from "./impact-notes.ts";
import { stagesOf } from "./ordering.ts";
import { policyStatuses } from "./policies.ts";
import { type Command, commitOf, isDone, isUpToDate, type SubjectState, type Task } from "./state.ts";
import type { StateView } from "./state-view.ts";
import type { Transition } from "./transition.ts";

/** Reports every command that has moved on since `before`, and forgets those that have ended. */
export function answerCommands(transition: Transition, before: SubjectState): void {
  const earlier = new Map(before.commands.map((command) => [command.id, command]));
  for (const command of transition.state.commands) {
    const { id, startedAt, tasks, error } = command;
    if (!hasMovedOn(command, earlier.get(id))) continue;
    const allSilenced =
      tasks.length > 0 && error === null && tasks.every((task) => isSilenced(transition, task));
    if (allSilenced || !hasSomethingToSay(transition, command)) continue;
    if (isDone(command)) transition.postComment(commentOn(transition, command), id);
    else transition.report({ kind: "progress", id, startedAt });
  }
  transition.state.commands = transition.state.commands.filter((command) => !isDone(command));
}

function hasMovedOn({ discovery, tasks }: Command, before: Command | undefined): boolean {
  if (!before || discovery?.status !== before.discovery?.status || tasks.length !== before.tasks.length)
    return true;
  return tasks.some(
    ({ status, runId }, index) =>
      status !== before.tasks[index]?.status || runId !== before.tasks[index].runId,
  );
}

/** What a command's comment says, as the command stands. */
export function commentOn(view: StateView, command: Command): CommandAnswer {
  return toAnswer(
    view,
    command,
    command.tasks.filter((task) => !isSilenced(view, task)),
  );
}

/** Trouble is never silenced. */
function isSilenced({ facts }: StateView, { project, kind, result }: Task): boolean {
  if (heldFor(facts.rescuedStates, project)) return false;
  if (result?.outcome === "planned" && result.verdicts?.some((one) => one.result !== "passed")) return false;
  return (project.silenced ?? []).some((stage) => stage === kind) && (result === null || succeeded(result));
}

/** A push that touches no project, or is overtaken before its projects are known, gets no comment. */
function hasSomethingToSay({ facts }: Transition, command: Command): boolean {
  if (command.tasks.length > 0 || command.error !== null) return true;
  if (command.trigger === "comment" && !facts.settings.silenceNoProjects) return true;
  return isDone(command) && !command.discovery?.stop && command.notes.length > 0;
}

export function toAnswer(view: StateView, command: Command, tasks: Task[] = command.tasks): CommandAnswer {
  const done = isDone(command);
  const stages = stagesOf(tasks.map(({ project }) => project));
  return {
    type: command.kind,
    head: commitOf(command, command.baseCommit ?? command.tasks[0]?.baseCommit),
    startedAt: command.startedAt,
    done,
    whole: command.kind === "plan" && command.selection.by === "changes" && !command.discovery?.stop,
    notes: [
      ...deletionNotes(view, command),
      ...command.notes,
      ...(command.trigger === "api" || command.trigger === "drift" ? [] : impactNotes(view, command, tasks)),
      ...mergeNotes(view, command, tasks),
      ...(done && command.kind === "apply" ? stillToApply(view.state) : []),
    ],
    error: command.error,
    rows: tasks.map((task, index) => toRow(view, command, task, stages[index] ?? 1)),
  };
}

function toRow(view: StateView, command: Command, task: Task, stage: number): Row {
  const current = view.entryOf(task.project)?.current;
  const plan =
    task.plan ?? (current?.phase === "planned" && current.plan.id === task.runId ? current.plan : null);
  const policies = plan ? policyStatuses(view, task.project, plan) : [];
  const rescued = heldFor(view.facts.rescuedStates, task.project);
  return {
    ...(rescued && { rescued }),
    ...(policies.length > 0 && { policies }),
    ...(task.keptFrom !== undefined && { isKept: true }),
    ...(task.isReplanning && { isReplanning: true }),
    project: nameOf(task.project),
    stage,
    runId: task.runId,
    result: task.result,
    stopped: task.stop?.reason ?? null,
    changes: task.result?.outcome === "planned" ? task.result.changes : (task.plan?.changes ?? null),
    partial:
      task.plan?.partial ??
      (task.result?.outcome === "planned" ? task.result.partial : undefined) ??
      (task.kind === "plan" && isPartialPlan(task.project, command.args)),
    ...(task.project.deletion && { destroys: true }),
    appliable: !rescued && current?.phase === "planned" && current.plan.id === (task.plan?.id ?? task.runId),
  };
}

function mergeNotes({ appliesOnMerge }: StateView, { revision }: Command, tasks: Task[]): Message[] {
  const isToBeMerged = appliesOnMerge && !revision.merged;
  const hasChanges = tasks.some(
    ({ result, project }) =>
      result?.outcome === "planned" && !result.partial && result.changes?.any && !project.deletion,
  );
  return isToBeMerged && hasChanges
    ? [say`Merging applies these changes, if the merged commit has just the same ones.`]
    : [];
}

function stillToApply(state: SubjectState): Message[] {
  const labels = state.projects
    .filter((entry) => !isUpToDate(entry) && !entry.project.deletion)
    .map(({ project }) => projectLabel(project));
  return labels.length === 0 ? [] : [say`Not yet applied in full: ${listOf(labels)}.`];
}
