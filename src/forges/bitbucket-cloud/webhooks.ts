import { z } from "zod";
import type { Repo } from "../../core/pull.ts";
import { webhookEdition } from "../bitbucket-common.ts";
import { header, isSignedWith, repoFromLink, timestamp } from "../fields.ts";
import type { Delivery, Webhooks } from "../forge.ts";
import { accountIdSchema, repositorySchema } from "./client.ts";

export const NAME = "bitbucket-cloud";

/** The events that Landfall needs, with their names on the settings page. */
export const EVENTS = {
  "pullrequest:created": "Created",
  "pullrequest:updated": "Updated",
  "pullrequest:fulfilled": "Merged",
  "pullrequest:rejected": "Declined",
  "pullrequest:comment_created": "Comment created",
};

const CLOSING = ["pullrequest:fulfilled", "pullrequest:rejected"];
const COMMENTING = "pullrequest:comment_created";

const pullEventSchema = z.object({
  actor: accountIdSchema,
  repository: repositorySchema,
  pullrequest: z.object({ id: z.int() }),
});

const commentEventSchema = z.object({
  comment: z.object({
    id: z.int(),
    content: z.object({ raw: z.string() }),
    user: accountIdSchema,
    created_on: timestamp,
  }),
});

export function cloudWebhooks(secret: string | undefined): Webhooks {
  return {
    eventHeader: "x-event-key",
    recognises: (headers) => webhookEdition(headers) === "cloud",
    isAuthentic: (headers, body) => isSignedWith(secret, body, header(headers, "x-hub-signature"), "sha256="),
    parse(headers, payload): Delivery | null {
      const event = header(headers, "x-event-key") ?? "";
      if (!Object.hasOwn(EVENTS, event)) return null;
      const { actor, repository, pullrequest } = pullEventSchema.parse(payload);
      const ref = { repo: toRepo(repository), number: pullrequest.id };
      if (event !== COMMENTING) {
        const deliveryId = header(headers, "x-request-uuid");
        return { type: "changed", ref, user: actor, closed: CLOSING.includes(event), deliveryId };
      }
      const { id, content, user, created_on } = commentEventSchema.parse(payload).comment;
      const text = asTyped(content.raw);
      return { type: "comment", ref, user, commentId: String(id), text, writtenAt: created_on };
    },
  };
}

/** The editor stores Markdown: it escapes punctuation outside code, and puts U+200C on empty lines. */
function asTyped(markdown: string): string {
  return markdown
    .replace(/^\u200c$/gm, "")
    .replace(/\\([\\`*_{}[\]()<>#+\-.!|~])|`[^`]+`/g, (code, escaped?: string) => escaped ?? code);
}

export function toRepo({ uuid, full_name, links }: z.output<typeof repositorySchema>): Repo {
  return repoFromLink(NAME, uuid.replace(/[{}]/g, ""), links.html.href, full_name);
}
