import { type EmitterWebhookEvent, Webhooks as Verifier } from "@octokit/webhooks";
import type { Repo } from "../../core/pull.ts";
import type { Delivery, Webhooks } from "../forge.ts";
import { header } from "../signature.ts";
import { actionSchema, commentEventSchema, pullEventSchema, type Repository } from "./schemas.ts";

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
      return event === "pull_request" ? parseChange(payload, header(headers, "x-github-delivery")) : null;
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
  const kind = actionSchema.parse(payload);
  // Plain issues send this event too.
  if (kind.action !== "created" || !kind.issue?.pull_request) return null;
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
  const host = new URL(clone_url).hostname;
  return { forge: NAME, uid: String(id), id: `${host}/${owner.login}/${name}`, owner: owner.login, name };
}
