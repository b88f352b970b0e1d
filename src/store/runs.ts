import { randomUUID } from "node:crypto";
import { hostname } from "node:os";
import { changesState } from "../core/action.ts";
import { isDrift } from "../core/drift.ts";
import type { Job } from "../core/jobs.ts";
import { lockKey } from "../core/project.ts";
import type { RunResult, StopMode } from "../core/runs.ts";
import { GRACE_SECONDS } from "../system/supervisor.ts";
import type { Backend } from "./backend.ts";
import type { Guard, Write } from "./database.ts";
import { readStart } from "./history.ts";
import { type Inboxes, inboxOf } from "./inboxes.ts";
import { keys, RETENTION_SECONDS } from "./keys.ts";
import type { Item } from "./queues.ts";

/** A worker that has not renewed a run for this long is taken for dead. */
export const LEASE_MS = 15_000;

/** The Terraform of a worker that has fallen silent may go on stopping for this long. */
export const APPLY_LEASE_MS = LEASE_MS + GRACE_SECONDS * 1000;

/** One worker's hold on a run that it has started. */
export interface RunLease {
  job: Job;
  /** Says "lost" once the run has been ended without this worker. */
  renew(): Promise<"held" | "lost" | StopMode>;
  /**
   * Takes the plan out of the store for good, and the lease on its directory and workspace with it.
   * Only the caller that gets "claimed" may change state. `import` and `state rm` have no plan.
   * If it throws, the claim may have been made but not replicated, and can be asked for again.
   */
  claimPlan(planId: string | null): Promise<"claimed" | "stopped" | "gone" | "busy">;
  /** Hands in the result, with the plan that it made. False if the run had been ended already. */
  finish(result: RunResult, plan?: Buffer): Promise<boolean>;
}

export function queueOf({ run, rules }: Job): Item {
  return {
    queue: "project" in run ? `runs-${rules.pool}` : `discover-${rules.pool}`,
    id: run.id,
    isBackground: isDrift(run.ref),
  };
}

/** Runs from their creation to their one result, and the plans that they leave. */
export class Runs {
  readonly #backend: Backend;
  readonly #inboxes: Inboxes;

  constructor(backend: Backend, inboxes: Inboxes) {
    this.#backend = backend;
    this.#inboxes = inboxes;
  }

  create(job: Job): Write[] {
    const key = keys.run(job.run.id);
    return [
      ["HSET", key, "job", this.#backend.vault.seal(key, job)],
      this.#backend.queues.markPending(queueOf(job)),
    ];
  }

  requestStop(runId: string, mode: StopMode): Write[] {
    return [["SET", keys.stop(runId), mode, "EX", RETENTION_SECONDS]];
  }

  async isUnfinished(runId: string): Promise<boolean> {
    return (await this.#backend.database.redis.exists(keys.run(runId))) === 1;
  }

  async readPlan(planId: string): Promise<Buffer | null> {
    const sealed = await this.#backend.database.redis.getBuffer(keys.plan(planId));
    return sealed && this.#backend.vault.openBytes(keys.plan(planId), sealed);
  }

  /** Succeeds once per run, however often its bell rings. */
  async begin(runId: string): Promise<RunLease | null> {
    const { database, vault, queues } = this.#backend;
    const job = await this.#readJob(runId);
    if (!job) return null;
    const owner = randomUUID();
    const renewal = (): Write[] => [
      ["SET", keys.alive(runId), 1, "PX", LEASE_MS],
      queues.reschedule(queueOf(job), LEASE_MS + 500),
    ];
    const notStopped: Guard = { read: ["EXISTS", keys.stop(runId)], equals: 0 };
    const start: Write = [
      "HSET",
      keys.run(runId),
      "owner",
      owner,
      "worker",
      hostname(),
      "startedAt",
      await database.now(),
    ];
    if (!(await database.transact([...unstarted(runId), notStopped], [start, ...renewal()]))) return null;

    const owned = ownedBy(runId, owner);
    const { run } = job;
    const lease =
      "project" in run && changesState(run.kind) ? keys.applying(lockKey(run.ref.repo, run.project)) : null;
    /** The lease outlives the run if that is given up, and only its own worker or time ends it. */
    const changeLease = async (command: string, ...args: number[]): Promise<void> => {
      if (lease)
        await database.transact([{ read: ["GET", lease], equals: owner }], [[command, lease, ...args]]);
    };
    let hasClaimed = false;
    return {
      job,
      renew: async () => {
        await changeLease("PEXPIRE", APPLY_LEASE_MS);
        // A master that was left behind would go on renewing an apply that the new one has given up.
        if (!(await database.transact([owned], renewal(), { durable: hasClaimed }))) return "lost";
        return ((await database.redis.get(keys.stop(runId))) as StopMode | null) ?? "held";
      },
      claimPlan: async (planId) => {
        if (!lease) throw new Error("Only a change of state makes a claim");
        const plans = planId === null ? [] : [keys.plan(planId)];
        const stored = plans.map((key): Guard => ({ read: ["EXISTS", key], equals: 1 }));
        const free: Guard = { read: ["EXISTS", lease], equals: 0 };
        const claim: Write[] = [
          ...plans.map((key) => ["UNLINK", key]),
          ["SET", lease, owner, "PX", APPLY_LEASE_MS],
          ...renewal(),
        ];
        const mine: Guard = { read: ["GET", lease], equals: owner };
        hasClaimed =
          (await database.transact([owned, notStopped, ...stored, free], claim, { durable: true })) ||
          (await database.transact([owned, notStopped, mine], renewal(), { durable: true }));
        if (hasClaimed) return "claimed";
        if (!(await database.transact([owned, notStopped], []))) return "stopped";
        return (await database.transact(stored, [])) ? "busy" : "gone";
      },
      finish: async (result, plan) => {
        await changeLease("DEL");
        const key = keys.plan(runId);
        // With no plan kept, a drift check leaves nothing that could be applied.
        const isKept = !(isDrift(run.ref) && run.kind === "plan");
        const writes: Write[] =
          plan && isKept ? [["SET", key, vault.sealBytes(key, plan), "EX", RETENTION_SECONDS]] : [];
        return this.#end(job, result, [owned], writes, lease !== null);
      },
    };
  }

  /** Rings for a run that nobody has started, and ends one that no worker will end. */
  async attend(runId: string): Promise<void> {
    const { database, queues } = this.#backend;
    const job = await this.#readJob(runId);
    if (!job) return;
    const owner = await database.redis.hget(keys.run(runId), "owner");
    if (owner) {
      const silent: Guard = { read: ["EXISTS", keys.alive(runId)], equals: 0 };
      await this.#end(job, { outcome: "interrupted", reason: "Its worker was lost." }, [
        ownedBy(runId, owner),
        silent,
      ]);
      // A worker whose clock is behind has its run looked at too early.
      await queues.retryIn(queueOf(job), 2_000);
    } else if (await database.redis.exists(keys.stop(runId))) {
      await this.#end(job, { outcome: "cancelled" }, unstarted(runId));
    } else {
      await queues.ring(queueOf(job));
    }
  }

  async #readJob(runId: string): Promise<Job | null> {
    const sealed = await this.#backend.database.redis.hgetBuffer(keys.run(runId), "job");
    return sealed && this.#backend.vault.open<Job>(keys.run(runId), sealed);
  }

  async #end(
    job: Job,
    result: RunResult,
    guards: Guard[],
    writes: Write[] = [],
    durable = false,
  ): Promise<boolean> {
    const { database, queues } = this.#backend;
    const { id: runId, ref } = job.run;
    const start = await readStart(this.#backend, runId);
    const ended = await database.transact(
      guards,
      [
        ...writes,
        ["DEL", keys.run(runId), keys.alive(runId), keys.stop(runId)],
        queues.markDone(queueOf(job)),
        ...this.#inboxes.append(ref, { type: "run-ended", runId, result, start }),
      ],
      { durable },
    );
    if (ended) await queues.ring(inboxOf(ref));
    return ended;
  }
}

function ownedBy(runId: string, owner: string | null): Guard {
  return { read: ["HGET", keys.run(runId), "owner"], equals: owner };
}

function unstarted(runId: string): Guard[] {
  return [{ read: ["EXISTS", keys.run(runId)], equals: 1 }, ownedBy(runId, null)];
}
