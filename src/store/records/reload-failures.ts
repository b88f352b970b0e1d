import { StorePart } from "../context.ts";
import { keys } from "../redis/keys.ts";
import { SILENT_MS } from "./workers.ts";

export interface ReloadFailure {
  /** The server's host name. */
  server: string;
  reason: string;
  since: number;
}

type Stored = ReloadFailure & { id: string; seenAt: number };

/** The servers whose last reload failed. Each renews its own entry, which lapses once that server is gone. */
export class ReloadFailures extends StorePart {
  async renew(id: string, failure: ReloadFailure): Promise<void> {
    const key = keys.reloadFailures;
    const stored: Stored = { ...failure, id, seenAt: await this.database.now() };
    await this.database.write([
      ["HSET", key, id, this.cipher.encrypt(key, stored)],
      ["PEXPIRE", key, SILENT_MS],
    ]);
  }

  async clear(...ids: string[]): Promise<void> {
    if (ids.length > 0) await this.database.redis.hdel(keys.reloadFailures, ...ids);
  }

  /** Oldest first. Forgets, on the way, those that have lapsed. */
  async list(): Promise<ReloadFailure[]> {
    const all = await this.readHashValues<Stored>(keys.reloadFailures);
    if (all.length === 0) return [];
    const now = await this.database.now();
    const hasLapsed = ({ seenAt }: Stored): boolean => now - seenAt > SILENT_MS;
    await this.clear(...all.filter(hasLapsed).map(({ id }) => id));
    return all
      .filter((one) => !hasLapsed(one))
      .map(({ server, reason, since }) => ({ server, reason, since }))
      .sort((a, b) => a.since - b.since);
  }
}
