import { randomUUID } from "node:crypto";
import { isSlashed } from "../config/common/patterns.ts";
import { type DriftRecord, type DriftSchedule, shorten } from "../core/drift.ts";
import type { SubjectEvent } from "../core/lifecycle/events.ts";
import { type Repo, repoKey } from "../core/pull.ts";
import { isAllowlisted } from "../core/requirements/allowlist.ts";
import type { Subject } from "../core/subject.ts";
import { ForgeError } from "../forges/api.ts";
import type { Forge, FoundRepo } from "../forges/forge.ts";
import { scheduleId } from "../store/records/drift-schedules.ts";
import { repeat, type Stop } from "../system/waiting.ts";
import type { CoordinatorContext } from "./context.ts";

const MAX_PROBLEMS = 20;
const RECENT_MS = 10_000;
const FOLLOW_MS = 500;

/** Where to ask for a repository. One that is not `known` is a guess from an entry's id. */
interface Candidate {
  forge: Forge;
  fullName: string;
  known: Repo | null;
}

/** Keeps the schedules those of the present rules, and handles their firings. */
export async function startDrift(
  current: () => DriftScheduler,
  { store, log }: Pick<CoordinatorContext, "store" | "log">,
): Promise<Stop> {
  let published: DriftSchedule[] | undefined;
  let stopFiring: Stop | undefined;
  const fire = (id: string, firingId: string): Promise<void> =>
    current()
      .fire(id, firingId)
      .catch((error: unknown) => {
        log.warn({ err: error }, "A drift schedule did not start all of its checks; it will be tried again");
        throw error;
      });
  const follow = async (): Promise<void> => {
    const scheduler = current();
    if (scheduler.schedules === published) return;
    await scheduler.publish();
    published = scheduler.schedules;
    if (published.length > 0) stopFiring ??= store.queues.consumeJobs("drift", 1, fire);
  };
  await follow();
  const stopFollowing = repeat(FOLLOW_MS, follow, (error) =>
    log.debug({ err: error }, "Could not store the drift schedules"),
  );
  return async () => {
    await stopFollowing();
    await stopFiring?.();
  };
}

/** Each time a drift schedule fires, this starts a check of each of its repositories. */
export class DriftScheduler {
  readonly #context: CoordinatorContext;
  readonly #noted = new Map<string, { text: string; at: number }>();

  constructor(context: CoordinatorContext) {
    this.#context = context;
  }

  /** A burst of one repository's webhooks costs one write. */
  async noteRepo(repo: Repo): Promise<void> {
    const [text, at] = [JSON.stringify(repo), Date.now()];
    const last = this.#noted.get(repoKey(repo));
    if (last?.text === text && at - last.at < RECENT_MS) return;
    await this.remember(repo, at);
    this.#noted.set(repoKey(repo), { text, at });
  }

  /** Forges are not asked for their repositories, so an entry with a regex covers only those that are recorded here. */
  async remember(repo: Repo, seenAt: number = Date.now()): Promise<void> {
    await this.#context.store.driftSchedules.remember({ repo, schedule: this.#scheduleOf(repo.id), seenAt });
  }

  get schedules(): DriftSchedule[] {
    return this.#context.rulesFor.driftSchedules;
  }

  /** Makes the stored schedules those of these rules. */
  async publish(): Promise<void> {
    const { store, log } = this.#context;
    await store.driftSchedules.replace(this.schedules);
    for (const { repo, schedule, seenAt } of await store.driftSchedules.knownRepos())
      if (schedule !== this.#scheduleOf(repo.id)) await this.remember(repo, seenAt);
    // A forge that is down must not hold up the start.
    for (const schedule of this.schedules)
      this.#lookUp(schedule).catch((error: unknown) =>
        log.warn({ err: error }, "Could not look a drift schedule up"),
      );
  }

  #scheduleOf(repoId: string): string | null {
    const { rulesFor, allowlist } = this.#context;
    const { drift } = rulesFor(repoId).server;
    return drift && isAllowlisted(allowlist, repoId) ? scheduleId(drift) : null;
  }

  async #lookUp(schedule: DriftSchedule): Promise<void> {
    const candidates = await this.#candidates(schedule);
    if (!candidates.some(({ known }) => known)) await this.#inspect(schedule, candidates);
  }

  /** A firing that is tried again has the same id, so it starts no repository's check twice. */
  async fire(id: string, firingId: string): Promise<void> {
    const { store, rulesFor, log } = this.#context;
    const schedule = rulesFor.driftSchedules.find((one) => scheduleId(one) === id);
    if (!schedule) throw new Error("The schedule is from another server's repos.yaml");
    const { found, outage } = await this.#inspect(schedule, await this.#candidates(schedule));
    for (const { repo, url, defaultBranch: branch } of found) {
      const subject: Subject = {
        kind: "drift",
        repo,
        cloneUrl: url,
        isScheduled: true,
        isDefaultBranch: true,
      };
      if (await store.states.loadState(subject)) {
        log.info({ repo: repo.id, firingId }, "Left out a drift check, since the last one has not ended");
        continue;
      }
      const check: SubjectEvent = {
        type: "drift-check",
        id: randomUUID(),
        ref: `refs/heads/${branch}`,
        baseBranch: branch,
        selection: { by: "all" },
      };
      if (await store.inboxes.deliver(subject, check, firingId))
        log.info({ repo: repo.id, firingId }, "Started a drift check");
    }
    if (outage) throw outage;
  }

  async #candidates(schedule: DriftSchedule): Promise<Candidate[]> {
    const { store, forges } = this.#context;
    const isCovered = (repoId: string): boolean => this.#scheduleOf(repoId) === scheduleId(schedule);
    const known = (await store.driftSchedules.knownRepos())
      .filter(({ repo }) => isCovered(repo.id))
      .flatMap(({ repo }) =>
        forges
          .filter(({ name }) => name === repo.forge)
          .map((forge) => ({ forge, fullName: `${repo.owner}/${repo.name}`, known: repo })),
      );
    const { entry } = schedule;
    if (known.length > 0 || isSlashed(entry) || !isCovered(entry)) return known;
    return forges.map((forge) => ({ forge, fullName: entry.slice(entry.indexOf("/") + 1), known: null }));
  }

  /** Asks the forge for each repository as it is now, and records any problems for the dashboard. */
  async #inspect(
    schedule: DriftSchedule,
    candidates: Candidate[],
  ): Promise<{ found: FoundRepo[]; outage?: ForgeError }> {
    const { store, log } = this.#context;
    const found: FoundRepo[] = [];
    const problems: string[] = [];
    let outage: ForgeError | undefined;
    for (const { forge, fullName, known } of candidates) {
      const leaveOut = async (why: string, obsolete?: DriftRecord["obsolete"]): Promise<void> => {
        problems.push(`${fullName}: ${why}`);
        const marks = obsolete
          ? { obsolete }
          : { missed: shorten(`A scheduled check could not start: ${why}`) };
        for (const record of known ? await store.drift.listAsStored(known) : [])
          if (obsolete || record.isDefaultBranch) await store.drift.mark(record, marks);
      };
      try {
        const one = await forge.findRepo(fullName);
        if (!one && known) await leaveOut("the forge does not show this repository.", "repository-gone");
        // A new name may put it under another entry, or outside the allowlist.
        if (one) await this.remember(one.repo);
        if (!one || this.#scheduleOf(one.repo.id) !== scheduleId(schedule)) continue;
        if (one.defaultBranch) found.push(one);
        else await leaveOut("it has no default branch.");
      } catch (error) {
        if (!(error instanceof ForgeError)) throw error;
        await leaveOut(error.message);
        if (error.isTransient) outage = error;
      }
    }
    const { entry } = schedule;
    for (const reason of problems) log.warn({ entry, reason }, "A drift schedule left a repository out");
    if (found.length + problems.length === 0)
      log.warn({ entry }, "A drift schedule has no repository yet. A webhook or an API call makes one known");
    const more = problems.length - MAX_PROBLEMS;
    const rest = more > 0 ? [`${more} more are in the server's log.`] : [];
    await store.driftSchedules.noteProblems(schedule, [...problems.slice(0, MAX_PROBLEMS), ...rest]);
    return { found, outage };
  }
}
