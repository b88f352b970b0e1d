import { MAX_LIFETIME_SECONDS } from "./targets.ts";

const DAY_MS = 24 * 60 * 60 * 1000;

export interface PublicKey {
  kid: string;
  n: string;
  e: string;
}

export interface SigningKey extends PublicKey {
  /** PKCS #8. */
  privateKey: string;
  createdAt: number;
  /** When it was first seen at each issuer's address. */
  publishedAt: Record<string, number>;
}

export interface KeyRules {
  issuer: string;
  /** For how long a published key waits before it takes over, since clouds keep the old list for a while. */
  delayMs: number;
  /** The age at which a key gets a successor; 0 for never. */
  rotationDays: number;
}

/** `keys` are oldest first, here and below. Only a published key signs. The first one does so at once. */
export function keyInUse(keys: SigningKey[], rules: KeyRules, now: number): SigningKey | undefined {
  return (
    keys.findLast((key) => takesOverAt(key, rules) <= now) ?? keys.find((key) => isPublished(key, rules))
  );
}

export function isPublished(key: SigningKey, rules: KeyRules): boolean {
  return takesOverAt(key, rules) < Infinity;
}

function takesOverAt({ publishedAt }: SigningKey, { issuer, delayMs }: KeyRules): number {
  return (publishedAt[issuer] ?? Infinity) + delayMs;
}

/** Drops the keys whose every token has expired, since a newer key has long been in use. */
export function withoutRetired(keys: SigningKey[], rules: KeyRules, now: number): SigningKey[] {
  const oldestNeeded = keys.findLastIndex(
    (key) => takesOverAt(key, rules) + MAX_LIFETIME_SECONDS * 1000 < now,
  );
  return keys.slice(Math.max(oldestNeeded, 0));
}

/** A key that still waits to be published gets no successor. */
export function needsNewKey(keys: SigningKey[], rules: KeyRules, now: number): boolean {
  const newest = keys.at(-1);
  if (!newest) return true;
  const isOld = rules.rotationDays > 0 && now - newest.createdAt > rules.rotationDays * DAY_MS;
  return isOld && isPublished(newest, rules);
}

export function sameKey(a: PublicKey, b: PublicKey): boolean {
  return a.kid === b.kid && a.n === b.n && a.e === b.e;
}
