import { reconcileRun } from "../runs/reconcile.ts";
import { repeat, type Stop, stopAll } from "../system/waiting.ts";
import type { CoordinatorContext } from "./context.ts";

const SWEEP_MS = 250;
const PRUNE_MS = 5_000;
const DAY_MS = 24 * 60 * 60 * 1000;

/** Picks up whatever a crash, an outage or a delay has left pending. Any number of servers may sweep at once. */
export function startSweeper(
  { store, settings, log }: CoordinatorContext,
  isRemoved: (pool: string) => boolean,
): Stop {
  const sweep = async (): Promise<void> => {
    const due = await store.queues.takeDue();
    await Promise.all(
      due.map((item) =>
        ["events", "cancels", "reports", "notifications"].includes(item.queue)
          ? store.queues.enqueue(item)
          : reconcileRun(store, item.id, isRemoved),
      ),
    );
  };
  const onError = (error: unknown): void => log.debug({ err: error }, "A sweep failed");
  return stopAll([
    repeat(SWEEP_MS, sweep, onError),
    repeat(PRUNE_MS, () => store.logs.prune(settings.logBudget * 1024 * 1024), onError),
    repeat(PRUNE_MS, () => store.outages.check(), onError),
    repeat(PRUNE_MS, () => store.planChunks.prune(), onError),
    repeat(PRUNE_MS, () => store.audit.prune(settings.auditRetention * DAY_MS), onError),
    repeat(PRUNE_MS, (stopping) => store.history.refreshSummaries(stopping), onError),
    repeat(PRUNE_MS, (stopping) => store.audit.refreshSummaries(stopping), onError),
  ]);
}
