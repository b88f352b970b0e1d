import { isCancel } from "../core/lifecycle/events.ts";
import { runsOfCommands } from "../core/lifecycle/state.ts";
import { requestCancel } from "../runs/dispatch.ts";
import { reconcileRun } from "../runs/reconcile.ts";
import { type InboxEvent, inboxOf } from "../store/mailbox/inboxes.ts";
import type { PendingWork } from "../store/mailbox/queues.ts";
import { type Stop, withDeadline } from "../system/waiting.ts";
import type { CoordinatorContext } from "./context.ts";
import { ForgeQueries, RetryLater } from "./forge-queries.ts";
import { Permissions } from "./permissions.ts";

const CANCELS_AT_ONCE = 16;
/** A slow check of one commenter must hold up no other `cancel`. */
const PERMISSION_TIMEOUT_MS = 2_000;
const AGAIN_MS = 5_000;

/**
 * Stops runs for a `cancel` comment that is held up in its inbox, behind an event that waits for the forge.
 * The comment keeps its place there, and is recorded and answered in order.
 */
export function startCancels(current: () => CoordinatorContext): Stop {
  const { queues, inboxes, database } = current().store;
  return queues.consume("cancels", CANCELS_AT_ONCE, async (inbox) => {
    const context = current();
    const item: PendingWork = { queue: "cancels", id: inbox };
    // Before the inbox is read, so that a `cancel` which arrives meanwhile is listed again.
    await database.write([queues.markDone(item)]);
    const checks = await Promise.allSettled(
      (await inboxes.readAll(inbox)).map((received) =>
        withDeadline(PERMISSION_TIMEOUT_MS, stopRunsFor(context, received)),
      ),
    );
    const errors = checks.flatMap((check): unknown[] => (check.status === "rejected" ? [check.reason] : []));
    if (errors.length === 0) return;
    context.log.debug({ err: errors[0], inbox }, "Could not check a cancel ahead of its inbox");
    const waitMs = Math.min(
      ...errors.map((error) => (error instanceof RetryLater ? error.retryInMs : AGAIN_MS)),
    );
    await database.write([queues.markPending(item, waitMs)]);
  });
}

async function stopRunsFor(context: CoordinatorContext, cancel: InboxEvent): Promise<void> {
  const { store } = context;
  const { subject, event, inbox, raw } = cancel;
  if (!isCancel(event) || event.isAllowed) return;
  const state = await store.states.loadState(subject);
  // If the comment has been handled meanwhile, the state may hold later runs, which are not its to stop.
  if (!state || !(await store.inboxes.readAll(inbox)).some((entry) => entry.raw.equals(raw))) return;
  const permissions = new Permissions(context, new ForgeQueries(context, { ...state, subject }, cancel));
  if (await permissions.whyEventForbidden(state, event)) return;
  const runIds = runsOfCommands(state);
  const stops = await requestCancel(store, runIds, event.user);
  await store.queues.commit({
    writes: [...store.inboxes.replace(cancel, { ...event, isAllowed: true }), ...stops],
    wakeUps: [inboxOf(subject)],
  });
  await Promise.all(runIds.map((runId) => reconcileRun(store, runId)));
}
