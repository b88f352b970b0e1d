import { writeFile } from "node:fs/promises";
import { serialize } from "node:v8";
import { Worker } from "node:worker_threads";
import { errorMessage, UserError } from "../../core/user-error.ts";
import type { Failure, Limits, Progress, ToChild, ToParent } from "./protocol.ts";

/** The parent takes a result in, and may store it, in one go. */
const MAX_RESULT_VALUES = 2_000_000;
const MAX_RESULT_CHARACTERS = 32 * 2 ** 20;
const MAX_MESSAGE_LENGTH = 8_192;
const SUBJECT_BYTES = 512;

/** Names the file or project that some work is on, for the message if it passes a limit. */
type Track = <T>(subject: string, work: () => T) => T;

type Tasks = Record<string, (input: never, callbacks: never) => unknown>;

/** Makes this process a child of a `ProcessPool`. It carries out one task at a time, and ends with its parent. */
export async function serve(prepare: (track: Track) => Promise<Tasks>): Promise<void> {
  // A stopping worker finishes its runs first. SIGUSR1 would open Node's inspector.
  for (const signal of ["SIGINT", "SIGTERM", "SIGHUP", "SIGUSR1"]) process.on(signal, () => undefined);
  process.on("disconnect", () => process.kill(process.pid, "SIGKILL"));
  // If Linux runs out of memory, it is to end this process before its parent or a Terraform.
  await writeFile("/proc/self/oom_score_adj", "1000").catch(() => undefined);
  const progress = startWatchdog(JSON.parse(process.argv[2] ?? ""));
  const tasks = await prepare(tracker(progress));
  const calls = new Map<number, (answer: Extract<ToChild, { type: "return" }>) => void>();
  let lastId = 0;

  const callParent = async (name: string, args: unknown[]): Promise<unknown> => {
    const callId = ++lastId;
    const { value, failure } = await new Promise<Extract<ToChild, { type: "return" }>>((resolve) => {
      calls.set(callId, resolve);
      send({ type: "call", callId, name, args });
    }).finally(() => calls.delete(callId));
    if (!failure) return value;
    throw Object.assign(new (failure.isUserError ? UserError : Error)(failure.message), { callId });
  };

  const setTask = (task: number): void => {
    Atomics.store(progress.task, 0, task);
    Atomics.notify(progress.task, 0);
  };

  process.on("message", async (message: ToChild) => {
    if (message.type === "return") return calls.get(message.callId)?.(message);
    const callbacks = message.callbacks.map((name) => [name, (...args: unknown[]) => callParent(name, args)]);
    const end = (outcome: { value?: unknown; failure?: Failure; isTooLarge?: true }): void =>
      send({ type: "end", ...outcome, residentBytes: process.memoryUsage.rss() });
    setTask(++lastId);
    try {
      const value = await tasks[message.name]?.(
        message.input as never,
        Object.fromEntries(callbacks) as never,
      );
      end(isTooLarge(value) ? { isTooLarge: true } : { value });
    } catch (error) {
      end({ failure: failureOf(error) });
    }
    setTask(0);
  });
  send({ type: "ready" });
}

/** As bytes, so that a value which the parent cannot take in fails there in a place where it can be caught. */
function send(message: ToParent): void {
  process.send?.(serialize(message));
}

function startWatchdog(limits: Limits): Progress {
  const progress = {
    task: new Int32Array(new SharedArrayBuffer(Int32Array.BYTES_PER_ELEMENT)),
    subject: new Uint8Array(new SharedArrayBuffer(SUBJECT_BYTES)),
  };
  const workerData = { progress, limits, parent: process.ppid };
  new Worker(new URL("watchdog.js", import.meta.url), { workerData });
  return progress;
}

function tracker({ subject: shared }: Progress): Track {
  const encoder = new TextEncoder();
  let current = "";
  const set = (subject: string): void => {
    current = subject;
    encoder.encodeInto(`${subject}\0`, shared);
  };
  return (subject, work) => {
    const outer = current;
    set(subject);
    try {
      return work();
    } finally {
      set(outer);
    }
  };
}

/** What a result shares counts each time, as it will in JSON. */
function isTooLarge(result: unknown): boolean {
  const pending = [result];
  let [values, characters] = [0, 0];
  while (pending.length > 0 && values <= MAX_RESULT_VALUES) {
    const value = pending.pop();
    if (typeof value === "string") characters += value.length;
    if (typeof value !== "object" || value === null) continue;
    if (!Array.isArray(value)) for (const key of Object.keys(value)) characters += key.length;
    for (const part of value instanceof Map || Array.isArray(value) ? value : Object.values(value)) {
      pending.push(part);
      values++;
    }
  }
  return values > MAX_RESULT_VALUES || characters > MAX_RESULT_CHARACTERS;
}

/** A message may quote its input. The word that is cut is left out, since it may be part of a secret. */
function failureOf(error: unknown): Failure {
  const short = (text: string): string =>
    text.length > MAX_MESSAGE_LENGTH
      ? `${text.slice(0, text.lastIndexOf(" ", MAX_MESSAGE_LENGTH) + 1)}…`
      : text;
  return {
    message: short(errorMessage(error)),
    isUserError: error instanceof UserError,
    ...(error instanceof Error && { stack: short(error.stack ?? "") }),
    ...(error instanceof Error && "callId" in error && { callId: Number(error.callId) }),
  };
}
