import type { Run } from "../core/runs.ts";
import { rulesOf } from "../core/subject.ts";
import { Unreadable } from "../store/crypto/cipher.ts";
import { combine, type TransactionPart } from "../store/mailbox/queues.ts";
import { type Pool, unlessUnreadable } from "../store/pool.ts";
import { exists, type Write } from "../store/redis/database.ts";
import { keys, poolKeys, RETENTION_SECONDS } from "../store/redis/keys.ts";
import type { Store } from "../store/store.ts";
import { APPLY_LEASE_MS, lockKeyChangedBy } from "./lease.ts";
import { inputsOf } from "./transfer.ts";

/** The field of a stored plan that names the apply which has its single-use copy. */
const APPLY_FIELD = "lentTo";
/** The field of a stored plan that says how many chunks it has, if any. */
const CHUNKS_FIELD = "chunks";

/** Whether the servers keep what the run packs. A read-only plan is never applied. */
export function keepsPlan(run: Run): boolean {
  return run.kind === "discover" || (run.kind === "plan" && !rulesOf(run.subject).isReadOnly);
}

/**
 * The servers keep each plan. A pool only ever gets a copy, for one run. Of a large plan, `plan` has only the
 * manifest and the hashes of its chunks. Throws `Unreadable` if some of those are gone, as after a failover.
 */
export async function keepPlan(
  { database, cipher, planChunks }: Store,
  planId: string,
  plan: Buffer,
  chunkCount: number | null,
): Promise<TransactionPart> {
  const key = keys.plan(planId);
  const chunks = chunkCount === null ? [] : [planChunks.hasAll(planId, chunkCount)];
  if (chunkCount !== null && !(await database.transact(chunks, [])))
    throw new Unreadable("parts of its plan are not in Redis");
  const fields = chunkCount === null ? [] : [CHUNKS_FIELD, chunkCount];
  return {
    guards: chunks,
    writes: [
      ["HSET", key, "bundle", cipher.encryptBytes(key, plan), ...fields],
      ["EXPIRE", key, RETENTION_SECONDS],
    ],
  };
}

/** Gives a pool what it has only while the run lasts: the plans that the run reads, and the right to change its state. */
export async function copyToPool(store: Store, run: Run, pool: Pool): Promise<TransactionPart> {
  const plans = inputsOf(run).atStart.map((planId) => copyPlan(store, run, pool, planId));
  return combine(...(await Promise.all([...plans, assignTarget(store, run, pool)])));
}

export async function releaseFromPool(store: Store, run: Run, pool: Pool): Promise<TransactionPart> {
  const { atStart, onRequest } = inputsOf(run);
  const writes = [...atStart, ...onRequest].flatMap((planId): Write[] => [
    ["UNLINK", pool.keys.input(run.id, planId)],
    ["SREM", keys.planReaders(planId), run.id],
    store.planChunks.checkSoon(planId),
  ]);
  const [plan, target] = await Promise.all([releasePlan(store, run, pool), releaseTarget(store, run)]);
  return combine(plan, target, { writes: [...writes, store.planChunks.checkSoon(run.id)] });
}

/** Null if the plan is gone or damaged. `asReader` lets the run ask for its chunks, and keeps those until it ends. */
export async function readForRun(
  { database, cipher }: Store,
  run: Run,
  planId: string,
): Promise<{ plan: Buffer; isWithApply: boolean; asReader: TransactionPart } | null> {
  const key = keys.plan(planId);
  const [encrypted, applyId, chunks] = await database.redis.hmgetBuffer(
    key,
    "bundle",
    APPLY_FIELD,
    CHUNKS_FIELD,
  );
  const decrypt = async (): Promise<Buffer | null> =>
    encrypted ? cipher.decryptBytes(key, encrypted) : null;
  const plan = await unlessUnreadable(decrypt(), null);
  const readers = keys.planReaders(planId);
  const writes = [
    ["SADD", readers, run.id],
    ["EXPIRE", readers, RETENTION_SECONDS],
  ];
  return (
    plan && { plan, isWithApply: !!applyId, asReader: chunks ? { guards: [exists(key, 1)], writes } : {} }
  );
}

/** An apply gets a single-use copy of the plan, and no other apply gets one meanwhile. */
async function copyPlan(store: Store, run: Run, pool: Pool, planId: string): Promise<TransactionPart> {
  const stored = await readForRun(store, run, planId);
  const isToClaim = run.kind === "apply" && run.planId === planId;
  if (!stored || (isToClaim && stored.isWithApply)) return {};
  const [key, input] = [keys.plan(planId), pool.keys.input(run.id, planId)];
  const copy = combine(stored.asReader, {
    writes: [["SET", input, pool.cipher.encryptBytes(input, stored.plan)]],
  });
  if (!isToClaim) return copy;
  return combine(copy, {
    guards: [exists(key, 1), { read: ["HGET", key, APPLY_FIELD], equals: null }],
    writes: [["HSET", key, APPLY_FIELD, run.id]],
  });
}

/** A plan can go to another apply only if this one's copy is still there, unclaimed. */
async function releasePlan({ database: { redis } }: Store, run: Run, pool: Pool): Promise<TransactionPart> {
  if (run.kind !== "apply") return {};
  const key = keys.plan(run.planId);
  const input = pool.keys.input(run.id, run.planId);
  const [applyId, unclaimed] = await Promise.all([redis.hget(key, APPLY_FIELD), redis.exists(input)]);
  if (applyId !== run.id) return {};
  return {
    guards: [exists(input, unclaimed)],
    writes: [unclaimed ? ["HDEL", key, APPLY_FIELD] : ["UNLINK", key]],
  };
}

/**
 * A run is told if the one before it, in any pool, may still be changing this state or sending it to the store.
 * It must not claim even if that one ends first, since its gates were judged without what that one leaves.
 */
async function assignTarget({ database: { redis } }: Store, run: Run, pool: Pool): Promise<TransactionPart> {
  const target = lockKeyChangedBy(run);
  if (target === null) return {};
  const key = keys.target(target);
  const [lastPool, lastRun = null] = await redis.hmget(key, "pool", "run");
  // Format 1 wrote this record when it queued the run.
  if (lastPool && lastRun && lastRun !== run.id) {
    const { applying, stateUpload } = poolKeys(lastPool);
    if ((await redis.exists(keys.run(lastRun), applying(target), stateUpload(lastRun).files)) > 0)
      return { writes: [["SET", pool.keys.run(run.id).busy, 1]] };
  }
  return {
    guards: [{ read: ["HGET", key, "run"], equals: lastRun }],
    writes: [
      ["HSET", key, "pool", pool.name, "run", run.id],
      ["PERSIST", key],
    ],
  };
}

/** The record outlasts the run, because a worker that counts as lost may renew its lease while its Terraform stops. */
async function releaseTarget({ database: { redis } }: Store, run: Run): Promise<TransactionPart> {
  const target = lockKeyChangedBy(run);
  if (target === null) return {};
  const key = keys.target(target);
  if ((await redis.hget(key, "run")) !== run.id) return {};
  return {
    guards: [{ read: ["HGET", key, "run"], equals: run.id }],
    writes: [["PEXPIRE", key, 2 * APPLY_LEASE_MS]],
  };
}
