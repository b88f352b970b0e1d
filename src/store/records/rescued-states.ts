import { projectLabel } from "../../core/projects/project.ts";
import { type Repo, repoKey } from "../../core/pull.ts";
import { afterDismissal, type RescuedState } from "../../core/rescued-states.ts";
import { rulesOf } from "../../core/subject.ts";
import { say } from "../../core/text/message.ts";
import { StorePart } from "../context.ts";
import { Outboxes, outboxOf } from "../mailbox/outboxes.ts";
import { combine, type TransactionPart } from "../mailbox/queues.ts";
import type { Guard, Write } from "../redis/database.ts";
import { fieldContext, keys } from "../redis/keys.ts";
import { type AuditEntry, AuditTrail, type RescueAction } from "./audit-trail.ts";
import { whereOf } from "./journal.ts";

/** A repository's rescued states, oldest first. */
export interface LoadedRescues {
  states: RescuedState[];
  /** Holds while they are as they were read. */
  unchanged: Guard;
  replaceWith(states: RescuedState[]): TransactionPart;
}

/** A large file's parts. Each version of a file has its own `id`. */
export interface FileParts {
  id: string;
  count: number;
}

export class MissingPart extends Error {}

/** The states that runs could not save. Nothing here expires, or counts towards the logs' budget. */
export class RescuedStates extends StorePart {
  readonly #audit = new AuditTrail(this);
  readonly #outboxes = new Outboxes(this);

  async load(repo: Repo): Promise<LoadedRescues> {
    const [key, field] = [keys.rescuedStates, repoKey(repo)];
    const encrypted = await this.database.redis.hgetBuffer(key, field);
    const unchanged = { read: ["HGET", key, field], equals: encrypted };
    return {
      states: encrypted ? this.cipher.decrypt(fieldContext(key, field), encrypted) : [],
      unchanged,
      replaceWith: (states) => ({
        guards: [unchanged],
        writes: [["HSET", key, field, this.cipher.encrypt(fieldContext(key, field), states)]],
      }),
    };
  }

  async list(): Promise<RescuedState[]> {
    const stored = await this.database.redis.hgetallBuffer(keys.rescuedStates);
    return Object.entries(stored).flatMap(([field, encrypted]) =>
      this.cipher.decrypt<RescuedState[]>(fieldContext(keys.rescuedStates, field), encrypted),
    );
  }

  async find(runId: string): Promise<RescuedState | null> {
    return (await this.list()).find((state) => state.runId === runId) ?? null;
  }

  /** Replaces a file with this content, or with parts that `putPart` has stored. */
  async putFile(runId: string, path: string, content: Buffer | FileParts): Promise<TransactionPart> {
    const key = keys.rescuedFiles(runId);
    const [whole, inParts] = [this.keyedHash(path), this.#partsField(path)];
    const earlier = await this.#partsOf(runId, path);
    const parts = Buffer.isBuffer(content) ? null : content;
    return {
      // A dismissal may have deleted them.
      guards: (parts ? this.#fieldsOf(parts) : []).map((field) => ({
        read: ["HEXISTS", key, field],
        equals: 1,
      })),
      writes: [
        ...(earlier && earlier.id !== parts?.id ? [this.dropParts(runId, earlier)] : []),
        ["HDEL", key, whole, inParts],
        Buffer.isBuffer(content)
          ? this.#put(key, whole, content)
          : ["HSET", key, inParts, this.cipher.encrypt(fieldContext(key, inParts), content)],
      ],
    };
  }

  putPart(runId: string, parts: FileParts, index: number, content: Buffer): Write {
    return this.#put(keys.rescuedFiles(runId), this.#fieldsOf(parts)[index] ?? "", content);
  }

  dropParts(runId: string, parts: FileParts): Write {
    return ["HDEL", keys.rescuedFiles(runId), ...this.#fieldsOf(parts)];
  }

  /** Throws `MissingPart`. */
  async *readParts(runId: string, parts: FileParts): AsyncGenerator<Buffer> {
    for (const field of this.#fieldsOf(parts)) {
      const content = await this.#read(keys.rescuedFiles(runId), field);
      if (!content) throw new MissingPart("A part of the state is not in Redis");
      yield content;
    }
  }

  async readFile(runId: string, path: string): Promise<Buffer | null> {
    const parts = await this.#partsOf(runId, path);
    if (!parts) return this.#read(keys.rescuedFiles(runId), this.keyedHash(path));
    const pieces: Buffer[] = [];
    try {
      for await (const piece of this.readParts(runId, parts)) pieces.push(piece);
    } catch (error) {
      if (error instanceof MissingPart) return null;
      throw error;
    }
    return Buffer.concat(pieces);
  }

  /** The file's content, once the audit trail says who took it. Null if the store does not have it. */
  async download(state: RescuedState, path: string, user: string): Promise<Buffer | null> {
    const [content, at] = await Promise.all([this.readFile(state.runId, path), this.database.now()]);
    if (content) await this.database.write(this.audit(state, "download_state", { user, at, detail: path }));
    return content;
  }

  audit(
    state: RescuedState,
    action: RescueAction,
    entry: Pick<AuditEntry, "user" | "at" | "detail">,
  ): Write[] {
    const { project, runId } = state;
    return this.#audit.record({
      ...entry,
      ...whereOf(state),
      action,
      project,
      runId,
      commit: null,
      result: "done",
    });
  }

  /** Deletes its files, and lets new plans be applied. False if it is no longer as it was seen. */
  dismiss(seen: RescuedState, user: string): Promise<boolean> {
    return this.#change(seen, (states, state, at) => {
      const { runId, subject, project } = state;
      const message = say`**${user} dismissed the rescued state** of ${projectLabel(project)}, from ${{ run: runId }}. Its earlier plans cannot be applied. Check that the next one does not repeat that run's changes.`;
      const id = `${runId}-dismissed-${at}`;
      const notice = rulesOf(subject).reportsTo.includes("pull-request") && {
        writes: this.#outboxes.put(subject, { kind: "comment", id, answer: { type: "notice", message } }),
        wakeUps: [outboxOf(subject)],
      };
      const dismissal = this.dismissal(states, state, { user, at, detail: "" });
      return { ...dismissal, change: combine(dismissal.change, notice || {}) };
    });
  }

  /** The repository's states after a dismissal, and the writes that go with storing them. */
  dismissal(
    states: RescuedState[],
    state: RescuedState,
    entry: Pick<AuditEntry, "user" | "at" | "detail">,
  ): { states: RescuedState[]; change: TransactionPart } {
    return {
      states: afterDismissal(states, state, { at: entry.at, user: entry.user }),
      change: {
        writes: [["UNLINK", keys.rescuedFiles(state.runId)], ...this.audit(state, "dismiss_state", entry)],
      },
    };
  }

  /** Lets a project without a backend start again from any state. False if it is no longer as it was seen. */
  forget(seen: RescuedState, user: string): Promise<boolean> {
    return this.#change(seen, (states, state, at) => ({
      states: states.map((other) =>
        other === state ? { ...state, files: [], hasLocalState: false } : other,
      ),
      change: { writes: this.audit(state, "forget_state", { user, at, detail: "" }) },
    }));
  }

  async #partsOf(runId: string, path: string): Promise<FileParts | null> {
    const [key, field] = [keys.rescuedFiles(runId), this.#partsField(path)];
    const encrypted = await this.database.redis.hgetBuffer(key, field);
    return encrypted && this.cipher.decrypt<FileParts>(fieldContext(key, field), encrypted);
  }

  #partsField(path: string): string {
    return `${this.keyedHash(path)} parts`;
  }

  #fieldsOf({ id, count }: FileParts): string[] {
    return Array.from({ length: count }, (_, index) => `${id} ${index}`);
  }

  #put(key: string, field: string, content: Buffer): Write {
    return ["HSET", key, field, this.cipher.encryptBytes(fieldContext(key, field), content)];
  }

  async #read(key: string, field: string): Promise<Buffer | null> {
    const encrypted = await this.database.redis.hgetBuffer(key, field);
    return encrypted && this.cipher.decryptBytes(fieldContext(key, field), encrypted);
  }

  async #change(
    seen: RescuedState,
    make: (
      states: RescuedState[],
      state: RescuedState,
      at: number,
    ) => { states: RescuedState[]; change: TransactionPart },
  ): Promise<boolean> {
    for (;;) {
      const [loaded, at] = await Promise.all([this.load(seen.subject.repo), this.database.now()]);
      const state = loaded.states.find(({ runId }) => runId === seen.runId);
      if (state?.digest !== seen.digest || state.dismissed?.at !== seen.dismissed?.at) return false;
      const { states, change } = make(loaded.states, state, at);
      if (await this.queues.commit(loaded.replaceWith(states), change)) return true;
    }
  }
}
