import { type EmitterWebhookEvent, Webhooks as Verifier } from "@octokit/webhooks";
import type { Delivery, Webhooks } from "../forge.ts";
import { parseChange, toComment } from "../github-dialect.ts";
import { header } from "../signature.ts";
import { actionSchema, commentEventSchema } from "./schemas.ts";

export const NAME = "github";

const PULL_ACTIONS: string[] = [
  "opened",
  "reopened",
  "synchronize",
  "edited",
  "closed",
  "ready_for_review",
  "converted_to_draft",
  "labeled",
  "unlabeled",
] satisfies EmitterWebhookEvent<"pull_request">["payload"]["action"][];

export function githubWebhooks(secret: string | undefined): Webhooks {
  const verifier = secret === undefined ? null : new Verifier({ secret });
  return {
    // Gitea and Forgejo send GitHub's headers beside their own.
    recognises: (headers) => "x-github-event" in headers && !("x-gitea-event" in headers),

    async isAuthentic(headers, body) {
      if (!verifier) return true;
      const signature = header(headers, "x-hub-signature-256");
      // The verifier throws if either is empty.
      return signature && body.length > 0 ? verifier.verify(body.toString(), signature) : false;
    },

    unwrap(headers, body) {
      const isForm = /^application\/x-www-form-urlencoded/i.test(header(headers, "content-type") ?? "");
      return isForm ? (new URLSearchParams(body).get("payload") ?? "") : body;
    },

    parse(headers, payload): Delivery | null {
      const event = header(headers, "x-github-event");
      if (event === "issue_comment") return parseComment(payload);
      return event === "pull_request"
        ? parseChange(NAME, PULL_ACTIONS, payload, header(headers, "x-github-delivery"))
        : null;
    },
  };
}

function parseComment(payload: unknown): Delivery | null {
  const kind = actionSchema.parse(payload);
  // Plain issues send this event too.
  if (kind.action !== "created" || !kind.issue?.pull_request) return null;
  return toComment(NAME, commentEventSchema.parse(payload));
}
