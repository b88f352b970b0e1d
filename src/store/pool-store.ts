import type { Logger } from "pino";
import { UserError } from "../core/user-error.ts";
import { KeyedMutex } from "../system/keyed-mutex.ts";
import { Cipher, type KeyRing } from "./crypto/cipher.ts";
import { checkPool } from "./format.ts";
import { RunQueues } from "./mailbox/run-queues.ts";
import { type Heartbeat, heartbeatWrites } from "./records/workers.ts";
import { connectTo, whyUnready } from "./redis/connect.ts";
import { Database, hasRoom, type RedisAddress } from "./redis/database.ts";
import { replyCode } from "./redis/info.ts";
import { type PoolKeys, poolKeys } from "./redis/keys.ts";

/** All that a worker has of the store: one pool's keys in Redis, and that pool's encryption key. */
export interface PoolStore {
  queues: Pick<RunQueues, "consume">;
  database: Database;
  cipher: Cipher;
  keys: PoolKeys;
  /** A worker sends one large plan at a time. */
  uploads: KeyedMutex;
  /** False until a server has published the pool. Throws a `UserError` if this worker cannot serve it. */
  isPublished(): Promise<boolean>;
  beat(worker: Heartbeat): Promise<void>;
  leave(worker: Heartbeat): Promise<void>;
  /** Null if Redis takes writes and is not full, and otherwise why not. */
  whyUnready(): Promise<string | null>;
  close(): void;
}

export async function openPoolStore(
  address: RedisAddress,
  pool: string,
  ring: KeyRing,
  log: Logger,
): Promise<PoolStore> {
  const keys = poolKeys(pool);
  const database = new Database(address, log, keys.meta);
  const cipher = new Cipher(ring);
  const explain = (error: unknown): never => {
    if (replyCode(error) !== "NOPERM") throw error;
    throw new UserError(
      `Redis does not let this worker's user read the pool ${pool}. Check --pool, and that its ACL has ~${keys.prefix}:*`,
    );
  };
  const isPublished = (): Promise<boolean> => checkPool(database, cipher, pool).catch(explain);
  await connectTo(database, isPublished).catch(explain);
  return {
    queues: new RunQueues(database, log),
    database,
    cipher,
    keys,
    uploads: new KeyedMutex(),
    isPublished,
    beat: async (worker) => {
      await database.write(heartbeatWrites(keys, cipher, { ...worker, seenAt: await database.now() }));
    },
    leave: async ({ id }) => void (await database.redis.del(keys.worker(id))),
    whyUnready: () =>
      whyUnready(database, database.transact([hasRoom("new-work")], [["SET", keys.probe, 1, "PX", 1]])),
    close: () => database.close(),
  };
}
