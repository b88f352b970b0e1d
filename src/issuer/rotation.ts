import type { Logger } from "pino";
import { isPublished } from "../core/identity/signing-keys.ts";
import { errorMessage } from "../core/user-error.ts";
import type { Store } from "../store/store.ts";
import { repeat, type Stop } from "../system/waiting.ts";
import type { Issuer } from "./issuer.ts";

const TICK_MS = 2_000;
const MAX_CHECK_MS = 5 * 60_000;
const WARN_MS = 24 * 60 * 60_000;

/** Makes each key when it is due, and looks for it at the issuer's address until it is there. */
export function startKeyRotation(issuer: Issuer, store: Store, log: Logger): Stop {
  const tick = async (): Promise<void> => {
    const newest = (await issuer.rotateIfDue()).at(-1);
    if (!newest || isPublished(newest, issuer.rules)) return;
    const { kid, createdAt } = newest;
    // The longer a key has waited, the less often it is looked for.
    const everyMs = Math.min(((await store.now()) - createdAt) / 4, MAX_CHECK_MS);
    if (!(await store.periodicJobs.take("find-signing-key", everyMs))) return;
    let reason: string | undefined;
    try {
      const keys = await issuer.checkPublication();
      if (keys.some((key) => key.kid === kid && isPublished(key, issuer.rules)))
        return log.info({ kid }, "A new signing key has been published");
    } catch (error) {
      reason = errorMessage(error);
    }
    if (await store.periodicJobs.take("warn-of-signing-key", WARN_MS))
      log.warn(
        { kid, reason },
        "A signing key waits to be published. Run `landfall issuer export`, and upload its files",
      );
  };
  return repeat(TICK_MS, tick, (error) => log.debug({ err: error }, "Could not rotate the signing keys"));
}
