import { Counter, collectDefaultMetrics, Gauge, Histogram, Registry } from "prom-client";
import { HttpClient, type HttpRequest, type HttpResponse } from "./http-client.ts";
import { withDeadline } from "./waiting.ts";

const CALL_SECONDS = [0.01, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 10, 30];
const RUN_SECONDS = [0.1, 1, 5, 15, 30, 60, 120, 300, 900, 3600];
/** Half of the time that Prometheus gives a scrape by default. */
const READ_MS = 5_000;

export type Labels = Record<string, string>;
type MetricOptions = { name: string; help: string; labelNames: string[]; registers: Registry[] };

/** One process's metrics. A label's values come from the settings or a fixed list, never from a pull request. */
export class Metrics {
  readonly registry = new Registry();
  readonly #prefix: string;

  constructor(namespace: string) {
    this.#prefix = `${namespace}_`;
    collectDefaultMetrics({ register: this.registry, prefix: this.#prefix });
  }

  counter(name: string, help: string, labelNames: string[]): Counter {
    return new Counter(this.#describe(name, help, labelNames));
  }

  callTimer(name: string, help: string, labelNames: string[]): Histogram {
    return new Histogram({ ...this.#describe(name, help, labelNames), buckets: CALL_SECONDS });
  }

  runTimer(name: string, help: string, labelNames: string[]): Histogram {
    return new Histogram({ ...this.#describe(name, help, labelNames), buckets: RUN_SECONDS });
  }

  /**
   * Read at each scrape. Values with the same labels add up. If `read` fails or hangs, the gauge has no value, and
   * the other metrics are still served.
   */
  gauge(name: string, help: string, labelNames: string[], read: () => Promise<[Labels, number][]>): void {
    new Gauge({
      ...this.#describe(name, help, labelNames),
      async collect(): Promise<void> {
        const values = await withDeadline(READ_MS, read()).catch(() => []);
        this.reset();
        // A reset leaves a gauge without labels at 0, which would pass for a reading.
        if (labelNames.length === 0) this.remove();
        for (const [labels, value] of values) this.inc(labels, value);
      },
    });
  }

  #describe(name: string, help: string, labelNames: string[]): MetricOptions {
    return { name: this.#prefix + name, help, labelNames, registers: [this.registry] };
  }
}

/** The client that forges are given, so that every call to one is measured. */
export class ForgeHttpClient extends HttpClient {
  readonly #calls: Histogram;

  constructor({ trust, proxies }: HttpClient, metrics: Metrics) {
    super(trust, proxies);
    const labels = ["host", "method", "status"];
    this.#calls = metrics.callTimer("forge_request_duration_seconds", "Calls to the forges' APIs", labels);
  }

  override async request(url: string, options: HttpRequest = {}): Promise<HttpResponse> {
    const stop = this.#calls.startTimer({ host: new URL(url).host, method: options.method ?? "GET" });
    try {
      const response = await super.request(url, options);
      stop({ status: response.statusCode });
      return response;
    } catch (error) {
      stop({ status: "error" });
      throw error;
    }
  }
}
