import { randomUUID } from "node:crypto";
import { mkdir, rename, rm } from "node:fs/promises";
import { dirname, join } from "node:path";
import type { Logger } from "../../system/logger.ts";
import { pause } from "../../system/waiting.ts";
import type { Listing } from "./listing.ts";
import { scrub, type Written } from "./scrub.ts";

const MAX_SPARES = 32;
/** Long enough for the run's result to be stored and reported first. */
const SCRUB_DELAY_MS = 100;

export interface SpareState extends Written {
  /** Set if the tree has been left alone since git wrote all of this commit. */
  commit?: string;
}

interface Spare {
  kind: string;
  dir: string;
  keptAt: number;
  /** Cuts the delay before the scrub short. */
  hurry: AbortController;
  /** Null if the tree is of no use. */
  ready: Promise<SpareState | null>;
}

/** Working trees that runs have finished with. Reusing one costs as much as the change, not the repository. */
export class SpareTrees {
  readonly #root: string;
  readonly #log: Logger;
  /** Oldest first. */
  #spares: Spare[] = [];

  constructor(dataDir: string, log: Logger) {
    this.#root = join(dataDir, "spare");
    this.#log = log;
  }

  /** Moves a tree of this kind to `root`. Null if there is none. */
  async take(kind: string, root: string): Spare["ready"] {
    const spare = this.#next(kind);
    if (!spare) return null;
    this.#spares = this.#spares.filter((other) => other !== spare);
    const state = await whenReady(spare);
    if (state && (await move(spare.dir, root))) return state;
    await this.#remove(spare.dir);
    return null;
  }

  /** Starts work on the tree that would be taken next, if there is one. Whoever takes it waits for that. */
  update(kind: string, work: (dir: string, state: SpareState) => Promise<SpareState>): void {
    const spare = this.#next(kind);
    if (!spare) return;
    spare.ready = whenReady(spare)
      .then((state) => state && work(spare.dir, state))
      .catch(() => null);
  }

  /** Moves the tree away from `root`. Nothing may be running in it. */
  async keep(kind: string, root: string, files: Listing, written: Written): Promise<void> {
    const dir = join(this.#root, randomUUID());
    if (!(await move(root, dir))) return;
    const hurry = new AbortController();
    const ready = pause(SCRUB_DELAY_MS, hurry.signal)
      .then(() => scrub(dir, files, written))
      .then(
        () => written,
        () => null,
      );
    this.#spares.push({ kind, dir, keptAt: Date.now(), hurry, ready });
    void this.#drop(this.#spares.slice(0, -MAX_SPARES));
  }

  dropUnusedSince(time: number): Promise<void> {
    return this.#drop(this.#spares.filter(({ keptAt }) => keptAt < time));
  }

  /** Removes an earlier process's trees, of which nothing is known. */
  clearLeftovers(): Promise<void> {
    return this.#remove(this.#root);
  }

  #next(kind: string): Spare | undefined {
    return this.#spares.findLast((spare) => spare.kind === kind);
  }

  async #drop(dropped: Spare[]): Promise<void> {
    this.#spares = this.#spares.filter((spare) => !dropped.includes(spare));
    for (const spare of dropped) {
      await whenReady(spare);
      await this.#remove(spare.dir);
    }
  }

  #remove(dir: string): Promise<void> {
    return rm(dir, { recursive: true, force: true }).catch((error: unknown) =>
      this.#log.warn({ err: error }, "Could not remove a spare checkout"),
    );
  }
}

function whenReady({ hurry, ready }: Spare): Spare["ready"] {
  hurry.abort();
  return ready;
}

function move(from: string, to: string): Promise<boolean> {
  return mkdir(dirname(to), { recursive: true })
    .then(() => rename(from, to))
    .then(
      () => true,
      () => false,
    );
}
