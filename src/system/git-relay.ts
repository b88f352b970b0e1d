import { randomUUID } from "node:crypto";
import type { IncomingMessage, ServerResponse } from "node:http";
import { buffer } from "node:stream/consumers";
import { pipeline } from "node:stream/promises";
import type { HttpClient } from "./http-client.ts";
import { listen } from "./listen.ts";
import { RetryingHttp } from "./retrying-http.ts";

const FETCH_REQUESTS = ["GET /info/refs?service=git-upload-pack", "POST /git-upload-pack"];
const REQUEST_HEADERS = [
  "accept",
  "content-type",
  "content-encoding",
  "content-length",
  "git-protocol",
  "user-agent",
];

export interface GitRelay {
  /** Where git should fetch from. */
  url: string;
  /** Why the forge could not be reached or said no, which git itself cannot tell. Null if it did neither. */
  failure(): unknown;
  close(): Promise<void>;
}

/**
 * Lets git fetch one repository over loopback while this process adds the credentials.
 * Git never holds the token, and its traffic takes the same route as the rest of Landfall's.
 * Git's requests only read, and each stands alone, so one that finds the forge busy is sent again.
 */
export async function openGitRelay(
  http: Pick<HttpClient, "request">,
  remote: string,
  authorization: string,
  stopping?: AbortSignal,
): Promise<GitRelay> {
  const prefix = `/${randomUUID()}`;
  const closing = new AbortController();
  // A git that is stopped leaves its helper process behind, which ends only once it has an answer.
  const signal = AbortSignal.any([closing.signal, ...(stopping ? [stopping] : [])]);
  const retrying = new RetryingHttp(http);
  let failure: unknown = null;

  async function forward(request: IncomingMessage, response: ServerResponse): Promise<void> {
    const path = request.url?.startsWith(prefix) ? request.url.slice(prefix.length) : "";
    if (!FETCH_REQUESTS.includes(`${request.method} ${path}`)) return void response.writeHead(404).end();
    const passed = Object.entries(request.headers).filter(([name]) => REQUEST_HEADERS.includes(name));
    const reply = await retrying.request(remote + path, {
      method: request.method,
      headers: { ...Object.fromEntries(passed.map(([name, value]) => [name, String(value)])), authorization },
      body: request.method === "POST" ? await buffer(request) : undefined,
      signal,
    });
    if (reply.statusCode !== 200) {
      await reply.body.dump();
      throw new Error(`the forge answered ${reply.statusCode}`);
    }
    response.writeHead(200, { "content-type": String(reply.headers["content-type"]) });
    await pipeline(reply.body, response);
  }

  const listener = await listen(
    (request, response) => {
      forward(request, response).catch((error: unknown) => {
        failure ??= error;
        if (response.headersSent) response.destroy();
        else response.writeHead(502).end();
      });
    },
    0,
    "127.0.0.1",
  );
  return {
    url: `http://127.0.0.1:${listener.port}${prefix}`,
    failure: () => failure,
    close: () => {
      closing.abort();
      return listener.close();
    },
  };
}
