import { createCipheriv, createDecipheriv, createHmac, hkdfSync, randomBytes } from "node:crypto";

const KEY_ID_BYTES = 8;
const SALT_BYTES = 16;
const IV_BYTES = 12;
const TAG_BYTES = 16;

/**
 * Seals values with AES-256-GCM, as: key id, salt, ciphertext, tag. Each value has its own key, derived
 * from the salt, and is bound to `context`, the place where it is stored. Moved elsewhere, it does not open.
 */
export class Vault {
  readonly #key: Buffer;
  readonly #keyId: Buffer;
  readonly #blindingKey: Buffer;

  constructor(hexKey: string) {
    this.#key = Buffer.from(hexKey, "hex");
    this.#keyId = Buffer.from(hkdfSync("sha256", this.#key, "", "landfall key id", KEY_ID_BYTES));
    this.#blindingKey = Buffer.from(hkdfSync("sha256", this.#key, "", "landfall blinding", 32));
  }

  get keyId(): string {
    return this.#keyId.toString("hex");
  }

  /** The same name for the same text, from which the text cannot be learnt without the key. */
  blind(text: string): string {
    return createHmac("sha256", this.#blindingKey).update(text).digest("base64url");
  }

  sealBytes(context: string, plain: Buffer): Buffer {
    const salt = randomBytes(SALT_BYTES);
    const cipher = createCipheriv("aes-256-gcm", ...this.#derive(salt)).setAAD(Buffer.from(context));
    return Buffer.concat([this.#keyId, salt, cipher.update(plain), cipher.final(), cipher.getAuthTag()]);
  }

  openBytes(context: string, sealed: Buffer): Buffer {
    const start = KEY_ID_BYTES + SALT_BYTES;
    try {
      const decipher = createDecipheriv(
        "aes-256-gcm",
        ...this.#derive(sealed.subarray(KEY_ID_BYTES, start)),
        {
          authTagLength: TAG_BYTES,
        },
      );
      decipher.setAAD(Buffer.from(context)).setAuthTag(sealed.subarray(-TAG_BYTES));
      return Buffer.concat([decipher.update(sealed.subarray(start, -TAG_BYTES)), decipher.final()]);
    } catch (cause) {
      throw new Error(`${context} in Redis was altered, or sealed with another key`, { cause });
    }
  }

  seal(context: string, value: unknown): Buffer {
    return this.sealBytes(context, Buffer.from(JSON.stringify(value)));
  }

  /** What opens was written by a holder of the key in this format version, so it needs no schema. */
  open<T>(context: string, sealed: Buffer): T {
    return JSON.parse(this.openBytes(context, sealed).toString()) as T;
  }

  #derive(salt: Buffer): [key: Buffer, iv: Buffer] {
    const material = Buffer.from(hkdfSync("sha256", this.#key, salt, "landfall value", 32 + IV_BYTES));
    return [material.subarray(0, 32), material.subarray(32)];
  }
}
