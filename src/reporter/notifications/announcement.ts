import { createHash } from "node:crypto";
import { type Destination, type Receiver, receives } from "../../config/settings/notifications.ts";
import type { Notification } from "../../store/mailbox/notifications.ts";

/** Something that happened, in the form that each kind of destination takes. */
export interface Announcement {
  event: Receiver["event"];
  /** The same whenever the same thing is announced. */
  id: string;
  /** What `workspace-regex` and `branch-regex` are tried on, for an event that has them. */
  target?: { workspace: string; branch: string };
  json: object;
  /** Plain text throughout. */
  summary: { isGood: boolean; words: string; subject: string; url: string; facts: Record<string, string> };
}

export function destinationId(destination: Destination): string {
  const address = destination.kind === "slack" ? destination.channel : destination.url;
  return createHash("sha256").update(`${destination.kind} ${address}`).digest("hex");
}

/** A destination that several entries name gets the same notification from each, and so gets it once. */
export function notificationsFor(receivers: readonly Receiver[], announcement: Announcement): Notification[] {
  return receivers
    .filter((receiver) => wants(receiver, announcement))
    .map(({ destination }) => notificationTo(destination, announcement));
}

export function wants(
  receiver: Receiver,
  { event, target }: Pick<Announcement, "event" | "target">,
): boolean {
  if (!receives(receiver, event)) return false;
  return !target || (receiver.wantsWorkspace(target.workspace) && receiver.wantsBranch(target.branch));
}

export function notificationTo(destination: Destination, { id, json, summary }: Announcement): Notification {
  return {
    to: destinationId(destination),
    id,
    body: destination.kind === "slack" ? slackMessage(destination.channel, summary) : json,
    queuedAt: Date.now(),
  };
}

function slackMessage(
  channel: string,
  { isGood, words, subject, url, facts }: Announcement["summary"],
): object {
  const label = escapeForSlack(subject);
  const linked = url ? `<${escapeForSlack(url).replaceAll("|", "%7C")}|${label}>` : label;
  const attachment = {
    color: isGood ? "good" : "danger",
    fallback: `${words} ${label}`,
    text: `${words} ${linked}`,
    fields: Object.entries(facts).map(([title, value]) => ({
      title,
      value: escapeForSlack(value),
      short: true,
    })),
  };
  return { channel, attachments: [attachment] };
}

/** A branch named `<!channel>` must not call everyone. */
function escapeForSlack(text: string): string {
  return text.replaceAll("&", "&amp;").replaceAll("<", "&lt;").replaceAll(">", "&gt;");
}
