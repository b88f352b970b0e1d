import type { Backend } from "./backend.ts";
import { keys } from "./keys.ts";

export interface ApplyStop {
  user: string;
  reason: string;
  since: number;
}

/** The one lock that stops every change of state, on every server. */
export class ApplyLock {
  readonly #backend: Backend;

  constructor(backend: Backend) {
    this.#backend = backend;
  }

  async read(): Promise<ApplyStop | null> {
    const sealed = await this.#backend.database.redis.getBuffer(keys.applyLock);
    return sealed && this.#backend.vault.open<ApplyStop>(keys.applyLock, sealed);
  }

  /** False if it was held already, in which case its holder and reason stay. */
  take(stop: ApplyStop): Promise<boolean> {
    const { database, vault } = this.#backend;
    return database.transact(
      [{ read: ["EXISTS", keys.applyLock], equals: 0 }],
      [["SET", keys.applyLock, vault.seal(keys.applyLock, stop)]],
    );
  }

  async release(): Promise<void> {
    await this.#backend.database.transact([], [["DEL", keys.applyLock]]);
  }
}
