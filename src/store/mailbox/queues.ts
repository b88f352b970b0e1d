import { setMaxListeners } from "node:events";
import { Queue, Worker } from "bullmq";
import type { Logger } from "pino";
import { repoKeyIn } from "../../core/subject.ts";
import { Slots } from "../../system/slots.ts";
import { type Stop, withDeadline } from "../../system/waiting.ts";
import { type Database, exists, type Guard, type Write } from "../redis/database.ts";
import { keys, PREFIX } from "../redis/keys.ts";
import { type RunEntry, type RunQueueName, RunQueues } from "./run-queues.ts";

type ServerQueueName = "events" | "cancels" | "reports" | "notifications" | "drift";
export type QueueName = ServerQueueName | RunQueueName;

/** A piece of pending work: a subject's inbox or outbox, a destination's notifications, or a run. */
export interface PendingWork {
  queue: QueueName;
  id: string;
}

/** Part of a transaction. */
export interface TransactionPart {
  guards?: Guard[];
  writes?: Write[];
  /** The work that the writes list as pending. */
  wakeUps?: PendingWork[];
  /** Called once the transaction has been made. */
  onCommit?: (() => void)[];
}

export function combine(...changes: TransactionPart[]): Required<TransactionPart> {
  return {
    guards: changes.flatMap(({ guards = [] }) => guards),
    writes: changes.flatMap(({ writes = [] }) => writes),
    wakeUps: changes.flatMap(({ wakeUps = [] }) => wakeUps),
    onCommit: changes.flatMap(({ onCommit = [] }) => onCommit),
  };
}

const RECHECK_MS = 10_000;
const SOON_MS = 200;
const SWEEP_BATCH = 500;
/** A server takes this many wake-ups of a queue ahead of their turns, so that it sees every repository's. */
const MAX_WAKE_UPS = 10_000;
/** A handler that takes longer is waiting for the forge, and leaves its slot to other repositories. */
const STALL_MS = 1_000;

/**
 * A BullMQ job here is only a wake-up. The work itself is written by a transaction, which also lists
 * it as pending; whatever stays listed is enqueued again. So a lost, repeated or stalled job does no harm.
 */
export class Queues {
  readonly runs: RunQueues;
  readonly #database: Database;
  readonly #log: Logger;
  readonly #queues = new Map<ServerQueueName, Queue>();
  readonly #soon = new Set<string>();

  constructor(database: Database, log: Logger) {
    this.runs = new RunQueues(database, log);
    this.#database = database;
    this.#log = log;
  }

  markPending(item: PendingWork, inMs: number = RECHECK_MS): Write {
    return ["ZADDLT", keys.pending, Date.now() + inMs, member(item)];
  }

  markDone(item: PendingWork): Write {
    return ["ZREM", keys.pending, member(item)];
  }

  reschedule(item: PendingWork, inMs: number): Write {
    return ["ZADD", keys.pending, "XX", Date.now() + inMs, member(item)];
  }

  async retryIn(item: PendingWork, ms: number): Promise<void> {
    await this.#database.write([this.reschedule(item, ms)]);
  }

  /** Takes the item off the list, unless more work for it has come in. */
  finish(item: PendingWork, workKey: string): Promise<boolean> {
    return this.#database.transact([exists(workKey, 0)], [this.markDone(item)]);
  }

  /**
   * Makes a transaction and enqueues its wake-ups. They follow it on its connection without waiting for its
   * answer, since a wake-up for work that was not written after all does no harm.
   */
  async commit(...changes: TransactionPart[]): Promise<boolean> {
    const { guards, writes, wakeUps, onCommit } = combine(...changes);
    const written = this.#database.transact(guards, writes);
    const distinct = new Map(wakeUps.map((item) => [member(item), item]));
    const [isWritten] = await Promise.all([
      written,
      ...[...distinct.values()].map((item) => this.enqueue(item)),
    ]);
    if (isWritten) for (const call of onCommit) call();
    return isWritten;
  }

  /** For work that should not hold up what has just been enqueued. Further calls until then add nothing. */
  enqueueSoon(item: PendingWork): void {
    const key = member(item);
    if (this.#soon.has(key)) return;
    this.#soon.add(key);
    const enqueue = (): void => void (this.#soon.delete(key) && this.enqueue(item));
    setTimeout(enqueue, SOON_MS).unref();
  }

  /** Never fails: the sweep enqueues it again. Only one handler has an item at a time, unless its job stalls. */
  async enqueue(item: PendingWork | RunEntry): Promise<void> {
    const { queue, id } = item;
    const options = {
      deduplication: { id, keepLastIfActive: true },
      removeOnComplete: true,
      removeOnFail: true,
    };
    const added =
      "priority" in item
        ? this.runs.add(item)
        : this.open(queue as ServerQueueName).add("wake-up", id, options);
    await added.catch((error: unknown) => this.#log.debug({ err: error }, "Could not enqueue a wake-up"));
  }

  /** The items whose time has come. They come up again later unless they are finished. */
  async takeDue(): Promise<PendingWork[]> {
    const due = await this.#database.redis.zrangebyscore(
      keys.pending,
      "-inf",
      Date.now(),
      "LIMIT",
      0,
      SWEEP_BATCH,
    );
    const items = due.map(parseMember);
    if (items.length > 0) await this.#database.write(items.map((item) => this.reschedule(item, RECHECK_MS)));
    return items;
  }

  /** How many items are pending, in all queues. */
  backlog(): Promise<number> {
    return this.#database.redis.zcard(keys.pending);
  }

  async hasPending(queues: QueueName[]): Promise<boolean> {
    const counts = await this.countPending();
    return queues.some((queue) => queue in counts);
  }

  async countPending(): Promise<Partial<Record<QueueName, number>>> {
    const counts: Partial<Record<QueueName, number>> = {};
    for (const text of await this.#database.redis.zrangebyscore(keys.pending, "-inf", "+inf")) {
      const { queue } = parseMember(text);
      counts[queue] = (counts[queue] ?? 0) + 1;
    }
    return counts;
  }

  /** Repositories share the slots, so one whose calls to the forge hang holds up only its own work. */
  consume(queue: ServerQueueName, concurrency: number, handle: (id: string) => Promise<void>): Stop {
    const slots = new Slots(concurrency, STALL_MS);
    const stopping = new AbortController();
    setMaxListeners(0, stopping.signal);
    const stop = this.consumeJobs(queue, MAX_WAKE_UPS, async (id) => {
      const group = queue === "notifications" ? id : repoKeyIn(id);
      const slot = await slots.acquire(group, stopping.signal).catch(() => null);
      // This server is stopping, so another gets the wake-up.
      if (!slot) return this.enqueue({ queue, id });
      slot.pause();
      await handle(id).catch((error: unknown) =>
        this.#log.error({ err: error, queue, id }, "Work failed; it will be tried again"),
      );
      slot.release();
    });
    return () => {
      stopping.abort();
      return stop();
    };
  }

  /** A job whose handler rejects has failed, and is tried again only if its options say so. */
  consumeJobs(
    queue: ServerQueueName,
    concurrency: number,
    handle: (data: string, jobId: string) => Promise<void>,
  ): Stop {
    const connection = this.#database.connect({ maxRetriesPerRequest: null });
    const inProgress = new Set<Promise<void>>();
    let stopped = false;
    const process = async ({ data, id = "" }: { data: string; id?: string }): Promise<void> => {
      if (stopped) return;
      const work = handle(data, id);
      inProgress.add(work);
      await work.finally(() => inProgress.delete(work));
    };
    const worker = new Worker<string>(queue, process, {
      connection,
      concurrency,
      prefix: PREFIX,
      lockDuration: 10_000,
      stalledInterval: 2_000,
      maxStalledCount: 1_000,
      runRetryDelay: 500,
      // Start-up has checked the version. BullMQ would print a warning about Redis 6.0, outside the log.
      skipVersionCheck: true,
    });
    this.#logErrorsAtDebug(connection, worker);
    return async () => {
      stopped = true;
      const closing = worker.close();
      await Promise.allSettled(inProgress);
      // BullMQ would wait for an absent Redis for ever.
      await withDeadline(2_000, closing).catch(() =>
        this.#log.debug({ queue }, "Left a queue without closing it"),
      );
      connection.disconnect();
    };
  }

  open(name: ServerQueueName): Queue {
    const known = this.#queues.get(name);
    if (known) return known;
    const queue = new Queue(name, {
      connection: this.#database.redis,
      prefix: PREFIX,
      skipWaitingForReady: true,
      skipVersionCheck: true,
      streams: { events: { maxLen: 100 } },
    });
    this.#logErrorsAtDebug(queue);
    this.#queues.set(name, queue);
    return queue;
  }

  /** The main connection already reports an outage, once. */
  #logErrorsAtDebug(...emitters: { on(event: "error", listener: (error: Error) => void): unknown }[]): void {
    for (const emitter of emitters)
      emitter.on("error", (error) => this.#log.debug({ err: error }, "Queue error"));
  }
}

function member({ queue, id }: PendingWork): string {
  return `${queue} ${id}`;
}

function parseMember(text: string): PendingWork {
  const space = text.indexOf(" ");
  return { queue: text.slice(0, space) as QueueName, id: text.slice(space + 1) };
}
