import { Router } from "express";
import { DEFAULT_POOL } from "../config/settings/runs.ts";
import type { RunRecord } from "../store/records/history.ts";
import { Measurements } from "../store/records/measurements.ts";
import type { Store } from "../store/store.ts";
import type { Labels, Metrics } from "../system/metrics.ts";
import { withDeadline } from "../system/waiting.ts";

const REDIS_ANSWER_MS = 3_000;

export function metricsRoutes({ registry }: Metrics, otherPath?: string): Router {
  // The other path is compared as text, since a route's pattern gives meaning to characters such as `:`.
  return Router().use(async ({ method, path }, response, next) => {
    if (method !== "GET" || (path !== "/metrics" && path !== otherPath)) next();
    else response.type(registry.contentType).send(await registry.metrics());
  });
}

/** Goes before the route that answers webhooks. */
export function measureWebhooks(metrics: Metrics): Router {
  const timer = metrics.callTimer("webhook_duration_seconds", "Webhooks, by the answer's status", ["status"]);
  return Router().post("/events", (_request, response, next) => {
    const stop = timer.startTimer();
    response.on("finish", () => stop({ status: response.statusCode }));
    next();
  });
}

/** The metrics that a server reads from the store. */
export function measureStore(metrics: Metrics, store: Store): void {
  measureRuns(metrics, store);
  measurePools(metrics, store);
  measureHealth(metrics, store);
}

/** Each run is counted by the one server that records its end, also if its worker was lost. */
function measureRuns(metrics: Metrics, store: Store): void {
  const by = ["pool", "kind"];
  const ended = metrics.counter("runs_total", "Runs that have ended", [...by, "outcome"]);
  const wait = metrics.runTimer("queue_wait_seconds", "From a run's creation to its start", by);
  const work = metrics.runTimer("run_duration_seconds", "From a run's start to its end", by);
  store.history.onEnd(({ pool, kind, state, at, start, endedAt }) => {
    ended.inc({ pool, kind, outcome: state });
    if (!start || endedAt === null) return;
    wait.observe({ pool, kind }, (start.at - at) / 1000);
    work.observe({ pool, kind }, (endedAt - start.at) / 1000);
  });
}

/** The default pool always has values. Another has them while it has unfinished runs. */
function measurePools(metrics: Metrics, store: Store): void {
  const measurements = new Measurements(store);
  // A scrape reads its gauges at the same time, so they share one pass over the runs.
  let reading: Promise<RunRecord[]> | null = null;
  const unfinished = (): Promise<RunRecord[]> => {
    reading ??= store.history.unfinished().finally(() => {
      reading = null;
    });
    return reading;
  };
  metrics.gauge("runs_unfinished", "Queued and running runs, on all servers", ["pool", "state"], async () => [
    [{ pool: DEFAULT_POOL, state: "queued" }, 0],
    [{ pool: DEFAULT_POOL, state: "running" }, 0],
    ...(await unfinished()).map(({ pool, state }): [Labels, number] => [{ pool, state }, 1]),
  ]);
  metrics.gauge("pool_has_worker", "1 if a worker of the pool is alive", ["pool"], async () => {
    const pools = new Set([DEFAULT_POOL, ...(await unfinished()).map(({ pool }) => pool)]);
    return Promise.all(
      [...pools].map(async (pool) => [{ pool }, Number(await measurements.hasWorker(pool))]),
    );
  });
}

/** Redis, rescued states and deliveries. Every server gives the same values. */
function measureHealth(metrics: Metrics, store: Store): void {
  const measurements = new Measurements(store);
  const gauge = (name: string, help: string, read: () => Promise<number>): void =>
    metrics.gauge(name, help, [], async () => [[{}, await read()]]);
  gauge("redis_up", "1 if Redis answers this server", () =>
    withDeadline(REDIS_ANSWER_MS, store.now()).then(
      () => 1,
      () => 0,
    ),
  );
  gauge(
    "redis_memory_used_bytes",
    "What counts against Redis's maxmemory",
    async () => (await measurements.memory()).used,
  );
  gauge("redis_memory_max_bytes", "Redis's maxmemory, or 0", async () => (await measurements.memory()).max);
  gauge(
    "rescued_states",
    "Rescued states that are neither pushed nor dismissed",
    async () => (await store.rescuedStates.list()).filter(({ dismissed }) => !dismissed).length,
  );
  metrics.gauge("oldest_undelivered_seconds", "The longest wait for delivery, or 0", ["queue"], () =>
    Promise.all(
      (["reports", "notifications"] as const).map(async (queue) => [
        { queue },
        (await measurements.undeliveredForMs(queue)) / 1000,
      ]),
    ),
  );
}
