import type { RunResult } from "../runs.ts";
import type { Draft } from "./draft.ts";
import { abandonDiscovery, endTask } from "./endings.ts";
import { adoptChoice } from "./plan-command.ts";
import type { Command, Work } from "./state.ts";
import { reportTaskStatus } from "./statuses.ts";

/** Bounds the retries of a plan that takes down every worker that runs it. */
const MAX_ATTEMPTS = 3;

export function recordResult(draft: Draft, runId: string, result: RunResult): void {
  const isThisRun = (work: Work): boolean => work.status === "running" && work.runId === runId;
  for (const command of draft.state.commands) {
    if (command.discovery && isThisRun(command.discovery)) {
      if (shouldRetry(command, command.discovery, result)) command.discovery.status = "queued";
      else endDiscovery(draft, command, command.discovery, result);
    }
    const task = command.tasks.find(isThisRun);
    if (!task || result.outcome === "discovered") continue;
    reportTaskStatus(draft, command, task, result);
    if (shouldRetry(command, task, result)) Object.assign(task, { status: "queued", runId: null });
    else endTask(draft, task, result);
  }
}

/** An apply is never retried: nobody knows how far it got. */
function shouldRetry(command: Command, work: Work, result: RunResult): boolean {
  return (
    command.kind === "plan" && result.outcome === "interrupted" && !work.stop && work.attempts < MAX_ATTEMPTS
  );
}

function endDiscovery(draft: Draft, command: Command, discovery: Work, result: RunResult): void {
  discovery.status = "done";
  if (result.outcome === "discovered") {
    adoptChoice(draft, command, result);
    return;
  }
  command.error = "reason" in result ? result.reason : "The run was cancelled.";
  abandonDiscovery(draft, command, "Plan failed.");
}
