import { createHash } from "node:crypto";
import type { DriftSchedule } from "../../core/drift.ts";
import { type Repo, repoKey } from "../../core/pull.ts";
import { StorePart } from "../context.ts";
import type { Write } from "../redis/database.ts";
import { keys } from "../redis/keys.ts";
import { DRIFT_RETENTION_MS } from "./drift.ts";

/** A forge that is down at the scheduled time gets about half an hour. */
const RETRIES = { attempts: 7, backoff: { type: "exponential", delay: 30_000 } };

interface KnownRepo {
  repo: Repo;
  /** The id of its schedule, if it has one. */
  schedule: string | null;
  seenAt: number;
}

interface ScheduleStatus extends DriftSchedule {
  /** Why repositories were left out when the forge was last asked. */
  problems: string[];
}

export function scheduleId({ entry, cron, timezone }: DriftSchedule): string {
  return createHash("sha256")
    .update(JSON.stringify([entry, cron, timezone]))
    .digest("hex");
}

/** The drift schedules of repos.yaml as BullMQ job schedulers, and the repositories that they may apply to. */
export class DriftSchedules extends StorePart {
  /** One that is there already is left alone, so that a time which passed while no server ran still fires. */
  async replace(schedules: DriftSchedule[]): Promise<void> {
    const queue = this.queues.open("drift");
    const wanted = new Map(schedules.map((schedule) => [scheduleId(schedule), schedule]));
    const present = (await queue.getJobSchedulers()).map(({ key }) => key);
    for (const id of present) if (!wanted.has(id)) await queue.removeJobScheduler(id);
    for (const [id, { cron: pattern, timezone: tz }] of wanted) {
      if (present.includes(id)) continue;
      const opts = { ...RETRIES, removeOnComplete: true, removeOnFail: true };
      await queue.upsertJobScheduler(id, { pattern, tz }, { name: "check", data: id, opts });
    }
    const statuses = schedules.map((schedule) => this.#statusWrite(schedule, []));
    await this.database.write([["DEL", keys.driftSchedules], ...statuses]);
  }

  async noteProblems(schedule: DriftSchedule, problems: string[]): Promise<void> {
    const isListed = { read: ["HEXISTS", keys.driftSchedules, scheduleId(schedule)], equals: 1 };
    await this.database.transact([isListed], [this.#statusWrite(schedule, problems)]);
  }

  async list(): Promise<(ScheduleStatus & { nextAt: number | null; repos: string[] })[]> {
    const [statuses, known, schedulers] = await Promise.all([
      this.readHashValues<ScheduleStatus>(keys.driftSchedules),
      this.knownRepos(),
      this.queues.open("drift").getJobSchedulers(),
    ]);
    return statuses.map((status) => {
      const id = scheduleId(status);
      const repos = known.filter(({ schedule }) => schedule === id).map(({ repo }) => repo.id);
      return { ...status, repos, nextAt: schedulers.find(({ key }) => key === id)?.next ?? null };
    });
  }

  async remember(known: KnownRepo): Promise<void> {
    await this.database.write([
      ["HSET", keys.repos, repoKey(known.repo), this.cipher.encrypt(keys.repos, known)],
    ]);
  }

  /** Forgets, on the way, those that neither a webhook nor a check has shown for long. */
  async knownRepos(): Promise<KnownRepo[]> {
    const all = await this.readHashValues<KnownRepo>(keys.repos);
    const isFresh = ({ seenAt }: KnownRepo): boolean => Date.now() - seenAt < DRIFT_RETENTION_MS;
    const old = all.filter((known) => !isFresh(known)).map(({ repo }) => repoKey(repo));
    if (old.length > 0) await this.database.redis.hdel(keys.repos, ...old);
    return all.filter(isFresh);
  }

  #statusWrite(schedule: DriftSchedule, problems: string[]): Write {
    const encrypted = this.cipher.encrypt(keys.driftSchedules, { ...schedule, problems });
    return ["HSET", keys.driftSchedules, scheduleId(schedule), encrypted];
  }
}
