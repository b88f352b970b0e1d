import { spawn } from "node:child_process";
import { accessSync, constants, existsSync } from "node:fs";
import { delimiter, isAbsolute, join, resolve } from "node:path";
import type { Readable } from "node:stream";
import { errorCode } from "../core/user-error.ts";
import { tryOrNull } from "./files.ts";

/** The first of the names that is a program on the path. */
export function findProgram(names: string[], path = ""): string | null {
  const dirs = path.split(delimiter).filter(Boolean);
  return names.flatMap((name) => dirs.map((dir) => resolve(dir, name))).find(isProgram) ?? null;
}

function isProgram(file: string): boolean {
  // Most do not exist, and an exception costs far more than looking.
  return existsSync(file) && tryOrNull(() => accessSync(file, constants.X_OK)) !== null;
}

/** Bash, if it is on the path or in its usual place. */
export function findBash(path = ""): string | null {
  const dirs = [...path.split(delimiter).filter(isAbsolute), "/bin"];
  return dirs.map((dir) => join(dir, "bash")).find((file) => existsSync(file)) ?? null;
}

/** What runs a user's script. Debian's `sh` takes `[[` for a missing program, and so passes over a guard. */
export function scriptShell(path: string | undefined): string {
  return findBash(path) ?? "/bin/sh";
}

export interface ShortCommand {
  argv: string[];
  env: Record<string, string>;
  cwd?: string;
  /** What it reads on stdin. */
  input?: string;
  timeoutMs?: number;
  /** The most that it may print. The default is 1 MB. */
  maxBytes?: number;
  signal?: AbortSignal;
}

/** Its message holds nothing that the command printed, which may be secret. */
export class ProgramFailed extends Error {
  readonly exitCode: number | undefined;
  readonly stderr: string;

  constructor(message: string, exitCode: number | undefined, stderr = "") {
    super(message);
    this.exitCode = exitCode;
    this.stderr = stderr;
  }
}

/** The stdout of a command that can be killed at any time, and so needs no supervisor. It never touches the disk. */
export async function outputOf({
  argv: [program = "", ...args],
  env,
  cwd,
  input,
  timeoutMs,
  maxBytes = 1024 * 1024,
  signal,
}: ShortCommand): Promise<string> {
  signal?.throwIfAborted();
  const child = spawn(program, args, { env, cwd, detached: true });
  child.stdin.on("error", () => undefined).end(input);
  let failure: string | undefined;
  // The whole group, or a grandchild would hold the pipe open.
  const stop = (reason: string): void => {
    failure ??= reason;
    if (child.pid !== undefined) killGroup(child.pid);
    child.stdout.destroy();
    child.stderr.destroy();
  };
  const collect = (stream: Readable): Buffer[] => {
    const chunks: Buffer[] = [];
    let size = 0;
    stream.on("data", (chunk: Buffer) => {
      size += chunk.length;
      if (size > maxBytes) stop("printed too much");
      else chunks.push(chunk);
    });
    return chunks;
  };
  const [stdout, stderr] = [collect(child.stdout), collect(child.stderr)];
  const onAbort = (): void => stop("was stopped");
  const timer = timeoutMs && setTimeout(stop, timeoutMs, `did not end within ${timeoutMs / 1000} seconds`);
  signal?.addEventListener("abort", onAbort);
  child.on("error", (error) => stop(`failed (${errorCode(error)})`));
  const exitCode = await new Promise<number | null>((resolve) => child.on("close", resolve));
  clearTimeout(timer);
  signal?.removeEventListener("abort", onAbort);
  const text = (chunks: Buffer[]): string =>
    Buffer.concat(chunks)
      .toString()
      .replace(/\r?\n$/, "");
  if (exitCode === 0 && !failure) return text(stdout);
  const reason = failure ?? `failed (exit code ${exitCode ?? "none"})`;
  throw new ProgramFailed(
    `its command ${reason}.`,
    failure ? undefined : (exitCode ?? undefined),
    text(stderr),
  );
}

export function killGroup(leader: number): void {
  try {
    process.kill(-leader, "SIGKILL");
  } catch (error) {
    if (errorCode(error) !== "ESRCH") throw error;
  }
}
