import { Child, type Task } from "./child.ts";
import type { Limits } from "./protocol.ts";

/** Most tasks end sooner than a child starts, so a task waits this long for a busy one. */
const WAIT_MS = 250;
/** A task whose caller has gone gets this long to end, which saves its child's cache. */
const GRACE_MS = 1_000;
const IDLE_TIMEOUT_MS = 30_000;

interface Waiter {
  resolve(child: Child): void;
  reject(error: unknown): void;
}

/**
 * Runs tasks in child processes, under limits. A thread would not do: its limits leave out WebAssembly and buffers.
 * A slow task holds up no other, since the pool then grows. So it has at most as many children as it has callers.
 */
export class ProcessPool {
  readonly #program: URL;
  readonly #limits: Limits;
  /** The oldest first. It has the fullest cache, so it is preferred, and kept when it is idle. */
  readonly #children = new Set<Child>();
  readonly #idle = new Map<Child, NodeJS.Timeout>();
  readonly #waiters = new Set<Waiter>();
  #isStarting = false;
  #growth: NodeJS.Timeout | undefined;

  /** `program` calls `serve`. */
  constructor(program: URL, limits: Limits) {
    this.#program = program;
    this.#limits = limits;
  }

  /** Starts a child ahead of its first task, unless there is one. */
  warmUp(): void {
    if (this.#children.size === 0) this.#start();
  }

  async run(task: Task, signal?: AbortSignal): Promise<unknown> {
    signal?.throwIfAborted();
    return new Promise((resolve, reject) => {
      let child: Child | undefined;
      let grace: NodeJS.Timeout | undefined;
      const abort = (): void => {
        this.#waiters.delete(waiter);
        if (child) grace = setTimeout(() => child?.kill(), GRACE_MS);
        reject(signal?.reason);
      };
      const waiter: Waiter = {
        reject,
        resolve: async (given) => {
          child = given;
          await given.run(task).then(resolve, reject);
          signal?.removeEventListener("abort", abort);
          clearTimeout(grace);
          this.#release(given);
        },
      };
      signal?.addEventListener("abort", abort, { once: true });
      this.#waiters.add(waiter);
      this.#assign();
    });
  }

  /** For when no task is left. */
  async stop(): Promise<void> {
    for (const child of this.#children) child.kill();
    await Promise.all([...this.#children].map(({ ended }) => ended));
  }

  /** Gives the idle children to the tasks that have waited longest. */
  #assign(): void {
    for (const waiter of this.#waiters) {
      const child = [...this.#children].find((one) => this.#idle.has(one) && one.isAlive);
      if (!child) break;
      clearTimeout(this.#idle.get(child));
      this.#idle.delete(child);
      this.#waiters.delete(waiter);
      clearTimeout(this.#growth);
      this.#growth = undefined;
      waiter.resolve(child);
    }
    if (this.#waiters.size === 0 || this.#isStarting) return;
    if (this.#children.size === 0) this.#start();
    else
      this.#growth ??= setTimeout(() => {
        this.#growth = undefined;
        if (this.#waiters.size > 0 && !this.#isStarting) this.#start();
      }, WAIT_MS);
  }

  #start(): void {
    const child = new Child(this.#program, this.#limits);
    this.#children.add(child);
    this.#isStarting = true;
    void child.ready
      .catch((error: unknown) => {
        // Each failure to start fails one task, so that none is tried for ever.
        const [waiter] = this.#waiters;
        if (waiter && this.#waiters.delete(waiter)) waiter.reject(error);
      })
      .then(() => {
        this.#isStarting = false;
        this.#release(child);
      });
    void child.ended.then(() => this.#remove(child));
  }

  #release(child: Child): void {
    // Only ending it gives the memory of a large task back, since WebAssembly's never shrinks.
    if (!child.isAlive || child.residentBytes > 0.75 * this.#limits.megabytes * 2 ** 20) this.#remove(child);
    else {
      const endUnlessOldest = (): void => {
        const [oldest] = this.#children;
        if (child !== oldest) this.#remove(child);
      };
      this.#idle.set(child, setTimeout(endUnlessOldest, IDLE_TIMEOUT_MS).unref());
      this.#assign();
    }
  }

  #remove(child: Child): void {
    child.kill();
    clearTimeout(this.#idle.get(child));
    this.#idle.delete(child);
    this.#children.delete(child);
    this.#assign();
  }
}
