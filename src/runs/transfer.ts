import { createHash, randomUUID } from "node:crypto";
import { z } from "zod";
import type { Run } from "../core/runs.ts";
import { UserError } from "../core/user-error.ts";
import { Unreadable } from "../store/crypto/cipher.ts";
import type { PoolStore } from "../store/pool-store.ts";
import { type Guard, hasRoom, type Write } from "../store/redis/database.ts";
import { fieldContext } from "../store/redis/keys.ts";
import { RedisFull } from "../store/redis/room.ts";
import { pause, unlessAborted } from "../system/waiting.ts";

/** No more chunks of a run's are on their way at once. */
const BATCH = 8;
/** A run gets this many plans with its job, and asks for any others one by one. */
const COPIED_AT_START = 8;
/** An apply's gates were judged at its start, so it cannot wait long for each batch of its plan. */
const DOWNLOAD_MS = 90_000;
/** A server may have been lost with the request. */
const WAKE_AGAIN_MS = 3_000;
const MAX_POLL_MS = 200;

const hashes = z.array(z.hash("sha256")).max(BATCH);

/** Contents travel beside a request or an answer, each under the number that its hash has in the request. */
const requestSchema = z.discriminatedUnion("type", [
  /** Makes these chunks part of the run's plan. It may come without contents, to learn which are needed. */
  z.strictObject({ type: z.literal("upload"), hashes }),
  z.strictObject({ type: z.literal("download"), planId: z.string(), hashes }),
  /** Asks for a plan that the run did not get at its start. */
  z.strictObject({ type: z.literal("copy"), planId: z.string() }),
]);

/** An answer repeats its request's `id`, since a failover can bring back the answer to an earlier one. */
export const messageSchema = z.strictObject({ id: z.uuid(), body: requestSchema });

interface Message<Body> {
  id: string;
  body: Body;
}

export type Request = z.output<typeof requestSchema>;
export type Answer = "full" | { needed: string[] };
export type Contents = (Buffer | null)[];

/** Writes for the run, and wakes a server. False if the run has ended. */
type Send = (guards: Guard[], writes: Write[]) => Promise<boolean>;

/**
 * The worker's side of moving a large plan, a few chunks at a time. A pool cannot reach the servers' chunks, so each
 * batch is a request that a server answers. Only one may be under way for a run.
 */
export class Transfer {
  readonly #store: PoolStore;
  readonly #key: string;
  readonly #send: Send;
  readonly #uploaded = new Set<string>();

  constructor(store: PoolStore, key: string, send: Send) {
    this.#store = store;
    this.#key = key;
    this.#send = send;
  }

  /** How many different chunks the servers have taken. */
  get uploadedCount(): number {
    return this.#uploaded.size;
  }

  /**
   * Gives the servers the chunks of the run's plan that they lack, and returns the hashes of all. Throws `RedisFull`.
   * Plans go one at a time, or several could fill Redis and all fail where some would fit.
   */
  upload(chunks: AsyncIterable<Buffer>, signal: AbortSignal): Promise<string[]> {
    const uploaded = this.#store.uploads.runExclusive("plans", async () => {
      signal.throwIfAborted();
      const all: string[] = [];
      const batch = new Map<string, Buffer>();
      for await (const chunk of chunks) {
        const hash = hashOf(chunk);
        all.push(hash);
        if (!this.#uploaded.has(hash)) batch.set(hash, chunk);
        if (batch.size < BATCH) continue;
        await this.#uploadBatch(batch, signal);
        batch.clear();
      }
      if (batch.size > 0) await this.#uploadBatch(batch, signal);
      return all;
    });
    return unlessAborted(uploaded, signal);
  }

  /** The chunks of a plan that the run was given. One that is missing or damaged is null. Throws `RedisFull`. */
  async *download(planId: string, all: string[], signal: AbortSignal): AsyncGenerator<Buffer | null> {
    for (let start = 0; start < all.length; start += BATCH) {
      const hashes = all.slice(start, start + BATCH);
      const { contents } = await this.#ask({ type: "download", planId, hashes }, [], signal);
      yield* contents.map((chunk, index) => (chunk && hashOf(chunk) === hashes[index] ? chunk : null));
    }
    await this.#store.database.redis.unlink(this.#key);
  }

  async copy(planId: string, signal?: AbortSignal): Promise<Buffer | null> {
    return (await this.#ask({ type: "copy", planId }, [], signal)).contents[0] ?? null;
  }

  async #uploadBatch(batch: Map<string, Buffer>, signal: AbortSignal): Promise<void> {
    let { needed } = await this.#ask({ type: "upload", hashes: [...batch.keys()] }, [], signal);
    if (needed.length > 0) {
      const contents = needed.map((hash) => batch.get(hash) ?? null);
      ({ needed } = await this.#ask({ type: "upload", hashes: needed }, contents, signal));
    }
    if (needed.length > 0) throw new UserError("The server refused a part of the plan.");
    for (const hash of batch.keys()) this.#uploaded.add(hash);
  }

  /** A request replaces the one before it, with its answer. It is sent again if a failover loses it. */
  async #ask(
    request: Request,
    contents: Contents,
    signal?: AbortSignal,
  ): Promise<{ needed: string[]; contents: Contents }> {
    const { database, cipher } = this.#store;
    const key = this.#key;
    const room = contents.length > 0 ? [hasRoom("transfer")] : [];
    const count = request.type === "copy" ? 1 : request.type === "download" ? request.hashes.length : 0;
    const message = { id: randomUUID(), body: request };
    const askedAt = Date.now();
    const deadline = request.type === "upload" ? Number.POSITIVE_INFINITY : askedAt + DOWNLOAD_MS;
    for (let sentAt = 0; Date.now() < deadline; ) {
      signal?.throwIfAborted();
      try {
        if (Date.now() - sentAt > WAKE_AGAIN_MS) {
          const isThere = sentAt > 0 && (await database.redis.exists(key)) === 1;
          const writes = isThere ? [] : messageWrites({ key, cipher }, "request", message, contents);
          if (!(await this.#send(isThere ? [] : room, writes)))
            throw new UserError("The run was ended without its worker.");
          sentAt = Date.now();
        }
        const [encrypted, ...chunks] = await database.redis.hmgetBuffer(key, "answer", ...numbers(count));
        const answer = encrypted && cipher.decrypt<Message<Answer>>(fieldContext(key, "answer"), encrypted);
        if (answer && answer.id !== message.id) sentAt = 0;
        else if (answer?.body === "full") throw new RedisFull();
        else if (answer) return { ...answer.body, contents: decryptContents({ key, cipher }, chunks) };
      } catch (error) {
        // Any other error is Redis's. If that lasts, the lease is lost and the signal aborts.
        if (error instanceof UserError || error instanceof Unreadable) throw error;
      }
      await pause(Math.min(MAX_POLL_MS, 2 + (Date.now() - askedAt) / 8), signal);
    }
    throw new UserError(`No server sent the plan's files within ${DOWNLOAD_MS / 1000} seconds.`);
  }
}

/** The plans and hook files that a run reads. */
export function inputsOf(run: Run): { atStart: string[]; onRequest: string[] } {
  const all = allInputsOf(run);
  return { atStart: all.slice(0, COPIED_AT_START), onRequest: all.slice(COPIED_AT_START) };
}

function allInputsOf(run: Run): string[] {
  // An apply finds the hook files in its plan.
  if (run.kind === "apply") return [run.planId];
  if (run.kind === "discover") return [];
  return [...(run.hookFilesId ? [run.hookFilesId] : []), ...(run.kind === "hooks" ? run.planIds : [])];
}

type TransferKey = { key: string } & Pick<PoolStore, "cipher">;

export function messageWrites(
  { key, cipher }: TransferKey,
  field: "request" | "answer",
  message: Message<Request | Answer>,
  contents: Contents,
): Write[] {
  const chunks = contents.flatMap((content, index) =>
    content ? [index, cipher.encryptBytes(fieldContext(key, String(index)), content)] : [],
  );
  return [
    ["UNLINK", key],
    ["HSET", key, field, cipher.encrypt(fieldContext(key, field), message), ...chunks],
  ];
}

/** Throws `Unreadable`. */
export function decryptContents({ key, cipher }: TransferKey, encrypted: Contents): Contents {
  return encrypted.map((one, index) => one && cipher.decryptBytes(fieldContext(key, String(index)), one));
}

/** The fields of the first `count` contents. */
export function numbers(count: number): string[] {
  return Array.from({ length: count }, (_, index) => String(index));
}

export function hashOf(chunk: Buffer): string {
  return createHash("sha256").update(chunk).digest("hex");
}
