import type { Effect } from "../core/lifecycle/events.ts";
import type { Subject } from "../core/subject.ts";
import { dispatchRun, requestStop } from "../runs/dispatch.ts";
import { reconcileRun } from "../runs/reconcile.ts";
import { endRun } from "../runs/results.ts";
import { awaitingStart } from "../runs/start.ts";
import { outboxOf } from "../store/mailbox/outboxes.ts";
import type { TransactionPart } from "../store/mailbox/queues.ts";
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
  const toChange = async (effect: Effect, order: number): Promise<TransactionPart> => {
    switch (effect.type) {
      case "dispatch-run":
        return dispatchRun(store, { run: effect.run, rules: rulesOfRun(rulesFor, effect.run) }, now);
      case "allow-start":
      case "deployment":
        // These need the job, or the record as it was read, so the caller puts them among `changes`.
        return {};
      case "refuse-start": {
        const waiting = await awaitingStart(store, effect.runId);
        return waiting ? endRun(store, waiting, { outcome: "blocked", reasons: effect.reasons }) : {};
      }
      case "stop-run": {
        const run = dispatched.find(({ id }) => id === effect.runId);
        return {
          writes: await requestStop(store, effect.runId, effect.mode, run && rulesOfRun(rulesFor, run).pool),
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
