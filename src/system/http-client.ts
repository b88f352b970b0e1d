import type { Readable } from "node:stream";
import { Agent, type Dispatcher, request } from "undici";

export interface HttpRequest {
  method?: string;
  headers?: Record<string, string>;
  body?: string | Readable;
  signal?: AbortSignal;
}

export type HttpResponse = Dispatcher.ResponseData;

/** All of Landfall's outbound HTTP. It follows no redirect, so a token goes only where it was sent. */
export class HttpClient {
  readonly #dispatcher = new Agent();

  request(url: string, options: HttpRequest = {}): Promise<HttpResponse> {
    const headers = { "user-agent": "landfall", ...options.headers };
    return request(url, { ...options, headers, dispatcher: this.#dispatcher });
  }

  close(): Promise<void> {
    return this.#dispatcher.destroy();
  }
}
