import { randomUUID } from "node:crypto";
import { mkdirSync, renameSync } from "node:fs";
import { join, resolve } from "node:path";
import type { Logger } from "pino";
import { removeTree, yielder } from "../../system/files.ts";
import { KeyedMutex } from "../../system/keyed-mutex.ts";
import { CachedClones } from "./git-directory.ts";
import { type CleanState, findTouched } from "./touched.ts";

const MAX_CACHED = 32;
/** By then the run's result has gone through this process, and the command's next project has asked for the tree. */
const CLEAN_AFTER_MS = 300;

type Cleaned = "complete" | "incomplete" | "removed";

interface Entry {
  key: string;
  /** The tree. Its index is beside it. */
  dir: string;
  keptAt: number;
  state: CleanState;
  timer: NodeJS.Timeout;
  /** Set once the cleaning has begun. */
  cleaned?: Promise<Cleaned>;
}

/** Working trees that plans have finished with. With one of them, git writes only the files that differ. */
export class CachedCheckouts {
  readonly clones = new CachedClones();
  readonly #dataDir: string;
  readonly #root: string;
  readonly #log: Logger;
  readonly #drops = new KeyedMutex();
  /** Oldest first. */
  #entries: Entry[] = [];

  constructor(dataDir: string, log: Logger) {
    this.#dataDir = dataDir;
    this.#root = join(dataDir, "cached-checkouts");
    this.#log = log;
  }

  /**
   * Moves a tree with this key to `root`, with its index, if there is one. It may still have its last run's `.git`,
   * which the caller must check. Returns its state if it has just been seen to have all its files. One that has
   * waited may have lost some, as to a cleaner of old files.
   */
  async take(key: string, root: string): Promise<CleanState | null> {
    const entry = this.#entries.findLast((entry) => entry.key === key);
    if (!entry) return null;
    this.#forget([entry]);
    const hasWaited = entry.cleaned !== undefined;
    const outcome = await (entry.cleaned ?? this.#clean(entry, [".git/"]));
    try {
      if (outcome === "removed") return null;
      // The index goes first. An index without its files is harmless, but git would keep files that it does not list.
      renameSync(indexCopyOf(entry.dir), indexCopyOf(root));
      renameSync(entry.dir, root);
      return outcome === "complete" && !hasWaited ? entry.state : null;
    } catch (error) {
      this.#log.warn({ err: error }, "Could not use a cached checkout");
      return null;
    } finally {
      await this.#remove(entry.dir);
    }
  }

  /** Moves a tree and its index into the cache. The tree is cleaned in the background. */
  keep(key: string, root: string, state: CleanState): void {
    const dir = join(this.#root, randomUUID());
    const timer = setTimeout(() => {
      entry.cleaned = this.#clean(entry, []);
    }, CLEAN_AFTER_MS);
    const entry: Entry = { key, dir, keptAt: Date.now(), state, timer };
    this.#entries.push(entry);
    try {
      mkdirSync(this.#root, { recursive: true });
      renameSync(indexCopyOf(root), indexCopyOf(dir));
      renameSync(root, dir);
      void this.#drop(this.#entries.slice(0, -MAX_CACHED));
    } catch {
      void this.#drop([entry]);
    }
  }

  dropUnusedSince(time: number): Promise<void> {
    return this.#drop(this.#entries.filter(({ keptAt }) => keptAt < time));
  }

  /** Removes an earlier process's trees, whose state is unknown. Version 0.1.0 kept them in `spare`. */
  async clearLeftovers(): Promise<void> {
    for (const dir of [this.#root, join(this.#dataDir, "spare")]) await this.#remove(dir);
  }

  /** Removes all that a run has touched, but for `kept`. */
  async #clean({ dir, state }: Entry, kept: string[]): Promise<Cleaned> {
    const letOthersRun = yielder();
    try {
      const { touched, isComplete } = await findTouched(dir, state);
      for (const path of touched.filter((path) => !kept.includes(path))) {
        await letOthersRun();
        await removeTree(resolve(dir, path));
      }
      return isComplete ? "complete" : "incomplete";
    } catch {
      // It still has its plan, and whatever secrets that holds.
      await this.#remove(dir);
      return "removed";
    }
  }

  #forget(entries: Entry[]): void {
    for (const { timer } of entries) clearTimeout(timer);
    this.#entries = this.#entries.filter((entry) => !entries.includes(entry));
  }

  /** It also waits for earlier drops, so that a run that lacks space finds all of it freed. */
  #drop(dropped: Entry[]): Promise<void> {
    this.#forget(dropped);
    return this.#drops.runExclusive(this.#root, async () => {
      for (const { dir, cleaned } of dropped) {
        await cleaned;
        await this.#remove(dir);
      }
    });
  }

  #remove(dir: string): Promise<void> {
    return removeCheckout(dir).catch((error: unknown) =>
      this.#log.warn({ err: error }, "Could not remove a cached checkout"),
    );
  }
}

export async function removeCheckout(root: string): Promise<void> {
  await Promise.all([root, indexCopyOf(root)].map(removeTree));
}

/** Outside all that the run writes in, because a later run may get it from the cache. */
export function indexCopyOf(root: string): string {
  return `${root}.index`;
}
