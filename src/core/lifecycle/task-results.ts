import { destroyedBy, isPartialPlan } from "../commands/terraform-args.ts";
import { selector } from "../projects/selection.ts";
import type { TaskOutcome } from "../reports.ts";
import { say } from "../text/message.ts";
import { auditTask } from "./audit.ts";
import {
  type Command,
  isAppliable,
  isOwnedBy,
  mayHaveChangedState,
  type Plan,
  type ProjectPhase,
  type Task,
} from "./state.ts";
import { originOf, runOfTask } from "./task-run.ts";
import type { Transition } from "./transition.ts";

/** Ends a task and, unless something newer has taken its project over, moves the project on. */
export function endTask(transition: Transition, task: Task, result: TaskOutcome): void {
  task.status = "done";
  task.result = result;
  const command = transition.state.commands.find(({ tasks }) => tasks.includes(task));
  if (command) auditTask(transition, command, task, result);
  if (command && task.runId === null) recordUnstarted(transition, command, task, result);
  if (task.runId && result.outcome === "deferred")
    transition.effects.push({ type: "deferred-run", runId: task.runId, on: result.on });
  const entry = transition.entryOf(task.project);
  if (!entry || !isOwnedBy(entry, task)) return;
  entry.current = phaseAfter(transition, task, result);
  if (entry.unlockedBy && isAppliable(entry)) entry.current = { phase: "discarded" };
}

/** A plan that waits for a lock is left out, since it gets a run when its turn comes. */
function recordUnstarted(transition: Transition, command: Command, task: Task, result: TaskOutcome): void {
  if (result.outcome !== "blocked" && result.outcome !== "cancelled" && result.outcome !== "skipped") return;
  const intended = runOfTask(transition, command, task, task.id);
  transition.effects.push({
    type: "unstarted-run",
    intended,
    origin: originOf(task),
    result,
    stop: task.stop,
  });
}

function phaseAfter(transition: Transition, task: Task, result: TaskOutcome): ProjectPhase {
  if (result.outcome === "waiting" || result.outcome === "deferred") return { phase: result.outcome };
  if (task.kind !== "apply") {
    return result.outcome === "planned"
      ? { phase: "planned", plan: planOf(transition, task, result) }
      : { phase: "plan-failed" };
  }
  if (task.isReplanning && result.outcome === "failed") return { phase: "plan-failed" };
  if (!task.plan) return { phase: "deferred" };
  if (result.outcome === "applied") return { phase: "applied", partial: task.plan.partial };
  if (result.outcome === "refused" && result.stale) return { phase: "stale", reason: say`it is out of date` };
  return mayHaveChangedState(task, result)
    ? { phase: "apply-failed" }
    : { phase: "planned", plan: task.plan };
}

/** The plan that the task's run has just made. */
export function planOf(
  transition: Transition,
  task: Task,
  result: TaskOutcome & { outcome: "planned" },
): Plan {
  const { changes, fingerprint, changedOutputs, verdicts, partial, localState, startsEmpty } = result;
  const args = transition.entryOf(task.project)?.args ?? [];
  const destroys = destroyedBy(task.project, args);
  return {
    ...(destroys && { destroys }),
    id: task.runId ?? "",
    startedAt: task.startedAt,
    finishedAt: transition.facts.receivedAt,
    partial: partial ?? isPartialPlan(task.project, args),
    changes,
    fingerprint,
    changedOutputs,
    verdicts,
    localState,
    startsEmpty,
  };
}

/** A plan command will choose no projects, so those that were waiting for its new plans give up their locks. */
export function abandonDiscovery(transition: Transition, command: Command, error: string): void {
  if (command.kind !== "plan" || command.trigger === "close") return;
  if (command.selection.by === "changes") transition.state.planError = error;
  const isSelected = selector(command.selection);
  for (const entry of transition.state.projects) {
    if (entry.current.phase === "stale" && isSelected(entry.project)) {
      entry.current = { phase: "plan-failed" };
    }
  }
}
