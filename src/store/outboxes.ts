import type { ProjectName } from "../core/project.ts";
import { type PullRef, pullKey } from "../core/pull.ts";
import { type Report, reportKey } from "../core/reports.ts";
import type { Backend } from "./backend.ts";
import type { Write } from "./database.ts";
import { keys, RETENTION_SECONDS } from "./keys.ts";
import type { Item } from "./queues.ts";

interface Stored {
  ref: PullRef;
  report: Report;
  queuedAt: number;
}

export interface Outgoing extends Stored {
  /** Takes it out of the outbox, unless a newer report has replaced it. `writes` are made only if it is taken. */
  remove(writes?: Write[]): Promise<void>;
}

/** What the reporter must remember of a comment in order to edit it rather than post it again. */
export interface PostedComment {
  /** Null while it is unknown whether the forge took the comment. */
  forgeId: string | null;
  writtenAt: number;
  /** Kept for a finished plan comment until it is marked outdated. */
  plan?: { startedAt: number; head: string; whole: boolean; projects: ProjectName[]; body: string };
}

export function outboxOf(ref: PullRef): Item {
  return { queue: "reports", id: pullKey(ref) };
}

/** Each pull request's undelivered comments and statuses. Only the newest version of each is kept. */
export class Outboxes {
  readonly #backend: Backend;

  constructor(backend: Backend) {
    this.#backend = backend;
  }

  put(ref: PullRef, report: Report): Write[] {
    const key = keys.outbox(pullKey(ref));
    const stored: Stored = { ref, report, queuedAt: Date.now() };
    return [
      ["HSET", key, reportKey(report), this.#backend.vault.seal(key, stored)],
      this.#backend.queues.markPending(outboxOf(ref)),
    ];
  }

  /** Oldest first. */
  async read(pull: string): Promise<Outgoing[]> {
    const { database, vault } = this.#backend;
    const key = keys.outbox(pull);
    const fields = Object.entries(await database.redis.hgetallBuffer(key));
    const outgoing = fields.map(([field, sealed]) => ({
      ...vault.open<Stored>(key, sealed),
      remove: async (writes: Write[] = []): Promise<void> => {
        await database.transact(
          [{ read: ["HGET", key, field], equals: sealed }],
          [["HDEL", key, field], ...writes],
        );
      },
    }));
    return outgoing.sort((a, b) => a.queuedAt - b.queuedAt);
  }

  async finish(pull: string): Promise<void> {
    await this.#backend.queues.finish({ queue: "reports", id: pull }, keys.outbox(pull));
  }

  async comments(ref: PullRef): Promise<Map<string, PostedComment>> {
    const key = keys.comments(pullKey(ref));
    const fields = Object.entries(await this.#backend.database.redis.hgetallBuffer(key));
    return new Map(fields.map(([id, sealed]) => [id, this.#backend.vault.open<PostedComment>(key, sealed)]));
  }

  async remember(ref: PullRef, id: string, comment: PostedComment): Promise<void> {
    const key = keys.comments(pullKey(ref));
    await this.#backend.database.transact(
      [],
      [
        ["HSET", key, id, this.#backend.vault.seal(key, comment)],
        ["EXPIRE", key, RETENTION_SECONDS],
      ],
    );
  }
}
