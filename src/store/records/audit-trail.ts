import { randomUUID } from "node:crypto";
import type { AuditedAction } from "../../core/reports.ts";
import { StorePart } from "../context.ts";
import type { Write } from "../redis/database.ts";
import {
  type Entry,
  type EntryContext,
  type Filter,
  type Found,
  facet,
  Journal,
  type Paging,
} from "./journal.ts";

const PRUNE_BATCH = 200;

export type RescueAction = "rescue_state" | "download_state" | "dismiss_state" | "forget_state";

export interface AuditEntry
  extends Entry,
    EntryContext,
    Omit<AuditedAction, "action" | "at" | keyof EntryContext> {
  action: AuditedAction["action"] | "lock_applies" | "unlock_applies" | RescueAction;
}

export interface AuditFilter extends Filter {
  action?: string | undefined;
}

/** Who did what. It is outside the logs' budget, so that no flood of output can push an entry out. */
export class AuditTrail extends StorePart {
  readonly #journal = new Journal<AuditEntry>(this, "audit", ({ action }) => facet("action", action));

  /** `order` ranks entries that have the same time. */
  record(entry: Omit<AuditEntry, "id">, order = 0): Write[] {
    return this.#journal.add({ id: `${String(order).padStart(5, "0")}-${randomUUID()}`, ...entry }).writes;
  }

  async search({ action, ...filter }: AuditFilter & Paging): Promise<Found<AuditEntry>> {
    const found = await this.#journal.search(facet("action", action), filter);
    return { ...found, entries: found.entries.map(markIfAssumed) };
  }

  async *all({ action, ...filter }: AuditFilter): AsyncIterable<AuditEntry[]> {
    for await (const entries of this.#journal.all(facet("action", action), filter))
      yield entries.map(markIfAssumed);
  }

  refreshSummaries(stopping?: AbortSignal): Promise<void> {
    return this.#journal.refreshSummaries(stopping);
  }

  async prune(retentionMs: number): Promise<void> {
    const limit = Math.max(0, (await this.database.now()) - retentionMs);
    for (;;) {
      const old = await this.#journal.oldestBefore(limit, PRUNE_BATCH);
      if (old.length === 0) return;
      await this.database.write(old.flatMap((entry) => this.#journal.remove(entry)));
    }
  }
}

/** Format 1 recorded an approval with the commit and time of the apply that it let through. */
function markIfAssumed(entry: AuditEntry): AuditEntry {
  return entry.action === "approve" && !entry.commitSource ? { ...entry, commitSource: "assumed" } : entry;
}
