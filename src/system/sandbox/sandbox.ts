import { spawn } from "node:child_process";
import { once } from "node:events";
import type { Duplex } from "node:stream";
import { text } from "node:stream/consumers";
import { fileURLToPath } from "node:url";
import { z } from "zod";
import { errorMessage, UserError } from "../../core/user-error.ts";
import { ProgramFailed } from "../programs.ts";
import { GRACE_SECONDS } from "../supervisor.ts";
import { withDeadline } from "../waiting.ts";
import type { Launch, Request } from "./launcher.ts";
import { receive, send } from "./messages.ts";
import type { Operations } from "./runner.ts";

/** A little longer than a supervisor gives an interrupted command. */
export const GRACE_MS = (GRACE_SECONDS + 5) * 1000;
/** More than the longest string. */
const MAX_ANSWER_BYTES = 1024 * 1024 * 1024;

/** A run can freeze its runner. */
const CLEAR_MS = 2_000;

const answerSchema = z.object({
  id: z.number(),
  value: z.unknown().optional(),
  error: z
    .object({
      message: z.string(),
      code: z.string().optional(),
      program: z.object({ exitCode: z.number().optional(), stderr: z.string() }).optional(),
    })
    .optional(),
});

type Answer = z.output<typeof answerSchema>;

/** Its runner is gone, and so is every process that was in it. */
export class SandboxEnded extends UserError {}

/** The worker's end of a sandbox, which holds one run at a time. Its launcher starts at once, and waits for `launch`. */
export class Sandbox {
  /** The version of Landlock, once the sandbox takes requests. It rejects if the kernel cannot confine. */
  readonly ready: Promise<number>;
  readonly #requests: Duplex;
  readonly #control: Duplex;
  readonly #replies: AsyncGenerator<unknown>;
  readonly #exitCode: Promise<number | null>;
  readonly #waiting = new Map<number, (answer: Answer | null) => void>();
  /** Set once no answer can come any more. */
  #isClosed = false;
  #nextId = 0;
  #isAlive = true;

  constructor() {
    const program = fileURLToPath(new URL("launcher.js", import.meta.url));
    // It runs too little for the optimising compiler to pay.
    const launcher = spawn(process.execPath, ["--no-opt", program], {
      cwd: "/",
      env: {},
      detached: true,
      stdio: ["pipe", "pipe", "pipe", "pipe"],
    });
    this.#requests = launcher.stdin as Duplex;
    this.#control = launcher.stdio[3] as Duplex;
    for (const stream of [this.#requests, this.#control]) stream.on("error", () => undefined);
    this.#exitCode = once(launcher, "exit").then(
      ([code]) => code,
      () => null,
    );
    void this.#exitCode.then(() => {
      this.#isAlive = false;
    });
    const stderr = text(launcher.stderr).catch(errorMessage);
    this.#replies = receive(this.#control);
    this.ready = this.#nextReply().then(async (version) => {
      if (typeof version === "number") return version;
      throw new Error((await stderr).trim() || "it was killed");
    });
    this.ready.catch(() => undefined);
    void this.#readAnswers(launcher.stdout as Duplex);
  }

  /** False once its launcher has ended. */
  get isAlive(): boolean {
    return this.#isAlive;
  }

  /** Starts the runner under these permissions. It can be called only once. */
  launch(launch: Omit<Launch, "graceMs">): this {
    send(this.#control, { ...launch, graceMs: GRACE_MS });
    return this;
  }

  /** Kills all that is in it but the runner. False if that is not certain, and then it must be ended. */
  async clear(): Promise<boolean> {
    if (this.#waiting.size > 0) return false;
    const disposed = withDeadline(CLEAR_MS, this.call("disposeAll", [], z.undefined()));
    return disposed.then(
      () => this.#ask("clear"),
      () => false,
    );
  }

  /** Readies a cleared sandbox for another run. False unless a new one would get the very same rules. */
  relaunch(launch: Omit<Launch, "graceMs">): Promise<boolean> {
    return this.#ask({ ...launch, graceMs: GRACE_MS });
  }

  /** Has the runner carry out an operation. `schema` checks its answer. */
  async call<Name extends keyof Operations, Value extends Awaited<ReturnType<Operations[Name]>>>(
    name: Name,
    args: Parameters<Operations[Name]>,
    schema: z.ZodType<Value>,
  ): Promise<Value> {
    await this.ready.catch((error: unknown) => {
      throw new UserError(`The run's sandbox could not be started: ${errorMessage(error)}.`);
    });
    const id = this.#nextId++;
    const answered = new Promise<Answer | null>((resolve) =>
      this.#isClosed ? resolve(null) : this.#waiting.set(id, resolve),
    );
    send(this.#requests, { id, name, args });
    const answer = await answered.finally(() => this.#waiting.delete(id));
    if (!answer) throw new SandboxEnded("The process that runs its commands was killed.");
    if (!answer.error) return schema.parse(answer.value);
    const { message, code, program } = answer.error;
    if (program) throw new ProgramFailed(message, program.exitCode, program.stderr);
    throw Object.assign(new Error(message), { code });
  }

  /** Kills all that is in it. False if that is not certain, because the launcher was killed first. */
  async end(): Promise<boolean> {
    send(this.#control, "end");
    const exitCode = await this.#exitCode;
    for (const stream of [this.#requests, this.#control]) stream.destroy();
    return exitCode === 0;
  }

  async #ask(request: Request): Promise<boolean> {
    send(this.#control, request);
    return (await this.#nextReply()) === true;
  }

  /** Undefined once the launcher has ended. */
  async #nextReply(): Promise<unknown> {
    return (await this.#replies.next().catch(() => undefined))?.value;
  }

  async #readAnswers(answers: Duplex): Promise<void> {
    try {
      for await (const message of receive(answers, MAX_ANSWER_BYTES)) {
        const answer = answerSchema.parse(message);
        this.#waiting.get(answer.id)?.(answer);
      }
    } catch {
      await this.end();
    }
    // An interrupted Terraform may still be saving its state.
    await this.#exitCode;
    this.#isClosed = true;
    for (const resolve of this.#waiting.values()) resolve(null);
  }
}
