import { randomUUID } from "node:crypto";
import { chmodSync, mkdirSync, renameSync } from "node:fs";
import { join, resolve } from "node:path";
import type { Logger } from "pino";
import { removeTree, yielder } from "../../system/files.ts";
import { KeyedMutex } from "../../system/keyed-mutex.ts";
import { pause } from "../../system/waiting.ts";
import { CachedClones } from "./git-directory.ts";
import { type CleanState, findTouched } from "./touched.ts";

const MAX_CACHED = 32;
/** A tree that has waited longer may have lost files, as to a cleaner of old ones, so git looks at it again. */
const CHECK_HOLDS_MS = 1_000;
/** The run's result goes through this process first, unless its tree is wanted sooner. */
const CLEAN_AFTER_MS = 100;

interface Entry {
  key: string;
  /** Holds `tree` and `index`. */
  dir: string;
  keptAt: number;
  commit: string;
  /** Has the tree cleaned, once. Null if that failed. */
  cleaned(): Promise<{ isComplete: boolean; at: number } | null>;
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
   * Moves a tree with this key to `root`, and git's index of it to `indexFile`, if there is one. Returns a commit if
   * the tree is known to have all its files, as it does for the projects of one command.
   */
  async take(key: string, root: string, indexFile: string): Promise<string | null> {
    const entry = this.#entries.findLast((entry) => entry.key === key);
    if (!entry) return null;
    this.#entries = this.#entries.filter((other) => other !== entry);
    const cleaned = await entry.cleaned();
    try {
      if (!cleaned) return null;
      // The index goes first. An index without its files is harmless, but git would keep files that it does not list.
      renameSync(join(entry.dir, "index"), indexFile);
      renameSync(join(entry.dir, "tree"), root);
      return cleaned.isComplete && performance.now() - cleaned.at < CHECK_HOLDS_MS ? entry.commit : null;
    } catch (error) {
      this.#log.warn({ err: error }, "Could not use a cached checkout");
      return null;
    } finally {
      await this.#remove(entry.dir);
    }
  }

  /** Moves a tree and its index into the cache, and cleans the tree in the background. */
  keep(key: string, root: string, indexFile: string, state: CleanState): void {
    const dir = join(this.#root, randomUUID());
    const wanted = new AbortController();
    const moveAndClean = async (): Promise<boolean> => {
      mkdirSync(dir, { recursive: true });
      renameSync(indexFile, join(dir, "index"));
      renameSync(root, join(dir, "tree"));
      await pause(CLEAN_AFTER_MS, wanted.signal);
      return clean(join(dir, "tree"), state);
    };
    const cleaning = moveAndClean().then(
      (isComplete) => ({ isComplete, at: performance.now() }),
      // A tree that could not be cleaned still has its plan, and whatever secrets that holds.
      () => this.#remove(dir).then(() => null),
    );
    const cleaned: Entry["cleaned"] = () => {
      wanted.abort(null);
      return cleaning;
    };
    this.#entries.push({ key, dir, keptAt: Date.now(), commit: state.commit, cleaned });
    void this.#drop(this.#entries.slice(0, -MAX_CACHED));
  }

  dropUnusedSince(time: number): Promise<void> {
    return this.#drop(this.#entries.filter(({ keptAt }) => keptAt < time));
  }

  /** Removes an earlier process's trees, whose state is unknown. Version 0.1.0 kept them in `spare`. */
  async clearLeftovers(): Promise<void> {
    for (const dir of [this.#root, join(this.#dataDir, "spare")]) await this.#remove(dir);
  }

  /** It also waits for earlier drops, so that a run that lacks space finds all of it freed. */
  #drop(dropped: Entry[]): Promise<void> {
    this.#entries = this.#entries.filter((entry) => !dropped.includes(entry));
    return this.#drops.runExclusive(this.#root, async () => {
      for (const { dir, cleaned } of dropped) {
        await cleaned();
        await this.#remove(dir);
      }
    });
  }

  #remove(dir: string): Promise<void> {
    return removeTree(dir).catch((error: unknown) =>
      this.#log.warn({ err: error }, "Could not remove a cached checkout"),
    );
  }
}

/** Removes all but git's own files, and says whether it has them all. */
async function clean(root: string, state: CleanState): Promise<boolean> {
  const { touched, isComplete } = await findTouched(root, state);
  chmodSync(root, state.dirMode);
  const letOthersRun = yielder();
  for (const path of touched) {
    await letOthersRun();
    await removeTree(resolve(root, path));
  }
  return isComplete;
}
