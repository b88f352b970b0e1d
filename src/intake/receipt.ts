import type { WebhookOutcome } from "../core/webhooks.ts";

/** The answer to a webhook. */
export interface Receipt {
  status: number;
  message: string;
  result: WebhookOutcome["result"];
  /** For the list of webhooks, in place of `message`. */
  detail?: string;
}

/** What is ignored gets a 200 too, because forges stop sending to a hook that fails. */
export function ignored(result: Receipt["result"], why: string): Receipt {
  return { status: 200, result, message: `Ignored: ${why}.` };
}

export function badBody(status: number, message: string): Receipt {
  return { status, result: "bad-body", message };
}
