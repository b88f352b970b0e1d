import { statfsSync } from "node:fs";
import { changesState } from "../core/commands/action.ts";
import { LEASE_MS, type RunLease } from "../runs/lease.ts";
import { tryOrNull } from "../system/files.ts";
import type { Slot, WaitFor } from "../system/slots.ts";
import { repeat } from "../system/waiting.ts";
import type { WorkerContext } from "./context.ts";

const RENEW_MS = 1_000;
const DISK_MS = 250;
/** A worker that cannot renew its lease must stop by itself before the server gives its run up. */
const LEASE_LOST_MS = LEASE_MS - 5_000;
/** How long a stalled run waits to get a slot back. */
export const RESUME_MS = 5 * 60_000;

export type StopCause = "cancel" | "shutdown" | "timeout" | "lease-lost" | "slot-lost" | "full-disk";

type Limits = Pick<WorkerContext, "dataDir" | "runTimeoutMs" | "minFreeBytes" | "cachedCheckouts">;

/** Renews a run's lease, watches its time, its slot and the disk, and aborts its signal when it must stop. */
export class RunMonitor {
  /** When the run made its claim, by the file system's clock. From then on it may have changed state. */
  claimedAtMs: number | null = null;
  readonly #controller = new AbortController();
  readonly #cleanUps: (() => unknown)[];
  readonly #limits: Limits;
  readonly #slot: Slot;
  readonly #changesState: boolean;
  #cause: StopCause | null = null;

  constructor(lease: Pick<RunLease, "renew" | "job">, limits: Limits, shutdown: AbortSignal, slot: Slot) {
    this.#slot = slot;
    this.#changesState = changesState(lease.job.run.kind);
    this.#limits = limits;
    const timeout = setTimeout(() => this.#stop("timeout"), limits.runTimeoutMs);
    const leaseLost = setTimeout(() => this.#stop("lease-lost"), LEASE_LOST_MS);
    const onShutdown = (): void => this.#stop("shutdown");
    shutdown.addEventListener("abort", onShutdown);
    if (shutdown.aborted) onShutdown();
    const renew = async (): Promise<void> => {
      const answer = await lease.renew();
      leaseLost.refresh();
      if (answer === "interrupt") this.#stop("cancel");
      if (answer === "lost") this.#stop("lease-lost");
    };
    this.#cleanUps = [
      // A failed renewal needs no handling of its own: enough of them let `leaseLost` fire.
      repeat(RENEW_MS, renew),
      repeat(DISK_MS, () => this.checkDisk()),
      () => clearTimeout(timeout),
      () => clearTimeout(leaseLost),
      () => shutdown.removeEventListener("abort", onShutdown),
    ];
  }

  get signal(): AbortSignal {
    return this.#controller.signal;
  }

  get cause(): StopCause | null {
    return this.#cause;
  }

  readonly waitFor: WaitFor = (work) => {
    this.#slot.pause();
    return work.finally(() => this.resume());
  };

  /** Ends a pause of the run's slot. A plan goes on only with a free slot, so that --workers bounds them. */
  async resume(): Promise<void> {
    // Its gates have been checked, and an approval could be withdrawn while it waited.
    if (this.#changesState) return this.#slot.resumeAtOnce();
    const tooLate = setTimeout(() => this.#stop("slot-lost"), RESUME_MS);
    await this.#slot.resume(this.signal).finally(() => clearTimeout(tooLate));
  }

  /** Stops the run before it takes the space that the embedded Redis and the other runs need. */
  async checkDisk(): Promise<void> {
    if (!this.#lacksSpace()) return;
    await this.#limits.cachedCheckouts.dropUnusedSince(Number.POSITIVE_INFINITY);
    // A change of state that is under way is better finished.
    if (this.#lacksSpace() && this.claimedAtMs === null) this.#stop("full-disk");
  }

  async dispose(): Promise<void> {
    for (const cleanUp of this.#cleanUps) await cleanUp();
  }

  #lacksSpace(): boolean {
    const disk = tryOrNull(() => statfsSync(this.#limits.dataDir));
    if (!disk) return false;
    // Some file systems have no fixed number of files, or of blocks, and report 0 for it.
    const lacksBytes = disk.blocks > 0 && disk.bavail * disk.bsize <= this.#limits.minFreeBytes;
    return lacksBytes || (disk.files > 0 && disk.ffree === 0);
  }

  #stop(cause: StopCause): void {
    this.#cause ??= cause;
    this.#controller.abort();
  }
}
