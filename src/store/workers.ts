import { pause } from "../system/waiting.ts";
import type { Backend } from "./backend.ts";
import { keys } from "./keys.ts";

export const HEARTBEAT_MS = 3_000;

/** A worker that falls silent stays listed for this long, so that its loss is seen. */
const KEPT_SECONDS = 10 * 60;
const RESCAN_MS = 2_000;
const SCAN_PATIENCE_MS = 30;

export interface Heartbeat {
  id: string;
  name: string;
  pool: string;
  version: string;
  slots: number;
  running: number;
}

export type SeenWorker = Heartbeat & { seenAt: number };

/** Which workers there are. Each writes one key of its own and no shared list, so servers search for them. */
export class Workers {
  readonly #backend: Backend;
  #known: string[] | null = null;
  #scan: Promise<void> | null = null;
  #scannedAt = 0;

  constructor(backend: Backend) {
    this.#backend = backend;
  }

  async beat(worker: Heartbeat): Promise<void> {
    const { database, vault } = this.#backend;
    const key = keys.worker(worker.pool, worker.id);
    const seen: SeenWorker = { ...worker, seenAt: await database.now() };
    await database.redis.set(key, vault.seal(key, seen), "EX", KEPT_SECONDS);
  }

  async leave({ pool, id }: Heartbeat): Promise<void> {
    await this.#backend.database.redis.del(keys.worker(pool, id));
  }

  /** Where the search is slow, a new worker shows only in a later answer. */
  async list(): Promise<SeenWorker[]> {
    const { database, vault } = this.#backend;
    if (!this.#scan && Date.now() - this.#scannedAt > RESCAN_MS) {
      this.#scan = this.#findKeys().finally(() => {
        this.#scan = null;
      });
    }
    await (this.#known ? Promise.race([this.#scan, pause(SCAN_PATIENCE_MS)]) : this.#scan);
    const workers = await Promise.all(
      (this.#known ?? []).map(async (key) => {
        const sealed = await database.redis.getBuffer(key);
        return sealed ? [vault.open<SeenWorker>(key, sealed)] : [];
      }),
    );
    return workers.flat();
  }

  async #findKeys(): Promise<void> {
    const found: string[] = [];
    const scan = this.#backend.database.redis.scanStream({ match: keys.worker("*", "*"), count: 2_000 });
    for await (const batch of scan) found.push(...(batch as string[]));
    this.#known = [...new Set(found)].sort();
    this.#scannedAt = Date.now();
  }
}
