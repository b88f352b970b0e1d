import { type Diagnosis, diagnose } from "../core/text/hints.ts";
import { plainText } from "../core/text/message.ts";
import { errorMessage } from "../core/user-error.ts";
import type { HttpClient } from "../system/http-client.ts";
import { describeProxy } from "../system/proxies.ts";
import { commonName, expiredOn } from "../system/trust.ts";
import { presentedChain } from "../system/tunnel.ts";

export interface Check {
  name: string;
  status: "ok" | "warning" | "failed";
  detail: string;
  /** A short code, where the cause is a known one. */
  cause?: string;
  /** Absent where `detail` already says what to do. */
  fix?: string;
}

export type Finding = Omit<Check, "name">;

/** Runs a probe. A string result means ok. A thrown error is a failure, with its cause if that is known. */
export async function check(
  name: string,
  probe: () => Promise<string | Finding> | string | Finding,
): Promise<Check> {
  try {
    const finding = await probe();
    return typeof finding === "string" ? { name, status: "ok", detail: finding } : { name, ...finding };
  } catch (error) {
    return { name, ...failure(errorMessage(error)) };
  }
}

export function failure(detail: string, diagnosis: Diagnosis | null = diagnose(detail)): Finding {
  return {
    status: "failed",
    detail,
    ...(diagnosis && { cause: diagnosis.cause, fix: plainText(diagnosis.advice) }),
  };
}

export function wrongToken(detail: string, fix: string): Finding {
  return { status: "failed", detail, cause: "wrong-token", fix };
}

export function withWarnings(detail: string, warnings: string[]): Finding {
  return { status: warnings.length > 0 ? "warning" : "ok", detail: [`${detail}.`, ...warnings].join(" ") };
}

/** One finding that says all of these, with the worst status among them. */
export function combine(findings: Finding[]): Finding {
  const worst = (["failed", "warning"] as const).find((one) => findings.some(({ status }) => status === one));
  const fix = [...new Set(findings.flatMap((one) => one.fix ?? []))].join(" ");
  return {
    status: worst ?? "ok",
    detail: findings.map(({ detail }) => detail).join(" "),
    ...(fix && { fix }),
  };
}

/** Runs a probe of `url`, and adds the route and the certificates to what it finds. `fix` is for an unknown cause. */
export async function probeUrl(
  http: HttpClient,
  url: string,
  fix: string,
  probe: () => Promise<string | Finding>,
): Promise<Finding> {
  const [found, route] = await Promise.all([
    probe().catch((error: unknown) => ({ fix, ...failure(errorMessage(error)) })),
    describeRoute(http, new URL(url)),
  ]);
  const finding: Finding = typeof found === "string" ? { status: "ok", detail: found } : found;
  return { ...finding, detail: `${finding.detail.replace(/\.$/, "")}. ${route}` };
}

async function describeRoute(http: HttpClient, url: URL): Promise<string> {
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
