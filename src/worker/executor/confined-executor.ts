import { lstatSync } from "node:fs";
import { z } from "zod";
import { errorCode, errorMessage, UserError } from "../../core/user-error.ts";
import { MAX_CHUNK_BYTES } from "../../system/chunking.ts";
import { tryOrNull } from "../../system/files.ts";
import type { ShortCommand } from "../../system/programs.ts";
import type { RunFiles } from "../../system/run-files.ts";
import { describeFile } from "../../system/sandbox/permissions.ts";
import { GRACE_MS, type Sandbox, SandboxEnded } from "../../system/sandbox/sandbox.ts";
import type { Sandboxes, SandboxRequest } from "../../system/sandbox/sandboxes.ts";
import type { Supervised, SupervisedCommand } from "../../system/supervisor.ts";
import { unlessAborted } from "../../system/waiting.ts";
import { explainDenial } from "./denials.ts";
import type { Executor } from "./executor.ts";

const nothing = z.undefined();
const text = z.string().nullable();
const packedSchema = z
  .object({ chunks: z.array(z.int().positive().max(MAX_CHUNK_BYTES)), excluded: z.array(z.string()) })
  .nullable();

/** Runs everything in one sandbox. That starts at its first use, by when the checkout's directory must exist. */
export class ConfinedExecutor implements Executor {
  readonly killsDaemons = true;
  readonly files: RunFiles = {
    // Most of the files that are asked for do not exist.
    read: async (...args) => (isAbsent(args[0]) ? null : this.#call("read", args, text)),
    write: (...args) => this.#call("write", args, nothing),
    remove: async (...args) => (isAbsent(args[0]) ? undefined : this.#call("remove", args, nothing)),
    link: (...args) => this.#call("link", args, nothing),
    pack: (...args) => this.#call("pack", args, packedSchema),
    unpack: (...args) => this.#call("unpack", args, nothing),
  };
  readonly #sandboxes: Sandboxes;
  readonly #request: SandboxRequest;
  readonly #signal: AbortSignal;
  #sandbox: Promise<Sandbox> | undefined;
  #rootId: string | undefined;
  #hasEnded = false;
  #deadline: NodeJS.Timeout | undefined;

  /** `signal` aborts when the run is to stop. */
  constructor(sandboxes: Sandboxes, request: SandboxRequest, signal: AbortSignal) {
    this.#sandboxes = sandboxes;
    this.#request = request;
    this.#signal = signal;
    signal.addEventListener("abort", this.#setDeadline);
  }

  prepare(): void {
    void this.#launched();
  }

  start({ argv, cwd, env, logFile, stdoutFile }: SupervisedCommand): Supervised {
    const send = (name: "interrupt" | "dispose"): Promise<void> =>
      this.#call(name, [logFile], nothing).catch(() => undefined);
    return {
      exited: this.#call("run", [{ argv, cwd, env, logFile, stdoutFile }], z.number().nullable()).catch(
        (error: unknown) => {
          if (error instanceof SandboxEnded) return null;
          throw error;
        },
      ),
      interrupt: () => void send("interrupt"),
      dispose: () => send("dispose"),
    };
  }

  async outputOf({ signal, ...command }: ShortCommand): Promise<string> {
    signal?.throwIfAborted();
    // The command is left to `end`, which follows when a run is stopped.
    return unlessAborted(this.#call("outputOf", [command], z.string()), signal);
  }

  explainDenial(output: string, cwd: string): string | null {
    return explainDenial(output, cwd, this.#request.launch.permissions);
  }

  async killAll(): Promise<boolean> {
    const sandbox = await this.#refuseCalls();
    if (this.#request.mayReuse && (await sandbox?.clear())) return true;
    return this.end();
  }

  async keep(): Promise<void> {
    const sandbox = await this.#refuseCalls();
    if (!sandbox?.isAlive || this.#rootId === undefined) return;
    this.#sandbox = undefined;
    await this.#sandboxes.keep(sandbox, this.#rootId, this.#request.ownDirs);
  }

  async end(): Promise<boolean> {
    return (await (await this.#refuseCalls())?.end()) ?? true;
  }

  /** Returns the sandbox, if there is one. */
  async #refuseCalls(): Promise<Sandbox | undefined> {
    this.#hasEnded = true;
    this.#signal.removeEventListener("abort", this.#setDeadline);
    clearTimeout(this.#deadline);
    return this.#sandbox;
  }

  #launched(): Promise<Sandbox> {
    this.#rootId ??= describeFile(this.#request.root)?.id;
    this.#sandbox ??= this.#sandboxes.take(this.#request);
    return this.#sandbox;
  }

  /** A run can freeze its runner, which then passes no interrupt on. */
  readonly #setDeadline = (): void => {
    this.#deadline = setTimeout(() => this.end(), GRACE_MS);
  };

  readonly #call: Sandbox["call"] = async (name, args, schema) => {
    try {
      const sandbox = this.#hasEnded ? null : await this.#launched();
      // By now the sandbox may be another run's.
      if (!sandbox || this.#hasEnded) throw new SandboxEnded("The run has ended.");
      return await sandbox.call(name, args, schema);
    } catch (error) {
      const denial = errorCode(error) === "EACCES" && this.explainDenial(errorMessage(error), "/");
      throw denial ? new UserError(denial) : error;
    }
  };
}

function isAbsent(path: string): boolean {
  return tryOrNull(() => lstatSync(path, { throwIfNoEntry: false })) === undefined;
}
