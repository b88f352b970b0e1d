import type { ProjectName } from "../../core/projects/project.ts";
import type { Repo } from "../../core/pull.ts";
import type { Subject, SubjectLink } from "../../core/subject.ts";
import { type StoreContext, StorePart } from "../context.ts";
import { Unreadable } from "../crypto/cipher.ts";
import type { Guard, Write } from "../redis/database.ts";
import { fieldContext, keys } from "../redis/keys.ts";
import { type EntryFilter, matcherOf, type Summary } from "./entry-filter.ts";
import { type Row, SummaryBlocks } from "./summary-blocks.ts";

/** About what Redis spends on one member of a sorted set. */
const INDEX_BYTES = 150;
const SUMMARY_BYTES = 250;
const MAX_BATCH = 2_000;
const EVERYTHING = "";
/** Gives those of its arguments that each key has as a member. Redis 6.0 lacks ZMSCORE. */
const IN_ALL = `
local found = {}
for _, member in ipairs(ARGV) do
  local at = 1
  while KEYS[at] and redis.call('ZSCORE', KEYS[at], member) do at = at + 1 end
  if at > #KEYS then table.insert(found, member) end
end
return found`;

export interface Entry {
  id: string;
  at: number;
}

export interface Filter extends EntryFilter {
  /** The earliest time, and the first that is too late. */
  since?: number | undefined;
  until?: number | undefined;
}

export interface Paging {
  /** The `next` of the page before. */
  before?: string | undefined;
  limit: number;
}

export interface Found<T> {
  entries: T[];
  next: string | null;
}

/**
 * Encrypted entries, newest first. Each term, such as a state, has an index of its own under a keyed hash.
 * Names and commits are searched in the entries' summaries.
 */
export class Journal<T extends Entry & EntryContext> extends StorePart {
  readonly #name: string;
  readonly #termsOf: (entry: T) => string[];
  readonly #summaries: SummaryBlocks;

  constructor(context: StoreContext, name: string, termsOf: (entry: T) => string[]) {
    super(context);
    this.#name = name;
    this.#termsOf = termsOf;
    this.#summaries = new SummaryBlocks(context, {
      key: keys.journalSummaries(name),
      index: () => this.#index(EVERYTHING),
      summarise: (positions) => this.#summarise(positions),
    });
  }

  add(entry: T): { writes: Write[]; bytes: number } {
    const encrypted = this.cipher.encrypt(this.#fieldContext(entry.id), entry);
    const indexes = this.#indexes([
      ...this.#termsOf(entry),
      ...wordsOf(entry.repository, entry.project?.dir),
    ]);
    return {
      writes: [
        ["HSET", keys.journal(this.#name), entry.id, encrypted],
        ...indexes.map((index) => ["ZADD", index, 0, positionOf(entry)]),
      ],
      bytes: encrypted.length + indexes.length * INDEX_BYTES + SUMMARY_BYTES,
    };
  }

  remove(entry: T): Write[] {
    const indexes = this.#indexes([...this.#termsOf(entry), ...allWordsOf(entry)]);
    return [
      ["HDEL", keys.journal(this.#name), entry.id],
      ...indexes.map((index) => ["ZREM", index, positionOf(entry)]),
    ];
  }

  holds(id: string): Guard {
    return { read: ["HEXISTS", keys.journal(this.#name), id], equals: 1 };
  }

  async read(ids: string[]): Promise<T[]> {
    if (ids.length === 0) return [];
    const values = await this.database.redis.hmgetBuffer(keys.journal(this.#name), ...ids);
    return ids.flatMap((id, index) =>
      values[index] ? [this.cipher.decrypt<T>(this.#fieldContext(id), values[index])] : [],
    );
  }

  /** Walks the shortest index of the terms, and keeps what the others have too and the filter lets through. */
  async search(
    terms: string[],
    { before, limit, since, until, ...filter }: Filter & Paging,
  ): Promise<Found<T>> {
    const { redis } = this.database;
    const matches = matcherOf(filter);
    const keepMatches = matches && (await this.#summaries.filter(matches));
    // These indexes only narrow the walk. They know neither case nor workspace.
    const all = [...terms, ...wordsOf(filter.project?.repository, filter.project?.dir)];
    const sized = await Promise.all(
      (all.length > 0 ? all : [EVERYTHING]).map(async (term) => {
        const index = this.#index(term);
        return { index, size: await redis.zcard(index) };
      }),
    );
    const [shortest = "", ...others] = sized.sort((a, b) => a.size - b.size).map(({ index }) => index);
    const found: string[] = [];
    const [end] = [before, until === undefined ? "" : firstPositionAt(until)].filter(Boolean).sort();
    const oldest = since === undefined ? "-" : `[${firstPositionAt(since)}`;
    let from = end ? `(${end}` : "+";
    for (let size = limit + 1; found.length <= limit; size = Math.min(size * 4, MAX_BATCH)) {
      let batch = await redis.zrevrangebylex(shortest, from, oldest, "LIMIT", 0, size);
      const isLast = batch.length < size;
      from = `(${batch.at(-1)}`;
      if (others.length > 0)
        batch = (await redis.eval(IN_ALL, others.length, ...others, ...batch)) as string[];
      found.push(...(keepMatches ? await keepMatches(batch) : batch));
      if (isLast) break;
    }
    const page = found.slice(0, limit);
    return {
      entries: await this.read(page.map(idOf)),
      next: found.length > limit ? (page.at(-1) ?? null) : null,
    };
  }

  /** Every match, a page at a time. */
  async *all(terms: string[], filter: Filter = {}): AsyncGenerator<T[]> {
    let before: string | undefined;
    do {
      const { entries, next } = await this.search(terms, { ...filter, before, limit: 500 });
      yield entries;
      before = next ?? undefined;
    } while (before);
  }

  async oldestBefore(at: number, limit: number): Promise<T[]> {
    const { redis } = this.database;
    const end = `(${firstPositionAt(at)}`;
    return this.read(
      (await redis.zrangebylex(this.#index(EVERYTHING), "-", end, "LIMIT", 0, limit)).map(idOf),
    );
  }

  refreshSummaries(stopping?: AbortSignal): Promise<void> {
    return this.#summaries.refresh(stopping);
  }

  /** Leaves out a damaged entry, which would otherwise fail every search. */
  async #summarise(positions: string[]): Promise<Row[]> {
    if (positions.length === 0) return [];
    const values = await this.database.redis.hmgetBuffer(keys.journal(this.#name), ...positions.map(idOf));
    return positions.flatMap((position, index): Row[] => {
      const value = values[index];
      try {
        return value
          ? [[position, summaryOf(this.cipher.decrypt<T>(this.#fieldContext(idOf(position)), value))]]
          : [];
      } catch (error) {
        if (error instanceof Unreadable) return [];
        throw error;
      }
    });
  }

  #indexes(terms: string[]): string[] {
    return [...new Set([EVERYTHING, ...terms])].map((term) => this.#index(term));
  }

  #index(term: string): string {
    return keys.journalIndex(this.#name, this.keyedHash(`term ${term}`));
  }

  #fieldContext(id: string): string {
    return fieldContext(keys.journal(this.#name), id);
  }
}

/** Sorts as text in the order of time, and is unique within a millisecond. */
export function positionOf({ at, id }: Entry): string {
  return `${String(at).padStart(14, "0")}.${id}`;
}

function firstPositionAt(at: number): string {
  return positionOf({ at: Math.max(0, at), id: "" });
}

function idOf(position: string): string {
  return position.slice(position.indexOf(".") + 1);
}

/** What a run or an audit entry was about, and whose it was. */
export interface EntryContext {
  user: string;
  repository: string | null;
  /** The repository's `owner/name`, if its id does not end so. Bitbucket Data Center's has the project's name, not its key. */
  fullName?: string;
  /** Null for a subject that is no pull request. */
  pull: { number: number; url: string } | null;
  project: ProjectName | null;
  commit: string | null;
  /** Absent from audit entries that are about no branch, and from those of earlier releases. */
  branch?: string;
}

export function whereOf({
  subject,
  url,
}: SubjectLink): Pick<EntryContext, "repository" | "fullName" | "pull"> {
  const fullName = otherNameOf(subject.repo);
  return {
    repository: subject.repo.id,
    ...(fullName && { fullName }),
    pull: subject.kind === "pull" ? { number: subject.number, url } : null,
  };
}

function otherNameOf({ id, owner, name }: Repo): string {
  return id.endsWith(`/${owner}/${name}`) ? "" : `${owner}/${name}`;
}

function summaryOf(entry: EntryContext & { subject?: Subject }): Summary {
  const { user, repository, project, branch = "", commit, pull, subject } = entry;
  const { dir = "", workspace = "", name } = project ?? {};
  // The runs of earlier releases have it only in their subject.
  const fullName = entry.fullName ?? (subject && otherNameOf(subject.repo));
  const names = [name, branch, fullName].filter(Boolean).join(" ");
  return [user, repository ?? "", dir, workspace, names, commit ?? "", pull?.number ?? null];
}

/** Earlier releases indexed all of these, not only the repository and directory. No index may outlast its entries. */
function allWordsOf({ user, repository, pull, project }: EntryContext): string[] {
  const shortName = repository?.split("/").at(-1);
  return wordsOf(user, repository, shortName, pull && `#${pull.number}`, project?.dir, project?.name);
}

export function wordsOf(...texts: (string | null | undefined)[]): string[] {
  return texts.flatMap((text) => text?.toLowerCase().match(/\S+/g) ?? []);
}

/** The term of a property, if it has a value. */
export function facet(name: string, value: string | undefined): string[] {
  return value ? [`${name} ${value}`] : [];
}
