import { spawn } from "node:child_process";
import { setTimeout as sleep } from "node:timers/promises";
import { waitFor } from "./wait-for.ts";

const shutdownLimitMs = 60_000;
const lastOutputLimitMs = 250;

export interface ProcessOptions {
  /** The whole environment: nothing is inherited. */
  env: Record<string, string>;
  cwd?: string;
  /** Keeps the terminal's signals from the process, and makes `stop` end what it leaves in its group. */
  ownProcessGroup?: boolean;
}

export interface RunningProcess {
  pid: number;
  /** Standard output and error so far, interleaved. */
  output(): string;
  hasExited(): boolean;
  /** Resolves to the exit code, or to null if a signal ended the process. Safe to call twice. */
  stop(signal?: NodeJS.Signals): Promise<number | null>;
}

export function startProcess(command: string, args: string[], options: ProcessOptions): RunningProcess {
  const { env, cwd, ownProcessGroup = false } = options;
  const child = spawn(command, args, {
    env,
    cwd,
    detached: ownProcessGroup,
    stdio: ["ignore", "pipe", "pipe"],
  });
  let output = "";
  const keep = (text: string) => {
    output += text;
  };
  child.on("error", (error) => keep(`${error.message}\n`));
  const { pid } = child;
  if (pid === undefined) throw new Error(`Could not start ${command}. Run \`node scripts/set-up.mjs\`.`);
  child.stdout.setEncoding("utf8").on("data", keep);
  child.stderr.setEncoding("utf8").on("data", keep);

  const closed = new Promise((resolve) => child.once("close", resolve));
  const exited = new Promise<number | null>((resolve) => child.once("exit", resolve));
  if (ownProcessGroup) child.once("exit", () => killGroup(pid));

  return {
    pid,
    output: () => output,
    hasExited: () => child.exitCode !== null || child.signalCode !== null,
    async stop(signal = "SIGTERM") {
      child.kill(signal);
      const lastResort = setTimeout(() => child.kill("SIGKILL"), shutdownLimitMs);
      const code = await exited;
      clearTimeout(lastResort);
      // The pipes stay open for as long as a grandchild holds them.
      await Promise.race([closed, sleep(lastOutputLimitMs)]);
      return code;
    },
  };
}

/** Waits for a 200 from `url`. Failing that, stops the process and throws with its output. */
export async function waitUntilServing(name: string, server: RunningProcess, url: string): Promise<void> {
  try {
    await waitFor(`200 from ${url}`, () => {
      if (server.hasExited()) throw new Error("it exited");
      return answersOk(url);
    });
  } catch (error) {
    const code = await server.stop("SIGKILL");
    const reason = code === null ? String(error) : `exit code ${code}`;
    throw new Error(`${name} did not start (${reason}):\n${server.output()}`);
  }
}

async function answersOk(url: string): Promise<boolean> {
  try {
    const response = await fetch(url, { signal: AbortSignal.timeout(5_000) });
    await response.arrayBuffer();
    return response.status === 200;
  } catch {
    return false;
  }
}

function killGroup(leader: number): void {
  try {
    process.kill(-leader, "SIGKILL");
  } catch {
    // The group is empty, as it should be.
  }
}
