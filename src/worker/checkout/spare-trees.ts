import { randomUUID } from "node:crypto";
import { mkdir, rename, rm } from "node:fs/promises";
import { dirname, join } from "node:path";
import type { Logger } from "../../system/logger.ts";
import { pause } from "../../system/waiting.ts";
import { type Pristine, scrub } from "./scrub.ts";

const MAX_SPARES = 32;
/** Long enough for the run's result to be stored and reported first. */
const SCRUB_DELAY_MS = 100;

interface Spare {
  kind: string;
  dir: string;
  keptAt: number;
  /** Has it scrubbed at once. Null if that failed. */
  claim(): Promise<Pick<Pristine, "index" | "writtenAtMs"> | null>;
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

  /** Moves a tree of this kind to `root`, with no `.git`, and returns its index. Null if there is none. */
  async take(kind: string, root: string): ReturnType<Spare["claim"]> {
    const spare = this.#spares.findLast((spare) => spare.kind === kind);
    if (!spare) return null;
    this.#spares = this.#spares.filter((other) => other !== spare);
    const saved = await spare.claim();
    if (saved && (await move(spare.dir, root))) return saved;
    await this.#remove(spare.dir);
    return null;
  }

  /** Moves the tree away from `root`. Nothing may be running in it. */
  async keep(kind: string, root: string, pristine: Pristine): Promise<void> {
    const dir = join(this.#root, randomUUID());
    if (!(await move(root, dir))) return;
    const wanted = new AbortController();
    const scrubbed = scrubSoon(dir, pristine, wanted.signal);
    this.#spares.push({ kind, dir, keptAt: Date.now(), claim: claimOf(wanted, scrubbed) });
    const surplus = this.#spares.slice(0, -MAX_SPARES);
    void this.#drop((spare) => surplus.includes(spare));
  }

  dropUnusedSince(time: number): Promise<void> {
    return this.#drop(({ keptAt }) => keptAt < time);
  }

  /** Removes an earlier process's trees, of which nothing is known. */
  clearLeftovers(): Promise<void> {
    return this.#remove(this.#root);
  }

  async #drop(isDropped: (spare: Spare) => boolean): Promise<void> {
    const dropped = this.#spares.filter(isDropped);
    this.#spares = this.#spares.filter((spare) => !dropped.includes(spare));
    for (const { claim, dir } of dropped) await claim().then(() => this.#remove(dir));
  }

  #remove(dir: string): Promise<void> {
    return rm(dir, { recursive: true, force: true }).catch((error: unknown) =>
      this.#log.warn({ err: error }, "Could not remove a spare checkout"),
    );
  }
}

async function scrubSoon(dir: string, pristine: Pristine, wanted: AbortSignal): ReturnType<Spare["claim"]> {
  await pause(SCRUB_DELAY_MS, wanted);
  const { index, writtenAtMs } = pristine;
  return scrub(dir, pristine).then(
    () => ({ index, writtenAtMs }),
    () => null,
  );
}

/** Made apart from `keep`, whose variables would hold the tree's listing in memory. */
function claimOf(wanted: AbortController, scrubbed: ReturnType<Spare["claim"]>): Spare["claim"] {
  return () => {
    wanted.abort();
    return scrubbed;
  };
}

function move(from: string, to: string): Promise<boolean> {
  return mkdir(dirname(to), { recursive: true })
    .then(() => rename(from, to))
    .then(
      () => true,
      () => false,
    );
}
