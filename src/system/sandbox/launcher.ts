// The program that starts a sandbox, stays outside it, and ends only when nothing is left in it.
// Stdin and stdout are the runner's. On file descriptor 3 the worker sends a `Launch`, and then each `Request`.
// It may be started ahead of its run, so it does all that it can before the `Launch` comes.
import { spawn } from "node:child_process";
import { once } from "node:events";
import { closeSync, readdirSync, readFileSync } from "node:fs";
import { Socket } from "node:net";
import { setTimeout as sleep } from "node:timers/promises";
import { fileURLToPath } from "node:url";
import { isMainThread, parentPort, Worker } from "node:worker_threads";
import { tryOrNull } from "../files.ts";
import { fillHome } from "./home.ts";
import { becomeSubreaper, confineThread, landlockVersion, reapChild } from "./linux.ts";
import { receive, send } from "./messages.ts";
import { type Permission, type Rule, toRules } from "./permissions.ts";

const MAX_CLEARING_ROUNDS = 20;

export interface Launch {
  permissions: Permission[];
  /** The worker's home directory, and the run's. */
  home?: { from: string; to: string };
  /** How long the run's commands get to stop once the runner or the worker is gone. */
  graceMs: number;
}

/**
 * A further `Launch` is for the next run, and is answered with whether the sandbox has exactly its rules.
 * `clear` is answered with whether nothing but the runner is left.
 */
export type Request = Launch | "clear" | "end";

if (isMainThread) {
  await launch(new Socket({ fd: 3 }).on("error", () => undefined)).catch((error: Error) => {
    console.error(error.message);
    process.exit(1);
  });
} else parentPort?.once("message", startRunner);

/**
 * Node cannot act between a fork and its exec, so a thread is confined and the runner inherits that. A run could
 * trace that thread, so the worker is told to send commands only once it has ended.
 */
function startRunner(rules: Rule[]): void {
  confineThread(rules);
  const program = fileURLToPath(new URL("runner.js", import.meta.url));
  const runner = spawn(process.execPath, [program], { stdio: "inherit", detached: true, env: {} });
  runner.unref();
  parentPort?.postMessage(runner.pid);
}

async function launch(control: Socket): Promise<void> {
  // SIGUSR1 would open Node's inspector.
  for (const signal of ["SIGINT", "SIGTERM", "SIGHUP", "SIGUSR1"]) process.on(signal, () => undefined);
  const version = landlockVersion();
  becomeSubreaper();
  const messages = receive(control) as AsyncGenerator<Request, undefined>;
  const thread = new Worker(new URL(import.meta.url), { stdout: true, stderr: true });
  const [{ graceMs, rules }, [runner]] = await Promise.all([
    messages.next().then(({ value = "end" }) => begin(value, thread)),
    once(thread, "message"),
    once(thread, "exit"),
  ]);
  // The worker learns that the runner has ended when no one holds these any more.
  for (const fd of [0, 1]) closeSync(fd);

  let hasRunner = true;
  const reap = (): void => {
    for (let child = reapChild(); child !== "all running"; child = reapChild()) {
      if (child === "none left") process.exit(0);
      if (child.pid !== runner || !hasRunner) continue;
      hasRunner = false;
      // A runner that exits by itself has waited for its commands. Otherwise Terraform may still be saving state.
      setTimeout(killAll, child.status === 0 ? 0 : graceMs);
    }
  };
  const killAll = async (): Promise<void> => {
    for (;;) {
      // /proc can be set to hide the runner.
      kill([...descendants(), ...(hasRunner ? [runner] : [])]);
      await sleep(20);
    }
  };
  process.on("SIGCHLD", reap);
  reap();
  send(control, version);
  for (;;) {
    const { value: request } = await messages.next().catch(() => ({ value: undefined }));
    // Without a request, the worker is gone.
    if (!request || request === "end") return void setTimeout(killAll, request ? 0 : graceMs);
    const isDone = request === "clear" ? await killAllBut(runner, reap) : beginAgain(request, rules);
    send(control, isDone && hasRunner);
  }
}

function begin(first: Request, thread: Worker): { graceMs: number; rules: Rule[] } {
  if (typeof first === "string") process.exit(0);
  const rules = toRules(first.permissions);
  thread.postMessage(rules);
  prepareHome(first);
  return { graceMs: first.graceMs, rules };
}

function beginAgain(next: Launch, rules: Rule[]): boolean {
  const describe = (list: Rule[]): string => String(list.map(({ id, access }) => `${id} ${access}`).sort());
  if (describe(toRules(next.permissions)) !== describe(rules)) return false;
  prepareHome(next);
  return true;
}

function prepareHome({ home, permissions }: Launch): void {
  if (home) fillHome(home.from, home.to, permissions);
}

/**
 * True only if it is certain that the runner is alone. The runner's own children have ended by now, so any other
 * process descends from a child of this one. That cannot slip through a scan, since nothing reaps it meanwhile.
 */
async function killAllBut(runner: number, reap: () => void): Promise<boolean> {
  for (let round = 1; round <= MAX_CLEARING_ROUNDS; round++) {
    reap();
    // In this order, since an orphan moves from the first to the second. It saves reading all of /proc.
    if (childrenOf(runner) === "" && childrenOf(process.pid) === String(runner)) return true;
    const found = descendants();
    // Where /proc hides the runner, it can hide others.
    if (!found.delete(runner)) return false;
    if (found.size === 0) return true;
    kill(found);
    await sleep(round);
  }
  return false;
}

function kill(pids: Iterable<number>): void {
  for (const pid of pids) tryOrNull(() => process.kill(pid, "SIGKILL"));
}

/** Those of its main thread, which alone starts or adopts any. Undefined where the kernel does not tell. */
function childrenOf(pid: number): string | undefined {
  return tryOrNull(() => readFileSync(`/proc/${pid}/task/${pid}/children`, "utf8"))?.trim();
}

function descendants(): Set<number> {
  const children = new Map<number, number[]>();
  for (const name of readdirSync("/proc").filter((name) => /^\d+$/.test(name))) {
    const stat = tryOrNull(() => readFileSync(`/proc/${name}/stat`, "utf8")) ?? "";
    // The program's name comes before the parent, in brackets, and may hold anything.
    const parent = Number(stat.slice(stat.lastIndexOf(")")).split(" ")[2]);
    children.set(parent, [...(children.get(parent) ?? []), Number(name)]);
  }
  const found = new Set(children.get(process.pid));
  for (const pid of found) for (const child of children.get(pid) ?? []) found.add(child);
  return found;
}
