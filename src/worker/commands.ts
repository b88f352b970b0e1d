import { randomUUID } from "node:crypto";
import { mkdir, rm } from "node:fs/promises";
import { basename, join } from "node:path";
import { UserError } from "../core/user-error.ts";
import { followFile } from "../system/follow-file.ts";
import { type Supervised, type SupervisedCommand, supervise } from "../system/supervisor.ts";
import type { Transcript } from "./transcript.ts";

export interface Command extends Omit<SupervisedCommand, "logFile"> {
  /** What to call it in an error. */
  title: string;
  /** Whether the comment shows its output even if it succeeds. */
  shown?: boolean;
  /** Changes its output for the comment. The log has it as it was. */
  edit?(output: string): string;
  /** Stands for its arguments in the log. */
  heading?: string;
  /** Kills it when it aborts. Such a command leaves nothing running in the background. */
  ending?: AbortSignal;
  /** Is awaited once it has ended and before its output is logged, to name secrets that it has made. */
  beforeLogging?(): Promise<void>;
}

export class CommandFailed extends UserError {
  /** Ended by a signal, and so with no chance to tidy up. */
  readonly wasKilled: boolean;
  readonly output: string;
  readonly title: string;

  constructor(title: string, code: number | null, output: string) {
    super(code === null ? `${title} was killed.` : `${title} exited with code ${code}.`);
    this.wasKilled = code === null || code === 128 + 9;
    this.output = output;
    this.title = title;
  }
}

/** The child processes of one run. */
export class Commands {
  /** For files that are no part of the checkout. It goes when the run ends. */
  readonly scratchDir: string;
  readonly #transcript: Transcript;
  readonly #signal: AbortSignal;
  readonly #started: Supervised[] = [];

  constructor(scratchDir: string, transcript: Transcript, signal: AbortSignal) {
    this.scratchDir = scratchDir;
    this.#transcript = transcript;
    this.#signal = signal;
  }

  /** A path in `scratchDir` that nothing else has. */
  newFile(): string {
    return join(this.scratchDir, randomUUID());
  }

  /** Throws unless the command succeeds. */
  async run(command: Command): Promise<void> {
    const { code, output } = await this.#execute(command);
    if (!this.#transcript.isVerbose && (command.shown || code !== 0))
      this.#transcript.show(command.edit?.(output) ?? output);
    if (code !== 0) throw new CommandFailed(command.title, code, output);
  }

  /** For a command whose failure is an answer rather than an error. */
  async succeeds(command: Command): Promise<boolean> {
    return (await this.#execute(command)).code === 0;
  }

  /** The same, with its masked output. */
  outcomeOf(command: Command): Promise<{ code: number | null; output: string }> {
    return this.#execute(command);
  }

  /** A step may start something in the background for later steps, so nothing is killed until now. */
  async dispose(): Promise<void> {
    await Promise.all(this.#started.map((child) => child.dispose()));
    await rm(this.scratchDir, { recursive: true, force: true });
  }

  async #execute(command: Command): Promise<{ code: number | null; output: string }> {
    await mkdir(this.scratchDir, { recursive: true, mode: 0o700 });
    this.#signal.throwIfAborted();
    const logFile = join(this.scratchDir, `${this.#started.length}.log`);
    const child = supervise({ ...command, logFile });
    this.#started.push(child);
    this.#signal.addEventListener("abort", child.interrupt);
    command.ending?.addEventListener("abort", child.dispose);
    try {
      const [program = "", ...args] = command.argv;
      const heading = command.heading ?? [basename(program), ...args].join(" ");
      if (command.beforeLogging) await child.exited.then(command.beforeLogging);
      const output = await this.#transcript.record(heading, followFile(logFile, child.exited));
      if (this.#transcript.isVerbose) {
        const entry = `$ ${this.#transcript.mask(heading)}\n${output}`;
        this.#transcript.show(command.edit?.(entry) ?? entry);
      }
      return { code: await child.exited, output };
    } finally {
      // Even if its output cannot be read, a running Terraform is waited for and never killed.
      await child.exited.catch(() => null);
      this.#signal.removeEventListener("abort", child.interrupt);
      command.ending?.removeEventListener("abort", child.dispose);
      if (command.ending) await child.dispose();
    }
  }
}
