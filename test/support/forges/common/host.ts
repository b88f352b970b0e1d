import { once } from "node:events";
import { mkdtemp, rm } from "node:fs/promises";
import { createServer } from "node:http";
import { createServer as createTlsServer } from "node:https";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { listenOnLoopback } from "../../../../scripts/lib/ports.ts";

/** A server on loopback that has no routes yet, and a folder for its repositories. */
export async function startHost(name: string, tls?: { cert: string; key: string }) {
  const server = tls ? createTlsServer(tls) : createServer();
  const origin = `${tls ? "https" : "http"}://127.0.0.1:${await listenOnLoopback(server)}`;
  const dir = await mkdtemp(join(tmpdir(), `landfall-${name}-`));
  async function stop() {
    const closed = once(server.close(), "close");
    server.closeAllConnections();
    await closed;
    await rm(dir, { recursive: true, force: true, maxRetries: 5 });
  }
  return { server, origin, dir, stop };
}
