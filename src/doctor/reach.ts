import { errorMessage } from "../core/user-error.ts";
import { commonName, expiredOn } from "../system/certificates.ts";
import type { HttpClient, HttpRequest } from "../system/http-client.ts";
import { describeProxy } from "../system/proxies.ts";
import { presentedChain } from "../system/tunnel.ts";
import { type Finding, failure } from "./check.ts";

const TIMEOUT_MS = 20_000;

/** Runs a probe of `url`, and adds the route and the certificates to what it finds. `fix` is for an unknown cause. */
export async function reach(
  http: HttpClient,
  url: string,
  fix: string,
  probe: () => Promise<string | Finding>,
): Promise<Finding> {
  const [found, path] = await Promise.all([
    probe().catch((error: unknown) => ({ fix, ...failure(errorMessage(error)) })),
    describePath(http, new URL(url)),
  ]);
  const finding: Finding = typeof found === "string" ? { status: "ok", detail: found } : found;
  return { ...finding, detail: `${finding.detail.replace(/\.$/, "")}. ${path}` };
}

async function describePath(http: HttpClient, url: URL): Promise<string> {
  const proxy = http.proxies.routeFor(url);
  const route = `Route to ${url.host}: ${proxy ? `through ${describeProxy(proxy)}` : "direct"}`;
  if (url.protocol !== "https:") return `${route}, not encrypted.`;
  // If no connection can be made, the probe has already said why.
  const chain = await presentedChain(url, proxy, http.trust).catch(() => []);
  const last = chain.at(-1);
  if (!last) return `${route}.`;
  const names = chain.map(
    (link) => `"${commonName(link.subject)}"${expiredOn(link) ? ` (expired on ${expiredOn(link)})` : ""}`,
  );
  if (last.issuer !== last.subject) names.push(`"${commonName(last.issuer)}"`);
  return `${route}. Certificate: ${names.join(", issued by ")}.`;
}

export async function fetchText(
  http: HttpClient,
  url: string,
  request: HttpRequest = {},
): Promise<{ status: number; text: string }> {
  const { statusCode, body } = await http.request(url, {
    ...request,
    signal: AbortSignal.timeout(TIMEOUT_MS),
  });
  return { status: statusCode, text: await body.text() };
}
