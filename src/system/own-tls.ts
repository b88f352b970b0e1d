import { createSecureContext } from "node:tls";
import { Agent, request } from "undici";
import type { HttpClient, HttpRequest } from "./http-client.ts";
import { tunnelAgent } from "./tunnel.ts";

/** How another program checks a server's certificate. */
export interface OwnTls {
  /** PEM, which takes the place of every other root. */
  ca: string | undefined;
  verifies: boolean;
}

/** For `doctor`, to try a provider's login as the provider would. It takes Landfall's route, and gives the status. */
export async function statusWithOwnTls(
  { proxies, trust }: HttpClient,
  url: string,
  options: HttpRequest,
  { ca, verifies }: OwnTls,
): Promise<number> {
  const own = { ca, allowPartialTrustChain: true };
  const tls = {
    secureContext: ca ? createSecureContext(own) : trust.secureContext,
    rejectUnauthorized: verifies,
  };
  const proxy = proxies.routeFor(new URL(url));
  const dispatcher = proxy ? tunnelAgent(proxy, trust, tls) : new Agent({ connect: tls });
  try {
    const { statusCode, body } = await request(url, { ...options, dispatcher });
    await body.dump();
    return statusCode;
  } finally {
    await dispatcher.destroy();
  }
}
