import { EventEmitter, once } from "node:events";
import { STATUS_CODES } from "node:http";
import type { RequestHandler, Response } from "express";

export interface SeenRequest {
  method: string;
  /** With the context path, without the query. */
  path: string;
}

export interface LoggedRequest extends SeenRequest {
  status: number;
}

export interface Fault {
  status: number;
  headers?: Record<string, string>;
  body?: object;
  /** Carries the request out first, as when a proxy gives up on a reply. */
  afterEffect?: boolean;
}

export type Interceptor = (request: SeenRequest) => Fault | undefined;

/** Logs every request, REST and git alike, and fails those that a test picks. */
export class Traffic {
  readonly requests: LoggedRequest[] = [];
  readonly #events = new EventEmitter();
  readonly #interceptors = new Set<Interceptor>();

  #held: { matches(path: string): boolean; requests: (() => void)[] } | null = null;

  /** Resolves once another request has been answered. */
  async nextAnswer(signal: AbortSignal): Promise<void> {
    await once(this.#events, "answered", { signal });
  }

  intercept(interceptor: Interceptor): () => void {
    this.#interceptors.add(interceptor);
    return () => void this.#interceptors.delete(interceptor);
  }

  /** Leaves requests unanswered until `resume`. By default they are the API's, and git goes on working. */
  hang(matches = (path: string) => !isGit(path)): { count(): number; resume(): void } {
    const held: (() => void)[] = [];
    this.#held = { matches, requests: held };
    const resume = () => {
      this.#held = null;
      for (const next of held.splice(0)) next();
    };
    return { count: () => held.length, resume };
  }

  readonly middleware: RequestHandler = ({ method, path }, response, next) => {
    if (this.#held?.matches(path)) return void this.#held.requests.push(next);
    response.once("finish", () => {
      this.requests.push({ method, path, status: response.statusCode });
      this.#events.emit("answered");
    });
    const fault = this.#faultFor({ method, path });
    if (!fault) return next();
    if (!fault.afterEffect) return sendFault(response, fault);

    // Every handler writes its whole reply with one call to `end`.
    const { end } = response;
    response.end = () => {
      response.end = end;
      sendFault(response, fault);
      return response;
    };
    next();
  };

  #faultFor(request: SeenRequest): Fault | undefined {
    for (const interceptor of this.#interceptors) {
      const fault = interceptor(request);
      if (fault) return fault;
    }
    return undefined;
  }
}

export function isGit(path: string): boolean {
  return /\/(info\/refs|git-upload-pack)$/.test(path);
}

function sendFault(response: Response, { status, headers = {}, body }: Fault): void {
  response
    .status(status)
    .type("json")
    .set(headers)
    .json(body ?? { errors: [{ message: STATUS_CODES[status] }] });
}
