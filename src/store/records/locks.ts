import type { Lock } from "../../core/lifecycle/state.ts";
import { type LockTarget, lockKey } from "../../core/projects/project.ts";
import type { Repo } from "../../core/pull.ts";
import type { Write } from "../redis/database.ts";
import { keys } from "../redis/keys.ts";
import { GuardedHash } from "./guarded-hash.ts";

/** Who holds each directory and workspace, and who waits for it, by the lock's key. */
export class Locks extends GuardedHash<Lock> {
  protected readonly key: string = keys.locks;
  readonly #keys = new WeakMap<LockTarget, string>();

  /** `lockKey`, worked out once for each project of a state that is in memory. */
  readonly keyOf = (repo: Repo, target: LockTarget): string => {
    const known = this.#keys.get(target);
    if (known !== undefined) return known;
    const key = lockKey(repo, target);
    this.#keys.set(target, key);
    return key;
  };

  async read(key: string): Promise<Lock | null> {
    const encrypted = await this.database.redis.hgetBuffer(this.key, key);
    return encrypted && this.decrypt(key, encrypted);
  }

  /** To fill a store that no server is using. A decision saves what it has loaded. */
  put(key: string, lock: Lock): Write {
    return this.writeOf(key, lock);
  }

  protected fieldOf(_repo: Repo, key: string): string {
    return key;
  }
}
