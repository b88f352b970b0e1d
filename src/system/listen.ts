import { once } from "node:events";
import { createServer, type RequestListener } from "node:http";
import type { AddressInfo } from "node:net";

export interface Listener {
  port: number;
  close(): Promise<void>;
}

export async function listen(
  handler: RequestListener,
  port: number,
  host: string | undefined,
): Promise<Listener> {
  const server = createServer(handler);
  // Longer than the idle timeout of common load balancers, which would otherwise reuse a closing connection.
  server.keepAliveTimeout = 65_000;
  await once(server.listen(port, host), "listening");
  return {
    port: (server.address() as AddressInfo).port,
    async close(): Promise<void> {
      const closed = once(server.close(), "close");
      server.closeAllConnections();
      await closed;
    },
  };
}
