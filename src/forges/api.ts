import type { IncomingHttpHeaders } from "node:http";
import { z } from "zod";
import { shortCommit } from "../core/pull.ts";
import { errorMessage } from "../core/user-error.ts";
import type { HttpClient } from "../system/http-client.ts";
import { retryAfterMs } from "../system/retry-after.ts";
import { header } from "./fields.ts";

const TIMEOUT_MS = 30_000;
export const MAX_PAGES = 100;
const MAX_REDIRECTS = 3;
/** These ask for the same method again. */
const WRITE_REDIRECTS = [307, 308];
const READ_REDIRECTS = [301, 302, 303, ...WRITE_REDIRECTS];
export const DEFAULT_WAIT_MS = 60_000;
const MAX_WAIT_MS = 60 * 60_000;

/** The error type of a rate limit that neither the status nor the headers show. */
export const RATE_LIMITED = "RATE_LIMITED";
/** The error type of a lack of permission, on a forge that answers that with 401 as it does a bad token. */
export const NOT_PERMITTED = "NOT_PERMITTED";

export class ForgeError extends Error {
  /** Null if no usable answer came. */
  readonly status: number | null;
  readonly retryAfterMs: number;
  /** Tells apart the causes for which a forge gives the same status. */
  readonly errorType: string | undefined;

  constructor(message: string, status: number | null = null, retryAfterMs = 0, errorType?: string) {
    super(message);
    this.status = status;
    this.retryAfterMs = retryAfterMs;
    this.errorType = errorType;
  }

  /** Whether any other call would fail as well. */
  get isOutage(): boolean {
    return this.status === null || [401, 429, 502, 503, 504].includes(this.status);
  }

  /** Whether the same call may succeed later. 401 is among these, because tokens get renewed. */
  get isTransient(): boolean {
    return this.status === null || this.status >= 500 || [401, 408, 409, 429].includes(this.status);
  }
}

/** A push came between reading the head and merging, on a forge whose merge takes no expected commit. */
export class MergedOtherHead extends ForgeError {
  constructor(merged: string, ordered: string) {
    super(
      `A push arrived during the merge: the forge merged ${shortCommit(merged)}, not ${shortCommit(ordered)}`,
      412,
    );
  }
}

export function isRefusal(error: unknown, status: number | number[]): error is ForgeError {
  return error instanceof ForgeError && [status].flat().some((one) => one === error.status);
}

/** For `catch`: turns these statuses into null, and rethrows any other error. */
export function nullOn(status: number | number[]): (error: unknown) => null {
  return (error) => {
    if (isRefusal(error, status)) return null;
    throw error;
  };
}

export interface Reply<T> {
  data: T;
  headers: IncomingHttpHeaders;
  time: number | null;
}

type Headers = Record<string, string>;

/** Reads the error type from a refusal. */
type ErrorTypeOf = (body: unknown, headers: IncomingHttpHeaders) => string | undefined;

interface RawReply {
  statusCode: number;
  headers: IncomingHttpHeaders;
  text: string;
}

/** A forge's JSON API, under one identity. Once it is told to wait, it sends nothing until the time is up. */
export class Api {
  readonly #http: HttpClient;
  readonly #root: string;
  readonly #headers: Headers | (() => Promise<Headers>);
  readonly #errorTypeOf: ErrorTypeOf | undefined;
  #pausedUntil = 0;

  /** Give `headers` as a function where the token changes. */
  constructor(
    http: HttpClient,
    root: string,
    headers: Headers | (() => Promise<Headers>),
    errorTypeOf?: ErrorTypeOf,
  ) {
    this.#http = http;
    this.#root = root;
    this.#headers = headers;
    this.#errorTypeOf = errorTypeOf;
  }

  /** `path` may also be a whole URL that the forge gave, if it is on the same host. */
  async call<T>(method: string, path: string, schema: z.ZodType<T>, body?: object): Promise<Reply<T>> {
    const url = path.startsWith("/") ? this.#root + path : path;
    const label = `${method} ${url}`;
    const wait = this.#pausedUntil - Date.now();
    if (wait > 0)
      throw new ForgeError(`${label} was not sent: the forge's rate limit has been reached`, 429, wait);
    const reply = await this.#send(method, url, body).catch((error: unknown) => {
      throw error instanceof ForgeError ? error : new ForgeError(`${label} failed: ${errorMessage(error)}`);
    });
    if (reply.statusCode >= 300) throw this.#refusal(label, reply);
    return {
      data: parseReply(label, schema, parseJson(reply.text)),
      headers: reply.headers,
      time: Date.parse(header(reply.headers, "date") ?? "") || null,
    };
  }

  async get<T>(path: string, schema: z.ZodType<T>): Promise<T> {
    return (await this.call("GET", path, schema)).data;
  }

  /** Null if the forge answers 404. */
  find<T>(path: string, schema: z.ZodType<T>): Promise<T | null> {
    return this.get(path, schema).catch(nullOn(404));
  }

  async write(method: string, path: string, body?: object): Promise<void> {
    await this.call(method, path, z.unknown(), body);
  }

  /** Every page of a list. `next` gives the path or URL after a page. Too many pages is an error. */
  async pages<T>(
    first: string,
    schema: z.ZodType<T>,
    next: (page: Reply<T>) => string | null | undefined,
  ): Promise<T[]> {
    const pages: T[] = [];
    for (let path: string | null | undefined = first; path; ) {
      if (pages.length === MAX_PAGES) throw new ForgeError(`${first} has more than ${MAX_PAGES} pages`, 413);
      const page: Reply<T> = await this.call("GET", path, schema);
      pages.push(page.data);
      path = next(page);
    }
    return pages;
  }

  /** Follows redirects, but never to another host, which would be sent the token. */
  async #send(method: string, url: string, body?: object, redirects = 0): Promise<RawReply> {
    if (new URL(url).origin !== new URL(this.#root).origin) {
      throw new ForgeError(
        `The forge pointed to ${url}, which is not under ${this.#root}. Check the base URL`,
        421,
      );
    }
    const own = typeof this.#headers === "function" ? await this.#headers() : this.#headers;
    const response = await this.#http.request(url, {
      method,
      headers: { accept: "application/json", "content-type": "application/json", ...own },
      body: body && JSON.stringify(body),
      signal: AbortSignal.timeout(TIMEOUT_MS),
    });
    const reply = {
      statusCode: response.statusCode,
      headers: response.headers,
      text: await response.body.text(),
    };
    const location = header(reply.headers, "location");
    if (!location || redirects === MAX_REDIRECTS || !READ_REDIRECTS.includes(reply.statusCode)) return reply;
    const next = new URL(location, url).href;
    // Gitea answers 301 for a renamed repository. Outside the API, a sign-in page's 200 would pass for the write's.
    const hasMoved = reply.statusCode === 301 && next.startsWith(`${this.#root}/`);
    const follows = method === "GET" || hasMoved || WRITE_REDIRECTS.includes(reply.statusCode);
    return follows ? this.#send(method, next, body, redirects + 1) : reply;
  }

  #refusal(label: string, reply: RawReply): ForgeError {
    const { statusCode, headers, text } = reply;
    const message = `${label} answered ${statusCode}: ${header(headers, "location") ?? text.replace(/\s+/g, " ").slice(0, 300)}`;
    const errorType = this.#errorTypeOf?.(parseJson(text), headers);
    if (statusCode === 401 && errorType === NOT_PERMITTED)
      return new ForgeError(`Landfall's account or token lacks permission: ${message}`, 403, 0, errorType);
    const wait = rateLimitWait(reply, errorType);
    if (wait === null) return new ForgeError(message, statusCode, 0, errorType);
    this.#pausedUntil = Date.now() + wait;
    return new ForgeError(message, 429, wait);
  }
}

export function parseReply<T>(label: string, schema: z.ZodType<T>, data: unknown): T {
  const parsed = schema.safeParse(data);
  if (parsed.success) return parsed.data;
  const problem = z.prettifyError(parsed.error).replace(/\s+/g, " ");
  throw new ForgeError(`${label} gave an unexpected reply: ${problem}`);
}

/** Text that is not JSON is returned as it is, for a schema to refuse. */
function parseJson(text: string): unknown {
  try {
    return JSON.parse(text);
  } catch {
    return text;
  }
}

/** The `next` of a Link header. */
export function nextLink({ headers }: Reply<unknown>): string | undefined {
  return /<([^>]+)>;\s*rel="next"/.exec(header(headers, "link") ?? "")?.[1];
}

/** How long to wait if this is a rate limit, which some forges signal with 403; otherwise null. */
function rateLimitWait({ statusCode, headers }: RawReply, errorType: string | undefined): number | null {
  const isLimit =
    statusCode === 429 || (statusCode === 403 && (isExhausted(headers) || errorType === RATE_LIMITED));
  const asksToWait = [403, 503].includes(statusCode) && retryAfterMs(headers) !== null;
  return isLimit || asksToWait ? requestedWaitMs(headers) : null;
}

function isExhausted(headers: IncomingHttpHeaders): boolean {
  return header(headers, "x-ratelimit-remaining") === "0";
}

/** From Retry-After, or else from the time at which the rate limit is reset. */
export function requestedWaitMs(headers: IncomingHttpHeaders): number {
  const now = Date.parse(header(headers, "date") ?? "") || Date.now();
  const untilReset = isExhausted(headers)
    ? Number(header(headers, "x-ratelimit-reset")) * 1000 - now
    : Number.NaN;
  const wait = retryAfterMs(headers) ?? untilReset;
  return Number.isNaN(wait) ? DEFAULT_WAIT_MS : Math.min(Math.max(wait, 0), MAX_WAIT_MS);
}
