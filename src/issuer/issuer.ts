import { randomUUID } from "node:crypto";
import { calculateJwkThumbprint, exportJWK, exportPKCS8, generateKeyPair, importPKCS8, SignJWT } from "jose";
import { claimsOf } from "../core/identity/claims.ts";
import {
  isPublished,
  type KeyRules,
  keyInUse,
  needsNewKey,
  type PublicKey,
  type SigningKey,
  sameKey,
  withoutRetired,
} from "../core/identity/signing-keys.ts";
import type { IssuedToken, QueuedRun } from "../core/jobs.ts";
import { errorMessage, UserError } from "../core/user-error.ts";
import type { Store } from "../store/store.ts";
import type { HttpClient } from "../system/http-client.ts";
import { ALGORITHM, documentsOf, fetchPublishedKeys } from "./documents.ts";

/** A cloud's clock may be behind. */
const CLOCK_SKEW_SECONDS = 30;

/** Landfall as an OpenID issuer. Only servers, and commands that have a server's settings, can make one. */
export class Issuer {
  readonly rules: KeyRules;
  readonly #store: Store;
  readonly #http: HttpClient;

  constructor(rules: KeyRules, store: Store, http: HttpClient) {
    this.rules = rules;
    this.#store = store;
    this.#http = http;
  }

  /** One token for each of the run's identities. */
  async issue({ run, rules, identities = [] }: QueuedRun): Promise<IssuedToken[]> {
    if (!("project" in run)) return [];
    const { kid, privateKey } = await this.#keyInUse();
    const key = await importPKCS8(privateKey, ALGORITHM);
    const { issuer } = this.rules;
    const now = Math.floor(Date.now() / 1000);
    return Promise.all(
      identities.map(async ({ set, audience, lifetimeSeconds }) => {
        const claims = claimsOf(run, rules, set);
        const token = await new SignJWT(claims)
          .setProtectedHeader({ alg: ALGORITHM, typ: "JWT", kid })
          .setIssuer(issuer)
          .setAudience(audience)
          .setIssuedAt(now)
          .setNotBefore(now - CLOCK_SKEW_SECONDS)
          .setExpirationTime(now + lifetimeSeconds)
          .setJti(randomUUID())
          .sign(key);
        return { token, issuer, subject: claims.sub };
      }),
    );
  }

  /** It makes a key only if there is none. */
  async documents(): Promise<Record<string, object>> {
    const keys = await this.#store.signingKeys.read();
    return documentsOf(this.rules.issuer, keys.length > 0 ? keys : await this.rotateIfDue());
  }

  /** Makes a key that is due, and drops those that are retired. A command's rules may not be the servers'. */
  async rotateIfDue(): Promise<SigningKey[]> {
    const now = await this.#store.now();
    return this.#store.signingKeys.update(async (keys) => [
      ...withoutRetired(keys, this.rules, now),
      ...(needsNewKey(keys, this.rules, now) ? [await newKey(now)] : []),
    ]);
  }

  /** Makes a new key, in place of one that was never published. With `revokes` it is the only one. */
  async rotate(revokes: boolean): Promise<void> {
    const key = await newKey(await this.#store.now());
    const isKept = ({ publishedAt }: SigningKey): boolean => !revokes && Object.keys(publishedAt).length > 0;
    await this.#store.signingKeys.update((keys) => [...keys.filter(isKept), key]);
  }

  /** Looks at the issuer's address, and notes which keys are there. */
  async checkPublication(): Promise<SigningKey[]> {
    return this.markPublished(await fetchPublishedKeys(this.#http, this.rules.issuer));
  }

  async markPublished(found: PublicKey[]): Promise<SigningKey[]> {
    const now = await this.#store.now();
    return this.#store.signingKeys.update((keys) =>
      keys.map((key) =>
        isPublished(key, this.rules) || !found.some((one) => sameKey(one, key))
          ? key
          : { ...key, publishedAt: { ...key.publishedAt, [this.rules.issuer]: now } },
      ),
    );
  }

  async #keyInUse(): Promise<SigningKey> {
    const inUse = async (keys: SigningKey[]): Promise<SigningKey | undefined> =>
      keyInUse(keys, this.rules, await this.#store.now());
    const refuse = (why: string): never => {
      throw new UserError(
        `No signing key has been published: ${why}. Run \`landfall issuer export\`, and upload its files.`,
      );
    };
    return (
      (await inUse(await this.#store.signingKeys.read())) ??
      (await inUse(await this.checkPublication().catch((error: unknown) => refuse(errorMessage(error))))) ??
      refuse(`${this.rules.issuer} has none of Landfall's keys`)
    );
  }
}

async function newKey(createdAt: number): Promise<SigningKey> {
  const pair = await generateKeyPair(ALGORITHM, { extractable: true });
  const jwk = await exportJWK(pair.publicKey);
  const { n = "", e = "" } = jwk;
  const kid = await calculateJwkThumbprint(jwk);
  return { kid, n, e, privateKey: await exportPKCS8(pair.privateKey), createdAt, publishedAt: {} };
}
