import { changesState } from "../core/commands/action.ts";
import type { QueuedRun } from "../core/jobs.ts";
import { repoKey } from "../core/pull.ts";
import type { Run, RunOrigin, StopMode } from "../core/runs.ts";
import { rulesOf, subjectKey } from "../core/subject.ts";
import type { TransactionPart } from "../store/mailbox/queues.ts";
import type { RunEntry } from "../store/mailbox/run-queues.ts";
import { Pool, poolOfRun } from "../store/pool.ts";
import { exists, type Guard, type Write } from "../store/redis/database.ts";
import { keys, poolKeys, RETENTION_SECONDS } from "../store/redis/keys.ts";
import type { Store } from "../store/store.ts";

/** How often a server checks each run. It is longer than a heartbeat, so two checks cannot miss a live worker. */
export const RECONCILE_MS = 4_000;

/** How far a run is with its start. */
export type StartPhase = "queued" | "requested" | "allowed";

/** The servers' own record of a run that has not ended. Nothing that a pool writes can change it. */
export interface UnfinishedRun extends QueuedRun {
  pool: Pool;
  /** Null for a run of format 1 that has not asked to start. Its job went to the pool when it was queued. */
  start: StartPhase | null;
}

export function queueOf({ run, rules }: QueuedRun): Pick<RunEntry, "queue" | "id"> {
  return { queue: "project" in run ? `runs-${rules.pool}` : `discover-${rules.pool}`, id: run.id };
}

export function entryOf(store: Store, queued: QueuedRun): RunEntry {
  const { run, rules } = queued;
  const hash = (key: string): string => store.keyedHash(`queue ${rules.pool} ${key}`).slice(0, 16);
  return {
    ...queueOf(queued),
    priority: priorityOf(run),
    repo: hash(repoKey(run.subject.repo)),
    subject: hash(subjectKey(run.subject)),
  };
}

/** A command that changes state goes first with all its runs: its hooks, and the plans between its stages. */
function priorityOf(run: Run): RunEntry["priority"] {
  if (rulesOf(run.subject).isBackground) return "background";
  if (run.kind === "plan") return run.isPartOfApply ? "high" : "normal";
  return changesState("action" in run ? run.action : run.kind) ? "high" : "normal";
}

/** Queues a run. Its pool learns only its entry, until it is allowed to start. */
export function dispatchRun(
  store: Store,
  queued: QueuedRun,
  now: number,
  origin?: RunOrigin,
): TransactionPart {
  const { id } = queued.run;
  const { pool } = queued.rules;
  const key = keys.run(id);
  const writes: Write[] = [
    ["HSET", key, "job", store.cipher.encrypt(key, queued), "pool", pool, "start", "queued"],
    ["SET", poolKeys(pool).run(id).queued, 1],
    store.queues.markPending(queueOf(queued), RECONCILE_MS),
    ...store.history.begin(queued, now, origin),
  ];
  return { writes, wakeUps: [entryOf(store, queued)] };
}

/** Null once the run has ended. */
export async function loadRun(store: Store, runId: string): Promise<UnfinishedRun | null> {
  const key = keys.run(runId);
  const [job, start] = await store.database.redis.hmgetBuffer(key, "job", "start");
  if (!job) return null;
  const { run, rules, identities } = store.cipher.decrypt<QueuedRun>(key, job);
  return {
    run,
    rules,
    identities,
    pool: new Pool(store, rules.pool),
    start: start ? (String(start) as StartPhase) : null,
  };
}

/** Holds while the run has not ended, and is no further with its start than when it was loaded. */
export function unchanged({ run, start }: UnfinishedRun): Guard[] {
  return [exists(keys.run(run.id), 1), { read: ["HGET", keys.run(run.id), "start"], equals: start }];
}

/** The run's worker sees this within a second. `pool` is for a run that the same transaction dispatches. */
export async function requestStop(
  store: Store,
  runId: string,
  mode: StopMode,
  pool?: string,
): Promise<Write[]> {
  const name = pool ?? (await poolOfRun(store, runId))?.name;
  if (name === undefined) return [];
  // A `withdraw` must not undo an `interrupt` that was written before its event was handled.
  const unlessSet = mode === "withdraw" ? ["NX"] : [];
  return [["SET", poolKeys(name).run(runId).stop, mode, "EX", RETENTION_SECONDS, ...unlessSet]];
}

/** Interrupts runs in a user's name, ahead of the event that does the rest. */
export async function requestCancel(store: Store, runIds: string[], user: string): Promise<Write[]> {
  const cancel = async (runId: string): Promise<Write[]> => {
    const stop = await requestStop(store, runId, "interrupt");
    return stop.length > 0 ? [...stop, ...store.history.note(runId, { cancelledBy: user })] : [];
  };
  return (await Promise.all(runIds.map(cancel))).flat();
}
