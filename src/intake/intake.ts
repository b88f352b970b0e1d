import { randomUUID } from "node:crypto";
import type { IncomingHttpHeaders } from "node:http";
import express, { type Request, type Response, type Router } from "express";
import type { Logger } from "pino";
import { z } from "zod";
import type { Settings } from "../config/settings/settings.ts";
import { boundedJson, JsonTooComplex } from "../core/text/json.ts";
import type { ReceivedWebhook } from "../core/webhooks.ts";
import { header } from "../forges/fields.ts";
import type { Delivery, Forge } from "../forges/forge.ts";
import type { Store } from "../store/store.ts";
import { withDeadline } from "../system/waiting.ts";
import { Bodies } from "./bodies.ts";
import { subjectOf, toEvent } from "./events.ts";
import { badBody, ignored, type Receipt } from "./receipt.ts";

/** Gitea gives up on a webhook after five seconds. */
const STORE_MS = 3_000;
const MAX_ISSUES = 20;
const MAX_NAME_LENGTH = 300;

export interface Intake {
  forges: readonly Forge[];
  store: Store;
  allowlist: readonly string[];
  settings: Settings;
  log: Logger;
}

/** What is known of a webhook. It grows as the webhook is read. */
type Known = Omit<ReceivedWebhook, "result">;

export function intakeRoutes(current: () => Intake): Router {
  const bodies = new Bodies();
  const forgeOf = (intake: Intake, { headers }: Request): Forge | undefined =>
    intake.forges.find(({ webhooks }) => webhooks.recognises(headers));
  return express
    .Router()
    .post("/events", async (request, response) => {
      const intake = current();
      const forge = forgeOf(intake, request);
      const known = newWebhook(forge);
      const receipt = await bodies.read(request, (body) =>
        receive(intake, forge, request.headers, body, known),
      );
      answer(intake, response, known, receipt);
    })
    .use((request, response, next) => {
      const intake = current();
      const forge = forgeOf(intake, request);
      if (forge) answer(intake, response, newWebhook(forge), wrongAddress(request));
      else next();
    });
}

function newWebhook(forge: Forge | undefined): Known {
  return { id: randomUUID(), at: Date.now(), forge: forge?.name ?? null };
}

/** The path is not repeated, since people put secrets in a webhook's address. */
function wrongAddress({ method, path }: Request): Receipt {
  const message =
    method === "POST"
      ? `It was sent to ${path === "/" ? "the root" : "another path"}. End the webhook's address in /events.`
      : "It did not arrive as a POST. Set that method, and use an address that is not redirected.";
  return { status: 404, result: "wrong-address", message };
}

function answer({ store, log }: Intake, response: Response, known: Known, receipt: Receipt): void {
  const { status, result, message, detail = message } = receipt;
  log[status === 200 ? "debug" : "warn"]({ status, forge: known.forge, message }, "Answered a webhook");
  // A queued webhook was listed in the transaction that stored its event.
  if (result !== "queued")
    store.webhooks
      .record({ ...known, result, detail })
      .catch((error: unknown) => log.debug({ err: error }, "Could not list a webhook"));
  // Express's `send` would also hash the answer for an ETag.
  response.writeHead(status, { "content-type": "text/plain; charset=utf-8" }).end(`${message}\n`);
}

async function receive(
  intake: Intake,
  forge: Forge | undefined,
  headers: IncomingHttpHeaders,
  body: Buffer,
  known: Known,
): Promise<Receipt> {
  if (!forge) {
    const message = "This is not a webhook from a forge that this server is configured for.";
    return { status: 400, result: "unknown-forge", message };
  }
  if (!(await forge.webhooks.isAuthentic(headers, body))) {
    const message = "The signature does not match the webhook secret.";
    const detail = `${message} Give the webhook the same secret as Landfall.`;
    return { status: 401, result: "wrong-signature", message, detail };
  }
  known.event = (header(headers, forge.webhooks.eventHeader) ?? "").slice(0, MAX_NAME_LENGTH);
  const delivery = parse(forge, headers, body);
  if ("status" in delivery) return delivery;
  const subject = subjectOf(delivery);
  known.repository = subject.repo.id.slice(0, MAX_NAME_LENGTH);
  known.user = delivery.user.slice(0, MAX_NAME_LENGTH);
  if (subject.kind === "pull") known.pull = subject.number;
  const accepted = toEvent(intake, forge, delivery);
  if ("status" in accepted) return accepted;

  // A comment is known by its own id, since a redelivery may come under a new delivery id.
  const deliveryId =
    delivery.type === "comment" ? `comment-${delivery.commentId}` : (delivery.deliveryId ?? known.id);
  const { inboxes, webhooks } = intake.store;
  try {
    const listing = webhooks.put({ ...known, ...accepted.outcome });
    const event = { ...accepted.event, webhookId: known.id };
    const isNew = await withDeadline(STORE_MS, inboxes.deliver(subject, event, deliveryId, listing));
    return isNew
      ? { status: 200, result: "queued", message: "Queued." }
      : ignored("repeated", "this was delivered before");
  } catch (error) {
    intake.log.error({ err: error, repo: subject.repo.id }, "Could not store a webhook");
    return { status: 503, result: "not-stored", message: "The event could not be stored. Deliver it again." };
  }
}

function parse(forge: Forge, headers: IncomingHttpHeaders, body: Buffer): Delivery | Receipt {
  const text = new TextDecoder().decode(forge.webhooks.unwrap?.(headers, body) ?? body);
  try {
    const payload: unknown = JSON.parse(boundedJson("The body", text));
    return (
      forge.webhooks.parse(headers, payload) ?? ignored("unused-event", "Landfall has no use for this event")
    );
  } catch (error) {
    if (error instanceof JsonTooComplex) return badBody(413, error.message);
    if (error instanceof SyntaxError) return badBody(400, "The body is not valid JSON.");
    if (!(error instanceof z.ZodError)) throw error;
    const message = `Unexpected payload:\n${z.prettifyError({ issues: error.issues.slice(0, MAX_ISSUES) })}`;
    const detail = "The body does not have the fields of that event. The forge's own log has the answer.";
    return { ...badBody(400, message), detail };
  }
}
