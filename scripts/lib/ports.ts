import { randomInt } from "node:crypto";
import { createSocket } from "node:dgram";
import { once } from "node:events";
import { type AddressInfo, createServer, type Server } from "node:net";

/** Below the ports that a system hands out by itself, and above those that `fetch` and browsers refuse. */
const PORTS = { from: 20_000, below: 32_768 };
const TRIES = 100;

/** Binds the server to a loopback port, by default any free one, and returns the port. */
export async function listenOnLoopback(server: Server, port = 0): Promise<number> {
  await once(server.listen(port, "127.0.0.1"), "listening");
  return (server.address() as AddressInfo).port;
}

/**
 * A port that stays free while a program starts or restarts on it. This process holds the UDP port of that number
 * until it ends, by which other callers know to choose another.
 */
export async function freePort(): Promise<number> {
  for (let tries = 1; ; tries++) {
    const port = randomInt(PORTS.from, PORTS.below);
    const claim = createSocket("udp4").unref();
    try {
      await once(claim.bind(port, "127.0.0.1"), "listening");
      const probe = createServer();
      await listenOnLoopback(probe, port);
      await once(probe.close(), "close");
      return port;
    } catch (error) {
      claim.close();
      if (tries === TRIES) throw error;
    }
  }
}
