import type { Logger } from "pino";
import { repeat, type Stop, stopAll } from "../../system/waiting.ts";
import type { StoreContext } from "../context.ts";
import { KEY_FIELD } from "../format.ts";
import { ofRightType, unlessUnreadable } from "../pool.ts";
import type { Guard, Write } from "../redis/database.ts";
import { fieldContext, keys, PREFIX, poolOfKey } from "../redis/keys.ts";
import { type Cipher, Unreadable } from "./cipher.ts";

const MARK_MS = 5_000;
/** A key that no server has marked as in use for this long encrypts nothing new. */
const QUIET_MS = 6 * MARK_MS;
/** A list may be a whole log, and a hash a whole state. */
const VALUES_AT_ONCE = 32;

/** Keeps this server's key marked as in use, and retires the keys that no server encrypts with any more. */
export function rotateKeys(context: StoreContext, markInUse: () => Promise<unknown>, log: Logger): Stop {
  const onError = (error: unknown): void => log.debug({ err: error }, "Could not rotate the keys");
  const retire = async (stopping: AbortSignal): Promise<void> => {
    if (await retireKeys(context, stopping))
      log.info("The previous encryption keys are retired: nothing in Redis needs them");
  };
  return stopAll([repeat(MARK_MS, markInUse, onError), repeat(MARK_MS, retire, onError)]);
}

async function retireKeys(context: StoreContext, signal: AbortSignal): Promise<boolean> {
  const { database, cipher } = context;
  const [meta, now] = await Promise.all([database.redis.hgetall(keys.meta), database.now()]);
  const old = cipher.keyIds
    .filter((id) => id !== cipher.keyId)
    .map((id) => KEY_FIELD + id)
    .filter((field) => field in meta);
  if (old.length === 0 || old.some((field) => now - Number(meta[field]) < QUIET_MS)) return false;
  // A value may move while it is encrypted again, so only a pass that finds none proves anything.
  while ((await reencrypt(context, signal)) > 0);
  return database.transact(
    old.map((field) => ({ read: ["HGET", keys.meta, field], equals: meta[field] ?? null })),
    [["HDEL", keys.meta, ...old]],
  );
}

/** One stored value, and how to replace it unless it has changed meanwhile. */
interface StoredValue {
  value: Buffer;
  contexts: string[];
  read: Guard["read"];
  write(value: Buffer): Write;
}

/**
 * Encrypts with the present key whatever a previous one has encrypted, and returns how many such values it found.
 * It goes by what is in Redis, so it covers any value that is bound to its key, or to its key and field.
 */
async function reencrypt(context: StoreContext, signal: AbortSignal): Promise<number> {
  let found = 0;
  for await (const batch of context.database.redis.scanStream({ match: `${PREFIX}:*`, count: 500 })) {
    for (const key of batch as string[]) {
      signal.throwIfAborted();
      found += await unlessUnreadable(ofRightType(key, reencryptKey(context, key)), 0);
    }
  }
  return found;
}

async function reencryptKey(context: StoreContext, key: string): Promise<number> {
  const pool = poolOfKey(key);
  const cipher = pool === null ? context.cipher : context.cipher.forPool(pool);
  let found = 0;
  for await (const { value, contexts, read, write } of valuesOf(context, key)) {
    // An inbox has the time of arrival before each event.
    const start = /^\d{13}:/.exec(value.toString("latin1", 0, 14))?.[0].length ?? 0;
    const encrypted = value.subarray(start);
    const fresh = cipher.isOutdated(encrypted) && encryptAgain(cipher, contexts, encrypted);
    if (!fresh) continue;
    found++;
    const replacement = Buffer.concat([value.subarray(0, start), fresh]);
    await context.database.transact([{ read, equals: value }], [write(replacement)]);
  }
  return found;
}

function encryptAgain(cipher: Cipher, contexts: string[], encrypted: Buffer): Buffer | null {
  for (const context of contexts) {
    try {
      return cipher.encryptBytes(context, cipher.decryptBytes(context, encrypted));
    } catch (error) {
      if (!(error instanceof Unreadable)) throw error;
    }
  }
  return null;
}

async function* valuesOf({ database: { redis } }: StoreContext, key: string): AsyncGenerator<StoredValue> {
  const type = await redis.type(key);
  if (type === "string") {
    const value = await redis.getBuffer(key);
    const write = (fresh: Buffer): Write => ["SET", key, fresh, "KEEPTTL"];
    if (value) yield { value, contexts: [key], read: ["GET", key], write };
  } else if (type === "list") {
    // From the end, since a list that is a queue loses its first values meanwhile.
    for (let last = -1; ; last -= VALUES_AT_ONCE) {
      const values = await redis.lrangeBuffer(key, last - VALUES_AT_ONCE + 1, last);
      for (const [back, value] of values.reverse().entries()) {
        const index = last - back;
        const write = (fresh: Buffer): Write => ["LSET", key, index, fresh];
        yield { value, contexts: [key], read: ["LINDEX", key, index], write };
      }
      if (values.length < VALUES_AT_ONCE) return;
    }
  } else if (type === "hash") {
    for await (const batch of redis.hscanBufferStream(key, { count: VALUES_AT_ONCE })) {
      const flat = batch as Buffer[];
      for (const [index, value] of flat.entries()) {
        if (index % 2 === 0) continue;
        const field = String(flat[index - 1]);
        const contexts = [key, fieldContext(key, field)];
        yield { value, contexts, read: ["HGET", key, field], write: (fresh) => ["HSET", key, field, fresh] };
      }
    }
  }
}
