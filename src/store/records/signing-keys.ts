import { isDeepStrictEqual } from "node:util";
import type { SigningKey } from "../../core/identity/signing-keys.ts";
import { StorePart } from "../context.ts";
import { keys } from "../redis/keys.ts";

/** The token issuer's keys, oldest first. No pool's key opens them. */
export class SigningKeys extends StorePart {
  async read(): Promise<SigningKey[]> {
    return (await this.readValue<SigningKey[]>(keys.signingKeys)) ?? [];
  }

  /** Calls `change` again if another server was first. Returns the keys as they then are. */
  async update(
    change: (stored: SigningKey[]) => SigningKey[] | Promise<SigningKey[]>,
  ): Promise<SigningKey[]> {
    const key = keys.signingKeys;
    const encrypted = await this.database.redis.getBuffer(key);
    const stored = encrypted ? this.cipher.decrypt<SigningKey[]>(key, encrypted) : [];
    const changed = await change(stored);
    if (isDeepStrictEqual(changed, stored)) return stored;
    const isWritten = await this.database.transact(
      [{ read: ["GET", key], equals: encrypted }],
      [["SET", key, this.cipher.encrypt(key, changed)]],
      { durable: true },
    );
    return isWritten ? changed : this.update(change);
  }
}
