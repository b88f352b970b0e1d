import type { RunResult } from "../core/runs.ts";
import { errorMessage, UserError } from "../core/user-error.ts";
import { ShellFailed } from "../system/programs.ts";
import { StalePlan } from "./apply.ts";
import { CommandFailed } from "./commands.ts";
import type { StopCause } from "./stopper.ts";

/** How far a run had got, which decides what its failure means. Only a change of state leaves "planning". */
export type Progress = "planning" | "preparing" | "applying";

type Cause = StopCause | "damage";

const STOP_REASONS: Record<Cause, string> = {
  damage: "Its worker's copy of the repository was damaged, and will be fetched afresh.",
  cancel: "It was cancelled.",
  shutdown: "Its worker was shut down.",
  timeout: "It ran for longer than --run-timeout allows.",
  "full-disk":
    "Its worker's disk is full, down to the --min-free-disk that is kept free. Make room in --data-dir.",
  "cut-off": "Its worker lost touch with Redis.",
};

export function resultOfFailure(error: unknown, cause: Cause | null, progress: Progress): RunResult {
  const reason = cause ? STOP_REASONS[cause] : errorMessage(error);
  if (progress === "applying") {
    const cutShort = cause !== null || (error instanceof CommandFailed && error.wasKilled);
    return { outcome: cutShort ? "interrupted" : "failed", reason };
  }
  if (cause === "cancel") return { outcome: "cancelled" };
  if (progress === "preparing") return { outcome: "refused", reason, stale: error instanceof StalePlan };
  if (cause === null && error instanceof CommandFailed && !error.title.endsWith(" init"))
    return { outcome: "failed", reason, afterInit: true };
  // An interrupted plan is tried again, which would not help one that is too slow or too large.
  return {
    outcome: cause === null || cause === "timeout" || cause === "full-disk" ? "failed" : "interrupted",
    reason,
  };
}

/** What belongs in the worker's log but not on a pull request. */
export function detailsForOperator(error: unknown): string | null {
  if (!(error instanceof UserError))
    return error instanceof Error ? (error.stack ?? error.message) : String(error);
  return error.cause instanceof ShellFailed ? `${error.message} ${error.cause.stderr.slice(-2000)}` : null;
}
