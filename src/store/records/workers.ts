import { z } from "zod";
import { pause } from "../../system/waiting.ts";
import { StorePart } from "../context.ts";
import type { Cipher } from "../crypto/cipher.ts";
import { Pool, timeSchema, unlessUnreadable } from "../pool.ts";
import type { Write } from "../redis/database.ts";
import { type PoolKeys, poolKeys, poolOfKey } from "../redis/keys.ts";

export const HEARTBEAT_MS = 3_000;

/** A worker that has not been heard from for this long counts as gone. */
export const SILENT_MS = 5 * HEARTBEAT_MS;

/** A worker that is gone stays listed for this long, so that its loss is seen. */
const KEPT_SECONDS = 10 * 60;
const RESCAN_MS = 2_000;
const SCAN_WAIT_MS = 30;

export interface Heartbeat {
  id: string;
  name: string;
  pool: string;
  version: string;
  slots: number;
  running: number;
  /** The version of Landlock that confines its runs, or 0 if none does. */
  sandbox: number;
  /** Both are absent from an earlier release's. The time is on the store's clock. */
  dataDir?: string | undefined;
  startedAt?: number | undefined;
}

export type SeenWorker = Heartbeat & { seenAt: number };

const seenSchema: z.ZodType<SeenWorker> = z.object({
  id: z.string(),
  name: z.string(),
  pool: z.string(),
  version: z.string(),
  slots: z.int(),
  running: z.int(),
  sandbox: z.int().default(0),
  dataDir: z.string().optional(),
  startedAt: timeSchema.optional(),
  seenAt: timeSchema,
});

export function heartbeatWrites(keys: PoolKeys, cipher: Cipher, seen: SeenWorker): Write[] {
  const key = keys.worker(seen.id);
  return [
    ["SET", key, cipher.encrypt(key, seen), "EX", KEPT_SECONDS],
    ["SET", keys.hasWorker, 1, "PX", SILENT_MS],
  ];
}

/** Which workers there are. Each writes one key of its own and no shared list, so servers search for them. */
export class Workers extends StorePart {
  #known: string[] | null = null;
  #scan: Promise<void> | null = null;
  #scannedAt = 0;

  /** If the search is slow, a new worker shows only in a later answer. */
  async list(): Promise<SeenWorker[]> {
    if (!this.#scan && Date.now() - this.#scannedAt > RESCAN_MS) {
      this.#scan = this.#findKeys().finally(() => {
        this.#scan = null;
      });
    }
    await (this.#known ? Promise.race([this.#scan, pause(SCAN_WAIT_MS)]) : this.#scan);
    const workers = await Promise.all(
      (this.#known ?? []).map(async (key) => {
        const pool = new Pool(this, poolOfKey(key) ?? "");
        const seen = await unlessUnreadable(pool.read(key, seenSchema), null);
        return seen?.pool === pool.name ? [seen] : [];
      }),
    );
    return workers.flat().filter((worker, _index, all) => !all.some((other) => replaces(other, worker)));
  }

  async #findKeys(): Promise<void> {
    const found: string[] = [];
    const scan = this.database.redis.scanStream({ match: poolKeys("*").worker("*"), count: 2_000 });
    for await (const batch of scan) found.push(...(batch as string[]));
    this.#known = [...new Set(found)].sort();
    this.#scannedAt = Date.now();
  }
}

/** One process at a time has a data directory, so a later one on the same host is that worker, started again. */
function replaces({ name, pool, dataDir, startedAt = 0 }: SeenWorker, earlier: SeenWorker): boolean {
  return (
    startedAt > earlier.seenAt &&
    name === earlier.name &&
    pool === earlier.pool &&
    dataDir === earlier.dataDir
  );
}
