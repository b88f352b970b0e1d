import { X509Certificate } from "node:crypto";
import { EventEmitter, once } from "node:events";
import type { ClientRequest } from "node:http";
import { isIP, Socket } from "node:net";
import { type ConnectionOptions, connect, TLSSocket } from "node:tls";
import type { ProxyAgent } from "proxy-agent";
import { Agent } from "undici";
import type { Trust } from "./trust.ts";
import { withDeadline } from "./waiting.ts";

const CONNECT_MS = 15_000;

type Hop = Pick<ProxyAgent, "connect">;

/** Sends requests through any kind of proxy. undici cannot speak SOCKS in full, nor read a PAC file. */
export function tunnelAgent(proxy: URL, trust: Trust, tls?: ConnectionOptions): Agent {
  const openSocket = createTunnel(proxy, trust);
  return new Agent({
    connect: ({ protocol, host }, done) => {
      openSocket(new URL(`${protocol}//${host}`), tls).then(
        (socket) => done(null, socket),
        (error: Error) => done(error, null),
      );
    },
  });
}

function createTunnel(proxy: URL, trust: Trust): (target: URL, tls?: ConnectionOptions) => Promise<Socket> {
  let agent: Promise<ProxyAgent> | undefined;
  return async (target, tls) => {
    // Loaded late, because few installations need it and it is large.
    agent ??= import("proxy-agent").then(
      ({ ProxyAgent }) => new ProxyAgent({ getProxyForUrl: () => proxy.href, ca: trust.pem }),
    );
    return withDeadline(
      CONNECT_MS,
      connectThrough(await agent, target, { ...endpoint(target, trust), ...tls }),
    );
  };
}

/** Relies on agent-base's internals: `connect` gives a socket, or the next agent to ask. The version is pinned. */
async function connectThrough(first: Hop, target: URL, tls: ConnectionOptions): Promise<Socket> {
  const secureEndpoint = target.protocol === "https:";
  // Claiming a WebSocket makes an HTTP proxy tunnel plain HTTP too, rather than rewrite a request we do not have.
  const headers: Record<string, string> = { host: target.host, upgrade: "websocket" };
  const request = Object.assign(new EventEmitter(), {
    path: "/",
    getHeader: (name: string) => headers[name],
    destroy: () => undefined,
  });
  let refusal: number | null = null;
  request.on("proxyConnect", ({ statusCode }: { statusCode: number }) => {
    refusal = statusCode === 200 ? null : statusCode;
  });
  const options = { ...tls, secureEndpoint } as Parameters<Hop["connect"]>[1];

  let next: unknown = first;
  while (!(next instanceof Socket))
    next = await (next as Hop).connect(request as unknown as ClientRequest, options);
  if (refusal !== null) throw new Error(`Proxy response (${refusal}) to CONNECT`);
  if (next instanceof TLSSocket && secureEndpoint && !next.getPeerFinished())
    await once(next, "secureConnect");
  // An HTTP proxy's socket is handed over paused, until the request has it.
  request.emit("socket", next);
  return next;
}

/** The certificates that a server presents, leaf first, trusted or not. Nothing is sent to it. */
export async function presentedChain(
  target: URL,
  proxy: URL | null,
  trust: Trust,
): Promise<X509Certificate[]> {
  const lenient = { rejectUnauthorized: false };
  const socket = proxy
    ? await createTunnel(proxy, trust)(target, lenient)
    : connect({ ...endpoint(target, trust), ...lenient });
  try {
    if (!proxy) await withDeadline(CONNECT_MS, once(socket, "secureConnect"));
    const chain: X509Certificate[] = [];
    let link = socket instanceof TLSSocket ? socket.getPeerCertificate(true) : undefined;
    // A root is its own issuer.
    for (; link?.raw; link = link.issuerCertificate === link ? undefined : link.issuerCertificate) {
      chain.push(new X509Certificate(link.raw));
    }
    return chain;
  } finally {
    socket.destroy();
  }
}

function endpoint(target: URL, { secureContext }: Trust): ConnectionOptions {
  const host = target.hostname.replace(/^\[|\]$/g, "");
  const port = Number(target.port || (target.protocol === "https:" ? 443 : 80));
  return { host, port, servername: isIP(host) ? undefined : host, secureContext };
}
