import { repoKey } from "../core/pull.ts";
import type { TransactionPart } from "../store/mailbox/queues.ts";
import { unlessUnreadable } from "../store/pool.ts";
import { hasRoom } from "../store/redis/database.ts";
import { fieldContext, keys } from "../store/redis/keys.ts";
import { RedisFull } from "../store/redis/room.ts";
import type { Store } from "../store/store.ts";
import { MAX_CHUNK_BYTES } from "../system/chunking.ts";
import { loadRun, type UnfinishedRun, unchanged } from "./dispatch.ts";
import { keepsPlan, readForRun } from "./plan-copies.ts";
import {
  type Answer,
  type Contents,
  decryptContents,
  hashOf,
  inputsOf,
  messageSchema,
  messageWrites,
  numbers,
  type Request,
} from "./transfer.ts";

interface Reply extends TransactionPart {
  answer: Answer;
  contents?: Contents;
}

/** Answers what a run's worker has asked through its `Transfer`. It is safe to call at any time, on any server. */
export async function answerTransfer(store: Store, runId: string): Promise<void> {
  const unfinished = await loadRun(store, runId);
  if (unfinished?.start !== "allowed") return;
  const { pool } = unfinished;
  const transfer = { key: pool.keys.run(runId).transfer, cipher: pool.cipher };
  const encrypted = await store.database.redis.hgetBuffer(transfer.key, "request");
  if (!encrypted) return;
  const { id, body: request } = pool.open(fieldContext(transfer.key, "request"), encrypted, messageSchema);
  const send = async ({ answer, contents = [], ...more }: Reply): Promise<void> => {
    const stillAsked = { read: ["HGET", transfer.key, "request"], equals: encrypted };
    const room = contents.length > 0 ? [hasRoom("transfer")] : [];
    const writes = messageWrites(transfer, "answer", { id, body: answer }, contents);
    await store.queues.commit({ guards: [...unchanged(unfinished), stillAsked, ...room], writes }, more);
  };
  try {
    await store.planChunks.withRoom(async () => send(await replyTo(store, unfinished, request)));
  } catch (error) {
    if (!(error instanceof RedisFull)) throw error;
    // The run fails, and the next plan may fit in the room that this one has taken.
    await store.planChunks.release(runId);
    await send({ answer: "full" });
  }
}

async function replyTo(store: Store, unfinished: UnfinishedRun, request: Request): Promise<Reply> {
  if (request.type === "upload") return { answer: { needed: await take(store, unfinished, request.hashes) } };
  const { run } = unfinished;
  const { planId } = request;
  const answer = { needed: [] };
  if (request.type === "copy") {
    const copy = inputsOf(run).onRequest.includes(planId) ? await readForRun(store, run, planId) : null;
    return copy ? { answer, contents: [copy.plan], ...copy.asReader } : { answer };
  }
  if (!(await store.database.redis.sismember(keys.planReaders(planId), run.id))) return { answer };
  const contents = await Promise.all(request.hashes.map((hash) => store.planChunks.read(planId, hash)));
  return { answer, contents };
}

/** Returns the hashes whose content is still needed. */
async function take(store: Store, { run, pool }: UnfinishedRun, hashes: string[]): Promise<string[]> {
  if (!keepsPlan(run) || hashes.length === 0) return [];
  const key = pool.keys.run(run.id).transfer;
  const read = async (): Promise<Contents> =>
    decryptContents(
      { key, cipher: pool.cipher },
      await store.database.redis.hmgetBuffer(key, ...numbers(hashes.length)),
    );
  const contents = await unlessUnreadable(read(), []);
  // An answer shows whether a chunk is stored. So a pool shares only what it has sent itself, for this repository.
  const scope = JSON.stringify([pool.name, repoKey(run.subject.repo)]);
  const added = await Promise.all(
    hashes.map((hash, index) => {
      const content = contents[index] ?? null;
      if (content && (content.length > MAX_CHUNK_BYTES || hashOf(content) !== hash)) return false;
      return store.planChunks.add(scope, run.id, hash, content);
    }),
  );
  return hashes.filter((_, index) => !added[index]);
}
