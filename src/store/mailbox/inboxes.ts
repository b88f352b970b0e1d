import { randomUUID } from "node:crypto";
import { isCancel, type SubjectEvent } from "../../core/lifecycle/events.ts";
import { type Subject, subjectKey } from "../../core/subject.ts";
import { StorePart } from "../context.ts";
import { exists, hasRoom, type Write } from "../redis/database.ts";
import { keys, RETENTION_SECONDS } from "../redis/keys.ts";
import { combine, type PendingWork, type TransactionPart } from "./queues.ts";

/** An inbox that is not held up has handled a `cancel` by then. */
const CANCEL_MS = 300;
const FAILURES_KEPT_SECONDS = 60 * 60;
const MAX_SET_ASIDE = 1_000;

interface StoredEvent {
  id: string;
  subject: Subject;
  event: SubjectEvent;
}

/** An element of an inbox: the time of its arrival, a colon, and the encrypted event. */
export interface InboxEntry {
  /** Its subject's key. */
  inbox: string;
  raw: Buffer;
  receivedAt: number;
}

export type InboxEvent = InboxEntry & StoredEvent;

export function inboxOf(subject: Subject): PendingWork {
  return { queue: "events", id: subjectKey(subject) };
}

/** Each subject's events, in the order of their arrival. */
export class Inboxes extends StorePart {
  /** Stores an event from outside, durably, with any `extra` writes. Returns false if that delivery was stored before. */
  async deliver(
    subject: Subject,
    event: SubjectEvent,
    deliveryId: string,
    extra: Write[] = [],
  ): Promise<boolean> {
    const mark = keys.delivery(subjectKey(subject), deliveryId);
    const room = mayMakeRoom(event) ? [] : [hasRoom("new-work")];
    const write = (marks: number, more: Write[]): Promise<boolean> =>
      this.database.transact(
        [exists(mark, marks), ...room],
        [["SET", mark, 1, "EX", RETENTION_SECONDS], ...more],
        {
          durable: true,
        },
      );
    const cancel = isCancel(event)
      ? [this.queues.markPending({ queue: "cancels", id: subjectKey(subject) }, CANCEL_MS)]
      : [];
    if (await write(0, [...this.append(subject, event).writes, ...cancel, ...extra])) {
      void this.queues.enqueue(inboxOf(subject));
      return true;
    }
    // The first delivery may be on the master alone. Marking it again gives the replicas something to confirm.
    return (await write(1, [])) ? false : this.deliver(subject, event, deliveryId, extra);
  }

  append(subject: Subject, event: SubjectEvent): TransactionPart & { writes: Write[] } {
    const key = keys.inbox(subjectKey(subject));
    const stored: StoredEvent = { id: randomUUID(), subject, event };
    return {
      writes: [
        ["RPUSHTIMED", key, this.cipher.encrypt(key, stored)],
        this.queues.markPending(inboxOf(subject)),
      ],
      wakeUps: [inboxOf(subject)],
    };
  }

  /** The oldest entry, or null once the inbox is empty and off the pending list. */
  async oldest(inbox: string): Promise<InboxEntry | null> {
    const raw = await this.database.redis.lindexBuffer(keys.inbox(inbox), 0);
    if (raw) return toEntry(inbox, raw);
    return (await this.queues.finish({ queue: "events", id: inbox }, keys.inbox(inbox)))
      ? null
      : this.oldest(inbox);
  }

  /** Leaves out what cannot be read. The coordinator reports that when it gets there. */
  async readAll(inbox: string): Promise<InboxEvent[]> {
    return (await this.database.redis.lrangeBuffer(keys.inbox(inbox), 0, -1)).flatMap((raw) => {
      try {
        return this.read(toEntry(inbox, raw));
      } catch {
        return [];
      }
    });
  }

  /** Throws `Unreadable`. */
  read(entry: InboxEntry): InboxEvent {
    const { inbox, raw } = entry;
    return {
      ...entry,
      ...this.cipher.decrypt<StoredEvent>(keys.inbox(inbox), raw.subarray(raw.indexOf(":") + 1)),
    };
  }

  /** Its guard holds while this is the oldest entry. */
  remove({ inbox, raw }: InboxEntry): TransactionPart {
    const key = keys.inbox(inbox);
    return { guards: [{ read: ["LINDEX", key, 0], equals: raw }], writes: [["LPOP", key]] };
  }

  /** Puts another event in the place of one that is still in the inbox. */
  replace({ inbox, raw, receivedAt, id, subject }: InboxEvent, event: SubjectEvent): Write[] {
    const key = keys.inbox(inbox);
    const fresh = Buffer.concat([
      Buffer.from(`${receivedAt}:`),
      this.cipher.encrypt(key, { id, subject, event }),
    ]);
    return [
      ["LINSERT", key, "BEFORE", raw, fresh],
      ["LREM", key, 1, raw],
    ];
  }

  /** Lets the entries behind the oldest go first. It keeps its time of arrival. */
  async moveToBack(entry: InboxEntry): Promise<void> {
    await this.queues.commit(this.remove(entry), { writes: [["RPUSH", keys.inbox(entry.inbox), entry.raw]] });
  }

  /** Only for an event that can safely be handled twice, since another server may have taken it meanwhile. */
  async moveToFront({ inbox, raw }: InboxEntry): Promise<void> {
    const key = keys.inbox(inbox);
    await this.database.write([
      ["LREM", key, 1, raw],
      ["LPUSH", key, raw],
    ]);
  }

  /** How often the entry has now failed. A failure for want of Redis cannot be counted, so it never is. */
  async countFailure({ inbox, receivedAt }: InboxEntry): Promise<number> {
    const key = keys.failures(inbox, receivedAt);
    await this.database.write([
      ["INCR", key],
      ["EXPIRE", key, FAILURES_KEPT_SECONDS],
    ]);
    return Number(await this.database.redis.get(key));
  }

  /** Moves the oldest entry to a list that nothing handles. `received` is null if it cannot be read. */
  setAside(entry: InboxEntry, received: InboxEvent | null): TransactionPart {
    const { inbox, receivedAt, raw } = entry;
    const content = received
      ? { subject: received.subject, event: received.event }
      : { raw: raw.toString("base64") };
    const writes: Write[] = [
      ["DEL", keys.failures(inbox, receivedAt)],
      ["RPUSH", keys.setAside, this.cipher.encrypt(keys.setAside, { inbox, receivedAt, ...content })],
      ["LTRIM", keys.setAside, -MAX_SET_ASIDE, -1],
      ["EXPIRE", keys.setAside, RETENTION_SECONDS],
    ];
    return combine(this.remove(entry), { writes });
  }
}

function mayMakeRoom(event: SubjectEvent): boolean {
  if (event.type === "command") return event.request.kind === "cancel" || event.request.kind === "unlock";
  return event.type === "changed" ? event.closed : event.type === "cancel-run" || event.type === "release";
}

function toEntry(inbox: string, raw: Buffer): InboxEntry {
  return { inbox, raw, receivedAt: Number(raw.subarray(0, raw.indexOf(":")).toString()) || 0 };
}
