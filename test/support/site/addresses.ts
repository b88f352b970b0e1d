import { once } from "node:events";
import { connect, createServer } from "node:net";
import { serve } from "./serve.ts";

/**
 * Stands for a host that is not this one. Connecting to it leads to loopback, with no DNS query, but neither
 * Go nor Landfall counts it as loopback, so they send it to the proxy unless `NO_PROXY` lists it.
 */
export const OUTSIDE_HOST = "0.0.0.0";

/** A loopback port that refuses connections. It is our end of a connection, so no other server is given it. */
export async function holdClosedPort() {
  const peer = await serve(createServer());
  const holder = connect(peer.port, "127.0.0.1");
  await once(holder, "connect");
  return {
    port: Number(holder.localPort),
    async stop() {
      await peer.stop();
      holder.destroy();
    },
  };
}
