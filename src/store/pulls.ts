import type { Job } from "../core/jobs.ts";
import type { Decision } from "../core/lifecycle/decide.ts";
import type { Effect } from "../core/lifecycle/events.ts";
import type { Lock, Locks, PullState } from "../core/lifecycle/state.ts";
import { type PullLink, type PullRef, pullKey } from "../core/pull.ts";
import type { Run } from "../core/runs.ts";
import type { AuditTrail } from "./audit-trail.ts";
import type { Backend } from "./backend.ts";
import type { Guard, Write } from "./database.ts";
import type { Findings } from "./findings.ts";
import type { History } from "./history.ts";
import { type Inboxes, inboxOf, type Received } from "./inboxes.ts";
import { keys, RETENTION_SECONDS } from "./keys.ts";
import { type Outboxes, outboxOf } from "./outboxes.ts";
import type { Item } from "./queues.ts";
import type { Replies } from "./replies.ts";
import { queueOf, type Runs } from "./runs.ts";
import { whereOf } from "./subject.ts";

export interface LoadedLocks {
  locks: Locks;
  /** As stored, to tell at commit whether another pull request has changed them. */
  raw: Map<string, string | null>;
}

interface Destinations {
  findings: Findings;
  inboxes: Inboxes;
  outboxes: Outboxes;
  runs: Runs;
  replies: Replies;
  history: History;
  audit: AuditTrail;
}

/** What all the effects of one decision share. */
interface Moment extends PullLink {
  now: number;
  jobFor(run: Run): Job;
}

/** Pull requests' states and their locks. */
export class Pulls {
  readonly #backend: Backend;
  readonly #to: Destinations;

  constructor(backend: Backend, destinations: Destinations) {
    this.#backend = backend;
    this.#to = destinations;
  }

  async loadState(ref: PullRef): Promise<PullState | null> {
    const key = keys.state(pullKey(ref));
    const sealed = await this.#backend.database.redis.getBuffer(key);
    return sealed && this.#backend.vault.open<PullState>(key, sealed);
  }

  async loadLocks(lockKeys: string[]): Promise<LoadedLocks> {
    const values =
      lockKeys.length > 0 ? await this.#backend.database.redis.hmget(keys.locks, ...lockKeys) : [];
    const raw = new Map(lockKeys.map((key, index) => [key, values[index] ?? null]));
    const locks = Object.fromEntries(
      [...raw].map(([key, text]) => [key, text ? (JSON.parse(text) as Lock) : null]),
    );
    return { locks, raw };
  }

  async listLocks(): Promise<Lock[]> {
    const values = await this.#backend.database.redis.hvals(keys.locks);
    return values.map((text) => JSON.parse(text) as Lock);
  }

  /**
   * In one step: takes the event out of the inbox, and stores the new state, the locks and every effect.
   * Returns false, having changed nothing, if what the decision rested on has changed.
   */
  async commit(
    received: Received,
    loaded: LoadedLocks,
    decision: Decision,
    jobFor: (run: Run) => Job,
  ): Promise<boolean> {
    const guards: Guard[] = [received.unhandled];
    const writes: Write[] = [received.remove, this.#stateWrite(received.ref, decision.state)];
    for (const [key, before] of loaded.raw) {
      const lock = decision.locks[key];
      const after = lock ? JSON.stringify(lock) : null;
      guards.push({ read: ["HGET", keys.locks, key], equals: before });
      if (after !== before) writes.push(after ? ["HSET", keys.locks, key, after] : ["HDEL", keys.locks, key]);
    }
    const [ending, now] = await Promise.all([this.#to.history.end(received), this.#backend.database.now()]);
    const moment = { ref: received.ref, url: decision.state?.pull?.url ?? "", now, jobFor };
    const staged = decision.effects.map((effect, order) => this.#stage(moment, effect, order));
    const all = [...writes, ...(ending?.writes ?? []), ...staged.flatMap((effect) => effect.writes)];
    if (!(await this.#backend.database.transact(guards, all))) return false;
    ending?.announce();

    const bells = new Map(
      staged.flatMap(({ ring }) => (ring ? [[`${ring.queue} ${ring.id}`, ring] as const] : [])),
    );
    const stopped = decision.effects.flatMap((effect) => (effect.type === "stop-run" ? [effect.runId] : []));
    await Promise.all([
      ...[...bells.values()].map((item) => this.#backend.queues.ring(item)),
      ...stopped.map((runId) => this.#to.runs.attend(runId)),
    ]);
    return true;
  }

  #stateWrite(ref: PullRef, state: PullState | null): Write {
    const key = keys.state(pullKey(ref));
    if (!state) return ["DEL", key];
    const idle = state.locks.length === 0 && state.commands.length + state.afterwards.length === 0;
    return ["SET", key, this.#backend.vault.seal(key, state), ...(idle ? ["EX", RETENTION_SECONDS] : [])];
  }

  #stage({ ref, url, now, jobFor }: Moment, effect: Effect, order: number): { writes: Write[]; ring?: Item } {
    const { inboxes, outboxes, runs, replies, history, audit } = this.#to;
    switch (effect.type) {
      case "start-run": {
        const job = jobFor(effect.run);
        return { writes: [...runs.create(job), ...history.begin(job, now)], ring: queueOf(job) };
      }
      case "stop-run":
        return { writes: runs.requestStop(effect.runId, effect.mode) };
      case "drop-plan":
        return { writes: [["UNLINK", keys.plan(effect.planId)]] };
      case "findings":
        return { writes: this.#to.findings.put(ref, effect.update) };
      case "report":
        return { writes: outboxes.put(ref, effect.report), ring: outboxOf(ref) };
      case "audit":
        return { writes: audit.record({ at: now, ...whereOf({ ref, url }), ...effect.deed }, order) };
      case "reply":
        return { writes: replies.put(effect.callId, effect.reply) };
      case "tell":
        return { writes: inboxes.append(effect.ref, effect.event), ring: inboxOf(effect.ref) };
    }
  }
}
