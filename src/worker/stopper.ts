import { LEASE_MS, type RunLease } from "../store/pool-runs.ts";
import { repeat } from "../system/waiting.ts";

const RENEW_MS = 1_000;
/** A worker that is cut off must stop by itself before the server gives its run up. */
const CUT_OFF_MS = LEASE_MS - 5_000;

export type StopCause = "cancel" | "shutdown" | "timeout" | "cut-off";

/** Keeps a run's lease alive, and aborts its signal when there is a cause to stop. */
export class Stopper {
  readonly #controller = new AbortController();
  readonly #cleanUps: (() => unknown)[];
  #cause: StopCause | null = null;

  constructor(lease: RunLease, timeoutMs: number, shutdown: AbortSignal) {
    const timeout = setTimeout(() => this.#stop("timeout"), timeoutMs);
    const cutOff = setTimeout(() => this.#stop("cut-off"), CUT_OFF_MS);
    const onShutdown = (): void => this.#stop("shutdown");
    shutdown.addEventListener("abort", onShutdown);
    if (shutdown.aborted) onShutdown();
    const renew = async (): Promise<void> => {
      const answer = await lease.renew();
      cutOff.refresh();
      if (answer === "interrupt") this.#stop("cancel");
      if (answer === "lost") this.#stop("cut-off");
    };
    this.#cleanUps = [
      // A failed renewal needs no handling of its own: enough of them let `cutOff` fire.
      repeat(RENEW_MS, renew, () => undefined),
      () => clearTimeout(timeout),
      () => clearTimeout(cutOff),
      () => shutdown.removeEventListener("abort", onShutdown),
    ];
  }

  get signal(): AbortSignal {
    return this.#controller.signal;
  }

  get cause(): StopCause | null {
    return this.#cause;
  }

  async dispose(): Promise<void> {
    for (const cleanUp of this.#cleanUps) await cleanUp();
  }

  #stop(cause: StopCause): void {
    this.#cause ??= cause;
    this.#controller.abort();
  }
}
