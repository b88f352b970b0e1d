import { randomUUID } from "node:crypto";
import { closeSync, mkdirSync, openSync } from "node:fs";
import { basename, join } from "node:path";
import { UserError } from "../../core/user-error.ts";
import { followFile } from "../../system/follow-file.ts";
import type { SupervisedCommand } from "../../system/supervisor.ts";
import type { Executor } from "./executor.ts";
import type { Transcript } from "./transcript.ts";

export interface Command extends Omit<SupervisedCommand, "logFile"> {
  /** What to call it in an error. */
  title: string;
  /** Whether the comment shows its output even if it succeeds. */
  shown?: boolean;
  /** Changes its output for the comment. The log has it as it was. */
  edit?(output: string): string | Promise<string>;
  /** Stands for its arguments in the log. */
  heading?: string;
  /** Kills the command when it aborts. Such a command leaves nothing running in the background. */
  killSignal?: AbortSignal;
  /** Is awaited once it has ended and before its output is logged, to name secrets that it has made. */
  beforeLogging?(): Promise<void>;
}

export class CommandFailed extends UserError {
  /** Null if it had to be killed. */
  readonly exitCode: number | null;
  readonly output: string;

  constructor(title: string, exitCode: number | null, output: string) {
    super(exitCode === null ? `${title} was killed.` : `${title} exited with code ${exitCode}.`);
    this.exitCode = exitCode;
    this.output = output;
  }

  /** Whether it had no chance to save its state. */
  get wasKilled(): boolean {
    return this.exitCode === null || this.exitCode === 128 + 9;
  }
}

/** Runs the commands of one run through its executor, and puts their output in its transcript. */
export class Commands {
  readonly #executor: Executor;
  readonly #scratchDir: string;
  readonly #transcript: Transcript;
  readonly #signal: AbortSignal;

  constructor(executor: Executor, scratchDir: string, transcript: Transcript, signal: AbortSignal) {
    this.#executor = executor;
    this.#scratchDir = scratchDir;
    this.#transcript = transcript;
    this.#signal = signal;
  }

  /** An unused path in the run's scratch directory. */
  newFile(): string {
    return join(this.#scratchDir, randomUUID());
  }

  newDir(): string {
    const dir = this.newFile();
    mkdirSync(dir, { mode: 0o700 });
    return dir;
  }

  /** Throws unless the command succeeds. */
  async run(command: Command): Promise<void> {
    const { code, output } = await this.execute(command);
    if (!this.#transcript.isVerbose && (code !== 0 || command.shown))
      this.#transcript.show((await command.edit?.(output)) ?? output);
    if (code !== 0) throw new CommandFailed(command.title, code, output);
  }

  /** For a command whose failure is an answer rather than an error. */
  async succeeds(command: Command): Promise<boolean> {
    return (await this.execute(command)).code === 0;
  }

  /** Returns its exit code and masked output, and shows nothing of it in the comment unless that is verbose. */
  async execute(command: Command): Promise<{ code: number | null; output: string }> {
    this.#signal.throwIfAborted();
    // It is opened first, since the run could put a link in its place.
    const logFile = this.newFile();
    const log = openSync(logFile, "wx+");
    const child = this.#executor.start({ ...command, logFile });
    if (this.#signal.aborted) child.interrupt();
    this.#signal.addEventListener("abort", child.interrupt);
    command.killSignal?.addEventListener("abort", child.dispose);
    if (command.killSignal?.aborted) void child.dispose();
    try {
      const [program = "", ...args] = command.argv;
      const heading = command.heading ?? [basename(program), ...args].join(" ");
      if (command.beforeLogging) await child.exited.then(command.beforeLogging);
      let output = await this.#transcript.record(heading, followFile(log, child.exited));
      const code = await child.exited;
      const denial = code === 0 ? null : this.#executor.explainDenial(output, command.cwd);
      if (denial) {
        this.#transcript.log(denial);
        output = `${output.trimEnd()}\n\n${this.#transcript.mask(denial)}\n`;
      }
      if (this.#transcript.isVerbose) {
        const entry = `$ ${this.#transcript.mask(heading)}\n${output}`;
        this.#transcript.show((await command.edit?.(entry)) ?? entry);
      }
      return { code, output };
    } finally {
      // Even if its output cannot be read, a running Terraform is waited for and never killed.
      await child.exited.catch(() => null);
      this.#signal.removeEventListener("abort", child.interrupt);
      command.killSignal?.removeEventListener("abort", child.dispose);
      if (command.killSignal) await child.dispose();
      closeSync(log);
    }
  }
}
