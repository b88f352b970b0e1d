import { commandName } from "../commands/action.ts";
import type { AuditedAction } from "../reports.ts";
import { rulesOf, type Subject } from "../subject.ts";
import { say } from "../text/message.ts";
import { type Effect, isFromWebhook, type SubjectEvent } from "./events.ts";
import { groupStatuses, unchecked } from "./merge-groups.ts";

const RESULT_LOST = "Its result could not be handled, and was set aside.";

/** Reports an event that cannot be handled, and ends whatever waits for it. It needs no state, which may be the cause. */
export function effectsOfSettingAside(
  subject: Subject,
  event: SubjectEvent,
  id: string,
  cause: string,
): Effect[] {
  const name = event.type === "command" ? commandName(event.request.kind) : event.type;
  const message = say`The event ${name} could not be handled, and was set aside: ${cause}`;
  const entry: AuditedAction = {
    user: "user" in event ? event.user : "",
    action: "set_aside",
    commit: null,
    project: null,
    result: "failed",
    detail: `${name}: ${cause}`,
    runId: "runId" in event ? event.runId : null,
  };
  const effects: Effect[] = [{ type: "audit", url: "", entry }];
  if (rulesOf(subject).reportsTo.includes("pull-request"))
    effects.push({ type: "report", report: { kind: "comment", id, answer: { type: "notice", message } } });
  if (subject.kind === "merge-group" && event.type === "merge-group" && !event.isDestroyed)
    effects.push(...groupStatuses(subject, unchecked(cause), false));
  if (isFromWebhook(event) && event.webhookId) {
    const outcome = { result: "failed" as const, detail: `It was set aside: ${cause}` };
    effects.push({ type: "webhook-outcome", webhookId: event.webhookId, outcome });
  }

  const reply = { answers: [], refusal: message };
  if (event.type === "api-run") effects.push({ type: "reply", apiRunId: event.apiRun.id, reply });
  if (event.type === "drift-check") effects.push({ type: "reply", apiRunId: event.id, reply });
  if (event.type === "start-requested")
    effects.push({ type: "refuse-start", runId: event.runId, reasons: [message] });
  // A run without a result would keep its lock for ever. The plainer result is tried once.
  if (event.type === "run-ended" && !event.isSubstitute) {
    const result = { outcome: "failed" as const, reason: RESULT_LOST };
    effects.push({
      type: "send",
      subject,
      event: { type: "run-ended", runId: event.runId, result, isSubstitute: true },
    });
  }
  return effects;
}
