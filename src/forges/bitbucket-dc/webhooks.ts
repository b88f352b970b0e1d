import { z } from "zod";
import type { Repo } from "../../core/pull.ts";
import { webhookEdition } from "../bitbucket-common.ts";
import { header, isSignedWith } from "../fields.ts";
import type { Delivery, Webhooks } from "../forge.ts";
import { commentSchema, type Repository, repositorySchema, userSchema } from "./client.ts";

export const NAME = "bitbucket-dc";

/** The events that Landfall needs, with their names on the settings page. */
export const EVENTS = {
  "pr:opened": "Opened",
  "pr:from_ref_updated": "Source branch updated",
  "pr:modified": "Modified",
  "pr:merged": "Merged",
  "pr:declined": "Declined",
  "pr:deleted": "Deleted",
  "pr:comment:added": "Comment added",
};

const CLOSING = ["pr:merged", "pr:declined", "pr:deleted"];
const COMMENTING = "pr:comment:added";

const pullEventSchema = z.object({
  actor: userSchema,
  pullRequest: z.object({ id: z.int(), toRef: z.object({ repository: repositorySchema }) }),
});

const commentEventSchema = z.object({ comment: commentSchema });

export function bitbucketWebhooks(host: string, secret: string | undefined): Webhooks {
  return {
    eventHeader: "x-event-key",
    recognises: (headers) => webhookEdition(headers) === "data-center",
    isAuthentic(headers, body): boolean {
      // The "Test connection" button may send no signature. Its event changes nothing.
      const isPing = header(headers, "x-event-key") === "diagnostics:ping";
      const signature = header(headers, "x-hub-signature");
      return (isPing && signature === undefined) || isSignedWith(secret, body, signature, "sha256=");
    },
    parse(headers, payload): Delivery | null {
      const event = header(headers, "x-event-key") ?? "";
      if (!Object.hasOwn(EVENTS, event)) return null;
      const { actor, pullRequest } = pullEventSchema.parse(payload);
      const ref = { repo: toRepo(host, pullRequest.toRef.repository), number: pullRequest.id };
      const user = actor.name;
      if (event !== COMMENTING) {
        const deliveryId = header(headers, "x-request-id");
        return { type: "changed", ref, user, closed: CLOSING.includes(event), deliveryId };
      }
      const { id, text, createdDate } = commentEventSchema.parse(payload).comment;
      return { type: "comment", ref, user, commentId: String(id), text, writtenAt: createdDate };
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
