import { z } from "zod";
import { CLAIM_NAMES } from "../core/identity/claims.ts";
import type { PublicKey } from "../core/identity/signing-keys.ts";
import { boundedJson, parseJsonOrNull } from "../core/text/json.ts";
import { errorMessage, UserError } from "../core/user-error.ts";
import type { HttpClient } from "../system/http-client.ts";

/** The only one that Entra takes. */
export const ALGORITHM = "RS256";
export const DISCOVERY_PATH = "/.well-known/openid-configuration";
export const KEYS_PATH = "/.well-known/jwks.json";
const TIMEOUT_MS = 10_000;

export const keysSchema: z.ZodType<{ keys: PublicKey[] }> = z.object({
  keys: z.object({ kid: z.string(), n: z.string(), e: z.string() }).array(),
});

/** The two files that a cloud reads, by their paths below the issuer's address. */
export function documentsOf(issuer: string, keys: PublicKey[]): Record<string, object> {
  return {
    [DISCOVERY_PATH]: {
      issuer,
      jwks_uri: issuer + KEYS_PATH,
      response_types_supported: ["id_token"],
      subject_types_supported: ["public"],
      id_token_signing_alg_values_supported: [ALGORITHM],
      claims_supported: ["iss", "sub", "aud", "iat", "nbf", "exp", "jti", ...CLAIM_NAMES],
    },
    [KEYS_PATH]: {
      keys: keys.map(({ kid, n, e }) => ({ kty: "RSA", use: "sig", alg: ALGORITHM, kid, n, e })),
    },
  };
}

/** The keys that a cloud would find at the issuer's address. */
export async function fetchPublishedKeys(http: HttpClient, issuer: string): Promise<PublicKey[]> {
  const discoverySchema = z.object({ issuer: z.literal(issuer), jwks_uri: z.literal(issuer + KEYS_PATH) });
  await fetchDocument(http, issuer + DISCOVERY_PATH, discoverySchema);
  return (await fetchDocument(http, issuer + KEYS_PATH, keysSchema)).keys;
}

async function fetchDocument<T>(http: HttpClient, url: string, schema: z.ZodType<T>): Promise<T> {
  try {
    const { statusCode, body } = await http.request(url, { signal: AbortSignal.timeout(TIMEOUT_MS) });
    const text = await body.text();
    if (statusCode !== 200) throw new Error(`it answered ${statusCode}`);
    const parsed = schema.safeParse(parseJsonOrNull(boundedJson("It", text)));
    if (parsed.success) return parsed.data;
    throw new Error("it is not the file that Landfall exports for this address");
  } catch (error) {
    throw new UserError(`${url} could not be read: ${errorMessage(error)}`, { cause: error });
  }
}
