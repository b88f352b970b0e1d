import type { Logger } from "pino";
import type { RulesLookup } from "../config/repos-yaml/parse.ts";
import type { Receiver } from "../config/settings/notifications.ts";
import type { Settings } from "../config/settings/settings.ts";
import { requiredWakeWord } from "../core/commands/comment.ts";
import { commentOn } from "../core/lifecycle/answers.ts";
import { StateView } from "../core/lifecycle/state-view.ts";
import type { CommitStatus, Report } from "../core/reports.ts";
import { type PullSubject, pullNumber, type Subject } from "../core/subject.ts";
import { withHint } from "../core/text/hints.ts";
import { errorMessage } from "../core/user-error.ts";
import { ForgeError } from "../forges/api.ts";
import { describeForgeError, type Forge, forgeOf, mergeQueueOf, UnknownForge } from "../forges/forge.ts";
import type { Notification } from "../store/mailbox/notifications.ts";
import type { OutboxReport } from "../store/mailbox/outboxes.ts";
import type { Store } from "../store/store.ts";
import { retryDelay, type Stop } from "../system/waiting.ts";
import { automerge } from "./automerge.ts";
import { runUrl } from "./comments/markdown.ts";
import {
  markDiscarded,
  markOutdated,
  markPositions,
  markRescued,
  type Thread,
  untilProgress,
  writeComment,
} from "./comments/thread.ts";
import { recordCheck } from "./drift.ts";
import { notificationsFor } from "./notifications/announcement.ts";
import { announceApply } from "./notifications/apply.ts";
import { mismatchNotifications } from "./notifications/mismatch.ts";

const SUBJECTS_AT_ONCE = 8;
const AGAIN_MS = 500;
/** Bounds how often a long outbox is read while the forge is slower than the results come in. */
const READS_PER_REPORT = 8;
const RETRY_OUTAGE_MS = 7 * 24 * 60 * 60 * 1000;
/** A proxy before a forge that is restarting may answer 403 or 404, so even a refusal is not final at once. */
const RETRY_REFUSAL_MS = 30 * 60 * 1000;

/**
 * Notifications go first, since they need no forge. A comment goes before the status that points to it, and
 * statuses go before a merge that may require them.
 */
const ORDER = [
  "drift",
  "notification",
  "mismatch",
  "reaction",
  "discard-approvals",
  "comment",
  "progress",
  "status",
  "discard-plans",
  "rescued-state",
  "lock-positions",
  "merge",
] as const;

export interface Reporter {
  store: Store;
  forges: readonly Forge[];
  serverUrl: string;
  settings: Settings;
  rulesFor: RulesLookup;
  receivers: readonly Receiver[];
  log: Logger;
}

export function startReporter(current: () => Reporter): Stop {
  const { queues, outboxes } = current().store;
  return queues.consume("reports", SUBJECTS_AT_ONCE, async (id) => {
    const delays = (await outboxes.hold(id, (outbox) => deliverAll(current, outbox))) ?? [AGAIN_MS];
    if (delays.length > 0) await queues.retryIn({ queue: "reports", id }, Math.min(...delays));
    else await outboxes.finish(id);
  });
}

/** Returns how long each report that is left has to wait. */
async function deliverAll(current: () => Reporter, outbox: OutboxReport[]): Promise<number[]> {
  const delays: number[] = [];
  const rank = ({ report }: OutboxReport): number => ORDER.indexOf(report.kind);
  const steps = outbox.toSorted((a, b) => rank(a) - rank(b)).map((outgoing) => ({ outgoing, send: deliver }));
  let hasSkipped = false;
  for (const [index, { outgoing, send }] of steps.entries()) {
    // What was skipped must go before these.
    if (hasSkipped && rank(outgoing) > ORDER.indexOf("status")) break;
    if (outgoing.report.kind !== "progress" && !(await outgoing.confirm())) {
      // It was replaced or the lease was lost, so the outbox must be read again. If that is long, more is sent first.
      if (steps.length <= (index + 1) * READS_PER_REPORT) return [0];
      delays.push(0);
      hasSkipped = true;
      continue;
    }
    const reporter = current();
    try {
      const delay = await send(reporter, outgoing);
      if (delay !== null) delays.push(delay);
      // Nobody waits for the earlier comments to be marked, so the statuses go first.
      else if (send === deliver && isPlan(outgoing.report)) steps.push({ outgoing, send: markEarlierPlans });
      else await outgoing.remove();
    } catch (error) {
      const forgeError = error instanceof ForgeError ? error : null;
      const isRefusal = forgeError ? !forgeError.isTransient : error instanceof UnknownForge;
      const age = Date.now() - outgoing.queuedAt;
      const { subject, report } = outgoing;
      const context = { repo: subject.repo.id, pull: pullNumber(subject), ...withHint(errorMessage(error)) };
      if (report.kind === "reaction" || age >= (isRefusal ? RETRY_REFUSAL_MS : RETRY_OUTAGE_MS)) {
        reporter.log.error(context, "Gave up on a report");
        await outgoing.remove();
        continue;
      }
      if (forgeError)
        reporter.log.warn(context, `${describeForgeError(forgeError)}; the report will be sent again`);
      else
        reporter.log.error({ ...context, err: error }, "Could not deliver a report; it will be tried again");
      delays.push(Math.max(retryDelay(age), forgeError?.retryAfterMs ?? 0));
      // Otherwise the fault may be this report's alone, which must not hold up the rest.
      if (forgeError?.isOutage) return delays.slice(-1);
    }
  }
  return delays;
}

function isPlan(report: Report): boolean {
  return report.kind === "comment" && report.answer.type === "plan" && report.answer.done;
}

function threadOf(reporter: Reporter, pull: PullSubject, { beforePosting }: OutboxReport): Thread {
  const { store, serverUrl, settings } = reporter;
  const forge = forgeOf(reporter.forges, pull.repo);
  const style = { ...settings, ...forge.markup, serverUrl, wakeWord: requiredWakeWord(settings) };
  return { store, forge, pull, beforePosting, style };
}

async function markEarlierPlans(reporter: Reporter, outgoing: OutboxReport): Promise<null> {
  if (outgoing.subject.kind === "pull") await markOutdated(threadOf(reporter, outgoing.subject, outgoing));
  return null;
}

/** Returns a delay if the report must wait. */
async function deliver(reporter: Reporter, outgoing: OutboxReport): Promise<number | null> {
  const { store, forges, receivers } = reporter;
  const { subject, report, remove } = outgoing;
  // One transaction, so that a crash neither loses the notifications nor writes them twice.
  const notify = (notifications: Notification[]): Promise<unknown> =>
    remove(notifications.flatMap((one) => store.notifications.put(one)));
  if (report.kind === "notification")
    await notify(notificationsFor(receivers, announceApply(forgeOf(forges, subject.repo), subject, report)));
  else if (report.kind === "mismatch") await notify(mismatchNotifications(receivers, subject, report));
  else if (report.kind === "drift") {
    if (subject.kind === "drift") await remove(await recordCheck(reporter, subject, report));
  } else if (report.kind === "status") await setStatus(reporter, subject, report.status);
  else if (subject.kind === "pull") return deliverToPull(reporter, subject, outgoing);
  return null;
}

async function deliverToPull(
  reporter: Reporter,
  pull: PullSubject,
  outgoing: OutboxReport,
): Promise<number | null> {
  const { report, queuedAt } = outgoing;
  const thread = threadOf(reporter, pull, outgoing);
  const { forge } = thread;
  if (report.kind === "progress") return showProgress(reporter, thread, outgoing, report);
  if (report.kind === "comment") await writeComment(thread, report.id, report.answer);
  if (report.kind === "merge") {
    const message = await automerge(forge, pull, report, Date.now() - queuedAt, reporter.settings);
    if (message) await writeComment(thread, report.id, { type: "notice", message });
  }
  if (report.kind === "discard-plans") await markDiscarded(thread, report.planIds, report.user);
  if (report.kind === "rescued-state") await markRescued(thread, report.project, report.rescued);
  if (report.kind === "lock-positions") await markPositions(thread, report.waits);
  if (report.kind === "reaction") await forge.react(pull, report.id, report.emoji);
  if (report.kind === "discard-approvals") await forge.merging.discardApprovals?.(pull);
  return null;
}

async function setStatus(
  reporter: Reporter,
  subject: Subject,
  { runId, name, ...rest }: CommitStatus,
): Promise<void> {
  const { allowCommands, vcsStatusName } = reporter.settings;
  // It would stay pending for ever, and hold up a forge that waits for every status.
  if (name === "apply" && !allowCommands.includes("apply")) return;
  const forge = forgeOf(reporter.forges, subject.repo);
  const status = { ...rest, name: `${vcsStatusName}/${name}`, url: runUrl(reporter, runId) };
  await (subject.kind === "pull"
    ? forge.setStatus(subject, status)
    : mergeQueueOf(forge).setStatus(subject.repo, status));
}

/** Returns a delay instead if it is too early. */
async function showProgress(
  { store, settings, rulesFor }: Reporter,
  thread: Thread,
  { confirmReads }: OutboxReport,
  { id, startedAt }: Report & { kind: "progress" },
): Promise<number | null> {
  const wait = await untilProgress(thread, id, startedAt);
  if (wait > 0) return wait;
  const { repo } = thread.pull;
  const [state, rescues] = await Promise.all([
    store.states.loadState(thread.pull),
    store.rescuedStates.load(repo),
  ]);
  const command = state?.commands.find((one) => one.id === id);
  // It has ended, and its answer, if it has one, has taken this report's place.
  if (!state || !command) return null;
  if (!(await confirmReads())) return 0;
  const { server, ...rules } = rulesFor(repo.id);
  const policyRules = { ...rules, enablePolicyChecks: settings.enablePolicyChecks };
  const facts = {
    rescuedStates: rescues.states,
    settings: { appliesOnMerge: server.appliesOnMerge, policyRules },
  };
  await writeComment(thread, id, commentOn(new StateView(state, facts), command));
  return null;
}
