import { randomUUID } from "node:crypto";
import { LRUCache } from "lru-cache";
import { type Repo, repoKey } from "../../core/pull.ts";
import { type Subject, subjectKey } from "../../core/subject.ts";
import { StorePart } from "../context.ts";
import type { TransactionPart } from "../mailbox/queues.ts";
import type { Guard, Write } from "../redis/database.ts";
import { fieldContext, keys } from "../redis/keys.ts";
import { endsAt, type Position, readSince } from "./change-log.ts";

/** So few records are cheaper to read again than to keep track of. */
const FEW = 16;
const CACHED_RECORDS = 20_000;
/** After so many races lost in a row, a subject's records are guarded one by one, and others' changes no longer count. */
const MAX_TRIES = 3;
const MAX_LOG_LENGTH = 20_000;
const LOG_SECONDS = 60 * 60;

export interface LoadedRecords<Value> {
  /** By name. Null for one that does not exist. They are shared with later events, and must not be changed. */
  records: Record<string, Value | null>;
  /** Stores these, provided that none of those loaded has changed since. */
  save(changed: Record<string, Value | null>): TransactionPart;
}

/** The records that one subject has read, which are no older than `position` in their repository's log. */
interface Copy<Value> {
  position: Position;
  records: Record<string, Value | null>;
  byField: Map<string, { name: string; encrypted: Buffer | null }>;
  tries: number;
  /** A record may be newer than `position`, and a failover can take it back without a trace in the log. */
  connection: unknown;
}

/**
 * A hash of records that the subjects of a repository share, and that decisions read and change.
 * A transaction lists the fields that it changes in the repository's log. So a subject with many records reads
 * again only those, and one guard on the log stands for a guard on each.
 */
export abstract class GuardedHash<Value> extends StorePart {
  protected abstract readonly key: string;
  readonly #copies = new LRUCache<string, Copy<Value>>({
    maxSize: CACHED_RECORDS,
    sizeCalculation: ({ byField }) => Math.min(byField.size, CACHED_RECORDS),
  });

  /** The last list, by field. Few records change between two pages, and decrypting them all is slow. */
  #listed = new Map<string, { encrypted: Buffer; value: Value }>();

  protected abstract fieldOf(repo: Repo, name: string): string;

  /** Those of every repository. They are shared with later callers, and must not be changed. */
  async list(): Promise<Value[]> {
    const stored = Object.entries(await this.database.redis.hgetallBuffer(this.key));
    this.#listed = new Map(
      stored.map(([field, encrypted]) => {
        const known = this.#listed.get(field);
        if (known?.encrypted.equals(encrypted)) return [field, known];
        // A copy, since the bytes are a part of Redis's whole answer.
        return [field, { encrypted: Buffer.from(encrypted), value: this.decrypt(field, encrypted) }];
      }),
    );
    return [...this.#listed.values()].map(({ value }) => value);
  }

  async load(subject: Subject, names: string[]): Promise<LoadedRecords<Value>> {
    const { repo } = subject;
    const log = keys.changes(this.key, repoKey(repo));
    const isMany = names.length > FEW;
    const cached = isMany ? await this.#refresh(subject, log, names) : null;
    const copy = cached ?? (await this.#read(repo, log, names));
    if (isMany && copy.position.version !== "") this.#copies.set(subjectKey(subject), copy);
    const { position, records, byField } = copy;
    const guardOf = (field: string): Guard => ({
      read: ["HGET", this.key, field],
      equals: byField.get(field)?.encrypted ?? null,
    });
    const asRead = cached ? [endsAt(log, position)] : [...byField.keys()].map(guardOf);

    const save = (changed: Record<string, Value | null>): TransactionPart => {
      const news = Object.entries(changed)
        .filter(([name, value]) => JSON.stringify(value) !== JSON.stringify(records[name]))
        .map(([name, value]) => ({ field: this.fieldOf(repo, name), value }));
      const fields = news.map(({ field }) => field);
      const needsLog = news.length > 0 || (isMany && position.version === "");
      return {
        guards: [...asRead, ...(cached ? fields.map(guardOf) : [])],
        writes: [
          ...news.map(({ field, value }) => this.writeOf(field, value)),
          ...(needsLog ? logWrites(log, position, fields) : []),
        ],
        onCommit: [() => Object.assign(copy, { tries: 0 })],
      };
    };
    return { records, save };
  }

  protected writeOf(field: string, value: Value | null): Write {
    if (!value) return ["HDEL", this.key, field];
    return ["HSET", this.key, field, this.cipher.encrypt(fieldContext(this.key, field), value)];
  }

  protected decrypt(field: string, encrypted: Buffer): Value {
    return this.cipher.decrypt(fieldContext(this.key, field), encrypted);
  }

  async #read(repo: Repo, log: string, names: string[]): Promise<Copy<Value>> {
    const copy: Copy<Value> = {
      position: { length: 0, version: "" },
      records: {},
      byField: new Map(),
      tries: 1,
      connection: this.database.redis.stream,
    };
    if (names.length === 0) return copy;
    const { redis } = this.database;
    // Redis answers in order, so the position is no later than the records.
    const [length, version] = await Promise.all([
      redis.llen(log),
      redis.lindex(log, -1),
      this.#fill(copy, repo, names),
    ]);
    copy.position = { length, version: version ?? "" };
    return copy;
  }

  /** Brings the subject's copy up to date. Null if there is none that the log covers. */
  async #refresh(subject: Subject, log: string, names: string[]): Promise<Copy<Value> | null> {
    const copy = this.#copies.get(subjectKey(subject));
    // Nobody else finds it while it is half done.
    this.#copies.delete(subjectKey(subject));
    const news = copy && copy.tries++ < MAX_TRIES && (await readSince(this.database, log, copy.position));
    if (!news || copy.connection !== this.database.redis.stream) return null;
    const changed = news.added.flatMap((field) => copy.byField.get(String(field))?.name ?? []);
    const missing = names.filter((name) => copy.records[name] === undefined);
    await this.#fill(copy, subject.repo, [...changed, ...missing]);
    copy.position = news.position;
    return copy;
  }

  async #fill({ records, byField }: Copy<Value>, repo: Repo, names: string[]): Promise<void> {
    if (names.length === 0) return;
    const wanted = [...new Set(names)].map((name) => ({ name, field: this.fieldOf(repo, name) }));
    const values = await this.database.redis.hmgetBuffer(this.key, ...wanted.map(({ field }) => field));
    for (const [index, { name, field }] of wanted.entries()) {
      const value = values[index];
      // A copy, since the bytes are a part of Redis's whole answer.
      const encrypted = value ? Buffer.from(value) : null;
      records[name] = encrypted && this.decrypt(field, encrypted);
      byField.set(field, { name, encrypted });
    }
  }
}

/** A log that has grown long starts again, and whoever was following it reads all anew. */
function logWrites(log: string, { length }: Position, fields: string[]): Write[] {
  const entries: Write[] =
    length + fields.length > MAX_LOG_LENGTH ? [["DEL", log]] : fields.map((field) => ["RPUSH", log, field]);
  return [...entries, ["RPUSH", log, randomUUID()], ["EXPIRE", log, LOG_SECONDS]];
}
