import { randomUUID } from "node:crypto";
import type { IncomingMessage, ServerResponse } from "node:http";
import { pipeline } from "node:stream/promises";
import { LRUCache } from "lru-cache";
import { errorMessage } from "../core/user-error.ts";
import type { HttpClient } from "./http-client.ts";
import { listen } from "./listen.ts";

const GREETING = "GET /info/refs?service=git-upload-pack";
const FETCH_REQUESTS = [GREETING, "POST /git-upload-pack"];
const GREETING_TYPE = "application/x-git-upload-pack-advertisement";
/** In this version the greeting lists what the server can do, and no refs. */
const VERSION_2 = /^(001e# service=git-upload-pack\n0000)?000eversion 2\n/;
const GREETINGS_KEPT = { max: 1_000, ttl: 60 * 60 * 1000 };
const REQUEST_HEADERS = ["accept", "content-type", "content-encoding", "content-length", "git-protocol"];

/** What each remote answers first. Answering for it saves a round trip. */
export type Greetings = LRUCache<string, Buffer>;

export function newGreetings(): Greetings {
  return new LRUCache(GREETINGS_KEPT);
}

export interface GitRelay {
  /** Where git should fetch from. */
  url: string;
  /** Why the forge could not be reached or said no, which git itself cannot tell. */
  failure(): string | null;
  close(): Promise<void>;
}

/**
 * Lets git fetch one repository over loopback while this process adds the credentials.
 * Git never holds the token, and its traffic takes the same route as the rest of Landfall's.
 */
export async function openGitRelay(
  http: HttpClient,
  remote: string,
  authorization: string,
  greetings: Greetings,
): Promise<GitRelay> {
  const prefix = `/${randomUUID()}`;
  const closing = new AbortController();
  let failure: string | null = null;

  async function forward(request: IncomingMessage, response: ServerResponse): Promise<void> {
    const path = request.url?.startsWith(prefix) ? request.url.slice(prefix.length) : "";
    if (!FETCH_REQUESTS.includes(`${request.method} ${path}`)) return void response.writeHead(404).end();
    const isGreeting = `${request.method} ${path}` === GREETING;
    const known = isGreeting && greetings.get(remote);
    if (known) return void response.writeHead(200, { "content-type": GREETING_TYPE }).end(known);
    const passed = Object.entries(request.headers).filter(([name]) => REQUEST_HEADERS.includes(name));
    const reply = await http.request(remote + path, {
      method: request.method,
      headers: { ...Object.fromEntries(passed.map(([name, value]) => [name, String(value)])), authorization },
      body: request.method === "POST" ? request : undefined,
      signal: closing.signal,
    });
    if (reply.statusCode !== 200) {
      await reply.body.dump();
      throw new Error(`the forge answered ${reply.statusCode}`);
    }
    response.writeHead(200, { "content-type": String(reply.headers["content-type"]) });
    if (!isGreeting) return pipeline(reply.body, response);
    const greeting = Buffer.from(await reply.body.arrayBuffer());
    if (VERSION_2.test(greeting.toString("latin1", 0, 64))) greetings.set(remote, greeting);
    response.end(greeting);
  }

  const listener = await listen(
    (request, response) => {
      forward(request, response).catch((error: unknown) => {
        failure ??= errorMessage(error);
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
