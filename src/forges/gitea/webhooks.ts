import type { Repo } from "../../core/pull.ts";
import type { Delivery, Webhooks } from "../forge.ts";
import { header, isSignedWith } from "../signature.ts";
import { actionSchema, commentEventSchema, pullEventSchema, type Repository } from "./schemas.ts";

export const NAME = "gitea";

const PULL_ACTIONS = [
  "opened",
  "reopened",
  "synchronized",
  "edited",
  "label_updated",
  "label_cleared",
  "closed",
];

export function giteaWebhooks(secret: string | undefined): Webhooks {
  return {
    recognises: (headers) => "x-gitea-event" in headers,
    isAuthentic: (headers, body) => isSignedWith(secret, body, header(headers, "x-gitea-signature")),
    parse(headers, payload): Delivery | null {
      const event = header(headers, "x-gitea-event");
      if (event === "issue_comment") return parseComment(payload);
      return event === "pull_request" ? parseChange(payload, header(headers, "x-gitea-delivery")) : null;
    },
  };
}

function parseChange(payload: unknown, deliveryId: string | undefined): Delivery | null {
  const { action } = actionSchema.parse(payload);
  if (!PULL_ACTIONS.includes(action)) return null;
  const { number, repository, sender } = pullEventSchema.parse(payload);
  const ref = { repo: toRepo(repository), number };
  return { type: "changed", ref, user: sender.login, closed: action === "closed", deliveryId };
}

function parseComment(payload: unknown): Delivery | null {
  const { action, is_pull } = actionSchema.parse(payload);
  if (action !== "created" || !is_pull) return null;
  const { issue, comment, repository } = commentEventSchema.parse(payload);
  return {
    type: "comment",
    ref: { repo: toRepo(repository), number: issue.number },
    user: comment.user.login,
    commentId: String(comment.id),
    text: comment.body,
    writtenAt: comment.created_at,
  };
}

export function toRepo({ id, name, owner, clone_url }: Repository): Repo {
  // The id has the host that people see, which may not be the one that Landfall calls.
  const host = new URL(clone_url).hostname;
  return { forge: NAME, uid: String(id), id: `${host}/${owner.login}/${name}`, owner: owner.login, name };
}
