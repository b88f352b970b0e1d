import type { Destination, Receiver } from "../../config/notification-settings.ts";
import { withHint } from "../../core/hints.ts";
import { type Letter, lettersTo } from "../../store/letters.ts";
import type { Consumer } from "../../store/queues.ts";
import type { Store } from "../../store/store.ts";
import type { HttpClient } from "../../system/http-client.ts";
import type { Logger } from "../../system/logger.ts";
import { retryDelay } from "../../system/waiting.ts";
import { destinationId } from "./announcement.ts";
import { type SendSettings, send } from "./sending.ts";

const PATIENCE_MS = 60 * 60 * 1000;

interface Notifier {
  store: Store;
  http: HttpClient;
  receivers: readonly Receiver[];
  settings: SendSettings;
  log: Logger;
}

/** Sends each destination its letters in order. Each has a slot of its own, so none waits for another. */
export function startNotifier(notifier: Notifier): Consumer {
  const { queues, letters } = notifier.store;
  const destinations = new Map(
    notifier.receivers.map(({ destination }) => [destinationId(destination), destination]),
  );
  return queues.consume("notifications", destinations.size + 1, async (to) => {
    for (const letter of await letters.read(to)) {
      const delay = await attempt(notifier, destinations.get(to), letter);
      if (delay !== null) return queues.retryIn(lettersTo(to), delay);
      await letters.remove(letter);
    }
    await letters.finish(to);
  });
}

/** Returns how long to wait before the next try, or null if there is to be none. */
async function attempt(
  { http, settings, log }: Notifier,
  destination: Destination | undefined,
  letter: Letter,
): Promise<number | null> {
  const age = Date.now() - letter.queuedAt;
  const receiver = destination && describe(destination);
  const giveUp = (reason: string): null => {
    log.error({ receiver, ...withHint(reason) }, "Gave up on a notification");
    return null;
  };
  if (!destination) return giveUp("its receiver is no longer in `webhooks`");
  if (age >= PATIENCE_MS) return giveUp("it could not be sent within an hour");
  const failure = await send(http, settings, destination, letter);
  if (!failure) return null;
  if (!failure.isTransient) return giveUp(failure.reason);
  log.warn({ receiver, ...withHint(failure.reason) }, "A notification was not taken; it will be sent again");
  return Math.min(PATIENCE_MS, Math.max(retryDelay(age), failure.retryAfterMs ?? 0));
}

/** A URL's path and query are often its password. */
function describe(destination: Destination): string {
  return destination.kind === "slack"
    ? `Slack channel ${destination.channel}`
    : new URL(destination.url).host;
}
