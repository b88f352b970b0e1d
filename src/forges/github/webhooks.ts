import type { IncomingHttpHeaders } from "node:http";
import type { EmitterWebhookEvent } from "@octokit/webhooks";
import { z } from "zod";
import { commitHash, header, isSignedWith } from "../fields.ts";
import type { Delivery, Webhooks } from "../forge.ts";
import {
  actionSchema,
  parseEvent,
  repositorySchema,
  toRepo,
  unwrapForm,
  userSchema,
} from "../github-compatible.ts";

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

const GROUP_ACTIONS: string[] = [
  "checks_requested",
  "destroyed",
] satisfies EmitterWebhookEvent<"merge_group">["payload"]["action"][];

const branchSchema = z
  .string()
  .regex(/^refs\/heads\/./)
  .transform((ref) => ref.slice("refs/heads/".length));

const groupEventSchema = z.object({
  merge_group: z.object({ head_sha: commitHash, head_ref: branchSchema, base_ref: branchSchema }),
  repository: repositorySchema,
  sender: userSchema.optional(),
});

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

    parse: (headers, payload) =>
      header(headers, FORMAT.eventHeader) === "merge_group"
        ? parseGroupEvent(headers, payload)
        : parseEvent(FORMAT, headers, payload),
  };
}

function parseGroupEvent(headers: IncomingHttpHeaders, payload: unknown): Delivery | null {
  const { action } = actionSchema.parse(payload);
  if (!GROUP_ACTIONS.includes(action)) return null;
  const { merge_group, repository, sender } = groupEventSchema.parse(payload);
  const { head_sha: head, head_ref: headBranch, base_ref: baseBranch } = merge_group;
  return {
    type: "merge-group",
    group: { repo: toRepo(NAME, repository), head, headBranch, baseBranch },
    isDestroyed: action === "destroyed",
    user: sender?.login ?? "",
    deliveryId: header(headers, FORMAT.deliveryHeader),
  };
}
