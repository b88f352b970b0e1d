import type { QueuedRun } from "../core/jobs.ts";
import type { Effect } from "../core/lifecycle/events.ts";
import type { Run, RunStop } from "../core/runs.ts";
import type { Subject } from "../core/subject.ts";
import { listOf, plainText } from "../core/text/message.ts";
import { dispatchRun, requestStop } from "../runs/dispatch.ts";
import { reconcileRun } from "../runs/reconcile.ts";
import { endRun } from "../runs/results.ts";
import { awaitingStart } from "../runs/start.ts";
import { outboxOf } from "../store/mailbox/outboxes.ts";
import type { TransactionPart } from "../store/mailbox/queues.ts";
import type { RunNotes } from "../store/records/history.ts";
import { whereOf } from "../store/records/journal.ts";
import { keys } from "../store/redis/keys.ts";
import type { CoordinatorContext } from "./context.ts";
import { rulesOfRun } from "./jobs.ts";

/** Makes `changes` and every effect in one transaction. Returns false, having changed nothing, if a guard fails. */
export async function commitEffects(
  { store, rulesFor }: CoordinatorContext,
  subject: Subject,
  effects: Effect[],
  changes: TransactionPart[],
): Promise<boolean> {
  const now = await store.now();
  const dispatched = effects.flatMap((effect) => (effect.type === "dispatch-run" ? [effect.run] : []));
  const reported = new Set(effects.map((effect) => effect.type === "report" && effect.report.kind));
  // While work goes on, its reports wait briefly, so that runs start first and several reports go out together.
  const canWait = !reported.has("comment") && (dispatched.length > 0 || reported.has("progress"));
  const withRules = (run: Run): QueuedRun => ({ run, rules: rulesOfRun(rulesFor, run) });
  const toChange = async (effect: Effect, order: number): Promise<TransactionPart> => {
    switch (effect.type) {
      case "dispatch-run":
        return dispatchRun(store, withRules(effect.run), now, effect.origin);
      case "unstarted-run": {
        const { intended, origin, result, stop } = effect;
        return {
          writes: store.history.addUnstarted(
            withRules(intended),
            now,
            origin,
            result,
            stop ? notesOf(stop) : {},
          ),
        };
      }
      case "deferred-run": {
        const upstreams = `${plainText(listOf(effect.on))} ${effect.on.length > 1 ? "are" : "is"}`;
        return store.history.defer(effect.runId, `It cannot be planned until ${upstreams} applied.`);
      }
      case "allow-start":
        // The start itself needs the job, so the caller puts it among `changes`.
        return { writes: store.history.note(effect.runId, { approvals: effect.approvals }) };
      case "deployment":
        // It needs the record as it was read, so the caller puts it among `changes`.
        return {};
      case "refuse-start": {
        const waiting = await awaitingStart(store, effect.runId);
        return waiting ? endRun(store, waiting, { outcome: "blocked", reasons: effect.reasons }) : {};
      }
      case "stop-run": {
        const run = dispatched.find(({ id }) => id === effect.runId);
        const stop = await requestStop(
          store,
          effect.runId,
          effect.mode,
          run && rulesOfRun(rulesFor, run).pool,
        );
        return {
          writes: stop.length > 0 ? [...stop, ...store.history.note(effect.runId, notesOf(effect))] : [],
        };
      }
      case "drop-plan":
        return { writes: [["UNLINK", keys.plan(effect.planId)], store.planChunks.checkSoon(effect.planId)] };
      case "findings":
        return { writes: store.findings.put(subject, effect.update) };
      case "head-inputs":
        return { writes: store.headInputs.put(subject, effect.revision, effect.inputs) };
      case "report": {
        const { report, to = subject } = effect;
        const writes = store.outboxes.put(to, report);
        return canWait
          ? { writes, onCommit: [() => store.queues.enqueueSoon(outboxOf(to))] }
          : { writes, wakeUps: [outboxOf(to)] };
      }
      case "webhook-outcome":
        return { writes: store.webhooks.putOutcome(effect.webhookId, effect.outcome) };
      case "audit": {
        const entry = {
          ...whereOf({ subject, url: effect.url }),
          branch: effect.branch,
          ...effect.entry,
          at: effect.entry.at ?? now,
        };
        return { writes: store.audit.record(entry, order) };
      }
      case "reply":
        return { writes: store.replies.put(effect.apiRunId, effect.reply) };
      case "send":
        return store.inboxes.append(effect.subject, effect.event);
    }
  };
  if (!(await store.queues.commit(...changes, ...(await Promise.all(effects.map(toChange)))))) return false;
  // A stopped run that has not started ends at once. If that fails, the sweep ends it.
  await Promise.allSettled(
    effects.map((effect) => effect.type === "stop-run" && reconcileRun(store, effect.runId)),
  );
  return true;
}

function notesOf({ reason, cancelledBy }: RunStop): RunNotes {
  return { stopReason: plainText(reason), cancelledBy };
}
