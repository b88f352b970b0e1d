import { z } from "zod";
import type { RunStart } from "../core/runs.ts";
import type { StoreContext } from "./context.ts";
import { type Cipher, Unreadable } from "./crypto/cipher.ts";
import { decodeValue } from "./encoding.ts";
import type { Database } from "./redis/database.ts";
import { replyCode } from "./redis/info.ts";
import { keys, type PoolKeys, poolKeys } from "./redis/keys.ts";

/** A time that a `Date` can hold. */
export const timeSchema: z.ZodType<number> = z.int().nonnegative().max(8.64e15);
const startSchema: z.ZodType<RunStart> = z.strictObject({ at: timeSchema, worker: z.string().max(255) });

/** A pool's part of Redis as a server sees it. Its workers can put anything there, of any type. */
export class Pool {
  readonly name: string;
  readonly keys: PoolKeys;
  readonly cipher: Cipher;
  readonly #database: Database;

  constructor({ database, cipher }: Pick<StoreContext, "database" | "cipher">, name: string) {
    this.name = name;
    this.keys = poolKeys(name);
    this.cipher = cipher.forPool(name);
    this.#database = database;
  }

  /** When and by whom a run was taken. Null if it was not. */
  readStart(runId: string): Promise<RunStart | null> {
    return unlessUnreadable(this.read(this.keys.run(runId).start, startSchema), null);
  }

  /** Null if there is none. Throws `Unreadable`. */
  async readBytes(key: string): Promise<Buffer | null> {
    const encrypted = await ofRightType(key, this.#database.redis.getBuffer(key));
    return encrypted && this.cipher.decryptBytes(key, encrypted);
  }

  /** Null if there is none. Throws `Unreadable`. */
  async read<T>(key: string, schema: z.ZodType<T>): Promise<T | null> {
    const encrypted = await ofRightType(key, this.#database.redis.getBuffer(key));
    return encrypted && this.open(key, encrypted, schema);
  }

  /** Throws `Unreadable`. */
  open<T>(key: string, encrypted: Buffer, schema: z.ZodType<T>): T {
    const checked = schema.safeParse(decodeOrNull(this.cipher.decryptBytes(key, encrypted)));
    if (checked.success) return checked.data;
    const path = checked.error.issues[0]?.path.join(".");
    throw new Unreadable(`${key} in Redis is not valid${path ? ` at ${path}` : ""}`);
  }
}

function decodeOrNull(bytes: Buffer): unknown {
  try {
    return decodeValue(bytes);
  } catch {
    return null;
  }
}

export function ofRightType<T>(key: string, read: Promise<T>): Promise<T> {
  return read.catch((error: unknown) => {
    const isWrongType = replyCode(error) === "WRONGTYPE";
    throw isWrongType ? new Unreadable(`${key} in Redis has the wrong type`) : error;
  });
}

/** For a value that the caller can do without. */
export function unlessUnreadable<T, Otherwise>(
  read: Promise<T>,
  otherwise: Otherwise,
): Promise<T | Otherwise> {
  return read.catch((error: unknown) => {
    if (error instanceof Unreadable) return otherwise;
    throw error;
  });
}

/** Null once the run has ended. */
export async function poolOfRun(context: StoreContext, runId: string): Promise<Pool | null> {
  const name = await context.database.redis.hget(keys.run(runId), "pool");
  return name === null ? null : new Pool(context, name);
}
