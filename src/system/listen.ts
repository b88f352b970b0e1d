import { once } from "node:events";
import { readFileSync } from "node:fs";
import { createServer, type RequestListener } from "node:http";
import { createServer as createTlsServer, type Server as TlsServer } from "node:https";
import type { AddressInfo, Socket } from "node:net";
import { createSecureContext } from "node:tls";
import type { Logger } from "pino";
import { errorMessage, UserError } from "../core/user-error.ts";

export interface Listener {
  port: number;
  close(): Promise<void>;
}

export async function listen(
  handler: RequestListener,
  port: number,
  host: string | undefined,
  tls?: Certificate,
): Promise<Listener> {
  const server = tls ? tls.createServer(handler) : createServer(handler);
  // Longer than the idle timeout of common load balancers, which would otherwise reuse a closing connection.
  server.keepAliveTimeout = 65_000;
  // closeAllConnections() would miss sockets that have not finished a handshake.
  const sockets = new Set<Socket>();
  server.on("connection", (socket: Socket) => {
    sockets.add(socket.once("close", () => sockets.delete(socket)));
  });
  await once(server.listen(port, host), "listening");
  return {
    port: (server.address() as AddressInfo).port,
    async close(): Promise<void> {
      const closed = once(server.close(), "close");
      for (const socket of sockets) socket.destroy();
      await closed;
    },
  };
}

const RECHECK_MS = 1_000;

interface KeyPair {
  cert: string;
  key: string;
}

export interface Certificate {
  createServer(handler: RequestListener): TlsServer;
  /** Reads the files again now. */
  renew(): void;
}

/** Checks the certificate and key now. The server reads the files again when they change. */
export function loadKeyPair(files: KeyPair, log: Logger): Certificate {
  let inUse: KeyPair;
  try {
    inUse = readKeyPair(files);
    createSecureContext(inUse);
  } catch (error) {
    throw new UserError(
      `--ssl-cert-file and --ssl-key-file cannot be used (${errorMessage(error)}). Name a PEM certificate and its unencrypted key.`,
    );
  }
  let server: TlsServer | undefined;
  let checkedAt = 0;
  let lastError = "";

  /** A pair that is half written or does not match is ignored. */
  function renew(): void {
    checkedAt = Date.now();
    try {
      const pair = readKeyPair(files);
      if (pair.cert === inUse.cert && pair.key === inUse.key) return;
      createSecureContext(pair);
      server?.setSecureContext(pair);
      inUse = pair;
      lastError = "";
      log.info("Loaded a new TLS certificate");
    } catch (error) {
      const reason = errorMessage(error);
      if (reason !== lastError) log.warn({ reason }, "Keeping the old TLS certificate");
      lastError = reason;
    }
  }

  return {
    renew,
    createServer(handler): TlsServer {
      server = createTlsServer(inUse, handler);
      return server.prependListener("connection", () => {
        if (Date.now() - checkedAt >= RECHECK_MS) renew();
      });
    },
  };
}

function readKeyPair(files: KeyPair): KeyPair {
  const read = (path: string): string => {
    const pem = readFileSync(path, "utf8");
    // Node would take an empty one, and then fail every handshake.
    if (pem === "") throw new Error(`${path} is empty`);
    return pem;
  };
  return { cert: read(files.cert), key: read(files.key) };
}
