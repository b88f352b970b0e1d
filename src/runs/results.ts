import { z } from "zod";
import { changesState } from "../core/commands/action.ts";
import type { Run, RunOutput, RunResult } from "../core/runs.ts";
import { subjectKey } from "../core/subject.ts";
import { Unreadable } from "../store/crypto/cipher.ts";
import { combine, type TransactionPart } from "../store/mailbox/queues.ts";
import { hasRoom, type Write } from "../store/redis/database.ts";
import { keys } from "../store/redis/keys.ts";
import { RedisFull } from "../store/redis/room.ts";
import type { Store } from "../store/store.ts";
import { queueOf, type UnfinishedRun, unchanged } from "./dispatch.ts";
import { keepPlan, keepsPlan, releaseFromPool } from "./plan-copies.ts";
import { settlePermit } from "./rescue.ts";
import { outputSchema, resultSchema } from "./schemas.ts";
import { leaveStateLock } from "./state-locks.ts";
import { settlePush } from "./state-push.ts";

const SHORT_OUTPUT_LENGTH = 4 * 1024;
const FEW_PROJECTS_BYTES = 256 * 1024;
/** A chosen project is in its subject's state twice, and in the job of its run. */
const COPIES_OF_A_PROJECT = 3;
const CUT = "[The start is left out here, since Redis is full]\n";

/** Checks what a worker has reported against the servers' own record of the run, and ends the run with it. */
export async function collectResult(store: Store, unfinished: UnfinishedRun): Promise<void> {
  const { run, pool, start } = unfinished;
  const parts = pool.keys.run(run.id);
  const wasAllowed = start === "allowed" || start === null;
  try {
    const [result, output, plan, chunkCount] = await Promise.all([
      pool.read(parts.result, resultSchema(unfinished, wasAllowed)),
      pool.read(parts.output, outputSchema),
      pool.readBytes(parts.plan),
      pool.read(parts.chunkCount, z.int().positive()),
    ]);
    if (!result) return;
    const hasPlan = result.outcome === "planned" || (result.outcome === "discovered" && result.hasHookFiles);
    if (hasPlan && !plan) throw new Unreadable(`${parts.plan} is not in Redis`);
    const kept = hasPlan && plan && keepsPlan(run) ? await keepPlan(store, run.id, plan, chunkCount) : null;
    const accepted = "reason" in result && !wasAllowed ? notStarted(run, result.reason) : result;
    await accept(store, unfinished, accepted, output, kept);
  } catch (error) {
    if (!(error instanceof Unreadable)) throw error;
    const reason = `The result from the pool ${pool.name} was refused: ${error.message}.`;
    // Nobody knows how far a change of state got.
    const outcome = changesState(run.kind) ? "interrupted" : "failed";
    await store.queues.commit(await endRun(store, unfinished, { outcome, reason }));
  }
}

/** In a full Redis a plan or a large discovery fails, and a long output is cut. All that a change of state reports is always kept. */
async function accept(
  store: Store,
  unfinished: UnfinishedRun,
  result: RunResult,
  output: RunOutput | null,
  plan: TransactionPart | null,
): Promise<void> {
  const { id, kind } = unfinished.run;
  const end = async (
    ended: RunResult,
    shown: RunOutput | null,
    ...more: TransactionPart[]
  ): Promise<void> => {
    const writes = shown ? store.logs.keepOutput(id, shown) : [];
    await store.queues.commit({ writes }, await endRun(store, unfinished, ended), ...more);
  };
  const isLong = output !== null && output.text.length > SHORT_OUTPUT_LENGTH && !changesState(kind);
  const projectBytes = result.outcome === "discovered" ? JSON.stringify(result).length : 0;
  const isBulk = plan !== null || projectBytes > FEW_PROJECTS_BYTES;
  if (!isBulk && !isLong) return end(result, output);
  const room = hasRoom("bulk", COPIES_OF_A_PROJECT * projectBytes);
  try {
    await store.planChunks.withRoom(() => end(result, output, plan ?? {}, { guards: [room] }));
  } catch (error) {
    if (!(error instanceof RedisFull)) throw error;
    if (isBulk) return end({ outcome: "failed", reason: error.message, hooks: result.hooks }, null);
    await end(result, output && { ...output, text: CUT + output.text.slice(-SHORT_OUTPUT_LENGTH) });
  }
}

/** The result of a run that ended before it was allowed to start. An apply keeps its plan, and a plan is tried again. */
export function notStarted({ kind }: Run, reason: string): RunResult {
  return changesState(kind)
    ? { outcome: "refused", reason, stale: false }
    : { outcome: "interrupted", reason };
}

/**
 * Moves a run's log out of its pool, clears the rest, and puts its result into the history and the inbox.
 * A result is timestamped here, so a borderline apply is refused, never wrongly allowed.
 */
export async function endRun(
  store: Store,
  unfinished: UnfinishedRun,
  result: RunResult,
): Promise<TransactionPart> {
  const { run, pool } = unfinished;
  const [start, now, log, copies, rescue, push] = await Promise.all([
    pool.readStart(run.id),
    store.database.now(),
    store.logs.takeFrom(pool, run.id),
    releaseFromPool(store, run, pool),
    settlePermit(store, unfinished, result),
    settlePush(store, unfinished, result),
  ]);
  const [history, stateLock] = await Promise.all([
    store.history.end(run.id, result, start, now),
    leaveStateLock(store, unfinished, now),
  ]);
  const writes: Write[] = [
    ["UNLINK", keys.run(run.id), ...Object.values(pool.keys.run(run.id))],
    ...(start ? [["DEL", keys.noWorkerNotice(subjectKey(run.subject), pool.name)]] : []),
    store.queues.markDone(queueOf(unfinished)),
  ];
  const event = store.inboxes.append(run.subject, { type: "run-ended", runId: run.id, result });
  return combine(
    { guards: unchanged(unfinished), writes },
    log,
    copies,
    rescue,
    push,
    stateLock,
    history,
    event,
  );
}
