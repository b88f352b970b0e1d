import { spawn } from "node:child_process";
import { once } from "node:events";
import { createInterface } from "node:readline";
import { errorMessage } from "../core/user-error.ts";
import { killGroup, scriptShell } from "./programs.ts";

/**
 * The supervisor leads a process group of its own and outlives this process.
 *
 * - Its stdin is a pipe from us. When that closes, because we ask or because we died, the group gets
 *   exactly one SIGINT. A second one would make Terraform quit without saving its state.
 * - The command writes to a file through `cat`, never to a pipe of ours, and `cat` ends only when every
 *   descendant has let go. So a shell that dies at once does not hide a Terraform that is still saving.
 *   Where nothing was interrupted, a descendant is a background job, and is given only a second.
 * - It also waits for each command that `shielded` runs, which may have outlived its caller and its pipes.
 * - It is a shell script because starting Node for each command costs as much as a small plan.
 */
const SCRIPT = `
log=$1 out=$2 grace=$3
shift 3
export landfall_log="$log"
exec 3<&0 </dev/null
(
  trap '' INT
  read -r _ <&3
  sleep 0.1
  kill -s INT 0
  while [ ! -e "$log.done" ] && [ $((grace -= 1)) -ge 0 ]; do sleep 1; done
  kill -s KILL 0
) >/dev/null &
exec 3<&- 4>&1
trap : INT
{
  interrupted=
  trap 'interrupted=yes' INT
  if [ -n "$out" ]; then "$@" 4>&- 2>&1 >"$out"; else "$@" 4>&- 2>&1; fi
  code=$?
  for marker in "$log".running.*; do
    while [ -e "$marker" ] && kill -0 "\${marker##*.}"; do sleep 0.2; done
  done
  echo $code >"$log.code"
  if [ -z "$interrupted" ]; then echo "$code for now" >&4; fi
} | { trap '' INT; cat >>"$log" || cat; } >/dev/null
trap '' INT PIPE
code=
read -r code <"$log.code"
echo $code
: >"$log.done"
wait
`;

/** How long the output of a command's background jobs is waited for. */
const BACKGROUND_MS = 1_000;

/** How long an interrupted command has before it is killed. Killing Terraform loses state, so it is long. */
export const GRACE_SECONDS = 300;

export interface SupervisedCommand {
  argv: string[];
  cwd: string;
  env: Record<string, string>;
  /** Takes stdout and stderr. No file may have this name plus `.code`, `.done` or `.running.*`. */
  logFile: string;
  /** Takes stdout instead, if given. */
  stdoutFile?: string;
}

export interface Supervised {
  /** The exit code, or null if the command had to be killed. */
  exited: Promise<number | null>;
  interrupt(): void;
  /** Kills whatever the command left running in the background, and the supervisor. */
  dispose(): Promise<void>;
}

export function supervise({ argv, cwd, env, logFile, stdoutFile = "" }: SupervisedCommand): Supervised {
  const args = ["-c", SCRIPT, "landfall-supervisor", logFile, stdoutFile, String(GRACE_SECONDS), ...argv];
  const child = spawn(shellFor(env), args, {
    cwd,
    env: { ...env, PATH: [env.PATH, "/usr/bin:/bin"].filter(Boolean).join(":") },
    detached: true,
    stdio: ["pipe", "pipe", "ignore"],
  });
  const ended = once(child, "exit").catch((error: unknown) => error);
  // The supervisor may be gone by the time that it is interrupted.
  child.stdin.on("error", () => undefined);

  async function exitCode(): Promise<number | null> {
    if (child.pid === undefined) throw new Error(`Could not start ${argv[0]}: ${errorMessage(await ended)}`);
    return new Promise((resolve) => {
      let timer: NodeJS.Timeout | undefined;
      const end = (code: string): void => {
        clearTimeout(timer);
        resolve(code === "" ? null : Number.parseInt(code, 10));
      };
      createInterface(child.stdout)
        .on("line", (line) => {
          if (line.endsWith("for now")) timer = setTimeout(end, BACKGROUND_MS, line);
          else end(line);
        })
        .on("close", () => end(""));
    });
  }

  return {
    exited: exitCode(),
    interrupt: () => void child.stdin.end(),
    async dispose(): Promise<void> {
      if (child.pid !== undefined && child.exitCode === null && child.signalCode === null)
        killGroup(child.pid);
      child.stdout.resume();
      await ended;
    },
  };
}

/** Debian's `sh` drops variables such as `TF_VAR_my-name` from the environment; bash hands them on. */
function shellFor(env: Record<string, string>): string {
  return Object.keys(env).some((name) => /\W/.test(name)) ? scriptShell(env.PATH) : "/bin/sh";
}
