import type { ForgeAnswer, PullEvent } from "../core/lifecycle/events.ts";
import { ForgeError } from "../forges/api.ts";
import type { Forge } from "../forges/forge.ts";
import type { Received } from "../store/inboxes.ts";
import type { Store } from "../store/store.ts";
import { retryDelay } from "../system/waiting.ts";

const MINUTE = 60_000;
/** Nobody expects a command to take effect hours later, so it is refused instead. */
const COMMAND_PATIENCE_MS = 5 * MINUTE;

/** The forge's present answer, or how long to wait before asking again. */
export async function askForge(
  forge: Forge,
  store: Store,
  received: Received,
): Promise<ForgeAnswer | { retryInMs: number; reason: string }> {
  const { event, receivedAt } = received;
  const age = (await store.now()) - receivedAt;
  const startsApply =
    event.type === "run-ended" || (event.type === "command" && event.request.kind === "apply");
  if (startsApply && age >= COMMAND_PATIENCE_MS) {
    return { status: "unavailable", reason: "no answer came within 5 minutes of the command" };
  }
  try {
    const { pull, forgeTime } = await forge.getPull(received.ref);
    // The extra second is for a forge that rounds the time of a comment down.
    const clockOffset = forgeTime === null ? null : (await store.now()) - forgeTime + 1000;
    return { status: "found", pull, clockOffset };
  } catch (error) {
    if (!(error instanceof ForgeError)) throw error;
    if (age >= patience(event, error)) return { status: "unavailable", reason: error.message };
    return { retryInMs: Math.max(retryDelay(age), error.retryAfterMs), reason: error.message };
  }
}

function patience(event: PullEvent, error: ForgeError): number {
  const closed = event.type === "changed" && event.closed;
  // A forge may deny for a moment that a new pull request exists.
  if (!error.isTransient) return closed ? 0 : 5_000;
  return event.type === "changed" ? 24 * 60 * MINUTE : COMMAND_PATIENCE_MS;
}
