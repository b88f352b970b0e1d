import { once } from "node:events";
import { type AddressInfo, createServer, type Socket } from "node:net";
import { createInterface } from "node:readline";

const MAX_CONNECTIONS = 1_000;
const MAX_RECEIVED_BYTES = 4 * 1024;

/** A short exchange with a local program. */
export interface LineConnection {
  send(text: string): void;
  /** Null once the program has gone, or has sent too much. */
  nextLine(): Promise<string | null>;
}

/**
 * Listens on loopback, which bash can reach without starting a process, until `until` aborts. Returns the port.
 * Any local program can connect. A connection is closed when `serve` ends, and that must not reject.
 */
export async function serveLines(
  serve: (connection: LineConnection) => Promise<void>,
  until: AbortSignal,
): Promise<number> {
  const sockets = new Set<Socket>();
  const server = createServer({ noDelay: true }, async (socket) => {
    const reader = createInterface(socket).on("error", () => undefined);
    const lines = reader[Symbol.asyncIterator]();
    sockets.add(socket);
    socket.on("error", () => undefined);
    socket.on("data", () => socket.bytesRead > MAX_RECEIVED_BYTES && socket.destroy());
    socket.on("close", () => {
      sockets.delete(socket);
      reader.close();
    });
    await serve({
      send: (text) => void socket.write(text),
      nextLine: async () => (await lines.next().catch(() => null))?.value ?? null,
    });
    socket.destroySoon();
  });
  server.maxConnections = MAX_CONNECTIONS;
  await once(server.listen({ port: 0, host: "127.0.0.1", signal: until }), "listening");
  until.addEventListener("abort", () => {
    for (const socket of sockets) socket.destroy();
  });
  return (server.address() as AddressInfo).port;
}
