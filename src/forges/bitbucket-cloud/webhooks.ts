import type { Repo } from "../../core/pull.ts";
import type { Delivery, Webhooks } from "../forge.ts";
import { header, isSignedWith } from "../signature.ts";
import { splitFullName } from "./rest.ts";
import { commentEventSchema, type EventRepository, pullEventSchema } from "./schemas.ts";

export const NAME = "bitbucket-cloud";

const CLOSING = ["pullrequest:fulfilled", "pullrequest:rejected"];
const CHANGING = ["pullrequest:created", "pullrequest:updated", ...CLOSING];
const COMMENTING = "pullrequest:comment_created";

export function cloudWebhooks(secret: string | undefined): Webhooks {
  return {
    // Data Center shares X-Event-Key, but sends no X-Request-UUID.
    recognises: (headers) => "x-event-key" in headers && "x-request-uuid" in headers,
    isAuthentic: (headers, body) => isSignedWith(secret, body, header(headers, "x-hub-signature"), "sha256="),
    parse(headers, payload): Delivery | null {
      const event = header(headers, "x-event-key") ?? "";
      if (event !== COMMENTING && !CHANGING.includes(event)) return null;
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

export function toRepo({ uuid, full_name, links }: EventRepository): Repo {
  const id = `${new URL(links.html.href).hostname}/${full_name}`;
  return { forge: NAME, uid: uuid.replace(/[{}]/g, ""), id, ...splitFullName(full_name) };
}
