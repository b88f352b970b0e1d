import type { Job, QueuedRun } from "../core/jobs.ts";
import type { Message } from "../core/text/message.ts";
import { Unreadable } from "../store/crypto/cipher.ts";
import { combine, type TransactionPart } from "../store/mailbox/queues.ts";
import type { PoolStore } from "../store/pool-store.ts";
import { exists } from "../store/redis/database.ts";
import { keys } from "../store/redis/keys.ts";
import type { Store } from "../store/store.ts";
import { pause } from "../system/waiting.ts";
import { loadRun, type UnfinishedRun, unchanged } from "./dispatch.ts";
import { LEASE_MS, type RunLease, TakenRun } from "./lease.ts";
import { copyToPool } from "./plan-copies.ts";
import { permitUpload } from "./rescue.ts";
import { endRun } from "./results.ts";
import { admitToStateLock } from "./state-locks.ts";
import { copyRescuedState } from "./state-push.ts";

/** How long a server goes on asking a forge that is down, before it refuses a start. */
export const START_RETRY_MS = 30_000;
/** How long a worker waits for an answer. It leaves room for a last call to the forge to time out. */
const ANSWER_MS = 90_000;
const MAX_POLL_MS = 100;
const NO_ANSWER = `No server gave it permission to start within ${ANSWER_MS / 1000} seconds. Either none is up, or the forge is not answering.`;

/**
 * The worker's side: takes a run, and waits for a server's permission to start it.
 * Null if another worker has the run, or if the answer is not yes.
 */
export async function startRun(
  store: PoolStore,
  runId: string,
  shutdown: AbortSignal,
  answerMs = ANSWER_MS,
): Promise<RunLease | null> {
  const taken = new TakenRun(store, runId);
  if (!(await taken.take())) return null;
  const giveUp = (reason: string): Promise<null> =>
    taken.finish({ outcome: "refused", reason, stale: false }).then(() => null);
  const askedAt = Date.now();
  let renewedAt = askedAt;
  while (!shutdown.aborted && Date.now() - askedAt < answerMs) {
    await pause(Math.min(MAX_POLL_MS, 2 + (Date.now() - askedAt) / 6), shutdown);
    try {
      const answer = await taken.readAnswer();
      if (answer === "ended") return null;
      if (answer !== "waiting") return answer;
      if (Date.now() - renewedAt < LEASE_MS / 10) continue;
      await taken.askAgain();
      renewedAt = Date.now();
    } catch (error) {
      // Any other error is Redis's. If that lasts, the lease lapses and a server ends the run.
      if (error instanceof Unreadable) return giveUp(`Its worker could not open the job: ${error.message}.`);
    }
  }
  return giveUp(shutdown.aborted ? "Its worker was shut down." : NO_ANSWER);
}

/** Passes a worker's request on to the subject's inbox, once. The answer is decided there, in order with all else. */
export async function forwardStartRequest(store: Store, unfinished: UnfinishedRun): Promise<void> {
  const { id, subject } = unfinished.run;
  await store.queues.commit(
    { guards: unchanged(unfinished), writes: [["HSET", keys.run(id), "start", "requested"]] },
    store.inboxes.append(subject, { type: "start-requested", runId: id }),
  );
}

/** The run, if its worker still waits for an answer. */
export async function awaitingStart(store: Store, runId: string): Promise<UnfinishedRun | null> {
  const unfinished = await loadRun(store, runId);
  if (unfinished?.start !== "requested") return null;
  const { stop, result } = unfinished.pool.keys.run(runId);
  return (await store.database.redis.exists(stop, result)) === 0 ? unfinished : null;
}

/**
 * The server's yes: the pool gets the job with its tokens, and copies of the plans that the run reads.
 * The run is refused after all if something that no decision sees is in its way, such as another subject's run.
 */
export async function allowStart(
  store: Store,
  unfinished: UnfinishedRun,
  job: Job,
): Promise<TransactionPart> {
  const { run, pool } = unfinished;
  const [stateLock, rescuedState] = await Promise.all([
    admitToStateLock(store, run),
    copyRescuedState(store, unfinished),
  ]);
  const refuse = (reason: Message): Promise<TransactionPart> =>
    endRun(store, unfinished, { outcome: "blocked", reasons: [reason] });
  if (Array.isArray(stateLock)) return refuse(stateLock);
  if (Array.isArray(rescuedState)) return refuse(rescuedState);
  const key = keys.run(run.id);
  const parts = pool.keys.run(run.id);
  const granted: QueuedRun = { run, rules: job.rules, identities: job.access.identities };
  const allowed: TransactionPart = {
    guards: [...unchanged(unfinished), exists(parts.stop, 0), exists(parts.result, 0)],
    writes: [
      // Its result and its tokens go by what the worker was given.
      ["HSET", key, "start", "allowed", "job", store.cipher.encrypt(key, granted)],
      ["SET", parts.job, pool.cipher.encrypt(parts.job, job)],
    ],
  };
  return combine(
    allowed,
    stateLock,
    rescuedState,
    permitUpload(store, run, pool),
    await copyToPool(store, run, pool),
  );
}
