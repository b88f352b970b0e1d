import { randomUUID } from "node:crypto";
import { chmodSync, mkdirSync, readdirSync, renameSync, rmdirSync } from "node:fs";
import { join } from "node:path";
import { removeTree } from "../files.ts";
import type { Launch } from "./launcher.ts";
import { describeFile } from "./permissions.ts";
import { Sandbox } from "./sandbox.ts";

const IDLE_MS = 30 * 60 * 1000;
/** By then the run's result has gone through this process. */
const EMPTY_AFTER_MS = 300;

export interface SandboxRequest {
  launch: Omit<Launch, "graceMs">;
  /** The checkout's directory. */
  root: string;
  /** The run's other directories, always in the same order. */
  ownDirs: string[];
  mayReuse: boolean;
}

interface IdleSandbox {
  sandbox: Sandbox;
  /** The file that its checkout's directory is, under whatever name. */
  rootId: string;
  /** Where its other directories are kept. */
  dirs: string[];
  /** Set once the emptying of those has begun. False if something is left. */
  isEmptied?: Promise<boolean>;
  expiry: NodeJS.Timeout;
}

/**
 * Hands out sandboxes. A new one starts Node three times, which costs as much as a small plan. So one that a run
 * has left empty is kept. Its rules are on directories, not on their names: a run that gets the same checkout from
 * the cache, and is given the same other directories, can use it again.
 */
export class Sandboxes {
  readonly #dir: string;
  readonly #maxIdle: number;
  /** Oldest first. */
  #idle: IdleSandbox[] = [];
  #waiting: Sandbox | undefined;

  /** `dir` is on the file system of the runs' directories, and out of their reach. */
  constructor(dir: string, maxIdle: number) {
    this.#dir = dir;
    this.#maxIdle = maxIdle;
  }

  /** Starts the next new sandbox's launcher, unless one is waiting. */
  warmUp(): void {
    this.#waiting = this.#takeNew();
  }

  async take({ launch, root, ownDirs, mayReuse }: SandboxRequest): Promise<Sandbox> {
    const rootId = describeFile(root)?.id;
    const idle = this.#idle.find((one) => one.rootId === rootId);
    if (idle) {
      this.#forget(idle);
      if (mayReuse && (await reuse(idle, launch, ownDirs).catch(() => false))) return idle.sandbox;
      await this.#end(idle);
    }
    return this.#takeNew().launch(launch);
  }

  /** Keeps a sandbox that has been cleared, and takes its directories away. `rootId` is that of its cached checkout. */
  async keep(sandbox: Sandbox, rootId: string, ownDirs: string[]): Promise<void> {
    const idle: IdleSandbox = {
      sandbox,
      rootId,
      dirs: [],
      expiry: setTimeout(() => this.#end(idle), IDLE_MS).unref(),
    };
    try {
      mkdirSync(this.#dir, { recursive: true, mode: 0o700 });
      for (const own of ownDirs) {
        const kept = join(this.#dir, randomUUID());
        chmodSync(own, 0o700);
        renameSync(own, kept);
        idle.dirs.push(kept);
      }
    } catch {
      // Its caller removes what is left.
      return this.#end(idle);
    }
    this.#idle.push(idle);
    const emptyOrEnd = async (): Promise<void> => {
      if (this.#idle.includes(idle) && !(await empty(idle))) await this.#end(idle);
    };
    setTimeout(emptyOrEnd, EMPTY_AFTER_MS).unref();
    for (const oldest of this.#idle.slice(0, -this.#maxIdle)) void this.#end(oldest);
  }

  /** Removes what an earlier process kept. */
  clearLeftovers(): Promise<void> {
    return removeTree(this.#dir);
  }

  /** Ends all that no run is using. */
  async stop(): Promise<void> {
    await Promise.all([this.#waiting?.end(), ...this.#idle.map((idle) => this.#end(idle))]);
  }

  #takeNew(): Sandbox {
    const waiting = this.#waiting;
    this.#waiting = undefined;
    return waiting?.isAlive ? waiting : new Sandbox();
  }

  #forget(idle: IdleSandbox): void {
    clearTimeout(idle.expiry);
    this.#idle = this.#idle.filter((other) => other !== idle);
  }

  /** Never fails. At worst some empty directories are left, until the next start. */
  async #end(idle: IdleSandbox): Promise<void> {
    this.#forget(idle);
    await Promise.allSettled([idle.sandbox.end(), ...idle.dirs.map(removeTree)]);
  }
}

function empty(idle: IdleSandbox): Promise<boolean> {
  const emptyAll = async (): Promise<boolean> => {
    const { dirs } = idle;
    for (const dir of dirs) for (const name of readdirSync(dir)) await removeTree(join(dir, name));
    // A name that is not UTF-8 has been read as another.
    return dirs.every((dir) => readdirSync(dir).length === 0);
  };
  idle.isEmptied ??= emptyAll().catch(() => false);
  return idle.isEmptied;
}

async function reuse(
  idle: IdleSandbox,
  launch: SandboxRequest["launch"],
  ownDirs: string[],
): Promise<boolean> {
  if (!(await empty(idle))) return false;
  for (const [position, dir] of ownDirs.entries()) substitute(idle.dirs[position] ?? "", dir);
  return idle.sandbox.relaunch(launch);
}

/** Puts the directory `kept` in the place of `dir`, with the entries of `dir`. Nothing else runs in between. */
function substitute(kept: string, dir: string): void {
  // If `kept` has vanished, this fails with `dir` still in its place.
  renameSync(dir, join(kept, ".replaced"));
  renameSync(kept, dir);
  const replaced = join(dir, ".replaced");
  for (const name of readdirSync(replaced)) renameSync(join(replaced, name), join(dir, name));
  rmdirSync(replaced);
}
