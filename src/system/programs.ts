import { access, constants } from "node:fs/promises";
import { delimiter, resolve } from "node:path";
import { execa } from "execa";
import { errorCode } from "../core/user-error.ts";

/** The first of the names that is a program on the path. */
export async function findProgram(names: string[], path: string | undefined): Promise<string | null> {
  for (const name of names) {
    for (const dir of (path ?? "").split(delimiter).filter(Boolean)) {
      const file = resolve(dir, name);
      const found = await access(file, constants.X_OK).then(
        () => true,
        () => false,
      );
      if (found) return file;
    }
  }
  return null;
}

/** The output of a quick command that changes nothing, and so needs no supervisor. */
export async function outputOf(
  program: string,
  args: string[],
  env: Record<string, string>,
): Promise<string> {
  const { stdout } = await execa(program, args, { env, extendEnv: false, stdin: "ignore", timeout: 60_000 });
  return stdout;
}

export interface ShellOptions {
  env: Record<string, string>;
  cwd: string;
  timeoutMs: number;
  signal?: AbortSignal;
}

/** Its message holds nothing that the command printed, which may be secret. */
export class ShellFailed extends Error {
  readonly stderr: string;

  constructor(message: string, stderr: string) {
    super(message);
    this.stderr = stderr;
  }
}

/** The stdout of an operator's shell command, which never touches the disk. */
export async function outputOfShell(
  command: string,
  { env, cwd, timeoutMs, signal }: ShellOptions,
): Promise<string> {
  signal?.throwIfAborted();
  const options = {
    env,
    cwd,
    extendEnv: false,
    detached: true,
    reject: false,
    maxBuffer: 1024 * 1024,
  } as const;
  const child = execa("/bin/sh", ["-c", command], { ...options, stdin: "ignore" });
  let wasStopped = false;
  // The whole group, or a grandchild would hold the pipe open.
  const stop = (): void => {
    wasStopped = true;
    if (child.pid !== undefined) killGroup(child.pid);
    child.stdout.destroy();
    child.stderr.destroy();
  };
  const timer = setTimeout(stop, timeoutMs);
  signal?.addEventListener("abort", stop);
  const { failed, exitCode, stdout, stderr } = await child;
  clearTimeout(timer);
  signal?.removeEventListener("abort", stop);
  if (wasStopped)
    throw new ShellFailed(`its command did not end within ${timeoutMs / 1000} seconds.`, stderr ?? "");
  if (failed) throw new ShellFailed(`its command failed (exit code ${exitCode ?? "none"}).`, stderr ?? "");
  return stdout;
}

export function killGroup(leader: number): void {
  try {
    process.kill(-leader, "SIGKILL");
  } catch (error) {
    if (errorCode(error) !== "ESRCH") throw error;
  }
}
