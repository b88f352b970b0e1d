import { Router } from "express";
import type { Store } from "../store/store.ts";
import type { Metrics } from "../system/metrics.ts";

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

/** Each run is counted by the one server that records its end, also if its worker was lost. */
export function measureRuns(metrics: Metrics, { history }: Store): void {
  const by = ["pool", "kind"];
  const ended = metrics.counter("runs_total", "Runs that have ended", [...by, "outcome"]);
  const wait = metrics.runTimer("queue_wait_seconds", "From a run's creation to its start", by);
  const work = metrics.runTimer("run_duration_seconds", "From a run's start to its end", by);
  history.onEnd(({ pool, kind, state, at, start, endedAt }) => {
    ended.inc({ pool, kind, outcome: state });
    if (!start || endedAt === null) return;
    wait.observe({ pool, kind }, (start.at - at) / 1000);
    work.observe({ pool, kind }, (endedAt - start.at) / 1000);
  });
  metrics.gauge("runs_unfinished", "Queued and running runs, on all servers", ["pool", "state"], async () =>
    (await history.unfinished()).map(({ pool, state }) => [{ pool, state }, 1]),
  );
}
