import { unescape as decodePercents } from "node:querystring";
import { z } from "zod";
import type { Destination } from "../../config/notification-settings.ts";
import type { Settings } from "../../config/settings.ts";
import { errorMessage } from "../../core/user-error.ts";
import type { Letter } from "../../store/letters.ts";
import type { HttpClient, HttpResponse } from "../../system/http-client.ts";

const ANSWER_MS = 10_000;
const SLACK_TRANSIENT = [
  "ratelimited",
  "rate_limited",
  "internal_error",
  "service_unavailable",
  "request_timeout",
];

const slackAnswer = z.object({ ok: z.boolean(), error: z.string().default("") });

export type SendSettings = Pick<Settings, "slackToken" | "slackApiUrl" | "webhookHttpHeaders">;

export interface Failure {
  reason: string;
  isTransient: boolean;
  retryAfterMs?: number;
}

/** Null once the destination has taken the letter. */
export async function send(
  http: HttpClient,
  settings: SendSettings,
  destination: Destination,
  letter: Letter,
): Promise<Failure | null> {
  const { url, headers } =
    destination.kind === "slack" ? toSlack(settings) : toUrl(destination.url, settings, letter.id);
  try {
    const signal = AbortSignal.timeout(ANSWER_MS);
    const response = await http.request(url, {
      method: "POST",
      headers,
      body: JSON.stringify(letter.body),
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
    retryAfterMs: Number(headers["retry-after"]) * 1000 || 0,
  };
}

/** Slack refuses with a 200. */
function slackFailure(body: unknown): Failure | null {
  const { ok, error } = slackAnswer.parse(body);
  return ok ? null : { reason: `Slack answered ${error}`, isTransient: SLACK_TRANSIENT.includes(error) };
}
