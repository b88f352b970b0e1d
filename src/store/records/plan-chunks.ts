import { StorePart } from "../context.ts";
import { Unreadable } from "../crypto/cipher.ts";
import { exists, type Guard, hasRoom, type Write } from "../redis/database.ts";
import { keys } from "../redis/keys.ts";
import { RedisFull } from "../redis/room.ts";

/** A plan that expires gives no sign, so each is looked at this often. */
const RECHECK_MS = 60_000;
const BATCH = 100;

/**
 * The content of large plans. A chunk is stored once for all the plans of one scope, and knows which of them hold it.
 * A plan holds its chunks while its run lasts, while it is stored, and while any run has a copy of it. That is read
 * from what exists, so no crash can leave a chunk behind. A `hash` is the SHA-256 of a chunk.
 */
export class PlanChunks extends StorePart {
  /**
   * Makes a chunk part of the plan that a run is making. False if the run has ended, or if the scope lacks the chunk
   * and no `content` is given. The caller has checked that against the hash. Throws `RedisFull`.
   */
  add(scope: string, planId: string, hash: string, content: Buffer | null): Promise<boolean> {
    const id = this.keyedHash(JSON.stringify(["chunk", scope, hash]));
    const key = keys.chunk(id);
    return this.database.transact(
      [exists(keys.run(planId), 1), content ? hasRoom("bulk") : exists(key, 1)],
      [
        ...(content ? [["SET", key, this.cipher.encryptBytes(key, content)]] : []),
        ["SADD", keys.chunkHolders(id), planId],
        ["HSET", keys.planChunks(planId), this.#field(planId, hash), id],
        ["ZADD", keys.chunkedPlans, "NX", Date.now() + RECHECK_MS, planId],
      ],
    );
  }

  /** Holds if the plan has this many different chunks. */
  hasAll(planId: string, count: number): Guard {
    return { read: ["HLEN", keys.planChunks(planId)], equals: count };
  }

  /** Null if the chunk is missing or damaged, or is not this plan's. */
  async read(planId: string, hash: string): Promise<Buffer | null> {
    const id = await this.database.redis.hget(keys.planChunks(planId), this.#field(planId, hash));
    if (id === null) return null;
    const key = keys.chunk(id);
    const encrypted = await this.database.redis.getBuffer(key);
    try {
      return encrypted && this.cipher.decryptBytes(key, encrypted);
    } catch (error) {
      if (!(error instanceof Unreadable)) throw error;
      // The next plan with this content must store it again, and not share the damage.
      await this.database.transact([{ read: ["GET", key], equals: encrypted }], [["UNLINK", key]]);
      return null;
    }
  }

  /** For a transaction after which the plan may be of no more use. It does nothing for a plan without chunks. */
  checkSoon(planId: string): Write {
    return ["ZADD", keys.chunkedPlans, "XX", 0, planId];
  }

  /** Tries a write once more if Redis is full, since the plans that a push has just replaced may not be freed yet. */
  async withRoom(write: () => Promise<void>): Promise<void> {
    await write().catch(async (error: unknown) => {
      if (!(error instanceof RedisFull)) throw error;
      await this.prune();
      await write();
    });
  }

  /** Frees the chunks that no plan needs any more. Any number of servers may do so at once. */
  async prune(): Promise<void> {
    const { redis } = this.database;
    for (const planId of await redis.zrangebyscore(keys.chunkedPlans, "-inf", Date.now())) {
      const users = [keys.run(planId), keys.plan(planId), keys.planReaders(planId)];
      const count = await redis.exists(users);
      // Once a plan has no user, it never gets one again.
      if (count === 0) await this.release(planId);
      else
        await this.database.transact(
          [{ read: ["EXISTS", ...users], equals: count }],
          [["ZADD", keys.chunkedPlans, "XX", Date.now() + RECHECK_MS, planId]],
        );
    }
  }

  /** Takes all of a plan's chunks from it, and frees those that no other plan holds. A stored plan keeps them. */
  async release(planId: string): Promise<void> {
    const key = keys.planChunks(planId);
    while (!(await this.database.transact([exists(key, 0)], [["ZREM", keys.chunkedPlans, planId]]))) {
      if (await this.database.redis.exists(keys.plan(planId))) return;
      for await (const batch of this.database.redis.hscanStream(key, { count: BATCH })) {
        const flat = batch as string[];
        await Promise.all(
          flat.map((field, index) => index % 2 === 0 && this.#letGo(planId, field, flat[index + 1] ?? "")),
        );
      }
    }
  }

  /** It does nothing if the chunk's holders change meanwhile. */
  async #letGo(planId: string, field: string, id: string): Promise<void> {
    const holders = keys.chunkHolders(id);
    const { redis } = this.database;
    const [count, isHolder] = await Promise.all([redis.scard(holders), redis.sismember(holders, planId)]);
    await this.database.transact(
      [
        exists(keys.plan(planId), 0),
        { read: ["SCARD", holders], equals: count },
        { read: ["SISMEMBER", holders, planId], equals: isHolder },
      ],
      [
        count === isHolder ? ["UNLINK", holders, keys.chunk(id)] : ["SREM", holders, planId],
        ["HDEL", keys.planChunks(planId), field],
      ],
    );
  }

  /** Nobody who can list Redis can test a guess at a plan's content. */
  #field(planId: string, hash: string): string {
    return this.keyedHash(JSON.stringify(["chunk of", planId, hash]));
  }
}
