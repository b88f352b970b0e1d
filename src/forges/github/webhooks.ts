import type { EmitterWebhookEvent } from "@octokit/webhooks";
import { z } from "zod";
import { header, isSignedWith } from "../fields.ts";
import type { Webhooks } from "../forge.ts";
import { parseEvent, unwrapForm } from "../github-compatible.ts";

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

const FORMAT = {
  forge: NAME,
  eventHeader: "x-github-event",
  deliveryHeader: "x-github-delivery",
  pullActions: PULL_ACTIONS,
  isOnPull: z
    .object({ issue: z.object({ pull_request: z.object({}).nullish() }).optional() })
    .transform(({ issue }) => Boolean(issue?.pull_request)),
};

export function githubWebhooks(secret: string | undefined): Webhooks {
  return {
    eventHeader: FORMAT.eventHeader,
    // Gitea and Forgejo send GitHub's headers beside their own.
    recognises: (headers) => FORMAT.eventHeader in headers && !("x-gitea-event" in headers),

    isAuthentic: (headers, body) =>
      isSignedWith(secret, body, header(headers, "x-hub-signature-256"), "sha256="),

    unwrap: unwrapForm,

    parse: (headers, payload) => parseEvent(FORMAT, headers, payload),
  };
}
