import { constants } from "node:os";

/**
 * Undoes what the demo started, however it ends. A signal only raises `interrupted`: the step in hand
 * finishes first, so that no process can start after the clean-up has run.
 */
export class Lifetime {
  readonly #interruption = new AbortController();
  readonly #cleanUps: (() => Promise<unknown>)[] = [];
  readonly interrupted = this.#interruption.signal;

  constructor() {
    for (const signal of ["SIGINT", "SIGTERM", "SIGHUP"] as const) {
      process.on(signal, () => this.#interrupt(signal));
    }
    // A closed pipe or terminal would otherwise crash the demo before its clean-up.
    for (const stream of [process.stdout, process.stderr]) {
      stream.on("error", () => this.#interrupt("SIGPIPE"));
    }
  }

  /** Registers a clean-up, then throws if the demo was interrupted in the meantime. */
  atEnd(cleanUp: () => Promise<unknown>): void {
    this.#cleanUps.unshift(cleanUp);
    this.interrupted.throwIfAborted();
  }

  async end(): Promise<void> {
    for (const cleanUp of this.#cleanUps.splice(0)) {
      await cleanUp().catch((error: unknown) => {
        console.error(`Could not clean up: ${error}`);
        process.exitCode = 1;
      });
    }
  }

  #interrupt(signal: NodeJS.Signals): void {
    if (this.interrupted.aborted) return;
    process.exitCode = 128 + constants.signals[signal];
    this.#interruption.abort();
  }
}
