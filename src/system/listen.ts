import { once } from "node:events";
import { createServer, type RequestListener } from "node:http";
import { createServer as createTlsServer, type Server as TlsServer } from "node:https";
import type { AddressInfo, Socket } from "node:net";
import type { ServerCertificate } from "./server-certificate.ts";

export interface Listener {
  port: number;
  close(): Promise<void>;
}

export async function listen(
  handler: RequestListener,
  port: number,
  host: string | undefined,
  certificate?: ServerCertificate,
): Promise<Listener> {
  const server = certificate ? withTls(handler, certificate) : createServer(handler);
  // Longer than the idle timeout of common load balancers, which would otherwise reuse a closing connection.
  server.keepAliveTimeout = 65_000;
  // The server's own list lacks those that have not finished a handshake.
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

function withTls(handler: RequestListener, certificate: ServerCertificate): TlsServer {
  const server = createTlsServer(certificate.first, handler);
  return server.prependListener("connection", () => {
    const renewed = certificate.renewed();
    if (renewed) server.setSecureContext(renewed);
  });
}
