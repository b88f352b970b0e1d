import type { Delivery, Webhooks } from "../forge.ts";
import { parseChange, toComment } from "../github-dialect.ts";
import { header, isSignedWith } from "../signature.ts";
import { actionSchema, commentEventSchema } from "./schemas.ts";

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
      return event === "pull_request"
        ? parseChange(NAME, PULL_ACTIONS, payload, header(headers, "x-gitea-delivery"))
        : null;
    },
  };
}

function parseComment(payload: unknown): Delivery | null {
  const { action, is_pull } = actionSchema.parse(payload);
  if (action !== "created" || !is_pull) return null;
  return toComment(NAME, commentEventSchema.parse(payload));
}
