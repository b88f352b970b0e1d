import type { QueuedRun } from "../../core/jobs.ts";
import { nameOf } from "../../core/projects/project.ts";
import { type Changes, type Run, type RunResult, type RunStart, reasonOf } from "../../core/runs.ts";
import type { Subject } from "../../core/subject.ts";
import { StorePart } from "../context.ts";
import type { TransactionPart } from "../mailbox/queues.ts";
import { Pool } from "../pool.ts";
import type { Write } from "../redis/database.ts";
import {
  type Entry,
  type EntryContext,
  type Found,
  facet,
  Journal,
  type ProjectFilter,
  positionOf,
  projectFacet,
  type Search,
  termsAbout,
  whereOf,
  wordsOf,
} from "./journal.ts";
import { charge } from "./logs.ts";

const MAX_REASON_LENGTH = 2_000;
const UNFINISHED = facet("stage", "unfinished");
/** Every command has a discovery run. The list shows it only while it runs, or if it fails. */
const NOTABLE = facet("is", "notable");

export type RunState = "queued" | "running" | Exclude<RunResult["outcome"], "blocked">;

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
  changes: Changes | null;
  reason: string | null;
}

export interface RunFilter extends Omit<Search, "terms"> {
  q?: string | undefined;
  project?: ProjectFilter | undefined;
  kind?: string | undefined;
  /** A state, or `finished`. */
  state?: string | undefined;
}

/** Every run, from its creation until its log is dropped. Only servers write it. */
export class History extends StorePart {
  readonly #journal = new Journal<RunRecord>(this, "runs", (run) => [
    ...termsAbout(run),
    ...facet("kind", run.kind),
    ...(run.endedAt === null ? UNFINISHED : [...facet("state", run.state), ...facet("state", "finished")]),
    ...(run.state === "discovered" ? [] : NOTABLE),
  ]);
  readonly #listeners: ((run: RunRecord) => void)[] = [];

  begin({ run, rules }: QueuedRun, at: number): Write[] {
    return this.#journal.add({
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
      changes: null,
      reason: null,
    }).writes;
  }

  /** Records a run's end, unless it has been recorded. */
  async end(
    runId: string,
    result: RunResult,
    start: RunStart | null,
    endedAt: number,
  ): Promise<TransactionPart> {
    const [before] = await this.#journal.read([runId]);
    if (!before || before.endedAt !== null) return {};
    const after: RunRecord = {
      ...before,
      state: result.outcome === "blocked" ? "refused" : result.outcome,
      start,
      endedAt,
      changes: result.outcome === "planned" ? result.changes : null,
      reason: reasonOf(result)?.slice(0, MAX_REASON_LENGTH) ?? null,
    };
    const { writes, bytes } = this.#journal.add(after);
    return {
      writes: [...this.#journal.remove(before), ...writes, ...charge(after.id, bytes)],
      onCommit: this.#listeners.map((listener) => () => listener(after)),
    };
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
    return (await this.#withProgress(await this.#journal.read([runId])))[0] ?? null;
  }

  async search({ q, project, kind, state, before, limit }: RunFilter): Promise<Found<RunRecord>> {
    const terms = [...wordsOf(q), ...projectFacet(project), ...facet("kind", kind)];
    if (state === "queued" || state === "running") {
      const all = (await this.unfinished(terms)).filter(
        (run) => run.state === state && (!before || positionOf(run) < before),
      );
      const last = all.length > limit ? all[limit - 1] : undefined;
      return { entries: all.slice(0, limit), next: last ? positionOf(last) : null };
    }
    terms.push(...facet("state", state), ...(kind ? [] : NOTABLE));
    const { entries, next } = await this.#journal.search({ terms, before, limit });
    return { entries: await this.#withProgress(entries), next };
  }

  async unfinished(terms: string[] = []): Promise<RunRecord[]> {
    const runs: RunRecord[] = [];
    for await (const page of this.#journal.all([...terms, ...UNFINISHED]))
      runs.push(...(await this.#withProgress(page)));
    return runs;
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
}
