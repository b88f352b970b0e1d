import { randomUUID } from "node:crypto";
import type { ProjectName } from "../../core/projects/project.ts";
import { type CommandAnswer, type Report, reportKey } from "../../core/reports.ts";
import { type Subject, subjectKey } from "../../core/subject.ts";
import { repeat } from "../../system/waiting.ts";
import { StorePart } from "../context.ts";
import type { Guard, Write } from "../redis/database.ts";
import { keys, RETENTION_SECONDS } from "../redis/keys.ts";
import type { PendingWork } from "./queues.ts";

const LEASE_MS = 10_000;
const RENEW_MS = 2_000;

interface Stored {
  subject: Subject;
  report: Report;
  queuedAt: number;
}

export interface OutboxReport extends Stored {
  /**
   * Call before the forge is told, so that it never shows what a failover can take back.
   * False if the report has been replaced, or another server has taken the outbox over.
   */
  confirm(): Promise<boolean>;
  /** The same for all that has been read from the store so far. False only if the outbox has been taken over. */
  confirmReads(): Promise<boolean>;
  /** Records for good that a comment is about to be posted, so that whoever comes next looks for it first. */
  beforePosting(id: string): Promise<void>;
  /** Takes it out of the outbox, unless a newer report has replaced it. `writes` are made only if it is taken. */
  remove(writes?: Write[]): Promise<void>;
}

/** What the reporter must remember of a comment in order to edit it rather than post it again. */
export interface PostedComment {
  /** Null while it is unknown whether the forge took the comment. */
  forgeId: string | null;
  writtenAt: number;
  /** Kept for a finished plan comment until it is marked outdated. */
  plan?: {
    startedAt: number;
    head: string;
    whole: boolean;
    projects: ProjectName[];
    body: string;
    /** To render it again. Format 1 did not keep it. */
    answer?: CommandAnswer;
  };
  /** Kept for a change of state that was interrupted, whose worker may yet send a state. */
  interrupted?: CommandAnswer;
}

export function outboxOf(subject: Subject): PendingWork {
  return { queue: "reports", id: subjectKey(subject) };
}

/** Each subject's undelivered comments and statuses. Only the newest version of each is kept. */
export class Outboxes extends StorePart {
  put(subject: Subject, report: Report): Write[] {
    const key = keys.outbox(subjectKey(subject));
    const stored: Stored = { subject, report, queuedAt: Date.now() };
    return [
      ["HSET", key, reportKey(report), this.cipher.encrypt(key, stored)],
      this.queues.markPending(outboxOf(subject)),
    ];
  }

  /**
   * Hands the reports, oldest first, to one server at a time, and gives null to any other. The queue's own lock
   * would not do: a failover can lose it, and two servers would then post one comment, or statuses out of order.
   */
  async hold<T>(pull: string, deliver: (outbox: OutboxReport[]) => Promise<T>): Promise<T | null> {
    const { database } = this;
    const [key, owner] = [keys.reporting(pull), randomUUID()];
    const take: Write = ["SET", key, owner, "PX", LEASE_MS];
    const held: Guard = { read: ["GET", key], equals: owner };
    if (!(await database.transact([{ ...held, equals: null }], [take]))) return null;
    const renew = async (): Promise<void> => void (await database.transact([held], [take]));
    const stopRenewing = repeat(RENEW_MS, renew);
    const durably = (guards: Guard[], writes: Write[]): Promise<boolean> =>
      database.transact([held, ...guards], [take, ...writes], { durable: true });
    try {
      return await deliver(await this.#read(pull, durably));
    } finally {
      await stopRenewing();
      await database.transact([held], [["DEL", key]]);
    }
  }

  async #read(
    pull: string,
    durably: (guards: Guard[], writes: Write[]) => Promise<boolean>,
  ): Promise<OutboxReport[]> {
    const key = keys.outbox(pull);
    const fields = Object.entries(await this.database.redis.hgetallBuffer(key));
    const outgoing = fields.map(([field, encrypted]): OutboxReport => {
      const unchanged: Guard = { read: ["HGET", key, field], equals: encrypted };
      return {
        ...this.cipher.decrypt<Stored>(key, encrypted),
        confirm: () => durably([unchanged], []),
        confirmReads: () => durably([], []),
        beforePosting: async (id) => {
          if (!(await durably([], this.#commentWrites(pull, id, { forgeId: null, writtenAt: 0 }))))
            throw new Error("Another server has taken over this pull request's reports");
        },
        remove: async (writes = []) => {
          await this.database.transact([unchanged], [["HDEL", key, field], ...writes]);
        },
      };
    });
    return outgoing.sort((a, b) => a.queuedAt - b.queuedAt);
  }

  async finish(pull: string): Promise<void> {
    await this.queues.finish({ queue: "reports", id: pull }, keys.outbox(pull));
  }

  async comment(subject: Subject, id: string): Promise<PostedComment | undefined> {
    const key = keys.comments(subjectKey(subject));
    const encrypted = await this.database.redis.hgetBuffer(key, id);
    return encrypted ? this.cipher.decrypt<PostedComment>(key, encrypted) : undefined;
  }

  async comments(subject: Subject): Promise<Map<string, PostedComment>> {
    const key = keys.comments(subjectKey(subject));
    const fields = Object.entries(await this.database.redis.hgetallBuffer(key));
    return new Map(fields.map(([id, encrypted]) => [id, this.cipher.decrypt<PostedComment>(key, encrypted)]));
  }

  async remember(subject: Subject, id: string, comment: PostedComment): Promise<void> {
    await this.database.write(this.#commentWrites(subjectKey(subject), id, comment));
  }

  #commentWrites(pull: string, id: string, comment: PostedComment): Write[] {
    const key = keys.comments(pull);
    return [
      ["HSET", key, id, this.cipher.encrypt(key, comment)],
      ["EXPIRE", key, RETENTION_SECONDS],
    ];
  }
}
