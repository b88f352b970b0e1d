import { createHmac, randomUUID } from "node:crypto";
import { botUser } from "../names.ts";
import { pullJson, userJson } from "./json.ts";
import type { Pull, Site, User } from "./model.ts";

export const deliveryIdHeader = "X-Request-Id";

export async function sendWebhook(
  site: Site,
  eventKey: string,
  pull: Pull,
  actor: User,
  details: object = {},
): Promise<void> {
  const { webhook } = pull.to.repository;
  if (!webhook) return;
  const date = new Date().toISOString().replace(/\.\d+Z$/, "+0000");
  const event = { eventKey, date, actor: userJson(site, actor), pullRequest: pullJson(site, pull) };
  const body = Buffer.from(JSON.stringify({ ...event, ...details }));
  await webhook.line.send({
    body,
    headers: {
      "Content-Type": "application/json; charset=utf-8",
      "X-Event-Key": eventKey,
      "X-Hub-Signature": `sha256=${createHmac("sha256", webhook.secret).update(body).digest("hex")}`,
      [deliveryIdHeader]: randomUUID(),
    },
    isHumanComment: eventKey === "pr:comment:added" && actor.name !== botUser,
  });
}
