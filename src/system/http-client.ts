import type { Readable } from "node:stream";
import { Agent, type Dispatcher, ProxyAgent, request } from "undici";
import { memoize } from "../core/memoize.ts";
import { errorMessage } from "../core/user-error.ts";
import { describeProxy, type Proxies } from "./proxies.ts";
import type { Trust } from "./trust.ts";
import { tunnelAgent } from "./tunnel.ts";

export interface HttpRequest {
  method?: string;
  headers?: Record<string, string>;
  body?: string | Readable;
  signal?: AbortSignal;
}

export type HttpResponse = Dispatcher.ResponseData;

/** All of Landfall's outbound HTTP. It follows no redirect, so a token goes only where it was sent. */
export class HttpClient {
  readonly trust: Trust;
  readonly proxies: Proxies;
  readonly #dispatchers = new Map<URL | null, Dispatcher>();

  constructor(trust: Trust, proxies: Proxies) {
    this.trust = trust;
    this.proxies = proxies;
  }

  async request(url: string, options: HttpRequest = {}): Promise<HttpResponse> {
    const proxy = this.proxies.routeFor(new URL(url));
    const dispatcher = memoize(this.#dispatchers, proxy, () => this.#createDispatcher(proxy));
    try {
      return await request(url, {
        ...options,
        headers: { "user-agent": "landfall", ...options.headers },
        dispatcher,
      });
    } catch (cause) {
      // When every address of a name fails, the error has no message of its own.
      const reason =
        cause instanceof AggregateError ? cause.errors.map(errorMessage).join(", ") : errorMessage(cause);
      throw new Error(proxy ? `${reason} (through ${describeProxy(proxy)})` : reason, { cause });
    }
  }

  async close(): Promise<void> {
    await Promise.all([...this.#dispatchers.values()].map((dispatcher) => dispatcher.destroy()));
  }

  #createDispatcher(proxy: URL | null): Dispatcher {
    const tls = { secureContext: this.trust.secureContext };
    if (!proxy) return new Agent({ connect: tls });
    if (/^https?:$/.test(proxy.protocol)) {
      // Plain HTTP is forwarded, as Go and curl do: many proxies allow CONNECT only to port 443.
      return new ProxyAgent({ uri: proxy.href, requestTls: tls, proxyTls: tls, proxyTunnel: false });
    }
    return tunnelAgent(proxy, this.trust);
  }
}
