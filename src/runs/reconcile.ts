import { once } from "node:events";
import type { Logger } from "pino";
import { changesState } from "../core/commands/action.ts";
import type { RunResult } from "../core/runs.ts";
import { rulesOf, subjectKey } from "../core/subject.ts";
import { say } from "../core/text/message.ts";
import { publishPool } from "../store/format.ts";
import { outboxOf } from "../store/mailbox/outboxes.ts";
import { exists, type Guard } from "../store/redis/database.ts";
import { keys, poolKeys, RETENTION_SECONDS } from "../store/redis/keys.ts";
import type { Store } from "../store/store.ts";
import { derivedFrom } from "../system/derived.ts";
import { KeyedMutex } from "../system/keyed-mutex.ts";
import { pause, repeat, type Stop, stopAll } from "../system/waiting.ts";
import { entryOf, loadRun, queueOf, RECONCILE_MS, type UnfinishedRun } from "./dispatch.ts";
import { answerLookup, type LookUp, sharingAnswers } from "./lookups.ts";
import { collectUpload, collectUploads } from "./rescue.ts";
import { collectResult, endRun, notStarted } from "./results.ts";
import { forwardStartRequest } from "./start.ts";
import { answerTokenRequest, type IssueTokens } from "./tokens.ts";
import { answerTransfer } from "./transfer-answers.ts";

/** A Redis that has lost its data gets the pools' metadata back this soon. */
const PUBLISH_MS = 5_000;
const UPLOADS_MS = 1_000;
const BLOCK_SECONDS = 5;
const RETRY_MS = 500;
/** Waiting runs are checked this often, but ten a second at most. Otherwise a long queue would cost its square. */
const RECHECK_MS = 10_000;
const RECHECK_MS_PER_ITEM = 100;

/** How a server answers what a run's worker asks. */
interface Answers {
  lookUp: LookUp;
  issueTokens: IssueTokens;
}

/** Takes a run one step further, from whatever Redis holds of it. It is safe to call at any time, on any server. */
export async function reconcileRun(
  store: Store,
  runId: string,
  isRemoved?: (pool: string) => boolean,
): Promise<void> {
  const unfinished = await loadRun(store, runId);
  if (!unfinished) return;
  const { redis } = store.database;
  const { run, pool, start } = unfinished;
  const parts = pool.keys.run(runId);
  const [hasResult, isOwned, isStopped, isQueued, hasJob, aliveMs] = await Promise.all([
    redis.exists(parts.result),
    redis.exists(parts.owner),
    redis.exists(parts.stop),
    redis.exists(parts.queued),
    redis.exists(parts.job),
    redis.pttl(parts.alive),
  ]);
  // Workers of format 1 started a run without asking.
  const hasStarted = start === "allowed" || (start === null && isOwned && !isQueued);
  const end = async (result: RunResult, ...guards: Guard[]): Promise<void> => {
    const asRead = [exists(parts.result, 0), exists(parts.owner, isOwned), ...guards];
    await store.queues.commit({ guards: asRead }, await endRun(store, unfinished, result));
  };

  // A worker sends a state before its result, so the run's comment can offer it.
  if (hasStarted && changesState(run.kind)) await collectUpload(store, pool, runId);
  if (hasResult) return collectResult(store, unfinished);
  if (isStopped && !hasStarted) {
    await end({ outcome: "cancelled" });
    // A worker would drop its entry too, but the pool may have none.
    return store.queues.runs.remove(entryOf(store, unfinished)).catch(() => undefined);
  }
  // A lease without a TTL counts as missing.
  if ((isOwned || hasStarted) && aliveMs <= 0) {
    const reason = "Its worker was lost.";
    const result: RunResult = hasStarted ? { outcome: "interrupted", reason } : notStarted(run, reason);
    return end(result, { read: ["PTTL", parts.alive], equals: aliveMs });
  }
  if (isOwned || hasStarted) {
    if (!hasStarted && start !== "requested") await forwardStartRequest(store, unfinished);
    return store.queues.retryIn(queueOf(unfinished), Math.min(aliveMs + 100, RECONCILE_MS));
  }
  if (!isQueued && !hasJob) return end({ outcome: "failed", reason: "Its job was removed from Redis." });
  // Nobody is going to start a worker for it.
  if (isRemoved?.(pool.name) && !(await redis.exists(pool.keys.hasWorker))) {
    await end(notStarted(run, `Its pool, ${pool.name}, has no worker and is no longer in repos.yaml.`));
    return store.queues.runs.remove(entryOf(store, unfinished)).catch(() => undefined);
  }
  await keepWaiting(store, unfinished);
  await reportMissingWorker(store, unfinished);
}

/** Puts the run back if its queue has lost it. The worker that takes it wakes a server, so the next check can wait. */
async function keepWaiting(store: Store, unfinished: UnfinishedRun): Promise<void> {
  const { queues } = store;
  const inMs = Math.max(RECHECK_MS, (await queues.backlog()) * RECHECK_MS_PER_ITEM);
  await queues.commit({
    guards: [exists(unfinished.pool.keys.run(unfinished.run.id).owner, 0)],
    writes: [queues.reschedule(queueOf(unfinished), inMs)],
    wakeUps: [entryOf(store, unfinished)],
  });
}

/**
 * Tells these pools' workers which format and keys the servers use, and answers their wake-ups and uploads until it
 * is stopped. A shared answer holds a token, so it is dropped once `currentForges` gives others.
 */
export async function servePools(
  store: Store,
  names: string[],
  log: Logger,
  { lookUp, issueTokens }: Answers,
  currentForges: () => unknown = () => null,
): Promise<Stop> {
  const pools = [...new Set(names)];
  const metadata = pools.map((pool) => publishPool(store.cipher, pool));
  const publish = (): Promise<void> => store.database.write(metadata);
  await publish();
  const shared = derivedFrom(currentForges, () => sharingAnswers(lookUp));
  const sharedLookUp: LookUp = (from, address) => shared()(from, address);
  return stopAll([
    repeat(PUBLISH_MS, publish, (error) => log.debug({ err: error }, "Could not publish the pools")),
    ...pools.map((pool) => listenToPool(store, pool, log, { lookUp: sharedLookUp, issueTokens })),
    ...pools.map((pool) =>
      repeat(
        UPLOADS_MS,
        () => collectUploads(store, pool),
        (error) => log.debug({ err: error, pool }, "Could not collect state files"),
      ),
    ),
  ]);
}

/**
 * The wake-ups are a plain list, since BullMQ would act on what a worker wrote with a server's rights.
 * The sweep makes up for one that is lost.
 */
function listenToPool(store: Store, pool: string, log: Logger, { lookUp, issueTokens }: Answers): Stop {
  const connection = store.database.connect({ maxRetriesPerRequest: 0, enableOfflineQueue: false });
  const stopping = new AbortController();
  const onError = (error: unknown): void => log.debug({ err: error, pool }, "Could not answer a worker");
  connection.on("error", onError);
  const transfers = new KeyedMutex();
  const listen = async (): Promise<void> => {
    await once(connection, "ready", { signal: stopping.signal }).catch(onError);
    while (!stopping.signal.aborted) {
      try {
        const popped = await connection.blpop(poolKeys(pool).wakeUps, BLOCK_SECONDS);
        if (!popped) continue;
        const [, runId] = popped;
        const { redis } = store.database;
        const parts = poolKeys(pool).run(runId);
        // An answer may be slow, and other runs must not wait for it.
        const answerIf = (isAsked: Promise<number>, answer: () => Promise<void>): void =>
          void isAsked.then((has) => (has ? answer() : undefined)).catch(onError);
        answerIf(redis.exists(parts.lookup), () => answerLookup(store, runId, lookUp));
        answerIf(redis.exists(parts.tokenRequest), () => answerTokenRequest(store, runId, issueTokens, log));
        // One at a time, so that a server's memory does not grow with the number of workers.
        answerIf(redis.hexists(parts.transfer, "request"), () =>
          transfers.runExclusive(pool, () => answerTransfer(store, runId)),
        );
        await reconcileRun(store, runId);
      } catch (error) {
        onError(error);
        await pause(RETRY_MS, stopping.signal);
      }
    }
  };
  const listening = listen();
  return () => {
    stopping.abort();
    connection.disconnect();
    return listening;
  };
}

/** Tells the pull request, once for all its runs, if two checks in a row find the pool without a worker. */
async function reportMissingWorker(
  { database, queues, outboxes }: Store,
  unfinished: UnfinishedRun,
): Promise<void> {
  const { id, subject } = unfinished.run;
  const { pool } = unfinished;
  const key = keys.run(id);
  if (!rulesOf(subject).reportsTo.includes("pull-request")) return;
  const [hasWorker, since, now] = await Promise.all([
    database.redis.exists(pool.keys.hasWorker),
    database.redis.hget(key, "unservedSince"),
    database.now(),
  ]);
  if (hasWorker) return void (await database.redis.hdel(key, "unservedSince"));
  if (since === null || now - Number(since) < RECONCILE_MS) {
    const again = [
      ["HSETNX", key, "unservedSince", now],
      queues.reschedule(queueOf(unfinished), RECONCILE_MS),
    ];
    return void (await database.transact([exists(key, 1)], again));
  }
  const notice = keys.noWorkerNotice(subjectKey(subject), pool.name);
  const message = say`**Waiting for a worker.** The pool ${pool.name} has none running. The work goes on by itself when one starts.`;
  await queues.commit({
    guards: [exists(key, 1), exists(notice, 0)],
    writes: [
      ["SET", notice, 1, "EX", RETENTION_SECONDS],
      ...outboxes.put(subject, { kind: "comment", id: `${id}-pool`, answer: { type: "notice", message } }),
    ],
    wakeUps: [outboxOf(subject)],
  });
}
