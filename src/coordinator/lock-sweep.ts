import { randomUUID } from "node:crypto";
import { subjectKey, UNKNOWN_USER } from "../core/subject.ts";
import { withHint } from "../core/text/hints.ts";
import { errorMessage } from "../core/user-error.ts";
import { ForgeError } from "../forges/api.ts";
import { forgeOf } from "../forges/forge.ts";
import { pause, repeat, type Stop } from "../system/waiting.ts";
import type { CoordinatorContext } from "./context.ts";

const JOB = "lock-sweep";
const POLL_MS = 1_000;
const BETWEEN_QUESTIONS_MS = 500;

/** Finds the pull requests that hold a lock or are queued for one, but have closed without a webhook. */
export function startLockSweep(context: CoordinatorContext): Stop {
  const { store, settings, log } = context;
  const intervalMs = settings.lockSweepInterval * 1000;
  const sweep = async (stopping: AbortSignal): Promise<void> => {
    if (intervalMs > 0 && (await store.periodicJobs.take(JOB, intervalMs)))
      await askAboutEach(context, stopping);
  };
  return repeat(POLL_MS, sweep, (error) => log.debug({ err: error }, "A sweep of the locks failed"));
}

async function askAboutEach({ store, forges, log }: CoordinatorContext, signal: AbortSignal): Promise<void> {
  const claimants = (await store.locks.list()).flatMap(({ holder, queue }) => [holder, ...queue]);
  const down = new Set<string>();
  for (const { subject } of new Map(claimants.map((one) => [subjectKey(one.subject), one])).values()) {
    if (signal.aborted) return;
    if (subject.kind !== "pull" || down.has(subject.repo.forge)) continue;
    const where = { repo: subject.repo.id, pull: subject.number };
    try {
      const { pull } = await forgeOf(forges, subject.repo).getPull(subject);
      if (!pull.open) {
        log.info(where, "Found a closed pull request that still had a lock");
        await store.inboxes.deliver(
          subject,
          { type: "changed", user: UNKNOWN_USER, closed: true },
          randomUUID(),
        );
      }
    } catch (error) {
      // Even a 404 frees nothing: a forge says that too of what the token may no longer see.
      log.warn(
        { ...where, ...withHint(errorMessage(error)) },
        "Could not check on a pull request with a lock",
      );
      if (error instanceof ForgeError && error.isOutage) down.add(subject.repo.forge);
    }
    await pause(BETWEEN_QUESTIONS_MS, signal);
    await store.periodicJobs.keep(JOB);
  }
}
