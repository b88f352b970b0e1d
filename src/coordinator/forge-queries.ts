import { changesState } from "../core/commands/action.ts";
import type { ForgeAnswer, SubjectEvent } from "../core/lifecycle/events.ts";
import type { SubjectState } from "../core/lifecycle/state.ts";
import { memoize } from "../core/memoize.ts";
import type { Pull } from "../core/pull.ts";
import type { PullSubject, Subject } from "../core/subject.ts";
import { ForgeError } from "../forges/api.ts";
import { type Forge, forgeOf, UnknownForge } from "../forges/forge.ts";
import { START_RETRY_MS } from "../runs/start.ts";
import type { InboxEvent } from "../store/mailbox/inboxes.ts";
import { retryDelay } from "../system/waiting.ts";
import type { CoordinatorContext } from "./context.ts";

const MINUTE = 60_000;
/** Nobody expects a command to take effect hours later, so it is refused instead. */
const COMMAND_RETRY_MS = 5 * MINUTE;
/** For how long after its arrival an event waits for a forge that is down. */
const RETRY_MS: Partial<Record<SubjectEvent["type"], number>> = {
  changed: 24 * 60 * MINUTE,
  "start-requested": START_RETRY_MS,
};
/** A forge may deny for a moment that a new pull request exists. */
const NEW_PULL_RETRY_MS = 5_000;

/** The forge gave no usable answer, and the event is to be handled again later. */
export class RetryLater extends Error {
  override readonly cause: ForgeError;
  readonly retryInMs: number;

  constructor(cause: ForgeError, retryInMs: number) {
    super(cause.message);
    this.cause = cause;
    this.retryInMs = retryInMs;
  }
}

/** For `catch`: handles a ForgeError, and lets any other error through. */
export function onForgeError<T>(handle: (error: ForgeError) => T): (error: unknown) => T {
  return (error) => {
    if (error instanceof ForgeError) return handle(error);
    throw error;
  };
}

/** The questions that one event puts to the forge. Each is asked once. */
export class ForgeQueries {
  readonly subject: Subject;
  readonly #context: CoordinatorContext;
  readonly #knownHead: string | undefined;
  readonly #received: InboxEvent;
  readonly #answers = new Map<string, Promise<unknown>>();

  constructor(context: CoordinatorContext, { subject, revision }: SubjectState, received: InboxEvent) {
    this.subject = subject;
    this.#knownHead = revision?.head;
    this.#context = context;
    this.#received = received;
  }

  /** Throws `UnknownForge`. An event that asks nothing is handled without one. */
  get forge(): Forge {
    return forgeOf(this.#context.forges, this.subject.repo);
  }

  /** Rejects with RetryLater while it is worth trying again, and after that with the ForgeError. */
  ask<T>(question: string, call: (forge: Forge) => Promise<T>, retryRefusalMs = 0): Promise<T> {
    return memoize(this.#answers, question, () => this.#call(call, retryRefusalMs)) as Promise<T>;
  }

  async pull(): Promise<ForgeAnswer> {
    const { subject } = this;
    const { event } = this.#received;
    if (subject.kind !== "pull") return { status: "unavailable", reason: "it is no pull request" };
    const asksForChange =
      event.type === "api-run" || (event.type === "command" && changesState(event.request.kind));
    if (asksForChange && (await this.#age()) >= COMMAND_RETRY_MS)
      return { status: "unavailable", reason: "no answer came within 5 minutes of the command" };

    const read = async (forge: Forge): Promise<ForgeAnswer> => {
      const { pull, forgeTime } = await forge.getPull(subject);
      // The extra second is for a forge that rounds the time of a comment down.
      const clockOffset = forgeTime === null ? null : (await this.#context.store.now()) - forgeTime + 1000;
      // A forge may forget the last head of a merged pull request.
      const head = pull.head || (this.#knownHead ?? pull.merged?.commit ?? "");
      return { status: "found", pull: { ...pull, head }, forgeTime, clockOffset };
    };
    const isClose = event.type === "changed" && event.closed;
    try {
      return await this.ask("pull", read, isClose ? 0 : NEW_PULL_RETRY_MS);
    } catch (error) {
      // A close frees its locks even if its forge is no longer configured.
      if (error instanceof ForgeError || (isClose && error instanceof UnknownForge))
        return { status: "unavailable", reason: error.message };
      throw error;
    }
  }

  /** For a check that cannot do without it. Rejects with a ForgeError. */
  async foundPull(): Promise<{ subject: PullSubject; pull: Pull; forgeTime: number | null }> {
    const { subject } = this;
    if (subject.kind !== "pull") throw new ForgeError("it is no pull request");
    const answer = await this.pull();
    if (answer.status !== "found") throw new ForgeError(answer.reason);
    return { subject, ...answer };
  }

  async #call<T>(call: (forge: Forge) => Promise<T>, retryRefusalMs: number): Promise<T> {
    try {
      return await call(this.forge);
    } catch (error) {
      if (!(error instanceof ForgeError)) throw error;
      const age = await this.#age();
      const retryOutageMs = RETRY_MS[this.#received.event.type] ?? COMMAND_RETRY_MS;
      const left = (error.isTransient ? retryOutageMs : retryRefusalMs) - age;
      if (left <= 0) throw error;
      throw new RetryLater(error, Math.min(left, Math.max(retryDelay(age), error.retryAfterMs)));
    }
  }

  async #age(): Promise<number> {
    return (await this.#context.store.now()) - this.#received.receivedAt;
  }
}
