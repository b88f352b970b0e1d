import { createLocalJWKSet, decodeJwt, errors, type JWTPayload, jwtVerify } from "jose";
import { z } from "zod";

const discoverySchema = z.object({ issuer: z.string(), jwks_uri: z.string() });
const keysSchema = z.object({ keys: z.array(z.looseObject({ kty: z.string(), kid: z.string() })) });

/** Whose tokens a cloud accepts for one application or role. Every comparison is exact. */
export interface Trust {
  issuer: string;
  /** Read on each exchange, so a test can change it. */
  subjects: string[];
  audience: string | string[];
  maxSubjectBytes?: number;
}

export type Fault =
  "malformed" | "issuer" | "discovery" | "key" | "signature" | "dates" | "audience" | "length" | "subject";

/** The checks that every cloud makes of another issuer's token. Keys come only from the issuer's documents. */
export function createFederation({ issuer, subjects, audience, maxSubjectBytes = Infinity }: Trust) {
  /** The verified claims of each accepted token. */
  const exchanges: JWTPayload[] = [];
  const refusals: { fault: Fault; claims: JWTPayload }[] = [];
  let keys = createLocalJWKSet({ keys: [] });

  async function findFault(token: string, claims: JWTPayload): Promise<Fault | undefined> {
    if (!claims.iss) return "malformed";
    if (claims.iss !== issuer) return "issuer";
    let fault = await verify(token, keys);
    if (fault === "key") {
      const fetched = await fetchKeys(issuer).catch(() => undefined);
      if (!fetched) return "discovery";
      keys = fetched;
      fault = await verify(token, fetched);
    }
    if (fault) return fault;
    if (![audience].flat().includes(String(claims.aud))) return "audience";
    if (Buffer.byteLength(String(claims.sub)) > maxSubjectBytes) return "length";
    return subjects.some((subject) => subject === claims.sub) ? undefined : "subject";
  }

  async function exchange(token: string) {
    const claims = readClaims(token);
    const fault = await findFault(token, claims);
    if (fault) refusals.push({ fault, claims });
    else exchanges.push(claims);
    return { fault, claims };
  }
  return { exchanges, refusals, exchange };
}

export type Federation = ReturnType<typeof createFederation>;

function readClaims(token: string): JWTPayload {
  try {
    return decodeJwt(token);
  } catch {
    return {};
  }
}

/** It allows no clock skew, though the clouds allow minutes, so that a test's token can expire in seconds. */
async function verify(token: string, keys: ReturnType<typeof createLocalJWKSet>): Promise<Fault | undefined> {
  try {
    const { protectedHeader } = await jwtVerify(token, keys, {
      algorithms: ["RS256"],
      requiredClaims: ["sub", "aud", "iat", "exp"],
    });
    return protectedHeader.kid ? undefined : "malformed";
  } catch (error) {
    if (error instanceof errors.JWKSNoMatchingKey) return "key";
    if (error instanceof errors.JWTExpired) return "dates";
    if (error instanceof errors.JWTClaimValidationFailed)
      return error.reason === "check_failed" ? "dates" : "malformed";
    return "signature";
  }
}

async function fetchKeys(issuer: string) {
  const url = `${issuer.replace(/\/$/, "")}/.well-known/openid-configuration`;
  const discovery = discoverySchema.parse(await fetchJson(url));
  if (discovery.issuer !== issuer) throw new Error(`${url} names another issuer`);
  return createLocalJWKSet(keysSchema.parse(await fetchJson(discovery.jwks_uri)));
}

async function fetchJson(url: string) {
  if (new URL(url).hostname !== "127.0.0.1") throw new Error(`${url} is not on loopback`);
  const response = await fetch(url, { redirect: "error" });
  if (!response.ok) throw new Error(`${url} answered ${response.status}`);
  return response.json();
}
