import { StorePart } from "../context.ts";
import { unlessUnreadable } from "../pool.ts";
import { readInfo } from "../redis/info.ts";
import { keys, poolKeys } from "../redis/keys.ts";

/** Bounds the cost of a scrape during a long outage. */
const MAX_OUTBOXES_READ = 100;

const OUTBOX_KEYS = { reports: keys.outbox, notifications: keys.notifications };

/** What a report and a notification have in common. */
interface Undelivered {
  queuedAt: number;
  report?: { kind: string };
}

/** What the metrics and the first page ask of the store. It writes nothing, and scans no keys. */
export class Measurements extends StorePart {
  async hasWorker(pool: string): Promise<boolean> {
    return (await this.database.redis.exists(poolKeys(pool).hasWorker)) === 1;
  }

  /** In bytes, as Redis counts them against `maxmemory`. Each is 0 if there is none, or Redis does not tell. */
  async memory(): Promise<{ used: number; max: number }> {
    const info = await readInfo(this.database.redis, "memory");
    const bytes = (name: string): number => Number(info.get(name)) || 0;
    return { used: bytes("used_memory") - bytes("mem_not_counted_for_evict"), max: bytes("maxmemory") };
  }

  /** How long the oldest has waited, or 0 if none waits. */
  async undeliveredForMs(queue: keyof typeof OUTBOX_KEYS): Promise<number> {
    // The longer an outbox has failed, the later its next try, so these come first.
    const pending = await this.database.redis.zrevrange(keys.pending, 0, -1);
    const outboxes = pending
      .filter((member) => member.startsWith(`${queue} `))
      .slice(0, MAX_OUTBOXES_READ)
      .map((member) => OUTBOX_KEYS[queue](member.slice(queue.length + 1)));
    const waiting = await Promise.all(
      outboxes.map((key) => unlessUnreadable(this.readHashValues<Undelivered>(key), [])),
    );
    const now = Date.now();
    // The edits of a long command's comment are held back on purpose.
    const due = waiting.flat().filter(({ report }) => report?.kind !== "progress");
    return due.reduce((longest, { queuedAt }) => Math.max(longest, now - queuedAt), 0);
  }
}
