import { createServer, request } from "node:http";
import { pipeline } from "node:stream";
import { freePort, listenOnLoopback } from "../../scripts/lib/ports.ts";

/** A load balancer that sends each request to the next server, and takes `base` off its path. */
export async function startBalancer(base: string) {
  const port = await freePort();
  let turn = 0;
  const balancer = {
    url: `http://127.0.0.1:${port}${base}`,
    servers: [] as string[],
    /** As a proxy that buffers does. */
    holdsStreams: false,
    streams: [] as { resumesAt: unknown; cut(): void }[],
    stop: () => server.close().closeAllConnections(),
  };
  const server = createServer((incoming, outgoing) => {
    const { method, headers, url = "" } = incoming;
    if (!url.startsWith(base)) return outgoing.writeHead(404).end();
    if (url.includes("/stream")) {
      balancer.streams.push({ resumesAt: headers["last-event-id"], cut: () => outgoing.destroy() });
      if (balancer.holdsStreams) return outgoing;
    }
    const target = balancer.servers[turn++ % balancer.servers.length] + url.slice(base.length);
    const forwarded = request(target, { method, headers }, (reply) =>
      pipeline(reply, outgoing.writeHead(reply.statusCode ?? 502, reply.headers), () => undefined),
    );
    return incoming.pipe(forwarded.on("error", () => outgoing.destroy()));
  });
  await listenOnLoopback(server, port);
  return balancer;
}
