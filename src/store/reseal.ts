import type { Backend } from "./backend.ts";
import type { Guard, Write } from "./database.ts";
import { fieldContext, PREFIX, poolOfKey } from "./keys.ts";
import { ofRightType, unlessUnreadable } from "./pool.ts";
import { Unreadable, type Vault } from "./vault.ts";

/** One stored value, and how to replace it unless it has changed meanwhile. */
interface Slot {
  value: Buffer;
  contexts: string[];
  read: Guard["read"];
  write(value: Buffer): Write;
}

/**
 * Seals with the present key whatever a previous one has sealed, and returns how many such values it found.
 * It goes by what is in Redis, so it covers any value that is bound to its key, or to its key and field.
 */
export async function reseal(backend: Backend, signal: AbortSignal): Promise<number> {
  let found = 0;
  for await (const batch of backend.database.redis.scanStream({ match: `${PREFIX}:*`, count: 500 })) {
    for (const key of batch as string[]) {
      signal.throwIfAborted();
      found += await unlessUnreadable(ofRightType(key, resealKey(backend, key)), 0);
    }
  }
  return found;
}

async function resealKey(backend: Backend, key: string): Promise<number> {
  const pool = poolOfKey(key);
  const vault = pool === null ? backend.vault : backend.vault.forPool(pool);
  let found = 0;
  for await (const { value, contexts, read, write } of slotsOf(backend, key)) {
    // An inbox has the time of arrival before each event.
    const start = /^\d{13}:/.exec(value.toString("latin1", 0, 14))?.[0].length ?? 0;
    const sealed = value.subarray(start);
    const fresh = vault.isOutdated(sealed) && sealAgain(vault, contexts, sealed);
    if (!fresh) continue;
    found++;
    const replacement = Buffer.concat([value.subarray(0, start), fresh]);
    await backend.database.transact([{ read, equals: value }], [write(replacement)]);
  }
  return found;
}

function sealAgain(vault: Vault, contexts: string[], sealed: Buffer): Buffer | null {
  for (const context of contexts) {
    try {
      return vault.sealBytes(context, vault.openBytes(context, sealed));
    } catch (error) {
      if (!(error instanceof Unreadable)) throw error;
    }
  }
  return null;
}

async function* slotsOf({ database: { redis } }: Backend, key: string): AsyncGenerator<Slot> {
  const type = await redis.type(key);
  if (type === "string") {
    const value = await redis.getBuffer(key);
    const write = (fresh: Buffer): Write => ["SET", key, fresh, "KEEPTTL"];
    if (value) yield { value, contexts: [key], read: ["GET", key], write };
  } else if (type === "list") {
    for (const [index, value] of (await redis.lrangeBuffer(key, 0, -1)).entries())
      yield {
        value,
        contexts: [key],
        read: ["LINDEX", key, index],
        write: (fresh) => ["LSET", key, index, fresh],
      };
  } else if (type === "hash") {
    for await (const batch of redis.hscanBufferStream(key, { count: 500 })) {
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
