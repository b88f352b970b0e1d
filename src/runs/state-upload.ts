import { createHash } from "node:crypto";
import { z } from "zod";
import type { PoolStore } from "../store/pool-store.ts";
import type { Write } from "../store/redis/database.ts";
import { fieldContext } from "../store/redis/keys.ts";

export const MAX_STATE_FILES = 1_000;
/** For all the files of one run. */
export const MAX_STATE_BYTES = 100 * 1024 * 1024;
/** The receipt for an upload that a server did not take. Any other is the upload's digest. */
export const REFUSED = "refused";
const RECEIPT_SECONDS = 60 * 60;
/** The files of an upload travel in it up to this size. The others go before it, in parts of this size. */
export const PART_BYTES = 1024 * 1024;

/** The state files that a run left. A `content` is null if the file is too large to send. */
export type StateFiles = { path: string; content: Buffer | null }[];

/** The same on their way. A `content` is in base64. A file that has `parts` has none. */
export const uploadSchema = z
  .array(
    z.strictObject({
      path: z.string().min(1).max(4_096),
      content: z
        .string()
        .max(2 * MAX_STATE_BYTES)
        .nullable(),
      parts: z
        .strictObject({
          count: z
            .int()
            .min(1)
            .max(MAX_STATE_BYTES / PART_BYTES),
          sha256: z.hash("sha256"),
        })
        .optional(),
    }),
  )
  .min(1)
  .max(MAX_STATE_FILES);

export type StateUpload = z.output<typeof uploadSchema>;

export function digestOf(upload: StateUpload): string {
  const hash = createHash("sha256");
  for (const { path, content, parts } of upload) hash.update(JSON.stringify([path, parts ?? content]));
  return hash.digest("hex");
}

/** Where a pool has one part of the file that has this index in an upload. */
export function partField(digest: string, file: number, part: number): string {
  return `${digest} ${file} ${part}`;
}

export function receiptWrite(key: string, receipt: string): Write {
  return ["SET", key, receipt, "EX", RECEIPT_SECONDS];
}

/**
 * The worker's side: each call of the result takes the upload one step further. It needs no lease, so it works
 * after the run has ended. It says "stored" only once the servers have the files, on a replica too.
 */
export function prepareUpload(
  { database, cipher, keys }: Pick<PoolStore, "database" | "cipher" | "keys">,
  runId: string,
  states: StateFiles,
): () => Promise<"stored" | "refused" | "waiting"> {
  const { files, parts, receipt } = keys.stateUpload(runId);
  const upload = describeUpload(states);
  const digest = digestOf(upload);
  const sendParts = async (): Promise<void> => {
    for (const [index, { content }] of states.entries()) {
      for (let part = 0; content && part < (upload[index]?.parts?.count ?? 0); part++) {
        const field = partField(digest, index, part);
        const bytes = content.subarray(part * PART_BYTES, (part + 1) * PART_BYTES);
        await database.write([
          ["HSET", parts, field, cipher.encryptBytes(fieldContext(parts, field), bytes)],
          // In case this worker never sends the rest.
          ["EXPIRE", parts, RECEIPT_SECONDS],
        ]);
      }
    }
  };
  return async () => {
    const [answer, isSent] = await Promise.all([database.redis.get(receipt), database.redis.exists(files)]);
    if (answer === digest) {
      const stillSo = { read: ["GET", receipt], equals: digest };
      const isSafe = await database.transact([stillSo], [receiptWrite(receipt, digest)], { durable: true });
      return isSafe ? "stored" : "waiting";
    }
    if (answer === REFUSED) {
      await database.redis.del(receipt);
      return "refused";
    }
    if (!isSent) await sendParts();
    const send = isSent
      ? []
      : [
          ["SET", files, cipher.encrypt(files, upload)],
          ["PERSIST", parts],
        ];
    await database.write([...send, ["SADD", keys.stateUploads, runId]]);
    return "waiting";
  };
}

function describeUpload(states: StateFiles): StateUpload {
  let room = PART_BYTES;
  return states.map(({ path, content }) => {
    if (content === null || content.length <= room) {
      room -= content?.length ?? 0;
      return { path, content: content?.toString("base64") ?? null };
    }
    const sha256 = createHash("sha256").update(content).digest("hex");
    return { path, content: null, parts: { count: Math.ceil(content.length / PART_BYTES), sha256 } };
  });
}
