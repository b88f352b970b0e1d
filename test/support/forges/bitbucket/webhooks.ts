import { createHmac, randomUUID } from "node:crypto";
import { botUser } from "../names.ts";
import { pullJson, userJson } from "./json.ts";
import type { Instance, Pull, User } from "./model.ts";

export const deliveryIdHeader = "X-Request-Id";

export const pullEvents = [
  "pr:opened",
  "pr:from_ref_updated",
  "pr:modified",
  "pr:merged",
  "pr:declined",
  "pr:deleted",
  "pr:comment:added",
  "pr:comment:edited",
];

export async function sendWebhook(
  instance: Instance,
  eventKey: string,
  pull: Pull,
  actor: User,
  details: object = {},
): Promise<void> {
  const { webhook } = pull.to.repository;
  if (!webhook) return;
  const date = new Date().toISOString().replace(/\.\d+Z$/, "+0000");
  const event = { eventKey, date, actor: userJson(instance, actor), pullRequest: pullJson(instance, pull) };
  const body = Buffer.from(JSON.stringify({ ...event, ...details }));
  await webhook.webhooks.send({
    body,
    headers: {
      "Content-Type": "application/json; charset=utf-8",
      "X-Event-Key": eventKey,
      "X-Hub-Signature": `sha256=${createHmac("sha256", webhook.secret).update(body).digest("hex")}`,
      [deliveryIdHeader]: randomUUID(),
    },
    isHumanComment: eventKey === "pr:comment:added" && actor.name !== botUser,
    isClose: ["pr:merged", "pr:declined", "pr:deleted"].includes(eventKey),
  });
}
