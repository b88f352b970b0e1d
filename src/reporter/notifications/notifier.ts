import { unescape as decodePercents } from "node:querystring";
import type { Logger } from "pino";
import { z } from "zod";
import type { Destination, Receiver } from "../../config/settings/notifications.ts";
import type { Settings } from "../../config/settings/settings.ts";
import { withHint } from "../../core/text/hints.ts";
import { errorMessage } from "../../core/user-error.ts";
import { type Notification, notificationsTo } from "../../store/mailbox/notifications.ts";
import type { Store } from "../../store/store.ts";
import type { HttpClient, HttpResponse } from "../../system/http-client.ts";
import { retryAfterMs } from "../../system/retry-after.ts";
import { retryDelay, type Stop } from "../../system/waiting.ts";
import { destinationId } from "./announcement.ts";

const RETRY_MS = 60 * 60 * 1000;

interface Notifier {
  store: Store;
  http: HttpClient;
  receivers: readonly Receiver[];
  settings: SendSettings;
  log: Logger;
}

/** Sends each destination its notifications in order. Each has a slot of its own, so none waits for another. */
export function startNotifier(current: () => Notifier): Stop {
  const { queues, notifications } = current().store;
  return queues.consume("notifications", current().receivers.length + 1, async (to) => {
    for (const notification of await notifications.read(to)) {
      const notifier = current();
      const receiver = notifier.receivers.find(({ destination }) => destinationId(destination) === to);
      const delay = await attempt(notifier, receiver?.destination, notification);
      if (delay !== null) return queues.retryIn(notificationsTo(to), delay);
      await notifications.remove(notification);
    }
    await notifications.finish(to);
  });
}

/** Returns how long to wait before the next try, or null if there is to be none. */
async function attempt(
  { http, settings, log }: Notifier,
  destination: Destination | undefined,
  notification: Notification,
): Promise<number | null> {
  const age = Date.now() - notification.queuedAt;
  const receiver = destination && describe(destination);
  const giveUp = (reason: string): null => {
    log.error({ receiver, ...withHint(reason) }, "Gave up on a notification");
    return null;
  };
  // Another server may have been the first to load a new receiver.
  if (!destination)
    return age < RETRY_MS ? retryDelay(age) : giveUp("its receiver is no longer in `webhooks`");
  if (age >= RETRY_MS) return giveUp("it could not be sent within an hour");
  const failure = await send(http, settings, destination, notification);
  if (!failure) return null;
  if (!failure.isTransient) return giveUp(failure.reason);
  log.warn({ receiver, ...withHint(failure.reason) }, "A notification was not taken; it will be sent again");
  return Math.min(RETRY_MS, Math.max(retryDelay(age), failure.retryAfterMs ?? 0));
}

/** A URL's path and query are often its password. */
function describe(destination: Destination): string {
  return destination.kind === "slack"
    ? `Slack channel ${destination.channel}`
    : new URL(destination.url).host;
}

const ANSWER_MS = 10_000;
const SLACK_TRANSIENT = [
  "ratelimited",
  "rate_limited",
  "internal_error",
  "service_unavailable",
  "request_timeout",
];

const slackAnswer = z.object({ ok: z.boolean(), error: z.string().default("") });

type SendSettings = Pick<Settings, "slackToken" | "slackApiUrl" | "webhookHttpHeaders">;

interface Failure {
  reason: string;
  isTransient: boolean;
  retryAfterMs?: number;
}

/** Null once the destination has taken the notification. */
async function send(
  http: HttpClient,
  settings: SendSettings,
  destination: Destination,
  notification: Notification,
): Promise<Failure | null> {
  const { url, headers } =
    destination.kind === "slack" ? toSlack(settings) : toUrl(destination.url, settings, notification.id);
  try {
    const signal = AbortSignal.timeout(ANSWER_MS);
    const response = await http.request(url, {
      method: "POST",
      headers,
      body: JSON.stringify(notification.body),
      signal,
    });
    const failure = statusFailure(response);
    if (!failure && destination.kind === "slack") return slackFailure(await response.body.json());
    // The status has settled it, however the body ends.
    await response.body.dump().catch(() => undefined);
    return failure;
  } catch (error) {
    return { reason: errorMessage(error), isTransient: true };
  }
}

interface Target {
  url: string;
  headers: Record<string, string>;
}

function toSlack({ slackApiUrl, slackToken }: SendSettings): Target {
  const headers = {
    authorization: `Bearer ${slackToken}`,
    "content-type": "application/json; charset=utf-8",
  };
  return { url: `${slackApiUrl}/chat.postMessage`, headers };
}

function toUrl(address: string, { webhookHttpHeaders }: SendSettings, id: string): Target {
  const url = new URL(address);
  const login = Buffer.from(decodePercents(`${url.username}:${url.password}`)).toString("base64");
  const own = Object.entries(webhookHttpHeaders).map(([name, values]) => [
    name.toLowerCase(),
    values.join(", "),
  ]);
  const headers = {
    "content-type": "application/json",
    "x-landfall-delivery": id,
    ...((url.username || url.password) && { authorization: `Basic ${login}` }),
    ...Object.fromEntries(own),
  };
  return { url: url.origin + url.pathname + url.search, headers };
}

function statusFailure({ statusCode, headers }: HttpResponse): Failure | null {
  if (statusCode >= 200 && statusCode < 300) return null;
  return {
    reason: `it answered ${statusCode}`,
    isTransient: statusCode >= 500 || statusCode === 408 || statusCode === 429,
    retryAfterMs: retryAfterMs(headers) ?? 0,
  };
}

/** Slack refuses with a 200. */
function slackFailure(body: unknown): Failure | null {
  const { ok, error } = slackAnswer.parse(body);
  return ok ? null : { reason: `Slack answered ${error}`, isTransient: SLACK_TRANSIENT.includes(error) };
}
