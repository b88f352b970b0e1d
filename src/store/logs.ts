import type { RunOutput } from "../core/runs.ts";
import type { Backend } from "./backend.ts";
import type { Write } from "./database.ts";
import { keys, RETENTION_SECONDS } from "./keys.ts";

const TOTAL = "total";
const CHUNK_LENGTH = 32 * 1024;
const BATCH = 32;

/** The chunks from `start` up to `end`. */
export interface LogPart {
  start: number;
  end: number;
  text: string;
  /** The chunk before, whose line and colour the text may continue. */
  lead: string;
}

/** Runs' logs and comment outputs. They share a budget of bytes with the runs' history, and the oldest run's go first. */
export class Logs {
  readonly #backend: Backend;
  readonly #forget: (runId: string) => Promise<Write[]>;

  /** `forget` gives the writes that take a run out of the history. */
  constructor(backend: Backend, forget: (runId: string) => Promise<Write[]>) {
    this.#forget = forget;
    this.#backend = backend;
  }

  append(runId: string, text: string): Promise<void> {
    const key = keys.log(runId);
    const chunks = [...split(text)].map((chunk) => this.#backend.vault.sealBytes(key, Buffer.from(chunk)));
    const bytes = chunks.reduce((sum, { length }) => sum + length, 0);
    return this.#add(
      runId,
      bytes,
      chunks.map((sealed) => ["RPUSH", key, sealed]),
    );
  }

  saveOutput(runId: string, output: RunOutput): Promise<void> {
    const key = keys.output(runId);
    const sealed = this.#backend.vault.seal(key, output);
    return this.#add(runId, sealed.length, [["SET", key, sealed]]);
  }

  /** The whole log, in pieces. */
  async *read(runId: string): AsyncGenerator<string> {
    for (let start = 0; ; start += BATCH) {
      const chunks = await this.#chunks(runId, start, start + BATCH);
      if (chunks.length === 0) return;
      yield chunks.join("");
    }
  }

  /** As much of the end of the chunks from `from` up to `to` as makes about `maxLength` characters. */
  async readEnd(runId: string, from: number, to: number, maxLength: number): Promise<LogPart> {
    const end = Math.min(to, await this.#backend.database.redis.llen(keys.log(runId)));
    let start = end;
    let text = "";
    while (start > from && text.length < maxLength) {
      const chunks = await this.#chunks(runId, Math.max(from, start - BATCH), start);
      if (chunks.length === 0) break;
      for (const chunk of chunks.reverse()) {
        if (text.length >= maxLength) break;
        text = chunk + text;
        start--;
      }
    }
    const [lead = ""] = start > 0 && text !== "" ? await this.#chunks(runId, start - 1, start) : [];
    return { start, end, text, lead };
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
          ...(await this.#forget(runId)),
          ["UNLINK", keys.log(runId), keys.output(runId)],
          ["ZREM", keys.logIndex, runId],
          ["HDEL", keys.logSizes, runId],
          ["HINCRBY", keys.logSizes, TOTAL, 0 - Number(size)],
        ],
      );
    }
  }

  async #add(runId: string, bytes: number, writes: Write[]): Promise<void> {
    await this.#backend.database.transact([], [...writes, ...charge(runId, bytes)]);
  }

  async #chunks(runId: string, start: number, end: number): Promise<string[]> {
    const key = keys.log(runId);
    const chunks = await this.#backend.database.redis.lrangeBuffer(key, start, end - 1);
    return chunks.map((sealed) => this.#backend.vault.openBytes(key, sealed).toString());
  }
}

/** Counts bytes of a run's against the budget. */
export function charge(runId: string, bytes: number): Write[] {
  return [
    ["ZADD", keys.logIndex, Date.now(), runId],
    ["HINCRBY", keys.logSizes, runId, bytes],
    ["HINCRBY", keys.logSizes, TOTAL, bytes],
  ];
}

/** Cuts at the end of a line where there is one, and never inside a character. */
function* split(text: string): Generator<string> {
  for (let rest = text; rest !== ""; ) {
    const most = rest.slice(0, CHUNK_LENGTH);
    const chunk =
      most.length === rest.length
        ? most
        : most.slice(0, most.lastIndexOf("\n") + 1) || most.replace(/[\ud800-\udbff]$/, "");
    yield chunk;
    rest = rest.slice(chunk.length);
  }
}
