import { type DriftRecord, type ProjectDrift, shorten, verdictOf } from "../../core/drift.ts";
import { groupBy } from "../../core/group-by.ts";
import { projectId } from "../../core/projects/project.ts";
import { type Repo, repoKey } from "../../core/pull.ts";
import type { CommandAnswer } from "../../core/reports.ts";
import { type StoreContext, StorePart } from "../context.ts";
import type { Write } from "../redis/database.ts";
import { keys } from "../redis/keys.ts";
import type { Deployments } from "./deployments.ts";
import { keptRuns } from "./kept-runs.ts";
import type { Logs } from "./logs.ts";

/** Long enough for a quarterly schedule. */
export const DRIFT_RETENTION_MS = 100 * 24 * 60 * 60 * 1000;

/** A check that has ended. */
export interface Check {
  id: string;
  ref: string;
  baseBranch: string;
  answer: CommandAnswer;
}

/** The latest drift result of each repository and ref. */
export class DriftResults extends StorePart {
  readonly #logs: Logs;
  readonly #deployments: Deployments;

  constructor(context: StoreContext & { deployments: Deployments }, logs: Logs) {
    super(context);
    this.#deployments = context.deployments;
    this.#logs = logs;
  }

  /** What one check found, from its answer and its runs' outputs. */
  async findingsOf(repo: Repo, { id, ref, baseBranch, answer }: Check): Promise<DriftRecord> {
    const { head: commit, startedAt: checkedAt, error } = answer;
    const projects: ProjectDrift[] = [];
    for (const row of answer.rows) {
      const { project, runId } = row;
      const output = runId && row.changes?.any !== false ? await this.#logs.readOutput(runId) : null;
      projects.push({ ...verdictOf(row, output), project, runId, checkId: id, commit, checkedAt });
    }
    return { repo, ref, baseBranch, checkedAt, error: error && shorten(error), projects };
  }

  put(record: DriftRecord): Write[] {
    const name = nameOf(record.repo, record.ref);
    const key = keys.drift(name);
    return [
      ["SET", key, this.cipher.encrypt(key, record), "PX", DRIFT_RETENTION_MS],
      ["ZADD", keys.driftIndex, Date.now(), name],
      ["ZREMRANGEBYSCORE", keys.driftIndex, "-inf", Date.now() - DRIFT_RETENTION_MS],
    ];
  }

  read(repo: Repo, ref: string): Promise<DriftRecord | null> {
    return this.readValue(keys.drift(nameOf(repo, ref)));
  }

  /** Notes what has been learnt without a check. A check that has ended since `record` was read knows better. */
  async mark(
    { repo, ref, checkedAt }: DriftRecord,
    marks: Partial<Pick<DriftRecord, "repo" | "missed" | "obsolete">>,
  ): Promise<void> {
    const key = keys.drift(nameOf(repo, ref));
    const stored = await this.database.redis.getBuffer(key);
    const record = stored && this.cipher.decrypt<DriftRecord>(key, stored);
    if (record?.checkedAt !== checkedAt) return;
    await this.database.transact(
      [{ read: ["GET", key], equals: stored }],
      [["SET", key, this.cipher.encrypt(key, { ...record, ...marks }), "KEEPTTL"]],
    );
  }

  /** The results of one repository, or of all, that are not obsolete. A missed check counts as a failed one. */
  async list(repo?: Repo): Promise<DriftRecord[]> {
    return (await this.listWithObsolete(repo))
      .filter(({ obsolete }) => !obsolete)
      .map((record) => ({ ...record, error: record.missed ?? record.error }));
  }

  /** Leaves out the projects that a merge has deleted since, and the ids of runs that are no longer kept. */
  async listWithObsolete(repo?: Repo): Promise<DriftRecord[]> {
    const records = await this.listAsStored(repo);
    if (records.length === 0) return [];
    const [deployments, kept] = await Promise.all([
      this.#deployments.list(),
      keptRuns(
        this,
        records.flatMap(({ projects }) => projects),
      ),
    ]);
    const byRepo = groupBy(deployments, (one) => repoKey(one.repo));
    return records.map((record) => {
      const own = new Map(byRepo.get(repoKey(record.repo))?.map((one) => [projectId(one.project), one]));
      const projects = record.projects.flatMap((one): ProjectDrift[] => {
        const { defaultBranch: branch, applied } = own.get(projectId(one.project)) ?? {};
        if (branch?.name === record.ref && branch.inputs === null && branch.readAt > one.checkedAt) return [];
        const isApplied = applied && applied.result !== "failed" && applied.at > one.checkedAt;
        const appliedAt = isApplied ? applied.at : undefined;
        return [{ ...one, appliedAt, runId: kept.has(one.runId) ? one.runId : null }];
      });
      return { ...record, projects };
    });
  }

  async listAsStored(repo?: Repo): Promise<DriftRecord[]> {
    const names = await this.database.redis.zrangebyscore(keys.driftIndex, "-inf", "+inf");
    const wanted = names.filter((name) => !repo || name.startsWith(nameOf(repo, "")));
    const records = await Promise.all(wanted.map((name) => this.readValue<DriftRecord>(keys.drift(name))));
    return records.filter((record) => record !== null);
  }
}

function nameOf(repo: Repo, ref: string): string {
  return `${repoKey(repo)} ${ref}`;
}
