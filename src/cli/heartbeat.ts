import { randomUUID } from "node:crypto";
import { hostname } from "node:os";
import type { Settings } from "../config/settings.ts";
import type { PoolStore } from "../store/pool-store.ts";
import { HEARTBEAT_MS } from "../store/workers.ts";
import type { Logger } from "../system/logger.ts";
import type { Metrics } from "../system/metrics.ts";
import { repeat } from "../system/waiting.ts";
import type { Worker } from "../worker/worker.ts";
import { version } from "./version.ts";

interface Process {
  settings: Settings;
  metrics: Metrics;
  log: Logger;
}

/** Tells the dashboard and the metrics of this process's worker, until the returned function is called. */
export function startHeartbeat(
  { settings: { pool, workers: slots }, metrics, log }: Process,
  store: PoolStore,
  { runsInProgress, slotsInUse }: Worker,
): () => Promise<void> {
  metrics.gauge("worker_slots", "Runs that this worker takes at once", ["pool"], async () => [
    [{ pool }, slots],
  ]);
  metrics.gauge("worker_runs", "Runs in this worker's hands", ["pool"], async () => [
    [{ pool }, runsInProgress()],
  ]);
  const worker = { id: randomUUID(), name: hostname(), pool, version: version(), slots, running: 0 };
  const beat = (): Promise<void> => store.beat({ ...worker, running: slotsInUse() });
  const onError = (error: unknown): void => log.debug({ err: error }, "A heartbeat failed");
  void beat().catch(onError);
  const stop = repeat(HEARTBEAT_MS, beat, onError);
  return async () => {
    await stop();
    await store.leave(worker).catch(onError);
  };
}
