import type { Run, RunOrigin } from "../runs.ts";
import { type Command, revisionOfRun, type Task } from "./state.ts";
import type { Transition } from "./transition.ts";

/** The run that carries out a task as it now stands. */
export function runOfTask(transition: Transition, command: Command, task: Task, id: string): Run {
  const entry = transition.entryOf(task.project);
  // A repeated plan is made as the reviewed one was.
  const { args, hookFilesId } = task.isReplanning && entry ? entry : command;
  const { user, verbose, operands = [] } = command;
  const { kind, project, baseCommit, plan } = task;
  const base = {
    id,
    subject: transition.state.subject,
    ...revisionOfRun(command, baseCommit),
    user,
    project,
    baseCommit,
    args,
    hookFilesId,
    verbose,
  };
  if (plan && !task.isReplanning) {
    return {
      ...base,
      kind: "apply",
      planId: plan.id,
      keptAt: plan.keptAt,
      ...(command.trigger === "merge" && { followsMerge: true }),
      ...(plan.localState && { hasLocalState: true }),
    };
  }
  if (kind !== "plan" && kind !== "apply") return { ...base, kind, operands, askedAt: command.startedAt };
  return {
    ...base,
    kind: "plan",
    discoveryId: (kind === "plan" && command.discovery?.runId) || undefined,
    ...(kind === "apply" && { isPartOfApply: true }),
  };
}

export function originOf({ plan, isReplanning, retryOf }: Task): RunOrigin {
  return {
    retryOf,
    ...(plan && !isReplanning && { plan: { changes: plan.changes, partial: plan.partial } }),
  };
}
