import { setImmediate } from "node:timers/promises";
import { nameOf } from "../core/projects/project.ts";
import type { RescuedFile, RescuedState, StateChange } from "../core/rescued-states.ts";
import type { Run, RunResult } from "../core/runs.ts";
import { outlineJson } from "../core/text/json-outline.ts";
import { Unreadable } from "../store/crypto/cipher.ts";
import { combine, type TransactionPart } from "../store/mailbox/queues.ts";
import { ofRightType, Pool, unlessUnreadable } from "../store/pool.ts";
import { type FileParts, MissingPart } from "../store/records/rescued-states.ts";
import { exists, type Guard, type Write } from "../store/redis/database.ts";
import { fieldContext, keys } from "../store/redis/keys.ts";
import type { Store } from "../store/store.ts";
import type { UnfinishedRun } from "./dispatch.ts";
import { lockKeyChangedBy } from "./lease.ts";
import { describeState } from "./schemas.ts";
import {
  digestOf,
  MAX_STATE_FILES,
  PART_BYTES,
  partField,
  REFUSED,
  receiptWrite,
  type StateUpload,
  uploadSchema,
} from "./state-upload.ts";

/** How long after its run's end a worker can still send a state. */
const PERMIT_SECONDS = 365 * 24 * 60 * 60;
const UPLOADS_AT_ONCE = 20;
/** `describeState` looks no deeper into a state than at the fields of its resources. */
const DESCRIBED_LEVELS = 3;

/** Lets one pool upload the state of one run. It outlasts the run and its history, since a worker may come back late. */
interface Permit {
  pool: string;
  change: StateChange;
  /** Of the last upload that was stored. One that is sent again is then not kept again after its dismissal. */
  digest?: string;
}

/** For a run that is being allowed to start. */
export function permitUpload(store: Store, run: Run, pool: Pool): TransactionPart {
  if (!("project" in run) || lockKeyChangedBy(run) === null) return {};
  const { id: runId, subject, revision, project, user } = run;
  const hasLocalState = run.kind === "apply" && run.hasLocalState === true;
  const change = { runId, subject, url: revision.url, project: nameOf(project), user, hasLocalState };
  return { writes: [permitWrite(store, { pool: pool.name, change })] };
}

/** For a run that is being ended. If it left a state that has not arrived, that is recorded, so that nothing is applied without it. */
export async function settlePermit(
  store: Store,
  { run, pool }: UnfinishedRun,
  result: RunResult,
): Promise<TransactionPart> {
  if (lockKeyChangedBy(run) === null) return {};
  const { permit, unchanged } = await loadPermit(store, run.id);
  if (!permit) return {};
  const key = keys.uploadPermit(run.id);
  const isUnknown = result.leftState === undefined && result.outcome === "interrupted";
  if (!result.leftState && !isUnknown) return { guards: [unchanged], writes: [["DEL", key]] };

  const kept = combine({ guards: [unchanged], writes: [["EXPIRE", key, PERMIT_SECONDS]] });
  let isMissing = result.leftState === true;
  if (isUnknown && run.kind === "apply" && run.hasLocalState) {
    const planCopy = pool.keys.input(run.id, run.planId);
    const unclaimed = await store.database.redis.exists(planCopy);
    kept.guards.push(exists(planCopy, unclaimed));
    isMissing = !unclaimed;
  }
  if (!isMissing || permit.digest) return kept;
  const [loaded, at] = await Promise.all([store.rescuedStates.load(run.subject.repo), store.now()]);
  return combine(
    kept,
    loaded.replaceWith([...loaded.states, { ...permit.change, at, files: [], digest: "none" }]),
  );
}

/** Takes some of the uploads that wait in a pool. */
export async function collectUploads(store: Store, name: string): Promise<void> {
  const pool = new Pool(store, name);
  const { stateUploads, stateUpload } = pool.keys;
  for (const runId of await store.database.redis.srandmember(stateUploads, UPLOADS_AT_ONCE)) {
    await collectUpload(store, pool, runId);
    await store.database.transact([exists(stateUpload(runId).files, 0)], [["SREM", stateUploads, runId]]);
  }
}

/** Moves a run's state files out of its pool, if it has sent any, and gives its worker a receipt. */
export async function collectUpload(store: Store, pool: Pool, runId: string): Promise<void> {
  const parts = pool.keys.stateUpload(runId);
  const upload = await unlessUnreadable(pool.read(parts.files, uploadSchema), "unreadable" as const);
  if (!upload) return;
  const { permit, unchanged } = await loadPermit(store, runId);
  const answer = (receipt: string | null): TransactionPart => ({
    guards: [unchanged],
    writes: [
      ["UNLINK", parts.files, parts.parts],
      ...(receipt ? [receiptWrite(parts.receipt, receipt)] : []),
    ],
  });
  if (upload === "unreadable" || permit?.pool !== pool.name)
    return void (await store.queues.commit(answer(REFUSED)));
  const digest = digestOf(upload);
  if (digest === permit.digest) return void (await store.queues.commit(answer(digest)));
  const received: ReceivedFile[] = [];
  try {
    for (const [index, file] of upload.entries())
      received.push(await receive(store, pool, runId, file, { digest, index }));
  } catch (error) {
    if (!(error instanceof MissingPart || error instanceof Unreadable)) throw error;
    const writes = upload.flatMap(({ parts: sent }, index) =>
      sent ? [store.rescuedStates.dropParts(runId, partsOf(sent.count, { digest, index }))] : [],
    );
    // Without a receipt, the worker sends it all again.
    return void (await store.queues.commit(answer(error instanceof MissingPart ? null : REFUSED), {
      writes,
    }));
  }
  await store.queues.commit(answer(digest), await keep(store, { ...permit, digest }, received));
}

interface ReceivedFile {
  file: RescuedFile;
  content: Buffer | FileParts | null;
}

/** Which file of which upload. */
interface FileId {
  digest: string;
  index: number;
}

function partsOf(count: number, { digest, index }: FileId): FileParts {
  return { id: `${digest} ${index}`, count };
}

/** A large file is moved out of its pool and read a part at a time. Another server may be doing the same. */
async function receive(
  { database, rescuedStates }: Store,
  pool: Pool,
  runId: string,
  { path, content, parts: sent }: StateUpload[number],
  id: FileId,
): Promise<ReceivedFile> {
  if (!sent) {
    const whole = content === null ? null : Buffer.from(content, "base64");
    const description =
      whole && whole.length > PART_BYTES
        ? await describeLarge(() => piecesOf(whole))
        : describeState(whole?.toString() ?? "");
    return { file: { path, bytes: whole?.length ?? null, ...description }, content: whole };
  }
  const key = pool.keys.stateUpload(runId).parts;
  const parts = partsOf(sent.count, id);
  for (let part = 0; part < parts.count; part++) {
    const field = partField(id.digest, id.index, part);
    const encrypted = await ofRightType(key, database.redis.hgetBuffer(key, field));
    if (!encrypted) continue;
    const bytes = pool.cipher.decryptBytes(fieldContext(key, field), encrypted);
    await database.transact(
      [{ read: ["HEXISTS", key, field], equals: 1 }],
      [rescuedStates.putPart(runId, parts, part, bytes), ["HDEL", key, field]],
    );
  }
  return {
    file: { path, ...(await describeLarge(() => rescuedStates.readParts(runId, parts))) },
    content: parts,
  };
}

/** Parses only an outline. The version of a state with too many resources for that takes a second reading. */
async function describeLarge(read: () => AsyncIterable<Buffer>): Promise<Omit<RescuedFile, "path">> {
  let bytes = 0;
  async function* counted(): AsyncGenerator<Buffer> {
    for await (const piece of read()) {
      bytes += piece.length;
      yield piece;
    }
  }
  const described = describeState(await outlineJson(counted(), DESCRIBED_LEVELS));
  const version = described.version ?? describeState(await outlineJson(read(), 1)).version;
  return { ...described, bytes, version };
}

/** Other work goes on between them. */
async function* piecesOf(whole: Buffer): AsyncGenerator<Buffer> {
  for (let start = 0; start < whole.length; start += PART_BYTES)
    yield await setImmediate(whole.subarray(start, start + PART_BYTES));
}

async function keep(
  store: Store,
  permit: Required<Permit>,
  received: ReceivedFile[],
): Promise<TransactionPart> {
  const { change, digest } = permit;
  const { runId, subject } = change;
  const [loaded, now, isRunning] = await Promise.all([
    store.rescuedStates.load(subject.repo),
    store.now(),
    store.database.redis.exists(keys.run(runId)),
  ]);
  const writes = [permitWrite(store, permit)];
  // The Terraform of a killed worker may go on writing, so its files can come again. None that came is dropped.
  const earlier = loaded.states.find((state) => state.runId === runId && !state.dismissed);
  const files = new Map<string, RescuedFile>(earlier?.files.map((file) => [file.path, file]));
  const contents: TransactionPart[] = [];
  for (const { file, content } of received) {
    if (files.size < MAX_STATE_FILES || files.has(file.path)) {
      files.set(file.path, file);
      if (content) contents.push(await store.rescuedStates.putFile(runId, file.path, content));
    }
  }
  const state: RescuedState = { ...change, at: earlier?.at ?? now, files: [...files.values()], digest };
  const detail = `${files.size} ${files.size === 1 ? "file" : "files"}`;
  writes.push(...store.rescuedStates.audit(state, "rescue_state", { user: change.user, at: now, detail }));
  return combine(
    { guards: [exists(keys.run(runId), isRunning)], writes },
    ...contents,
    loaded.replaceWith([...loaded.states.filter((other) => other.runId !== runId), state]),
    // While the run lasts, its own comment is still to come.
    isRunning ? {} : store.inboxes.append(subject, { type: "state-rescued", runId }),
  );
}

/** The pool whose run left this state. Null once its permit has expired. */
export async function poolOfRescue(store: Store, runId: string): Promise<string | null> {
  return (await loadPermit(store, runId)).permit?.pool ?? null;
}

async function loadPermit(
  { database, cipher }: Store,
  runId: string,
): Promise<{ permit: Permit | null; unchanged: Guard }> {
  const key = keys.uploadPermit(runId);
  const encrypted = await database.redis.getBuffer(key);
  return {
    permit: encrypted && cipher.decrypt<Permit>(key, encrypted),
    unchanged: { read: ["GET", key], equals: encrypted },
  };
}

function permitWrite({ cipher }: Store, permit: Permit): Write {
  const key = keys.uploadPermit(permit.change.runId);
  return ["SET", key, cipher.encrypt(key, permit), "KEEPTTL"];
}
