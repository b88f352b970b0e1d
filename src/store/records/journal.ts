import type { ProjectName } from "../../core/projects/project.ts";
import type { SubjectLink } from "../../core/subject.ts";
import { type StoreContext, StorePart } from "../context.ts";
import type { Write } from "../redis/database.ts";
import { fieldContext, keys } from "../redis/keys.ts";

/** About what Redis spends on one member of a sorted set. */
const INDEX_BYTES = 150;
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

export interface Search {
  /** An entry must have all of them. */
  terms: string[];
  /** The `next` of the page before. */
  before?: string | undefined;
  limit: number;
}

export interface Found<T> {
  entries: T[];
  next: string | null;
}

/** The terms by which some texts are found, and by which they are searched for. */
export function wordsOf(...texts: (string | null | undefined)[]): string[] {
  return texts.flatMap((text) => text?.toLowerCase().match(/\S+/g) ?? []);
}

/**
 * Encrypted entries, newest first. Each term has an index of its own under a keyed hash, so a search
 * decrypts only the entries that it returns.
 */
export class Journal<T extends Entry> extends StorePart {
  readonly #name: string;
  readonly #termsOf: (entry: T) => string[];

  constructor(context: StoreContext, name: string, termsOf: (entry: T) => string[]) {
    super(context);
    this.#name = name;
    this.#termsOf = termsOf;
  }

  add(entry: T): { writes: Write[]; bytes: number } {
    const encrypted = this.cipher.encrypt(this.#fieldContext(entry.id), entry);
    const indexes = this.#indexes(this.#termsOf(entry));
    return {
      writes: [
        ["HSET", keys.journal(this.#name), entry.id, encrypted],
        ...indexes.map((index) => ["ZADD", index, 0, positionOf(entry)]),
      ],
      bytes: encrypted.length + indexes.length * INDEX_BYTES,
    };
  }

  remove(entry: T): Write[] {
    return [
      ["HDEL", keys.journal(this.#name), entry.id],
      ...this.#indexes(this.#termsOf(entry)).map((index) => ["ZREM", index, positionOf(entry)]),
    ];
  }

  async read(ids: string[]): Promise<T[]> {
    if (ids.length === 0) return [];
    const values = await this.database.redis.hmgetBuffer(keys.journal(this.#name), ...ids);
    return ids.flatMap((id, index) =>
      values[index] ? [this.cipher.decrypt<T>(this.#fieldContext(id), values[index])] : [],
    );
  }

  /** Walks the shortest index, and keeps what the others have too. */
  async search({ terms, before, limit }: Search): Promise<Found<T>> {
    const { redis } = this.database;
    const sized = await Promise.all(
      (terms.length > 0 ? terms : [EVERYTHING]).map(async (term) => {
        const index = this.#index(term);
        return { index, size: await redis.zcard(index) };
      }),
    );
    const [shortest = "", ...others] = sized.sort((a, b) => a.size - b.size).map(({ index }) => index);
    const found: string[] = [];
    let from = before ? `(${before}` : "+";
    for (let size = limit + 1; found.length <= limit; size = Math.min(size * 4, MAX_BATCH)) {
      let batch = await redis.zrevrangebylex(shortest, from, "-", "LIMIT", 0, size);
      const isLast = batch.length < size;
      from = `(${batch.at(-1)}`;
      if (others.length > 0)
        batch = (await redis.eval(IN_ALL, others.length, ...others, ...batch)) as string[];
      found.push(...batch);
      if (isLast) break;
    }
    const page = found.slice(0, limit);
    return {
      entries: await this.read(page.map(idOf)),
      next: found.length > limit ? (page.at(-1) ?? null) : null,
    };
  }

  /** Every match, a page at a time. */
  async *all(terms: string[]): AsyncGenerator<T[]> {
    let before: string | undefined;
    do {
      const { entries, next } = await this.search({ terms, before, limit: 500 });
      yield entries;
      before = next ?? undefined;
    } while (before);
  }

  async oldestBefore(at: number, limit: number): Promise<T[]> {
    const { redis } = this.database;
    const end = `(${positionOf({ at, id: "" })}`;
    return this.read(
      (await redis.zrangebylex(this.#index(EVERYTHING), "-", end, "LIMIT", 0, limit)).map(idOf),
    );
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

function idOf(position: string): string {
  return position.slice(position.indexOf(".") + 1);
}

/** What a run or an audit entry was about, and whose it was. */
export interface EntryContext {
  user: string;
  repository: string | null;
  /** Null for a subject that is no pull request. */
  pull: { number: number; url: string } | null;
  project: ProjectName | null;
  commit: string | null;
}

export function whereOf({ subject, url }: SubjectLink): Pick<EntryContext, "repository" | "pull"> {
  return {
    repository: subject.repo.id,
    pull: subject.kind === "pull" ? { number: subject.number, url } : null,
  };
}

export function termsAbout({ user, repository, pull, project }: EntryContext): string[] {
  const shortName = repository?.split("/").at(-1);
  return [
    ...wordsOf(user, repository, shortName, pull && `#${pull.number}`, project?.dir, project?.name),
    ...projectFacet(repository && project ? { repository, ...project } : undefined),
  ];
}

/** Names exactly one project. `repository` is the repository's id. */
export interface ProjectFilter {
  repository: string;
  dir: string;
  workspace: string;
}

export function projectFacet(project: ProjectFilter | undefined): string[] {
  return facet("project", project && JSON.stringify([project.repository, project.dir, project.workspace]));
}

/** A term that no typed word can be, since it holds a space. */
export function facet(name: string, value: string | undefined): string[] {
  return value ? [`${name} ${value}`] : [];
}
