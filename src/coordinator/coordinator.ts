import { changesState } from "../core/commands/action.ts";
import { decide } from "../core/lifecycle/decide.ts";
import { isFromWebhook, type SubjectEvent } from "../core/lifecycle/events.ts";
import { effectsOfSettingAside } from "../core/lifecycle/set-aside.ts";
import { newSubjectState } from "../core/lifecycle/state.ts";
import type { Repo } from "../core/pull.ts";
import { pullNumber } from "../core/subject.ts";
import { withHint } from "../core/text/hints.ts";
import { UserError } from "../core/user-error.ts";
import { describeForgeError } from "../forges/forge.ts";
import { allowStart, awaitingStart } from "../runs/start.ts";
import { NewerFormat } from "../store/encoding.ts";
import type { InboxEntry, InboxEvent } from "../store/mailbox/inboxes.ts";
import type { TransactionPart } from "../store/mailbox/queues.ts";
import type { Stop } from "../system/waiting.ts";
import { commitEffects } from "./commit.ts";
import type { CoordinatorContext } from "./context.ts";
import { gatherFacts } from "./facts.ts";
import { ForgeQueries, RetryLater } from "./forge-queries.ts";
import { makeJob } from "./jobs.ts";
import { loadRecords } from "./records.ts";

const SUBJECTS_AT_ONCE = 16;
/** The pauses between the tries of an event that fails. After the last it is set aside. */
const RETRY_MS = [500, 1_000, 2_000, 4_000];
/** These events only reread the pull request, so others may overtake them while the forge is down. */
const CAN_BE_OVERTAKEN: SubjectEvent["type"][] = ["changed", "lock-granted", "probe"];

interface Coordinator extends CoordinatorContext {
  /** Called with a repository under its present name. */
  onRepo(repo: Repo): Promise<void>;
}

/** Each event is handled from start to end with what `current` gives when its turn comes. */
export function startCoordinator(current: () => Coordinator): Stop {
  return current().store.queues.consume("events", SUBJECTS_AT_ONCE, (inbox) => emptyInbox(current, inbox));
}

async function emptyInbox(current: () => Coordinator, inbox: string): Promise<void> {
  const { store } = current();
  const postponed = new Map<string, number>();
  for (let entry = await store.inboxes.oldest(inbox); entry; entry = await store.inboxes.oldest(inbox)) {
    const coordinator = current();
    let received: InboxEvent | null = null;
    let waitMs: number | null = null;
    try {
      received = store.inboxes.read(entry);
      waitMs = postponed.get(received.id) ?? null;
      if (waitMs === null) await handle(coordinator, received);
    } catch (error) {
      if (error instanceof NewerFormat) throw error;
      if (received && error instanceof RetryLater)
        waitMs = await waitForForge(coordinator, received, error, postponed);
      else waitMs = await retryOrSetAside(coordinator, entry, received, error);
    }
    if (waitMs !== null) return store.queues.retryIn({ queue: "events", id: inbox }, waitMs);
  }
}

/** Gathers the facts, decides and commits. An event whose commit loses a race stays first, and is handled again. */
async function handle(coordinator: Coordinator, received: InboxEvent): Promise<void> {
  const { store } = coordinator;
  const { subject, event } = received;
  const log = coordinator.log.child(logFields(received));
  const changes: TransactionPart[] = [store.inboxes.remove(received)];
  const [starting, loaded] = await Promise.all([
    event.type === "start-requested" ? awaitingStart(store, event.runId) : null,
    store.states.load(subject),
  ]);
  if (event.type === "start-requested" && !starting) return void (await store.queues.commit(...changes));
  const stored = loaded.state ?? newSubjectState(subject);
  // Only an event from outside has the repository's present name. An internal one may predate a rename.
  const isFromOutside = isFromWebhook(event) || event.type === "api-run" || event.type === "drift-check";
  const state = isFromOutside ? { ...stored, subject } : stored;
  if (isFromOutside) await coordinator.onRepo(subject.repo);

  const queries = new ForgeQueries(coordinator, state, received);
  // The job is made first, since its token can be slow to get and the gates must be checked last.
  const job = starting && (await makeJob(coordinator, queries, starting.run));
  const facts = await gatherFacts(coordinator, queries, state, received, starting);
  if (facts.forge?.status === "unavailable")
    log.warn(withHint(facts.forge.reason), "Going on without the forge's answer");
  const [records, rescues] = await Promise.all([
    loadRecords(store, state, event, facts.forge),
    store.rescuedStates.load(subject.repo),
  ]);
  const decision = decide(state, records.locks, event, {
    ...facts,
    rescuedStates: rescues.states,
    deployments: records.deployments,
  });

  changes.push(loaded.save(decision.state), records.save(decision));
  if (starting && job && decision.effects.some(({ type }) => type === "allow-start")) {
    changes.push(await allowStart(store, starting, { ...job, requirementStatus: facts.requirementStatus }));
    const applyLock = coordinator.settings.disableGlobalApplyLock ? [] : [store.applyLock.isFree];
    if (changesState(starting.run.kind)) changes.push({ guards: [rescues.unchanged, ...applyLock] });
  }
  if (event.type === "run-ended" && event.start !== undefined)
    changes.push(await store.history.end(event.runId, event.result, event.start, received.receivedAt));
  const committed = await commitEffects(coordinator, state.subject, decision.effects, changes);
  log.debug({ committed, effects: decision.effects.length }, "Handled an event");
}

/** Moves ahead the events that can safely overtake one that waits for the forge. Returns a delay if none can. */
async function waitForForge(
  { store, log }: Coordinator,
  received: InboxEvent,
  { cause, retryInMs }: RetryLater,
  postponed: Map<string, number>,
): Promise<number | null> {
  log.warn({ ...logFields(received), ...withHint(cause.message) }, describeForgeError(cause));
  if (CAN_BE_OVERTAKEN.includes(received.event.type)) {
    postponed.set(received.id, retryInMs);
    await store.inboxes.moveToBack(received);
    return null;
  }
  if (received.event.type === "start-requested") return retryInMs;
  // A run that waits to start holds a worker's slot. One that changes no state can safely start early.
  let hasMoved = false;
  for (const later of await store.inboxes.readAll(received.inbox)) {
    const waiting = later.event.type === "start-requested" && (await awaitingStart(store, later.event.runId));
    if (!waiting || changesState(waiting.run.kind)) continue;
    await store.inboxes.moveToFront(later);
    hasMoved = true;
  }
  return hasMoved ? null : retryInMs;
}

/** Returns the delay before the next try, or null once the entry is set aside. `received` is null if it is unreadable. */
async function retryOrSetAside(
  coordinator: Coordinator,
  entry: InboxEntry,
  received: InboxEvent | null,
  error: unknown,
): Promise<number | null> {
  const { store, log } = coordinator;
  const fields = { err: error, inbox: entry.inbox, ...(received && logFields(received)) };
  const waitMs = RETRY_MS[(await store.inboxes.countFailure(entry)) - 1];
  if (waitMs !== undefined) {
    log.warn(fields, "Could not handle an event; it will be tried again");
    return waitMs;
  }
  const change = store.inboxes.setAside(entry, received);
  // Only a UserError's message is written for people outside the server.
  const cause =
    error instanceof UserError ? error.message : "an internal error, which is in the server's log";
  const report = ({ subject, event, id }: InboxEvent): Promise<boolean> =>
    commitEffects(coordinator, subject, effectsOfSettingAside(subject, event, id, cause), [change]);
  // What made the event fail may make its report fail too.
  const isReported = received !== null && (await report(received).catch(() => false));
  if (isReported || (await store.queues.commit(change)))
    log.error(fields, "Set an event aside, since it cannot be handled");
  return null;
}

function logFields({ subject, event }: InboxEvent): object {
  return { repo: subject.repo.id, pull: pullNumber(subject), event: event.type };
}
