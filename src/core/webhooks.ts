/** What came of a webhook. It holds only Landfall's own words, and no text of a body or a reply. */
export interface WebhookOutcome {
  result: IntakeResult | HandlingResult;
  /** A sentence. */
  detail?: string;
  /** The first run that it led to. */
  runId?: string;
}

type IntakeResult =
  | "wrong-address"
  | "unknown-forge"
  | "wrong-signature"
  | "bad-body"
  | "not-stored"
  | "unused-event"
  | "not-allowlisted"
  | "not-a-command"
  | "repeated"
  | "queued";

/** What becomes of one that was queued. */
type HandlingResult = "not-served" | "not-planned" | "no-project" | "run" | "failed" | "handled";

export interface ReceivedWebhook extends WebhookOutcome {
  id: string;
  at: number;
  forge: string | null;
  /** These are known only of one whose signature is right. `event` is the forge's name for it. */
  event?: string;
  repository?: string;
  pull?: number;
  user?: string;
}
