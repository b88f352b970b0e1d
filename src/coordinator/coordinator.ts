import type { RulesLookup } from "../config/repos-file.ts";
import { grantAccess, NO_ACCESS } from "../core/access.ts";
import { withHint } from "../core/hints.ts";
import type { Job } from "../core/jobs.ts";
import { decide, locksInvolved, needsForge } from "../core/lifecycle/decide.ts";
import type { Policy } from "../core/lifecycle/events.ts";
import { newPullState } from "../core/lifecycle/state.ts";
import type { Run } from "../core/runs.ts";
import { type Forge, forgeOf } from "../forges/forge.ts";
import { inboxOf, type Received } from "../store/inboxes.ts";
import type { Consumer } from "../store/queues.ts";
import type { Store } from "../store/store.ts";
import type { Logger } from "../system/logger.ts";
import { askForge } from "./ask-forge.ts";

const PULLS_AT_ONCE = 16;

export interface Coordinator {
  store: Store;
  forges: readonly Forge[];
  policy: Policy;
  rulesFor: RulesLookup;
  jobSettings: Pick<Job, "checkoutStrategy" | "autoplanFileList" | "gitLogins">;
  log: Logger;
}

export function startCoordinator(coordinator: Coordinator): Consumer {
  return coordinator.store.queues.consume("events", PULLS_AT_ONCE, (pull) => emptyInbox(coordinator, pull));
}

async function emptyInbox(coordinator: Coordinator, pull: string): Promise<void> {
  const { inboxes, queues } = coordinator.store;
  const putOff = new Map<string, number>();
  for (let received = await inboxes.next(pull); received; received = await inboxes.next(pull)) {
    const retryInMs = putOff.get(received.id) ?? (await handle(coordinator, received));
    if (retryInMs === null) continue;
    // Commands and results keep their order. The rest only ask for a look at the forge, and must not hold up a cancel.
    const keepsPlace = received.event.type === "command" || received.event.type === "run-ended";
    if (keepsPlace || putOff.has(received.id)) return queues.retryIn(inboxOf(received.ref), retryInMs);
    putOff.set(received.id, retryInMs);
    await inboxes.moveToBack(received);
  }
}

/** Returns a delay if the event must wait. An event whose commit loses a race stays first in line. */
async function handle(coordinator: Coordinator, received: Received): Promise<number | null> {
  const { store, policy } = coordinator;
  const { id: eventId, ref, event, receivedAt } = received;
  const log = coordinator.log.child({ repo: ref.repo.id, pull: ref.number, event: event.type });
  const forge = forgeOf(coordinator.forges, ref.repo);
  const stored = (await store.pulls.loadState(ref)) ?? newPullState(ref);
  // Only a webhook knows the repository's present name; other events repeat an earlier one.
  const state = event.type === "changed" || event.type === "command" ? { ...stored, ref } : stored;

  const answer = needsForge(state, event)
    ? await askForge(forge, store, { ...received, ref: state.ref })
    : null;
  if (answer && "retryInMs" in answer) {
    log.warn(withHint(answer.reason), "The forge did not answer");
    return answer.retryInMs;
  }
  if (answer?.status === "unavailable")
    log.warn(withHint(answer.reason), "Going on without the forge's answer");

  const loaded = await store.pulls.loadLocks(locksInvolved(state, event));
  const decision = decide(state, loaded.locks, event, { eventId, receivedAt, forge: answer, policy });
  const jobFor = (run: Run): Job => toJob(coordinator, forge, run);
  const committed = await store.pulls.commit({ ...received, ref: state.ref }, loaded, decision, jobFor);
  log.debug({ committed, effects: decision.effects.length }, "Handled an event");
  return null;
}

function toJob({ jobSettings, rulesFor }: Coordinator, forge: Forge, run: Run): Job {
  const { access: accessRules, ...rules } = rulesFor(run.ref.repo.id);
  const access = run.kind === "discover" ? NO_ACCESS : grantAccess(accessRules, run.project, run.kind);
  return { ...jobSettings, run, rules, access, git: forge.gitSource(run.ref, run.pull) };
}
