import { StorePart } from "../context.ts";
import { keys } from "../redis/keys.ts";

/** Periodic work that one server does for all. */
export class PeriodicJobs extends StorePart {
  /** True for one caller, once nobody has worked on the job for that long. */
  async take(name: string, intervalMs: number): Promise<boolean> {
    const key = keys.periodicJob(name);
    const [last, now] = await Promise.all([this.database.redis.get(key), this.database.now()]);
    if (now - Number(last) < intervalMs) return false;
    return this.database.transact([{ read: ["GET", key], equals: last }], [["SET", key, now]]);
  }

  /** Keeps others off a job that takes longer than its interval. */
  async keep(name: string): Promise<void> {
    await this.database.write([["SET", keys.periodicJob(name), await this.database.now()]]);
  }
}
