import type { GitRef } from "../../core/jobs.ts";
import { UserError } from "../../core/user-error.ts";
import { pause } from "../../system/waiting.ts";

/** A forge updates a ref such as refs/pull/1/head in the background, and may send the webhook first. */
const PULL_REF_WAITS_MS = [500, 1_000, 2_000, 4_000, 8_000, 8_000];
/** A push has moved its branch before the webhook, so only a replica can be behind. */
const BRANCH_WAITS_MS = [500, 1_000];

/** The forge's ref is absent, or does not lead to the run's head. That is a lag, or else a force-push or a deletion. */
export class HeadMissing extends UserError {}

/** Tries again for a while after a `HeadMissing`. */
export async function retryWhileHeadLags<T>(
  { ref }: GitRef,
  signal: AbortSignal | undefined,
  attempt: (isLast: boolean) => Promise<T>,
): Promise<T> {
  for (const ms of ref.startsWith("refs/heads/") ? BRANCH_WAITS_MS : PULL_REF_WAITS_MS) {
    try {
      return await attempt(false);
    } catch (error) {
      if (!(error instanceof HeadMissing)) throw error;
    }
    await pause(ms, signal);
  }
  return attempt(true);
}
