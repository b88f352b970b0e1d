import { Readable } from "node:stream";
import { UserError } from "../core/user-error.ts";
import type { HttpClient, HttpRequest, HttpResponse } from "./http-client.ts";
import { retryAfterMs } from "./retry-after.ts";
import { pause } from "./waiting.ts";

const BUSY_STATUSES = [429, 502, 503, 504];
/** The least that is waited before each further try. */
const WAITS_MS = [500, 1_000, 2_000, 4_000, 8_000];
/** For all of one request's waits. */
const MAX_WAIT_MS = 120_000;

/** A server went on saying that it is busy, or asked for too long a wait. */
export class StillBusy extends UserError {}

type RepeatableRequest = Omit<HttpRequest, "body"> & { body?: string | Buffer };

/**
 * Sends a request again while its server is busy, so it is only for those that change nothing.
 * Each piece of work has its own, because a host that it has given up on is not asked again.
 */
export class RetryingHttp {
  readonly #http: Pick<HttpClient, "request">;
  readonly #givenUp = new Map<string, StillBusy>();

  constructor(http: Pick<HttpClient, "request">) {
    this.#http = http;
  }

  /** An error names only the host, because the rest of a URL can be a credential. */
  async request(url: string, { body, ...options }: RepeatableRequest): Promise<HttpResponse> {
    const { host } = new URL(url);
    let waited = 0;
    for (let tries = 1; !this.#givenUp.has(host); tries++) {
      const reply = await this.#http.request(url, {
        ...options,
        body: Buffer.isBuffer(body) ? Readable.from(body) : body,
      });
      if (!BUSY_STATUSES.includes(reply.statusCode)) return reply;
      await reply.body.dump();
      const asked = retryAfterMs(reply.headers) ?? 0;
      const wait = Math.max(asked, WAITS_MS[tries - 1] ?? Number.POSITIVE_INFINITY);
      waited += wait;
      if (waited > MAX_WAIT_MS) {
        const times = tries > 1 ? ` to ${tries} tries` : "";
        const advice = asked > 0 ? `, and asks for a wait of ${Math.ceil(asked / 1000)} seconds` : "";
        this.#givenUp.set(host, new StillBusy(`${host} answered ${reply.statusCode}${times}${advice}`));
      } else await pause(wait, options.signal);
      options.signal?.throwIfAborted();
    }
    throw this.#givenUp.get(host);
  }
}
