import type { RunOutput } from "../../core/runs.ts";
import { type StoreContext, StorePart } from "../context.ts";
import { type Cipher, Unreadable } from "../crypto/cipher.ts";
import type { TransactionPart } from "../mailbox/queues.ts";
import { ofRightType, type Pool, poolOfRun, unlessUnreadable } from "../pool.ts";
import { exists, type Write } from "../redis/database.ts";
import { keys, RETENTION_SECONDS } from "../redis/keys.ts";

const TOTAL = "total";
const CHUNK_LENGTH = 32 * 1024;
const BATCH = 32;
/** Whatever the budget, old logs must not keep plans out of a small Redis. */
const MOST_OF_MEMORY = 0.5;
const DAMAGED = "[A damaged part of the log is left out here]\n";

/** The chunks from `start` up to `end`. */
export interface LogPart {
  start: number;
  end: number;
  text: string;
  /** The chunk before, whose line and colour the text may continue. */
  lead: string;
}

/** Where a log's chunks are, and the cipher that decrypts them. */
interface Source {
  key: string;
  cipher: Cipher;
  /** Has the chunks that are empty here. */
  movedTo?: Source;
}

/**
 * Runs' logs and comment outputs. A log is in its pool's space until the run ends. From then on it shares
 * a budget of bytes with the runs' history, and the oldest run's go first.
 */
export class Logs extends StorePart {
  readonly #forget: (runId: string) => Promise<Write[]>;

  /** `forget` gives the writes that take a run out of the history. */
  constructor(context: StoreContext, forget: (runId: string) => Promise<Write[]>) {
    super(context);
    this.#forget = forget;
  }

  /** The writes that store these chunks as the next of an ended run's log. */
  keepLog(runId: string, chunks: string[]): Write[] {
    const key = keys.log(runId);
    const encrypted = chunks.map((chunk) => this.cipher.encryptBytes(key, Buffer.from(chunk)));
    const bytes = encrypted.reduce((sum, { length }) => sum + length, 0);
    return bytes === 0 ? [] : [...encrypted.map((chunk) => ["RPUSH", key, chunk]), ...charge(runId, bytes)];
  }

  keepOutput(runId: string, output: RunOutput): Write[] {
    const key = keys.output(runId);
    const encrypted = this.cipher.encrypt(key, output);
    return [["SET", key, encrypted], ...charge(runId, encrypted.length)];
  }

  /**
   * Moves a run's log out of its pool a batch at a time, and returns the move of the last, for the transaction that
   * ends the run. Each chunk keeps its index, for those who are reading.
   */
  async takeFrom(pool: Pool, runId: string): Promise<TransactionPart> {
    const [live, key] = [this.#liveLog(pool, runId), keys.log(runId)];
    for (let start = 0; ; ) {
      const [moved, chunks] = await Promise.all([
        this.database.redis.llen(key),
        this.#chunks(live, start, start + BATCH),
      ]);
      if (moved !== start) {
        start = moved;
        continue;
      }
      const guards = [exists(keys.run(runId), 1), { read: ["LLEN", key], equals: start }];
      const writes = this.keepLog(runId, chunks);
      if (chunks.length < BATCH) return { guards, writes };
      const emptied = chunks.map((_, index): Write => ["LSET", live.key, start + index, ""]);
      if (await this.database.transact(guards, [...writes, ...emptied])) start += BATCH;
      else if (!(await poolOfRun(this, runId))) return { guards };
    }
  }

  /** The whole log, in pieces. */
  async *read(runId: string): AsyncGenerator<string> {
    for (let start = 0; ; start += BATCH) {
      const chunks = await this.#atSource(runId, (source) => this.#chunks(source, start, start + BATCH));
      if (chunks.length === 0) return;
      yield chunks.join("");
    }
  }

  /** As much of the end of the chunks from `from` up to `to` as makes about `maxLength` characters. */
  readEnd(runId: string, from: number, to: number, maxLength: number): Promise<LogPart> {
    return this.#atSource(runId, (source) => this.#readEnd(source, from, to, maxLength));
  }

  async #readEnd(source: Source, from: number, to: number, maxLength: number): Promise<LogPart> {
    const length = ofRightType(source.key, this.database.redis.llen(source.key));
    const end = Math.min(to, await unlessUnreadable(length, 0));
    let start = end;
    let text = "";
    while (start > from && text.length < maxLength) {
      const chunks = await this.#chunks(source, Math.max(from, start - BATCH), start);
      if (chunks.length === 0) break;
      for (const chunk of chunks.reverse()) {
        if (text.length >= maxLength) break;
        text = chunk + text;
        start--;
      }
    }
    const [lead = ""] = start > 0 && text !== "" ? await this.#chunks(source, start - 1, start) : [];
    return { start, end, text, lead };
  }

  readOutput(runId: string): Promise<RunOutput | null> {
    return this.readValue(keys.output(runId));
  }

  /** Drops the oldest logs until none is past retention and the rest fit the budget. */
  async prune(maxBytes: number): Promise<void> {
    const budgetBytes = Math.min(maxBytes, (await this.database.maxMemory()) * MOST_OF_MEMORY);
    for (;;) {
      const [runId, writtenAt] = await this.database.redis.zrangebyscore(
        keys.logIndex,
        "-inf",
        "+inf",
        "WITHSCORES",
        "LIMIT",
        0,
        1,
      );
      if (!runId) return;
      const [total, size = null] = await this.database.redis.hmget(keys.logSizes, TOTAL, runId);
      if (Number(total) <= budgetBytes && Date.now() - Number(writtenAt) < RETENTION_SECONDS * 1000) return;
      await this.database.transact(
        [{ read: ["HGET", keys.logSizes, runId], equals: size }],
        [
          ...(await this.#forget(runId)),
          ["UNLINK", keys.log(runId), keys.output(runId)],
          ["ZREM", keys.logIndex, runId],
          ["HDEL", keys.logSizes, runId],
          ["HINCRBY", keys.logSizes, TOTAL, 0 - Number(size)],
        ],
      );
    }
  }

  /** Reads again if the run has ended meanwhile, and so its log has moved. */
  async #atSource<T>(runId: string, read: (source: Source) => Promise<T>): Promise<T> {
    const pool = await poolOfRun(this, runId);
    if (pool) {
      const live = await read(this.#liveLog(pool, runId));
      if (await poolOfRun(this, runId)) return live;
    }
    return read(this.#keptLog(runId));
  }

  async #chunks({ key, cipher, movedTo }: Source, start: number, end: number): Promise<string[]> {
    const read = ofRightType(key, this.database.redis.lrangeBuffer(key, start, end - 1));
    const stored = await unlessUnreadable(read, []);
    const moved = movedTo && stored[0]?.length === 0 ? await this.#chunks(movedTo, start, end) : [];
    return stored.map((encrypted, index) => {
      try {
        return moved[index] ?? cipher.decryptBytes(key, encrypted).toString();
      } catch (error) {
        if (error instanceof Unreadable) return DAMAGED;
        throw error;
      }
    });
  }

  #liveLog(pool: Pool, runId: string): Source {
    return { key: pool.keys.run(runId).log, cipher: pool.cipher, movedTo: this.#keptLog(runId) };
  }

  #keptLog(runId: string): Source {
    return { key: keys.log(runId), cipher: this.cipher };
  }
}

/** Counts a run's bytes against the budget. */
export function charge(runId: string, bytes: number): Write[] {
  return [
    ["ZADD", keys.logIndex, Date.now(), runId],
    ["HINCRBY", keys.logSizes, runId, bytes],
    ["HINCRBY", keys.logSizes, TOTAL, bytes],
  ];
}

/** Cuts at the end of a line where there is one, and never inside a character. */
export function* splitLog(text: string, maxLength: number = CHUNK_LENGTH): Generator<string> {
  for (let rest = text; rest !== ""; ) {
    const most = rest.slice(0, maxLength);
    const chunk =
      most.length === rest.length
        ? most
        : most.slice(0, most.lastIndexOf("\n") + 1) || most.replace(/[\ud800-\udbff]$/, "");
    yield chunk;
    rest = rest.slice(chunk.length);
  }
}
