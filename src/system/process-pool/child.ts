import { type ChildProcess, fork } from "node:child_process";
import { createInterface } from "node:readline";
import type { Readable } from "node:stream";
import { deserialize } from "node:v8";
import { errorMessage, UserError } from "../../core/user-error.ts";
import {
  type Callbacks,
  type Limits,
  REPORTS_FD,
  type Report,
  type ToChild,
  type ToParent,
} from "./protocol.ts";

const MAX_STDERR_LENGTH = 2_000;

export interface Task {
  name: string;
  input: unknown;
  callbacks?: Callbacks;
}

/** A task passed a limit. `subject` is the file or project that it was at, or empty. */
export class LimitExceeded extends Error {
  readonly limit: keyof Limits | "result";
  readonly subject: string;

  constructor(limit: keyof Limits | "result", subject: string) {
    super(`A task passed its limit: ${limit}`);
    this.limit = limit;
    this.subject = subject;
  }
}

/** The parent's end of one child. It takes one task at a time. */
export class Child {
  /** Resolves, once the process has ended, with the error for whatever it was doing. */
  readonly ended: Promise<Error>;
  readonly ready: Promise<void>;
  /** After its last task. */
  residentBytes = 0;
  readonly #process: ChildProcess;
  #report: Report = { subject: "" };
  #waiting: { resolve(message: ToParent): void; reject(error: unknown): void } | undefined;
  #onCall: ((call: Extract<ToParent, { type: "call" }>) => void) | undefined;

  constructor(program: URL, limits: Limits) {
    this.#process = fork(program, [JSON.stringify(limits)], {
      cwd: "/",
      env: {},
      execArgv: [
        // Above what the watchdog allows, since V8 would abort and may dump core.
        `--max-old-space-size=${2 * limits.megabytes}`,
        "--heap-growing-percent=50",
        // A SIGUSR1 that comes before the child can ignore it then opens an inspector that nobody can find.
        "--inspect-publish-uid=stderr",
      ],
      detached: true,
      serialization: "advanced",
      stdio: ["ignore", "ignore", "pipe", "pipe", "ipc"],
    });
    this.ready = this.#next().then(() => undefined);
    this.#process.on("message", (bytes: Buffer) => this.#receive(bytes));
    this.ended = this.#untilEnded();
    void this.ended.then((error) => this.#waiting?.reject(error));
  }

  get isAlive(): boolean {
    return this.#process.connected && !this.#process.killed;
  }

  async run({ name, input, callbacks = {} }: Task): Promise<unknown> {
    const thrown = new Map<number | undefined, unknown>();
    this.#report = { subject: "" };
    this.#onCall = async ({ callId, name: callback, args }) => {
      try {
        this.#send({ type: "return", callId, value: await callbacks[callback]?.(...(args as never[])) });
      } catch (error) {
        thrown.set(callId, error);
        const failure = { message: errorMessage(error), isUserError: error instanceof UserError };
        this.#send({ type: "return", callId, failure });
      }
    };
    this.#send({ type: "task", name, input, callbacks: Object.keys(callbacks) });
    const end = await this.#next().finally(() => {
      this.#onCall = undefined;
    });
    const { value, failure, isTooLarge, residentBytes } = end as Extract<ToParent, { type: "end" }>;
    this.residentBytes = residentBytes;
    if (isTooLarge) throw new LimitExceeded("result", "");
    if (!failure) return value;
    const { message, stack, isUserError, callId } = failure;
    // After a bug, such as a trap in WebAssembly, the child's state cannot be trusted.
    if (!isUserError && callId === undefined) this.kill();
    throw thrown.get(callId) ?? Object.assign(new (isUserError ? UserError : Error)(message), { stack });
  }

  kill(): void {
    this.#process.kill("SIGKILL");
  }

  #send(message: ToChild): void {
    // If it cannot be sent, the child has ended, and that fails the task.
    this.#process.send(message, () => undefined);
  }

  #next(): Promise<ToParent> {
    return new Promise((resolve, reject) => {
      this.#waiting = { resolve, reject };
    });
  }

  #receive(bytes: Buffer): void {
    try {
      const message: ToParent = deserialize(bytes);
      if (message.type === "call") this.#onCall?.(message);
      else this.#waiting?.resolve(message);
    } catch {
      // It is nested more deeply than the call stack allows.
      this.kill();
      this.#waiting?.reject(new LimitExceeded("result", ""));
    }
  }

  async #untilEnded(): Promise<Error> {
    let stderr = "";
    const how = await new Promise<string>((resolve) => {
      this.#process.on("error", (error) => resolve(error.message));
      this.#process.on("close", (code, signal) => resolve(signal ?? `exit code ${code}`));
      // One that could not be started has no pipes.
      if (this.#process.pid === undefined) return;
      this.#process.stderr?.on("data", (chunk) => {
        stderr = (stderr + chunk).slice(0, MAX_STDERR_LENGTH);
      });
      createInterface(this.#process.stdio[REPORTS_FD] as Readable).on("line", (line) => {
        this.#report = JSON.parse(line);
      });
    });
    // V8 aborts when it cannot allocate.
    const { subject, exceeded = ["SIGABRT", "SIGTRAP"].includes(how) && "megabytes" } = this.#report;
    if (exceeded) return new LimitExceeded(exceeded, subject);
    const error = new Error(`The process that reads ${subject || "the repository's files"} ended (${how}).`);
    return Object.assign(error, { stack: `${error.message}\n${stderr}` });
  }
}
