import { plainText } from "../text/message.ts";
import type { WebhookOutcome } from "../webhooks.ts";
import { isFromWebhook, type SubjectEvent, type WebhookEvent } from "./events.ts";
import { whyNoAutoplan } from "./pull-changes.ts";
import { type Command, isDone, type SubjectState } from "./state.ts";
import type { Transition } from "./transition.ts";

/** Commands that a webhook asks for itself. Others only follow from what it has changed. */
const ASKED_FOR: Command["trigger"][] = ["push", "comment", "merge", "merge-group"];

/** Says what has come of this event's webhook, and of each earlier one whose command has moved on. */
export function reportWebhookOutcomes(
  transition: Transition,
  before: SubjectState,
  event: SubjectEvent,
): void {
  const { state, effects } = transition;
  const earlier = new Map(before.commands.map((command) => [command.id, command]));
  if (isFromWebhook(event) && event.webhookId) {
    const { webhookId } = event;
    const started = state.commands.find(({ id, trigger }) => !earlier.has(id) && ASKED_FOR.includes(trigger));
    if (started) started.webhookId = webhookId;
    else effects.push({ type: "webhook-outcome", webhookId, outcome: withoutCommand(transition, event) });
  }
  for (const command of state.commands) {
    const { id, webhookId } = command;
    if (!webhookId) continue;
    const [outcome, old] = [outcomeOf(command), earlier.get(id)];
    if (outcome && outcome.result !== (old && outcomeOf(old))?.result)
      effects.push({ type: "webhook-outcome", webhookId, outcome });
  }
}

/** Null while it waits. */
function outcomeOf(command: Command): WebhookOutcome | null {
  const { discovery, tasks, error, selection, group, compared } = command;
  const runId = tasks.find((task) => task.runId && task.keptFrom === undefined)?.runId;
  if (runId) return { result: "run", runId };
  if (!isDone(command)) return null;
  if (discovery?.stop)
    return { result: "handled", detail: `It was stopped because ${plainText(discovery.stop.reason)}.` };
  if (compared) return { result: "handled", detail: "It is merged." };
  if (group?.verdict?.state === "success")
    return { result: "handled", detail: "Its merge group has passed." };
  // A reason may quote a file of the pull request.
  const choice = discovery?.runId ? { runId: discovery.runId } : {};
  if (group) return { result: "failed", detail: "The merge group's statuses have the reason.", ...choice };
  if (error !== null) return { result: "failed", detail: "The reason is on the pull request.", ...choice };
  if (tasks.length > 0) return { result: "handled", detail: "Nothing was run. The pull request says why." };
  return selection.by === "changes" && command.kind === "plan"
    ? { result: "no-project" }
    : { result: "handled", detail: "It found no project to work on." };
}

function withoutCommand(transition: Transition, event: WebhookEvent): WebhookOutcome {
  const { state, facts, effects } = transition;
  const { forge, mergeQueue, settings } = facts;
  const pull = forge?.status === "found" ? forge.pull : null;
  const target = state.subject.kind === "merge-group" ? state.subject.baseBranch : pull?.baseBranch;
  if (target !== undefined && !settings.servesBranch(target))
    return { result: "not-served", detail: "repos.yaml does not serve its target branch." };
  if (pull?.open && pull.fork && !settings.allowForkPrs)
    return { result: "not-served", detail: "It comes from a fork, and --allow-fork-prs is not set." };
  if (forge?.status === "unavailable" || mergeQueue?.status === "unavailable")
    return { result: "failed", detail: "The forge could not be asked. The server's log has the reason." };
  if (mergeQueue) return { result: "failed", detail: "The forge's merge queue does not list this group." };
  if (effects.some((effect) => effect.type === "report" && effect.report.kind === "comment"))
    return { result: "handled", detail: "The answer is on the pull request." };
  if (event.type === "merge-group")
    return { result: "handled", detail: "The group has left the queue, or is being checked already." };
  if (event.type !== "changed") return { result: "handled" };
  if (!pull?.open) return { result: "handled", detail: `It is ${pull?.merged ? "merged" : "closed"}.` };
  return { result: "not-planned", detail: whyNoAutoplan(transition, pull) ?? "" };
}
