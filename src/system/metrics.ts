import { collectDefaultMetrics, Registry } from "prom-client";

/** One process's metrics. */
export class Metrics {
  readonly registry = new Registry();

  constructor(namespace: string) {
    collectDefaultMetrics({ register: this.registry, prefix: `${namespace}_` });
  }
}
