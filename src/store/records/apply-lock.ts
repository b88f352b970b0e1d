import { StorePart } from "../context.ts";
import { exists, type Guard, type Write } from "../redis/database.ts";
import { keys } from "../redis/keys.ts";
import { type AuditEntry, AuditTrail } from "./audit-trail.ts";

export interface ApplyLockHolder {
  user: string;
  reason: string;
  since: number;
}

/** The one lock that stops every change of state, on every server. */
export class ApplyLock extends StorePart {
  readonly isFree: Guard = exists(keys.applyLock, 0);
  readonly #audit = new AuditTrail(this);

  read(): Promise<ApplyLockHolder | null> {
    return this.readValue(keys.applyLock);
  }

  /** False if it was held already, in which case its holder and reason stay. */
  take(holder: ApplyLockHolder): Promise<boolean> {
    const lock = { ...holder, reason: holder.reason.trim() };
    return this.database.transact(
      [this.isFree],
      [
        ["SET", keys.applyLock, this.cipher.encrypt(keys.applyLock, lock)],
        ...this.#record("lock_applies", lock),
      ],
    );
  }

  async release(user: string): Promise<void> {
    const entry = this.#record("unlock_applies", { user, reason: "", since: await this.database.now() });
    await this.database.transact([exists(keys.applyLock, 1)], [["DEL", keys.applyLock], ...entry]);
  }

  #record(action: AuditEntry["action"], { user, reason, since }: ApplyLockHolder): Write[] {
    const nowhere = { repository: null, pull: null, project: null, commit: null, runId: null };
    return this.#audit.record({ at: since, user, action, result: "done", detail: reason, ...nowhere });
  }
}
