import { existsSync } from "node:fs";
import { mkdir, open, readdir, readFile, realpath, rename, rm, stat } from "node:fs/promises";
import { join, relative } from "node:path";
import type { Logger } from "pino";
import { z } from "zod";
import type { Run } from "../../core/runs.ts";
import { parseJsonOrNull } from "../../core/text/json.ts";
import { errorMessage } from "../../core/user-error.ts";
import { prepareUpload, type StateFiles } from "../../runs/state-upload.ts";
import type { PoolStore } from "../../store/pool-store.ts";
import { ifExists, namesIn, removeTree } from "../../system/files.ts";
import { GRACE_SECONDS } from "../../system/supervisor.ts";
import { pause } from "../../system/waiting.ts";
import { readStates, type StateSearch } from "./state-files.ts";

/** The runs of a killed worker have ended by then. */
export const ORPHAN_GRACE_MS = (GRACE_SECONDS + 10) * 1000;
const RETRY_MS = 1_000;
const RESCAN_MS = 3_000;
const CLAIM = "claim.json";

const claimSchema = z.object({ dirs: z.record(z.string(), z.string()), hasLocalState: z.boolean() });

interface Claim extends StateSearch {
  runId: string;
  /** All that the run can write and that goes when it ends, by name. */
  dirs: Record<string, string>;
}

/** A claim whose directories have been moved aside. A process may write in them until `settlesAt`. */
interface Unsaved extends Claim {
  settlesAt: number;
}

/**
 * Gets the state files that runs leave in their directories into the store. From just before its claim, a run has
 * a directory in `unsaved/`, which is removed only when nothing of the run is left to save.
 */
export class StateRescue {
  readonly #store: PoolStore;
  readonly #dataDir: string;
  readonly #log: Logger;
  readonly #stopping = new AbortController();
  readonly #givingUp = new AbortController();
  readonly #deliveries = new Set<Promise<void>>();

  constructor(store: PoolStore, dataDir: string, log: Logger) {
    this.#store = store;
    this.#dataDir = dataDir;
    this.#log = log;
  }

  /** Notes on disk whose directories these are. Returns the time, by the clock that dates a state file. */
  async beforeClaim(run: Run, runDirs: Record<string, string>): Promise<number> {
    const hasLocalState = run.kind === "apply" && run.hasLocalState === true;
    const dirs: Record<string, string> = {};
    for (const [name, dir] of Object.entries(runDirs))
      dirs[name] = relative(this.#dataDir, await realpath(dir));
    await mkdir(this.#path(run.id), { recursive: true, mode: 0o700 });
    const file = await open(this.#path(run.id, CLAIM), "w");
    try {
      await file.writeFile(JSON.stringify({ dirs, hasLocalState }));
      await file.sync();
      return (await file.stat()).mtimeMs;
    } finally {
      await file.close();
    }
  }

  /** For a run whose processes have ended. If it left state, this takes its directories away. Returns the files' paths. */
  async afterRun(runId: string): Promise<string[]> {
    const claim = await this.#readClaim(runId);
    if (!claim) return [];
    // A directory that cannot be searched may hold one.
    const upload = await readStates(claim.dirs, claim).catch(() => null);
    if (upload?.length === 0) return this.#remove(runId).then(() => []);
    // Sent before the run's result if Redis allows, so that its comment can offer the state.
    if (upload) await prepareUpload(this.#store, runId, upload)().catch(() => undefined);
    const unsaved = await this.#moveAside(claim, Date.now()).catch((error: unknown) => {
      if (!upload) throw error;
      return null;
    });
    // On a full disk the directories cannot be moved, and what was read is all that is left.
    this.#start(runId, unsaved ? this.#deliver(unsaved) : this.#deliverOnce(runId, upload ?? []));
    return upload?.map(({ path }) => path) ?? [];
  }

  /** Whether this disk may have a state of the run's that the store is not known to have. */
  holds(runId: string): boolean {
    return existsSync(this.#path(runId, CLAIM));
  }

  /** Takes the directories that an earlier process left. Call the result once the store can be used. */
  async recover(): Promise<() => void> {
    const found: Unsaved[] = [];
    for (const runId of namesIn(this.#path())) {
      const claim = await this.#readClaim(runId);
      const earlier = claim && (await readdir(this.#path(runId))).find((name) => /^\d+$/.test(name));
      if (claim) found.push(await this.#moveAside(claim, Number(earlier ?? Date.now() + ORPHAN_GRACE_MS)));
      else await this.#remove(runId);
    }
    return () => {
      for (const unsaved of found) this.#start(unsaved.runId, this.#deliver(unsaved));
    };
  }

  /** Waits until Redis has all that was found, or `timeout` aborts. The next start finishes the rest. */
  async stop(timeout: AbortSignal): Promise<void> {
    this.#stopping.abort();
    if (timeout.aborted) this.#givingUp.abort();
    timeout.addEventListener("abort", () => this.#givingUp.abort());
    await Promise.all(this.#deliveries);
  }

  /** The next run of that project needs the same paths. It can be repeated after a crash. */
  async #moveAside(claim: Claim, settlesAt: number): Promise<Unsaved> {
    const parent = this.#path(claim.runId, String(settlesAt));
    await mkdir(parent, { recursive: true });
    const dirs: Record<string, string> = {};
    for (const [name, dir] of Object.entries(claim.dirs)) {
      const moved = join(parent, name);
      if (!existsSync(moved)) await ifExists(rename(dir, moved));
      dirs[name] = moved;
    }
    return { ...claim, dirs, settlesAt };
  }

  #start(runId: string, work: Promise<void>): void {
    const delivery = work
      .catch((error: unknown) =>
        this.#log.error(
          { run: runId, dir: this.#path(runId), reason: errorMessage(error) },
          "A run's state is not in the store, and stays on this disk",
        ),
      )
      .finally(() => this.#deliveries.delete(delivery));
    this.#deliveries.add(delivery);
  }

  async #deliver(unsaved: Unsaved): Promise<void> {
    const { runId, dirs, settlesAt } = unsaved;
    const { signal } = this.#stopping;
    for (;;) {
      const isLast = Date.now() >= settlesAt;
      const upload = await readStates(dirs, unsaved).catch((error: unknown) => {
        if (isLast) throw error;
        return [];
      });
      if (upload.length > 0 && !(await this.#upload(runId, upload))) return;
      if (isLast && upload.some(({ content }) => content === null)) throw new Error("It is too large");
      if (isLast) return this.#remove(runId);
      if (signal.aborted) return;
      await pause(RESCAN_MS, signal);
    }
  }

  async #deliverOnce(runId: string, upload: StateFiles): Promise<void> {
    if (await this.#upload(runId, upload)) await this.#remove(runId);
  }

  /** True once the store has it, and false if the worker stops first. */
  async #upload(runId: string, upload: StateFiles): Promise<boolean> {
    const step = prepareUpload(this.#store, runId, upload);
    for (let hasWarned = false; ; await pause(RETRY_MS)) {
      const answer = await step().catch((error: unknown) => {
        if (!hasWarned)
          this.#log.warn({ run: runId, reason: errorMessage(error) }, "A run's state waits for Redis");
        hasWarned = true;
        return "unsent" as const;
      });
      if (answer === "stored") return true;
      if (answer === "refused") throw new Error("The servers take no state for this run from this pool");
      if ((answer === "unsent" ? this.#givingUp : this.#stopping).signal.aborted) return false;
    }
  }

  /** Null if the run never got as far as its claim, or is done with. */
  async #readClaim(runId: string): Promise<Claim | null> {
    const file = this.#path(runId, CLAIM);
    const { data } = claimSchema.safeParse(parseJsonOrNull((await ifExists(readFile(file, "utf8"))) ?? ""));
    if (!data) return null;
    const dirs = Object.entries(data.dirs).map(([name, dir]) => [name, join(this.#dataDir, dir)]);
    return { ...data, runId, dirs: Object.fromEntries(dirs), sinceMs: (await stat(file)).mtimeMs };
  }

  /** The claim goes first, so that half a checkout is never taken for a run's whole state. */
  async #remove(runId: string): Promise<void> {
    await rm(this.#path(runId, CLAIM), { force: true });
    await removeTree(this.#path(runId));
  }

  #path(...names: string[]): string {
    return join(this.#dataDir, "unsaved", ...names);
  }
}
