import { plainText } from "../text/message.ts";
import type { WebhookOutcome } from "../webhooks.ts";
import { isFromWebhook, type SubjectEvent, type WebhookEvent } from "./events.ts";
import { whyNoAutoplan } from "./pull-changes.ts";
import { type Command, isDiscovering, type SubjectState } from "./state.ts";
import type { Transition } from "./transition.ts";

/** Commands that a webhook asks for itself. Others only follow from what it has changed. */
const ASKED_FOR: Command["trigger"][] = ["push", "comment", "merge-group"];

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
    if (!old || JSON.stringify(outcome) !== JSON.stringify(outcomeOf(old)))
      effects.push({ type: "webhook-outcome", webhookId, outcome });
  }
}

function outcomeOf(command: Command): WebhookOutcome {
  const { discovery, tasks, error, selection, group } = command;
  const runId = tasks.find((task) => task.runId && task.keptFrom === undefined)?.runId;
  if (runId) return { result: "run", runId };
  if (isDiscovering(command)) return { result: "queued", detail: "Its projects are being chosen." };
  const choice = discovery?.runId ? { runId: discovery.runId } : {};
  if (discovery?.stop)
    return { result: "handled", detail: `It was stopped because ${plainText(discovery.stop.reason)}.` };
  if (group?.verdict) return { result: "handled", detail: group.verdict.description };
  // An error may quote a file of the pull request.
  if (error !== null) return { result: "failed", detail: "The reason is on the pull request.", ...choice };
  if (tasks.some(({ status }) => status !== "done"))
    return { result: "queued", detail: "It waits for an earlier command." };
  if (tasks.length > 0) return { result: "handled", detail: "Nothing was run. The pull request says why." };
  return selection.by === "changes" && command.kind === "plan"
    ? { result: "no-project" }
    : { result: "handled", detail: "It found no project to work on." };
}

function withoutCommand(transition: Transition, event: WebhookEvent): WebhookOutcome {
  const { state, facts, effects } = transition;
  const { forge, settings } = facts;
  const pull = forge?.status === "found" ? forge.pull : null;
  const target = state.subject.kind === "merge-group" ? state.subject.baseBranch : pull?.baseBranch;
  if (target !== undefined && !settings.servesBranch(target))
    return { result: "not-served", detail: "repos.yaml does not serve its target branch." };
  if (pull?.open && pull.fork && !settings.allowForkPrs)
    return { result: "not-served", detail: "It comes from a fork, and --allow-fork-prs is not set." };
  const unanswered = [forge, facts.mergeQueue].find((answer) => answer?.status === "unavailable");
  if (unanswered) return { result: "failed", detail: `The forge could not be asked: ${unanswered.reason}` };
  if (effects.some((effect) => effect.type === "report" && effect.report.kind === "comment"))
    return { result: "handled", detail: "The answer is on the pull request." };
  if (event.type === "merge-group")
    return { result: "handled", detail: "The group has left the queue, or is being checked already." };
  if (event.type !== "changed") return { result: "handled" };
  if (!pull?.open) return { result: "handled", detail: `It is ${pull?.merged ? "merged" : "closed"}.` };
  return { result: "not-planned", detail: whyNoAutoplan(transition, pull) ?? "" };
}
