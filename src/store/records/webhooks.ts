import type { ReceivedWebhook, WebhookOutcome } from "../../core/webhooks.ts";
import { StorePart } from "../context.ts";
import { hasRoom, type Write } from "../redis/database.ts";
import { keys } from "../redis/keys.ts";

/** Anyone can send one that is refused, or a ping. So those have lists of their own, and push no other out. */
const KEPT = { used: 1_000, unused: 100, refused: 100, outcomes: 2_000 };
const KEPT_SECONDS = 7 * 24 * 60 * 60;
const MAX_WRITES_AT_ONCE = 50;

type List = keyof typeof KEPT;

/** The latest webhooks, with what came of each. */
export class RecentWebhooks extends StorePart {
  #writes = 0;

  /** One that is queued goes in the transaction that stores its event. */
  put(webhook: ReceivedWebhook): Write[] {
    return this.#append(listFor(webhook), webhook);
  }

  /** For any other. It is left out if Redis is full, or a flood of them is still being written. */
  async record(webhook: ReceivedWebhook): Promise<void> {
    if (this.#writes >= MAX_WRITES_AT_ONCE) return;
    this.#writes++;
    try {
      await this.database.transact([hasRoom("new-work")], this.put(webhook));
    } finally {
      this.#writes--;
    }
  }

  /** Replaces what was last known of a queued one. */
  putOutcome(id: string, outcome: WebhookOutcome): Write[] {
    return this.#append("outcomes", { id, outcome });
  }

  /** Newest first. */
  async list(): Promise<ReceivedWebhook[]> {
    const [outcomes, ...lists] = await Promise.all([
      this.#read<{ id: string; outcome: WebhookOutcome }>("outcomes"),
      ...(["refused", "unused", "used"] as const).map((list) => this.#read<ReceivedWebhook>(list)),
    ]);
    const latest = new Map(outcomes.map(({ id, outcome }) => [id, outcome]));
    return lists
      .flat()
      .map((webhook) => (webhook.result === "queued" ? { ...webhook, ...latest.get(webhook.id) } : webhook))
      .reverse()
      .sort((a, b) => b.at - a.at);
  }

  #append(list: List, value: object): Write[] {
    const key = keys.webhooks(list);
    return [
      ["RPUSH", key, this.cipher.encrypt(key, value)],
      ["LTRIM", key, -KEPT[list], -1],
      ["EXPIRE", key, KEPT_SECONDS],
      // A webhook that outlasted its outcome would seem to be queued.
      ["EXPIRE", keys.webhooks("outcomes"), KEPT_SECONDS],
    ];
  }

  async #read<T>(list: List): Promise<T[]> {
    const key = keys.webhooks(list);
    return (await this.database.redis.lrangeBuffer(key, 0, -1)).map((raw) =>
      this.cipher.decrypt<T>(key, raw),
    );
  }
}

function listFor({ repository, result }: ReceivedWebhook): List {
  if (repository !== undefined) return "used";
  return result === "unused-event" ? "unused" : "refused";
}
