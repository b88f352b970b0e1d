import { randomUUID } from "node:crypto";
import { LRUCache } from "lru-cache";
import type { SubjectState } from "../../core/lifecycle/state.ts";
import { type Subject, subjectKey } from "../../core/subject.ts";
import { StorePart } from "../context.ts";
import { Unreadable } from "../crypto/cipher.ts";
import type { TransactionPart } from "../mailbox/queues.ts";
import { exists, type Guard, type Write } from "../redis/database.ts";
import { replyCode } from "../redis/info.ts";
import { keys, RETENTION_SECONDS } from "../redis/keys.ts";
import { endsAt, type Position, readSince } from "./change-log.ts";
import { applyPatch, diff, type Patch } from "./patches.ts";

/** As they are stored. A state that is larger by itself is the only one kept. */
const CACHED_BYTES = 32 * 1024 * 1024;

export interface LoadedState {
  /** Shared with other readers, so it must not be changed. */
  state: SubjectState | null;
  /** Stores another in its place, provided that it is still as it was read. */
  save(state: SubjectState | null): TransactionPart;
}

/** The first of a state's list has the whole state. Each later one names the version that it changes. */
interface Entry {
  follows: string;
  version: string;
  patch: Patch;
}

interface Stored extends Position {
  state: SubjectState | null;
  /** Of the first entry, and of all. */
  wholeBytes: number;
  bytes: number;
}

const NOTHING: Stored = { state: null, length: 0, version: "", wholeBytes: 0, bytes: 0 };

/**
 * Subjects' states. An event appends what it has changed, and a server reads only what it has not seen.
 * Once the changes outweigh the state, it is written whole again.
 */
export class States extends StorePart {
  readonly #cache = new LRUCache<string, Stored>({
    maxSize: CACHED_BYTES,
    sizeCalculation: ({ bytes }) => Math.min(bytes, CACHED_BYTES),
  });

  async loadState(subject: Subject): Promise<SubjectState | null> {
    return (await this.load(subject)).state;
  }

  async load(subject: Subject): Promise<LoadedState> {
    const key = keys.state(subjectKey(subject));
    const loaded = (state: SubjectState | null, stored: Stored, unchanged: Guard): LoadedState => ({
      state,
      save: (next) => ({ ...this.#save(key, stored, next), guards: [unchanged] }),
    });
    try {
      const stored = await this.#read(key);
      return loaded(stored.state, stored, stored.state ? endsAt(key, stored) : exists(key, 0));
    } catch (error) {
      if (replyCode(error) !== "WRONGTYPE") throw error;
      // Earlier releases stored a state as one string.
      const whole = await this.database.redis.getBuffer(key);
      return loaded(whole && this.cipher.decrypt(key, whole), NOTHING, { read: ["GET", key], equals: whole });
    }
  }

  async #read(key: string): Promise<Stored> {
    const known = this.#cache.get(key);
    const news = known && (await readSince(this.database, key, known));
    const stored = news
      ? this.#replay(key, known, news.added)
      : this.#replay(key, NOTHING, await this.database.redis.lrangeBuffer(key, 0, -1));
    this.#remember(key, stored);
    return stored;
  }

  /** Every second element is a version. */
  #replay(key: string, from: Stored, elements: Buffer[]): Stored {
    let stored = from;
    for (const encrypted of elements.filter((_element, index) => index % 2 === 0)) {
      const { follows, version, patch } = this.cipher.decrypt<Entry>(key, encrypted);
      if (follows !== stored.version) throw new Unreadable(`${key} in Redis was altered`);
      stored = {
        state: applyPatch(stored.state, patch) as SubjectState,
        length: stored.length + 2,
        version,
        wholeBytes: stored.wholeBytes || encrypted.length,
        bytes: stored.bytes + encrypted.length,
      };
    }
    if (elements.length > 0 && String(elements.at(-1)) !== stored.version)
      throw new Unreadable(`${key} in Redis was altered`);
    return stored;
  }

  #save(key: string, stored: Stored, state: SubjectState | null): TransactionPart {
    if (!state) return { writes: [["DEL", key]], onCommit: [() => this.#remember(key, NOTHING)] };
    const isIdle = state.locks.length === 0 && state.commands.length + state.postHooks.length === 0;
    // Its close or merge must still be compared with what it applied, however late that comes.
    const isOpenAndApplied = state.applied !== undefined && state.revision !== null && !state.revision.merged;
    const expiry: Write = isIdle && !isOpenAndApplied ? ["EXPIRE", key, RETENTION_SECONDS] : ["PERSIST", key];
    const patch = diff(stored.state, state);
    if (!patch) return { writes: [expiry] };
    const version = randomUUID();
    const entryOf = (follows: string, patch: Patch): Buffer =>
      this.cipher.encrypt(key, { follows, version, patch } satisfies Entry);
    const change = entryOf(stored.version, patch);
    // An unlock or a close must free its room in Redis.
    const hasShrunk = state.projects.length * 2 < (stored.state?.projects.length ?? 0);
    const fits = !hasShrunk && stored.bytes + change.length <= 2 * stored.wholeBytes;
    const entry = fits ? change : entryOf("", { value: state });
    // The cache gets what was stored, so that this server goes on from the same state as any other would.
    const remember = (): void =>
      this.#remember(key, this.#replay(key, fits ? stored : NOTHING, [entry, Buffer.from(version)]));
    return {
      writes: [...(fits ? [] : [["DEL", key]]), ["RPUSH", key, entry, version], expiry],
      onCommit: [remember],
    };
  }

  #remember(key: string, stored: Stored): void {
    if (stored.state) this.#cache.set(key, stored);
    else this.#cache.delete(key);
  }
}
