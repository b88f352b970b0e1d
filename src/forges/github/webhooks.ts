import querystring from "node:querystring";
import type { EmitterWebhookEvent } from "@octokit/webhooks";
import { z } from "zod";
import { header, isSignedWith } from "../fields.ts";
import type { Webhooks } from "../forge.ts";
import { parseEvent } from "../github-compatible.ts";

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
    // Gitea and Forgejo send GitHub's headers beside their own.
    recognises: (headers) => FORMAT.eventHeader in headers && !("x-gitea-event" in headers),

    isAuthentic: (headers, body) =>
      isSignedWith(secret, body, header(headers, "x-hub-signature-256"), "sha256="),

    unwrap(headers, body) {
      const isForm = /^application\/x-www-form-urlencoded/i.test(header(headers, "content-type") ?? "");
      return isForm ? payloadOf(body) : body;
    },

    parse: (headers, payload) => parseEvent(FORMAT, headers, payload),
  };
}

/** For a body of millions of fields or plus signs, URLSearchParams takes tens of times its size. */
function payloadOf(form: string): string {
  const [PLUS, SPACE] = [0x2b, 0x20];
  const bytes = Buffer.from(/(?:^|&)payload=([^&]*)/.exec(form)?.[1] ?? "");
  for (let at = 0; at < bytes.length; at++) if (bytes[at] === PLUS) bytes[at] = SPACE;
  return querystring.unescape(bytes.toString());
}
