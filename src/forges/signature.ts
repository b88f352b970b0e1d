import { createHmac } from "node:crypto";
import type { IncomingHttpHeaders } from "node:http";
import { sameSecret } from "../system/same-secret.ts";

export function header(headers: IncomingHttpHeaders, name: string): string | undefined {
  const value = headers[name];
  return typeof value === "string" ? value : undefined;
}

/** Checks an HMAC-SHA256 of the body, given in hex after `prefix`. With no secret there is nothing to check. */
export function isSignedWith(
  secret: string | undefined,
  body: Buffer,
  signature: string | undefined,
  prefix = "",
): boolean {
  if (secret === undefined) return true;
  return sameSecret(signature ?? "", prefix + createHmac("sha256", secret).update(body).digest("hex"));
}
