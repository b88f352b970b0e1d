import { createHmac } from "node:crypto";
import type { IncomingHttpHeaders } from "node:http";
import { z } from "zod";
import type { Repo } from "../../core/pull.ts";
import { sameSecret } from "../../system/same-secret.ts";
import { header, repoFromLink, timestamp, webLink } from "../fields.ts";
import type { Delivery, Webhooks } from "../forge.ts";
import { userSchema } from "./client.ts";

export const NAME = "gitlab";
export const SIGNING_PREFIX = "whsec_";

const MAX_SIGNATURE_AGE_S = 5 * 60;
const CLOSING_ACTIONS = ["close", "merge"];
// Every update counts, because `changes` does not always list a new target branch.
const CHANGING_ACTIONS = ["open", "reopen", "update", ...CLOSING_ACTIONS];

const project = z.object({ id: z.int(), path_with_namespace: z.string(), git_http_url: webLink });

const actionSchema = z.object({
  object_attributes: z.object({
    action: z.string().optional(),
    noteable_type: z.string().optional(),
    system: z.boolean().nullish(),
  }),
});

const mergeRequestEventSchema = z.object({
  user: userSchema,
  project,
  object_attributes: z.object({ iid: z.int() }),
});

const noteEventSchema = z.object({
  user: userSchema,
  project,
  merge_request: z.object({ iid: z.int() }),
  object_attributes: z.object({ id: z.int(), note: z.string(), created_at: timestamp }),
});

export function gitlabWebhooks(secret: string | undefined): Webhooks {
  return {
    eventHeader: "x-gitlab-event",
    recognises: (headers) => "x-gitlab-event" in headers,
    isAuthentic(headers, body) {
      if (secret === undefined) return true;
      if (secret.startsWith(SIGNING_PREFIX)) return isSigned(secret, headers, body);
      return sameSecret(header(headers, "x-gitlab-token") ?? "", secret);
    },
    parse(headers, payload): Delivery | null {
      const event = header(headers, "x-gitlab-event");
      if (event === "Note Hook") return parseComment(payload);
      return event === "Merge Request Hook" ? parseChange(payload, header(headers, "idempotency-key")) : null;
    },
  };
}

/** The Standard Webhooks scheme. */
function isSigned(token: string, headers: IncomingHttpHeaders, body: Buffer): boolean {
  const id = header(headers, "webhook-id");
  const sentAt = header(headers, "webhook-timestamp");
  const isRecent = Math.abs(Date.now() / 1000 - Number(sentAt)) <= MAX_SIGNATURE_AGE_S;
  if (!id || !isRecent) return false;
  const key = Buffer.from(token.slice(SIGNING_PREFIX.length), "base64");
  const expected = `v1,${createHmac("sha256", key).update(`${id}.${sentAt}.`).update(body).digest("base64")}`;
  const signatures = (header(headers, "webhook-signature") ?? "").split(" ");
  return signatures.some((signature) => sameSecret(signature, expected));
}

function parseChange(payload: unknown, deliveryId: string | undefined): Delivery | null {
  const { action = "" } = actionSchema.parse(payload).object_attributes;
  if (!CHANGING_ACTIONS.includes(action)) return null;
  const { user, project, object_attributes } = mergeRequestEventSchema.parse(payload);
  const ref = { repo: toRepo(project), number: object_attributes.iid };
  return { type: "changed", ref, user: user.username, closed: CLOSING_ACTIONS.includes(action), deliveryId };
}

function parseComment(payload: unknown): Delivery | null {
  // A server that names no action sends no edits either.
  const { action = "create", noteable_type, system } = actionSchema.parse(payload).object_attributes;
  if (action !== "create" || noteable_type !== "MergeRequest" || system) return null;
  const { user, project, merge_request, object_attributes: note } = noteEventSchema.parse(payload);
  return {
    type: "comment",
    ref: { repo: toRepo(project), number: merge_request.iid },
    user: user.username,
    commentId: String(note.id),
    text: note.note,
    writtenAt: note.created_at,
  };
}

function toRepo({ id, git_http_url, path_with_namespace }: z.output<typeof project>): Repo {
  return repoFromLink(NAME, String(id), git_http_url, path_with_namespace);
}
