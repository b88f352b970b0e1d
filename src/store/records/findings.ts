import { projectId } from "../../core/projects/project.ts";
import { type Repo, repoKey } from "../../core/pull.ts";
import type { CheckedProject, FindingsUpdate, PolicySetVerdict } from "../../core/requirements/findings.ts";
import { pullNumber, repoKeyIn, type Subject, subjectKey } from "../../core/subject.ts";
import { StorePart } from "../context.ts";
import type { Write } from "../redis/database.ts";
import { keys, RETENTION_SECONDS } from "../redis/keys.ts";

/** Pull requests and default branches. Past this, those that changed longest ago leave the report. */
export const MAX_ORIGINS = 5_000;

/** The end of an encrypted value, which differs each time that it is written. */
const STAMP_BYTES = 16;

interface Listed {
  stamp: string;
  records: FindingsRecord[];
}

/** A pull request, or with the number 0 a repository's default branch. */
interface Origin {
  repoKey: string;
  number: number;
}

export interface FindingsRecord
  extends CheckedProject,
    Origin,
    Pick<FindingsUpdate, "origin" | "url" | "author" | "baseBranch"> {
  repo: string;
}

/**
 * The latest policy verdicts on each project, for the report. No gate reads them. That a project has no plan is in a
 * field of its own, which hides its verdicts, since a push may turn out to leave an applied project as it was.
 */
export class Findings extends StorePart {
  /** The last list, by key. Few records change between two pages, and decrypting them all is slow. */
  #listed = new Map<string, Listed>();

  put(
    subject: Subject,
    { at, projects, applied = [], dropped = [], isWhole, ...where }: FindingsUpdate,
  ): Write[] {
    const key = keys.findings(
      `${where.origin}:${where.origin === "pull" ? subjectKey(subject) : repoKey(subject.repo)}`,
    );
    const clear: Write[] = isWhole
      ? [
          ["UNLINK", key],
          ["ZREM", keys.findingsIndex, key],
        ]
      : dropped.map((project) => ["HDEL", key, fieldOf(project), noPlanFieldOf(project)]);
    if (projects.length + applied.length === 0) return clear;
    const store = (command: "HSET" | "HSETNX", checked: CheckedProject): Write[] => {
      const { project, noPlan, verdicts } = checked;
      const record = { ...checked, ...where, repo: subject.repo.id, number: pullNumber(subject) };
      const value = this.cipher.encrypt(key, { ...record, verdicts: verdicts.map(forReport) });
      if (noPlan) return [[command, key, noPlanFieldOf(project), value]];
      return [
        [command, key, fieldOf(project), value],
        ["HDEL", key, noPlanFieldOf(project)],
      ];
    };
    return [
      ...clear,
      ...projects.flatMap((checked) => store("HSET", checked)),
      ...applied.flatMap((checked) => store("HSETNX", checked)),
      ["EXPIRE", key, RETENTION_SECONDS],
      ["ZADD", keys.findingsIndex, at, key],
      ["ZREM", keys.hiddenRepos, repoKey(subject.repo)],
      ["ZREMRANGEBYSCORE", keys.findingsIndex, "-inf", at - RETENTION_SECONDS * 1000],
      ["ZREMRANGEBYRANK", keys.findingsIndex, 0, -MAX_ORIGINS - 1],
    ];
  }

  /** Leaves a repository's pull requests out of the list, or puts them back. Their records stay either way. */
  async setHidden(repo: Repo, isHidden: boolean): Promise<void> {
    const now = await this.database.now();
    await this.database.write([
      isHidden ? ["ZADD", keys.hiddenRepos, now, repoKey(repo)] : ["ZREM", keys.hiddenRepos, repoKey(repo)],
      ["ZREMRANGEBYSCORE", keys.hiddenRepos, "-inf", now - RETENTION_SECONDS * 1000],
    ]);
  }

  /** Those of the origin that changed last come first. They are shared with other readers, and must not be changed. */
  async list(): Promise<FindingsRecord[]> {
    const read = async (key: string): Promise<[string, Listed]> => {
      const values = await this.database.redis.hvalsBuffer(key);
      const stamp = values.map((value) => value.toString("latin1", value.length - STAMP_BYTES)).join("");
      const known = this.#listed.get(key);
      return [key, known?.stamp === stamp ? known : { stamp, records: this.#decrypt(key, values) }];
    };
    const listed = new Map(await Promise.all((await this.#keys()).map(read)));
    this.#listed = listed;
    const hidden = new Set(await this.database.redis.zrevrange(keys.hiddenRepos, 0, -1));
    return [...listed.values()]
      .flatMap(({ records }) => records)
      .filter((record) => record.origin !== "pull" || !hidden.has(record.repoKey));
  }

  #decrypt(key: string, values: Buffer[]): FindingsRecord[] {
    const records = values
      .map((value) => ({ ...this.cipher.decrypt<FindingsRecord>(key, value), ...originOf(key) }))
      .sort((a, b) => Number("noPlan" in a) - Number("noPlan" in b));
    return [...new Map(records.map((record) => [fieldOf(record.project), record])).values()];
  }

  async origins(): Promise<Origin[]> {
    return (await this.#keys()).map(originOf);
  }

  #keys(): Promise<string[]> {
    return this.database.redis.zrevrange(keys.findingsIndex, 0, -1);
  }
}

function fieldOf(project: CheckedProject["project"]): string {
  return project ? projectId(project) : "";
}

function noPlanFieldOf(project: CheckedProject["project"]): string {
  return `no plan ${fieldOf(project)}`;
}

function originOf(key: string): Origin {
  const [pull, drift] = [keys.findings("pull:"), keys.findings("drift:")];
  if (key.startsWith(drift)) return { repoKey: key.slice(drift.length), number: 0 };
  return { repoKey: repoKeyIn(key.slice(pull.length)), number: Number(key.slice(key.lastIndexOf(".") + 1)) };
}

/** The page reads every record, and shows neither warnings nor items. */
function forReport({ warnings: _warnings, ...verdict }: PolicySetVerdict): PolicySetVerdict {
  return verdict.result === "failed" ? { ...verdict, items: [] } : verdict;
}
