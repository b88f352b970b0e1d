import type { RunOutput } from "../core/runs.ts";
import type { Backend } from "./backend.ts";
import type { Write } from "./database.ts";
import { keys, RETENTION_SECONDS } from "./keys.ts";

const TOTAL = "total";

/** Runs' logs and comment outputs. They share a budget of bytes, and the oldest run's go first. */
export class Logs {
  readonly #backend: Backend;

  constructor(backend: Backend) {
    this.#backend = backend;
  }

  append(runId: string, text: string): Promise<void> {
    const key = keys.log(runId);
    const sealed = this.#backend.vault.sealBytes(key, Buffer.from(text));
    return this.#add(runId, sealed.length, ["RPUSH", key, sealed]);
  }

  saveOutput(runId: string, output: RunOutput): Promise<void> {
    const key = keys.output(runId);
    const sealed = this.#backend.vault.seal(key, output);
    return this.#add(runId, sealed.length, ["SET", key, sealed]);
  }

  async read(runId: string): Promise<string | null> {
    const key = keys.log(runId);
    const chunks = await this.#backend.database.redis.lrangeBuffer(key, 0, -1);
    if (chunks.length === 0) return null;
    return chunks.map((sealed) => this.#backend.vault.openBytes(key, sealed).toString()).join("");
  }

  async readOutput(runId: string): Promise<RunOutput | null> {
    const sealed = await this.#backend.database.redis.getBuffer(keys.output(runId));
    return sealed && this.#backend.vault.open<RunOutput>(keys.output(runId), sealed);
  }

  /** Drops the oldest logs until none is past retention and the rest fit the budget. */
  async prune(budgetBytes: number): Promise<void> {
    const { database } = this.#backend;
    for (;;) {
      const [runId, writtenAt] = await database.redis.zrangebyscore(
        keys.logIndex,
        "-inf",
        "+inf",
        "WITHSCORES",
        "LIMIT",
        0,
        1,
      );
      if (!runId) return;
      const [total, size = null] = await database.redis.hmget(keys.logSizes, TOTAL, runId);
      if (Number(total) <= budgetBytes && Date.now() - Number(writtenAt) < RETENTION_SECONDS * 1000) return;
      await database.transact(
        [{ read: ["HGET", keys.logSizes, runId], equals: size }],
        [
          ["UNLINK", keys.log(runId), keys.output(runId)],
          ["ZREM", keys.logIndex, runId],
          ["HDEL", keys.logSizes, runId],
          ["HINCRBY", keys.logSizes, TOTAL, 0 - Number(size)],
        ],
      );
    }
  }

  async #add(runId: string, bytes: number, write: Write): Promise<void> {
    await this.#backend.database.transact(
      [],
      [
        write,
        ["ZADD", keys.logIndex, Date.now(), runId],
        ["HINCRBY", keys.logSizes, runId, bytes],
        ["HINCRBY", keys.logSizes, TOTAL, bytes],
      ],
    );
  }
}
