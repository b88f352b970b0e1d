import { StorePart } from "../context.ts";
import { keys } from "../redis/keys.ts";

/** Long enough for a restart or a failover to pass unnoticed. */
export const OUTAGE_MINUTES = 5;
const OUTAGE_MS = OUTAGE_MINUTES * 60_000;

/** Long times in which no server used this data. A restored backup looks like one, and cannot be told from one. */
export class Outages extends StorePart {
  /** Records that a server is running. Returns a time within the latest outage, or 0 if there has been none. */
  async check(): Promise<number> {
    const [[seenAt, outageAt], now] = await Promise.all([
      this.database.redis.hmget(keys.outages, "seenAt", "outageAt"),
      this.database.now(),
    ]);
    const due = seenAt ? Number(seenAt) + OUTAGE_MS : now;
    await this.database.write([
      ["HSET", keys.outages, "seenAt", now, ...(due < now ? ["outageAt", due] : [])],
    ]);
    return due < now ? due : Number(outageAt);
  }
}
