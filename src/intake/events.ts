import type { Settings } from "../config/settings/settings.ts";
import { parseComment } from "../core/commands/comment.ts";
import type { WebhookEvent } from "../core/lifecycle/events.ts";
import { isAllowlisted } from "../core/requirements/allowlist.ts";
import type { Subject } from "../core/subject.ts";
import { say } from "../core/text/message.ts";
import type { WebhookOutcome } from "../core/webhooks.ts";
import type { Delivery, Forge } from "../forges/forge.ts";
import { ignored, type Receipt } from "./receipt.ts";

const MAX_COMMENT_LENGTH = 1024 * 1024;

interface Accepted {
  event: WebhookEvent;
  outcome: WebhookOutcome;
}

export function subjectOf(delivery: Delivery): Subject {
  return delivery.type === "merge-group"
    ? { kind: "merge-group", ...delivery.group }
    : { kind: "pull", ...delivery.ref };
}

/** The event to queue for a verified webhook, or why there is none. */
export function toEvent(
  { allowlist, settings }: { allowlist: readonly string[]; settings: Settings },
  forge: Forge,
  delivery: Delivery,
): Accepted | Receipt {
  const { user } = delivery;
  const { id } = subjectOf(delivery).repo;
  const allowed = isAllowlisted(allowlist, id);
  const unlisted = ignored("not-allowlisted", `${id} is not in --repo-allowlist`);
  const queued = (event: WebhookEvent): Accepted => ({ event, outcome: { result: "queued" } });
  // An end always counts, so that taking a repository off the list strands no lock or status.
  if (delivery.type === "changed")
    return allowed || delivery.closed ? queued({ type: "changed", user, closed: delivery.closed }) : unlisted;
  if (delivery.type === "merge-group") {
    const { isDestroyed } = delivery;
    return allowed || isDestroyed ? queued({ type: "merge-group", isDestroyed }) : unlisted;
  }

  const { text, commentId, writtenAt } = delivery;
  if (text.length > MAX_COMMENT_LENGTH)
    return ignored("not-a-command", "the comment is too long to be a command");
  const request = parseComment(text, settings, forge.botUser);
  if (!request) return ignored("not-a-command", "the comment is not a command");
  const command = { type: "command", user, commentId, writtenAt } as const;
  if (allowed) return queued({ ...command, request });
  if (settings.silenceAllowlistErrors) return unlisted;
  const reason = say`${id} is not in this server's ${"--repo-allowlist"}.`;
  return {
    event: { ...command, request: { kind: "refused", reason } },
    outcome: { result: unlisted.result, detail: unlisted.message },
  };
}
