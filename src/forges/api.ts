import type { IncomingHttpHeaders } from "node:http";
import { z } from "zod";
import { errorMessage } from "../core/user-error.ts";
import type { HttpClient } from "../system/http-client.ts";
import { header } from "./signature.ts";

const TIMEOUT_MS = 30_000;

export class ForgeError extends Error {
  /** Null if no usable answer came. */
  readonly status: number | null;
  readonly retryAfterMs: number;

  constructor(message: string, status: number | null = null, retryAfterMs = 0) {
    super(message);
    this.status = status;
    this.retryAfterMs = retryAfterMs;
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

export interface Reply<T> {
  data: T;
  headers: IncomingHttpHeaders;
  time: number | null;
}

/** A forge's JSON API. */
export class Api {
  readonly #http: HttpClient;
  readonly #root: string;
  readonly #headers: Record<string, string>;

  constructor(http: HttpClient, root: string, headers: Record<string, string>) {
    this.#http = http;
    this.#root = root;
    this.#headers = { accept: "application/json", "content-type": "application/json", ...headers };
  }

  async call<T>(method: string, path: string, schema: z.ZodType<T>, body?: object): Promise<Reply<T>> {
    const label = `${method} ${this.#root}${path}`;
    const { statusCode, headers, text } = await this.#send(method, path, body).catch((error: unknown) => {
      throw new ForgeError(`${label} failed: ${errorMessage(error)}`);
    });
    if (statusCode >= 300) {
      const detail = header(headers, "location") ?? text.replace(/\s+/g, " ").slice(0, 200);
      throw new ForgeError(`${label} answered ${statusCode}: ${detail}`, statusCode, retryAfter(headers));
    }
    const parsed = schema.safeParse(parseJson(text));
    if (!parsed.success) {
      throw new ForgeError(
        `${label} gave an unexpected reply: ${z.prettifyError(parsed.error).replace(/\s+/g, " ")}`,
      );
    }
    return { data: parsed.data, headers, time: Date.parse(header(headers, "date") ?? "") || null };
  }

  async write(method: string, path: string, body: object): Promise<void> {
    await this.call(method, path, z.unknown(), body);
  }

  async #send(
    method: string,
    path: string,
    body?: object,
  ): Promise<{ statusCode: number; headers: IncomingHttpHeaders; text: string }> {
    const response = await this.#http.request(this.#root + path, {
      method,
      headers: this.#headers,
      body: body && JSON.stringify(body),
      signal: AbortSignal.timeout(TIMEOUT_MS),
    });
    return { statusCode: response.statusCode, headers: response.headers, text: await response.body.text() };
  }
}

/** Text that is not JSON is returned as it is, for a schema to refuse. */
export function parseJson(text: string): unknown {
  try {
    return JSON.parse(text);
  } catch {
    return text;
  }
}

function retryAfter(headers: IncomingHttpHeaders): number {
  const value = header(headers, "retry-after") ?? "";
  const ms = /^\d+$/.test(value) ? Number(value) * 1000 : Date.parse(value) - Date.now();
  return Math.max(0, ms || 0);
}
