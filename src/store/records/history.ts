import type { QueuedRun } from "../../core/jobs.ts";
import { nameOf } from "../../core/projects/project.ts";
import type { AuditedAction } from "../../core/reports.ts";
import {
  type Changes,
  type Run,
  type RunOrigin,
  type RunResult,
  type RunStart,
  reasonOf,
  type UnstartedOutcome,
} from "../../core/runs.ts";
import type { Subject } from "../../core/subject.ts";
import { plainText } from "../../core/text/message.ts";
import { StorePart } from "../context.ts";
import type { TransactionPart } from "../mailbox/queues.ts";
import { Pool } from "../pool.ts";
import type { Write } from "../redis/database.ts";
import { fieldContext, keys, RETENTION_SECONDS } from "../redis/keys.ts";
import {
  type Entry,
  type EntryContext,
  type Filter,
  type Found,
  facet,
  Journal,
  type Paging,
  positionOf,
  whereOf,
} from "./journal.ts";
import { charge } from "./logs.ts";

const MAX_REASON_LENGTH = 2_000;
const UNFINISHED = facet("stage", "unfinished");
/** Every command has a discovery run. The list shows it only while it runs, or if it fails. */
const NOTABLE = facet("is", "notable");

export type RunState =
  "queued" | "running" | "skipped" | "deferred" | Exclude<RunResult["outcome"], "blocked">;

/** `at` is when it was queued. All times are on the store's clock. */
export interface RunRecord extends Entry, EntryContext {
  subject: Subject;
  kind: Run["kind"];
  branch: string;
  pool: string;
  /** The run whose plan an apply uses. */
  planId: string | null;
  state: RunState;
  start: RunStart | null;
  endedAt: number | null;
  /** What its plan would change. */
  changes: Changes | null;
  /** Set if that plan leaves part of the configuration out. */
  partial?: true;
  reason: string | null;
  /** The run that it tries again. */
  retryOf?: string;
  /** Who asked for it to stop. It may have ended by itself all the same. */
  cancelledBy?: string;
  /** Those that stood when a change of state started. Null if the forge would not tell. */
  approvals?: AuditedAction["approvals"];
}

/** What becomes known of a run between its dispatch and its end. */
export interface RunNotes extends Pick<RunRecord, "cancelledBy" | "approvals"> {
  /** Ends the sentence "Stopped because". */
  stopReason?: string;
}

export interface RunFilter extends Filter, Paging {
  kind?: string | undefined;
  /** A state, or `finished`. */
  state?: string | undefined;
}

/** Every run, from its creation until its log is dropped. Only servers write it. */
export class History extends StorePart {
  readonly #journal = new Journal<RunRecord>(this, "runs", (run) => [
    ...facet("kind", run.kind),
    ...(run.endedAt === null ? UNFINISHED : [...facet("state", run.state), ...facet("state", "finished")]),
    // An apply that is cancelled midway ends as interrupted.
    ...(run.state === "interrupted" && run.cancelledBy ? facet("state", "cancelled") : []),
    ...(run.state === "discovered" ? [] : NOTABLE),
    ...facet("retries", run.retryOf),
  ]);
  readonly #listeners: ((run: RunRecord) => void)[] = [];

  begin(queued: QueuedRun, at: number, origin: RunOrigin = {}): Write[] {
    return this.#journal.add(newRecord(queued, at, origin)).writes;
  }

  /** Records a project's part of a command that ended before it had a run, such as an apply that a gate refused. */
  addUnstarted(
    queued: QueuedRun,
    at: number,
    origin: RunOrigin,
    result: UnstartedOutcome,
    notes: RunNotes,
  ): Write[] {
    const { run } = queued;
    // An apply of a project that has no plan yet would have begun with one.
    const kind = run.kind === "plan" && run.isPartOfApply ? "apply" : run.kind;
    const record = ended({ ...newRecord(queued, at, origin), kind }, result, notes, at);
    const { writes, bytes } = this.#journal.add(record);
    return [...writes, ...charge(run.id, bytes)];
  }

  /** The first value of each note stands. They are kept apart from the record, so that none can overwrite a run's end. */
  note(runId: string, notes: RunNotes): Write[] {
    const key = keys.runNotes(runId);
    const writes = Object.entries(notes).flatMap(([name, value]): Write[] =>
      value === undefined ? [] : [["HSETNX", key, name, this.cipher.encrypt(fieldContext(key, name), value)]],
    );
    return writes.length > 0 ? [...writes, ["EXPIRE", key, RETENTION_SECONDS]] : [];
  }

  /** Records a run's end, unless it has been recorded. */
  async end(
    runId: string,
    result: RunResult,
    start: RunStart | null,
    endedAt: number,
  ): Promise<TransactionPart> {
    const [[before], notes] = await Promise.all([this.#journal.read([runId]), this.#readNotes(runId)]);
    if (!before || before.endedAt !== null) return {};
    const after = ended({ ...before, start }, result, notes, endedAt);
    const { writes, bytes } = this.#journal.add(after);
    return {
      writes: [
        ...this.#journal.remove(before),
        ...writes,
        ...charge(runId, bytes),
        ["DEL", keys.runNotes(runId)],
      ],
      onCommit: this.#listeners.map((listener) => () => listener(after)),
    };
  }

  /** Corrects a failed plan, whose command has found that it only waits for other projects. */
  async defer(runId: string, reason: string): Promise<TransactionPart> {
    const [before] = await this.#journal.read([runId]);
    if (before?.state !== "failed") return {};
    const { writes } = this.#journal.add({
      ...before,
      state: "deferred",
      reason: reason.slice(0, MAX_REASON_LENGTH),
    });
    return { guards: [this.#journal.holds(runId)], writes: [...this.#journal.remove(before), ...writes] };
  }

  /** Calls the listener for each run whose end this process records. */
  onEnd(listener: (run: RunRecord) => void): void {
    this.#listeners.push(listener);
  }

  /** A run that has not ended stays. */
  async forget(runId: string): Promise<Write[]> {
    const [run] = await this.#journal.read([runId]);
    return run && run.endedAt !== null ? this.#journal.remove(run) : [];
  }

  async read(runId: string): Promise<RunRecord | null> {
    return (await this.#withNotes(await this.#withProgress(await this.#journal.read([runId]))))[0] ?? null;
  }

  /** The id of the run that tried this one again, if any has. */
  async findRetry(runId: string): Promise<string | null> {
    return (await this.#journal.search(facet("retries", runId), { limit: 1 })).entries[0]?.id ?? null;
  }

  async search({ kind, state, before, limit, ...filter }: RunFilter): Promise<Found<RunRecord>> {
    const terms = facet("kind", kind);
    if (state === "queued" || state === "running") {
      const all = (await this.unfinished(terms, filter)).filter(
        (run) => run.state === state && (!before || positionOf(run) < before),
      );
      const last = all.length > limit ? all[limit - 1] : undefined;
      return { entries: await this.#withNotes(all.slice(0, limit)), next: last ? positionOf(last) : null };
    }
    terms.push(...facet("state", state), ...(kind ? [] : NOTABLE));
    const { entries, next } = await this.#journal.search(terms, { ...filter, before, limit });
    return { entries: await this.#withNotes(await this.#withProgress(entries)), next };
  }

  async unfinished(terms: string[] = [], filter: Filter = {}): Promise<RunRecord[]> {
    const runs: RunRecord[] = [];
    for await (const page of this.#journal.all([...terms, ...UNFINISHED], filter))
      runs.push(...(await this.#withProgress(page)));
    return runs;
  }

  refreshSummaries(stopping?: AbortSignal): Promise<void> {
    return this.#journal.refreshSummaries(stopping);
  }

  /** A worker notes its start in its pool's space, which is cleared when the run ends. */
  #withProgress(runs: RunRecord[]): Promise<RunRecord[]> {
    return Promise.all(
      runs.map(async (run): Promise<RunRecord> => {
        if (run.endedAt !== null) return run;
        const start = await new Pool(this, run.pool).readStart(run.id);
        return start ? { ...run, state: "running", start } : run;
      }),
    );
  }

  #withNotes(runs: RunRecord[]): Promise<RunRecord[]> {
    return Promise.all(
      runs.map(async (run): Promise<RunRecord> => {
        if (run.endedAt !== null) return run;
        const { stopReason: _stopReason, ...notes } = await this.#readNotes(run.id);
        return { ...run, ...notes };
      }),
    );
  }

  async #readNotes(runId: string): Promise<RunNotes> {
    const key = keys.runNotes(runId);
    const stored = Object.entries(await this.database.redis.hgetallBuffer(key));
    return Object.fromEntries(
      stored.map(([name, value]) => [name, this.cipher.decrypt(fieldContext(key, name), value)]),
    );
  }
}

function newRecord({ run, rules }: QueuedRun, at: number, { plan, retryOf }: RunOrigin): RunRecord {
  return {
    id: run.id,
    at,
    subject: run.subject,
    kind: run.kind,
    user: run.user,
    ...whereOf({ subject: run.subject, url: run.revision.url }),
    project: "project" in run ? nameOf(run.project) : null,
    commit: run.revision.head || null,
    branch: run.revision.headBranch,
    pool: rules.pool,
    planId: run.kind === "apply" ? run.planId : null,
    state: "queued",
    start: null,
    endedAt: null,
    changes: plan?.changes ?? null,
    ...(plan?.partial && { partial: true }),
    reason: null,
    ...(retryOf && { retryOf }),
  };
}

function ended(
  run: RunRecord,
  result: RunResult | UnstartedOutcome,
  { stopReason, ...notes }: RunNotes,
  endedAt: number,
): RunRecord {
  const stopped = result.outcome === "cancelled" && stopReason && !notes.cancelledBy;
  const reason =
    result.outcome === "skipped"
      ? `Nothing was run, because ${plainText(result.because)}.`
      : stopped
        ? `Stopped because ${stopReason}.`
        : reasonOf(result);
  return {
    ...run,
    ...notes,
    ...(result.outcome === "planned" && { changes: result.changes, partial: result.partial }),
    state: result.outcome === "blocked" ? "refused" : result.outcome,
    endedAt,
    reason: reason?.slice(0, MAX_REASON_LENGTH) ?? null,
  };
}
