import type { Repo } from "../../core/pull.ts";
import type { Delivery, Webhooks } from "../forge.ts";
import { header, isSignedWith } from "../signature.ts";
import { commentEventSchema, pullEventSchema, type Repository } from "./schemas.ts";

export const NAME = "bitbucket-dc";

const CLOSING = ["pr:merged", "pr:declined", "pr:deleted"];
const CHANGING = ["pr:opened", "pr:from_ref_updated", "pr:modified", ...CLOSING];
const COMMENTING = "pr:comment:added";

export function bitbucketWebhooks(host: string, secret: string | undefined): Webhooks {
  return {
    // Bitbucket Cloud shares X-Event-Key, and alone sends X-Request-UUID.
    recognises: (headers) => "x-event-key" in headers && !("x-request-uuid" in headers),
    isAuthentic(headers, body): boolean {
      const signature = header(headers, "x-hub-signature");
      // The "Test connection" button may send no signature. Its event changes nothing.
      if (signature === undefined && header(headers, "x-event-key") === "diagnostics:ping") return true;
      return isSignedWith(secret, body, signature, "sha256=");
    },
    parse(headers, payload): Delivery | null {
      const event = header(headers, "x-event-key") ?? "";
      if (event !== COMMENTING && !CHANGING.includes(event)) return null;
      const { actor, pullRequest } = pullEventSchema.parse(payload);
      const common = {
        ref: { repo: toRepo(host, pullRequest.toRef.repository), number: pullRequest.id },
        user: actor.name,
      };
      if (event !== COMMENTING) {
        return {
          ...common,
          type: "changed",
          closed: CLOSING.includes(event),
          deliveryId: header(headers, "x-request-id"),
        };
      }
      const { id, text, createdDate } = commentEventSchema.parse(payload).comment;
      return { ...common, type: "comment", commentId: String(id), text, writtenAt: createdDate };
    },
  };
}

/** The id has the project's display name, as in Atlantis, while URLs take its key. */
export function toRepo(host: string, { id, slug, project }: Repository): Repo {
  return {
    forge: NAME,
    uid: String(id),
    id: `${host}/${project.name}/${slug}`,
    owner: project.key,
    name: slug,
  };
}
