import { EventEmitter } from "node:events";

/** With the stalled work, at most this many times the number of slots is in progress. */
const MAX_LOAD = 8;
/** From this many times, only a group that has nothing in progress gets a slot. */
const HIGH_LOAD = 3;

/** One piece of work's hold on a slot. */
export interface Slot {
  /** The work now waits for something else. If that lasts, it has stalled, and another group may have its slot. */
  pause(): void;
  /** Ends one `pause`. After the last, stalled work waits for the next free slot, or rejects if the signal aborts. */
  resume(signal: AbortSignal): Promise<void>;
  /** For work that must not wait. If every slot is in use, it gets one more. */
  resumeAtOnce(): void;
  release(): void;
}

/** Awaits what may hang for one group alone, such as a fetch, with the caller's slot paused. */
export type WaitFor = <T>(work: Promise<T>) => Promise<T>;

/**
 * Shares a process's slots between groups of work, such as repositories. A group never has more than `perGroup` in
 * progress, which by default is every slot. So when its work stalls, the slots go to other groups.
 * Emits `room` when more work could be started.
 */
export class Slots extends EventEmitter<{ room: [] }> {
  readonly #size: number;
  readonly #perGroup: number;
  readonly #stallMs: number;
  readonly #inProgress = new Map<string, number>();
  /** The groups are in the order of their turns. */
  readonly #starting = new Map<string, Set<() => void>>();
  readonly #resuming = new Set<() => void>();
  #total = 0;
  #inUse = 0;

  constructor(size: number, stallMs: number, perGroup = size) {
    super();
    this.#size = size;
    this.#perGroup = perGroup;
    this.#stallMs = stallMs;
  }

  get inUse(): number {
    return this.#inUse;
  }

  /** By group, with the stalled work. */
  get inProgress(): ReadonlyMap<string, number> {
    return this.#inProgress;
  }

  /** A group gets a slot now if it has less than this in progress. */
  get groupLimit(): number {
    if (this.#inUse >= this.#size || this.#total >= MAX_LOAD * this.#size) return 0;
    return this.#total >= HIGH_LOAD * this.#size ? 1 : this.#perGroup;
  }

  /** Rejects if the signal aborts while it waits. */
  async acquire(group: string, signal: AbortSignal): Promise<Slot> {
    const waiters = this.#starting.get(group) ?? new Set();
    this.#starting.set(group, waiters);
    await this.#wait(waiters, signal);
    return this.#slotFor(group);
  }

  #slotFor(group: string): Slot {
    let pauses = 0;
    let isHeld = true;
    let isReleased = false;
    let stall: NodeJS.Timeout | undefined;
    let resumed: Promise<void> | undefined;
    const vacate = (): void => {
      if (isHeld) this.#inUse--;
      isHeld = false;
      this.#grant();
      this.emit("room");
    };
    const takeBack = async (signal: AbortSignal): Promise<void> => {
      await this.#wait(this.#resuming, signal).finally(() => {
        resumed = undefined;
      });
      isHeld = true;
      if (isReleased) vacate();
    };
    return {
      pause: () => {
        if (pauses++ === 0) stall = setTimeout(vacate, this.#stallMs);
      },
      resume: async (signal) => {
        if (--pauses > 0) return;
        clearTimeout(stall);
        if (!isHeld) resumed ??= takeBack(signal);
        await resumed;
      },
      resumeAtOnce: () => {
        if (--pauses > 0) return;
        clearTimeout(stall);
        if (isHeld || isReleased) return;
        isHeld = true;
        this.#inUse++;
      },
      release: () => {
        isReleased = true;
        clearTimeout(stall);
        this.#count(group, -1);
        vacate();
      },
    };
  }

  #wait(waiters: Set<() => void>, signal: AbortSignal): Promise<void> {
    return new Promise((resolve, reject) => {
      const giveUp = (): void => {
        waiters.delete(admit);
        reject(signal.reason);
      };
      const admit = (): void => {
        signal.removeEventListener("abort", giveUp);
        waiters.delete(admit);
        this.#inUse++;
        resolve();
      };
      waiters.add(admit);
      this.#grant();
      if (!waiters.has(admit)) return;
      if (signal.aborted) giveUp();
      else signal.addEventListener("abort", giveUp);
    });
  }

  /** Stalled work goes first, and then the group that has the least in progress. */
  #grant(): void {
    for (const admit of this.#resuming) if (this.#inUse < this.#size) admit();
    for (let group = this.#nextGroup(); group !== null; group = this.#nextGroup()) {
      const waiters = this.#starting.get(group) ?? new Set();
      const [admit] = waiters;
      this.#starting.delete(group);
      if (!admit) continue;
      admit();
      this.#count(group, 1);
      if (waiters.size > 0) this.#starting.set(group, waiters);
    }
  }

  #nextGroup(): string | null {
    let next: string | null = null;
    let least = this.groupLimit;
    for (const group of this.#starting.keys()) {
      if (least === 0) break;
      const count = this.#inProgress.get(group) ?? 0;
      if (count < least) [next, least] = [group, count];
    }
    return next;
  }

  #count(group: string, change: number): void {
    const count = (this.#inProgress.get(group) ?? 0) + change;
    this.#total += change;
    if (count > 0) this.#inProgress.set(group, count);
    else this.#inProgress.delete(group);
  }
}
