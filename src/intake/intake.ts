import { randomUUID } from "node:crypto";
import type { IncomingHttpHeaders } from "node:http";
import express, { type Router } from "express";
import type { Logger } from "pino";
import { z } from "zod";
import type { Settings } from "../config/settings/settings.ts";
import { parseComment } from "../core/commands/comment.ts";
import type { SubjectEvent } from "../core/lifecycle/events.ts";
import { isAllowlisted } from "../core/requirements/allowlist.ts";
import { boundedJson, JsonTooComplex } from "../core/text/json.ts";
import { say } from "../core/text/message.ts";
import type { Delivery, Forge } from "../forges/forge.ts";
import type { Store } from "../store/store.ts";
import { withDeadline } from "../system/waiting.ts";
import { Bodies, type Receipt } from "./bodies.ts";

/** Gitea gives up on a webhook after five seconds. */
const STORE_MS = 3_000;
const MAX_ISSUES = 20;
const MAX_COMMENT_LENGTH = 1024 * 1024;

export interface Intake {
  forges: readonly Forge[];
  store: Store;
  allowlist: readonly string[];
  settings: Settings;
  log: Logger;
}

/** Takes one webhook. What is ignored gets a 200 too, because forges stop sending to a hook that fails. */
async function receive(intake: Intake, headers: IncomingHttpHeaders, body: Buffer): Promise<Receipt> {
  const forge = intake.forges.find(({ webhooks }) => webhooks.recognises(headers));
  if (!forge)
    return { status: 400, message: "This is not a webhook from a forge that this server is configured for." };
  if (!(await forge.webhooks.isAuthentic(headers, body))) {
    return { status: 401, message: "The signature does not match the webhook secret." };
  }
  const delivery = parse(forge, headers, body);
  if ("status" in delivery) return delivery;
  if (delivery.type === "merge-group") return ignored("Landfall has no use for this event");
  const event = toEvent(intake, forge, delivery);
  if ("status" in event) return event;

  // A comment is known by its own id, since a redelivery may come under a new delivery id.
  const id =
    delivery.type === "comment" ? `comment-${delivery.commentId}` : (delivery.deliveryId ?? randomUUID());
  try {
    const isNew = await withDeadline(
      STORE_MS,
      intake.store.inboxes.deliver({ kind: "pull", ...delivery.ref }, event, id),
    );
    return isNew ? { status: 200, message: "Queued." } : ignored("this was delivered before");
  } catch (error) {
    intake.log.error({ err: error, repo: delivery.ref.repo.id }, "Could not store a webhook");
    return { status: 503, message: "The event could not be stored. Deliver it again." };
  }
}

function parse(forge: Forge, headers: IncomingHttpHeaders, body: Buffer): Delivery | Receipt {
  const text = new TextDecoder().decode(body);
  try {
    const payload: unknown = JSON.parse(
      boundedJson("The body", forge.webhooks.unwrap?.(headers, text) ?? text),
    );
    return forge.webhooks.parse(headers, payload) ?? ignored("Landfall has no use for this event");
  } catch (error) {
    if (error instanceof JsonTooComplex) return { status: 413, message: error.message };
    if (error instanceof SyntaxError) return { status: 400, message: "The body is not valid JSON." };
    if (error instanceof z.ZodError)
      return {
        status: 400,
        message: `Unexpected payload:\n${z.prettifyError({ issues: error.issues.slice(0, MAX_ISSUES) })}`,
      };
    throw error;
  }
}

function toEvent(
  intake: Intake,
  forge: Forge,
  delivery: Exclude<Delivery, { type: "merge-group" }>,
): SubjectEvent | Receipt {
  const { user, ref } = delivery;
  const allowed = isAllowlisted(intake.allowlist, ref.repo.id);
  const unlisted = ignored(`${ref.repo.id} is not in --repo-allowlist`);
  if (delivery.type === "changed") {
    // A close always counts, so that taking a repository off the list does not strand its locks.
    return allowed || delivery.closed ? { type: "changed", user, closed: delivery.closed } : unlisted;
  }
  if (delivery.text.length > MAX_COMMENT_LENGTH) return ignored("the comment is too long to be a command");
  const request = parseComment(delivery.text, intake.settings, forge.botUser);
  if (!request) return ignored("the comment is not a command");
  const command = {
    type: "command",
    user,
    commentId: delivery.commentId,
    writtenAt: delivery.writtenAt,
  } as const;
  if (allowed) return { ...command, request };
  if (intake.settings.silenceAllowlistErrors) return unlisted;
  const reason = say`${ref.repo.id} is not in this server's ${"--repo-allowlist"}.`;
  return { ...command, request: { kind: "refused", reason } };
}

function ignored(why: string): Receipt {
  return { status: 200, message: `Ignored: ${why}.` };
}

export function intakeRoutes(intake: Intake): Router {
  const router = express.Router();
  const bodies = new Bodies();
  router.post("/events", async (request, response) => {
    const { status, message } = await bodies.read(request, (body) => receive(intake, request.headers, body));
    intake.log[status === 200 ? "debug" : "warn"]({ status, message }, "Answered a webhook");
    // Express's `send` would also hash the answer for an ETag.
    response.writeHead(status, { "content-type": "text/plain; charset=utf-8" }).end(`${message}\n`);
  });
  return router;
}
