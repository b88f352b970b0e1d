import { say } from "../message.ts";
import type { TaskOutcome } from "../reports.ts";
import { isSelected } from "../selection.ts";
import { isPartialPlan } from "../terraform-args.ts";
import type { Draft } from "./draft.ts";
import { type Command, isOwnedBy, type ProjectPhase, type ProjectState, type Task } from "./state.ts";

/** Ends a task and, unless something newer has taken its project over, moves the project on. */
export function endTask(draft: Draft, task: Task, result: TaskOutcome): void {
  task.status = "done";
  task.result = result;
  const entry = draft.entryOf(task.project);
  if (entry && isOwnedBy(entry, task)) entry.now = phaseAfter(draft, entry, task, result);
}

function phaseAfter(draft: Draft, entry: ProjectState, task: Task, result: TaskOutcome): ProjectPhase {
  if (task.plan) {
    if (result.outcome === "applied") return { phase: "applied", partial: task.plan.partial };
    if (result.outcome === "refused" && result.stale)
      return { phase: "stale", reason: say`it is out of date` };
    const unclaimed = ["refused", "cancelled", "blocked", "skipped"].includes(result.outcome);
    return unclaimed ? { phase: "planned", plan: task.plan } : { phase: "apply-failed" };
  }
  if (result.outcome === "waiting") return { phase: "waiting" };
  if (result.outcome !== "planned" || task.runId === null) return { phase: "plan-failed" };
  const plan = {
    id: task.runId,
    baseCommit: task.baseCommit,
    finishedAt: draft.facts.receivedAt,
    partial: isPartialPlan(task.project, entry.args),
    changes: result.changes,
  };
  return { phase: "planned", plan };
}

/** A plan command will choose no projects, so those that were waiting for its new plans give up their locks. */
export function abandonDiscovery(draft: Draft, command: Command, setback: string): void {
  if (command.kind !== "plan") return;
  if (command.selection.by === "changes") draft.state.setback = setback;
  for (const entry of draft.state.projects) {
    if (entry.now.phase === "stale" && isSelected(command.selection, entry.project)) {
      entry.now = { phase: "plan-failed" };
    }
  }
}
