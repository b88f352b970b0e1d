import type { Logger } from "pino";
import { z } from "zod";
import type { IssuedToken, QueuedRun } from "../core/jobs.ts";
import { UserError } from "../core/user-error.ts";
import { exists } from "../store/redis/database.ts";
import type { Store } from "../store/store.ts";
import { loadRun } from "./dispatch.ts";

/** `request` repeats the id that the worker sent. */
export type TokenAnswer = { request: string } & ({ tokens: IssuedToken[] } | { refusal: string });

export type IssueTokens = (run: QueuedRun) => Promise<IssuedToken[]>;

/**
 * Answers a worker's `requestTokens`. What the tokens say comes from the servers' own record of the run, and they
 * are written where only the run's pool can read them, while the run has leave and its lease.
 */
export async function answerTokenRequest(
  store: Store,
  runId: string,
  issue: IssueTokens,
  log: Logger,
): Promise<void> {
  const unfinished = await loadRun(store, runId);
  if (unfinished?.start !== "allowed") return;
  const { pool } = unfinished;
  const { tokenRequest, tokens, job, alive, result } = pool.keys.run(runId);
  const request = await pool.read(tokenRequest, z.string());
  if (request === null || (await store.database.redis.del(tokenRequest)) === 0) return;
  const answer: TokenAnswer = await issue(unfinished).then(
    (issued) => ({ request, tokens: issued }),
    (error: unknown) => {
      if (error instanceof UserError) return { request, refusal: error.message };
      log.error({ err: error, run: runId }, "Could not sign a run's tokens");
      return { request, refusal: "The server could not sign it, and its log says why." };
    },
  );
  await store.database.transact(
    [exists(job, 1), exists(alive, 1), exists(result, 0)],
    [["SET", tokens, pool.cipher.encrypt(tokens, answer)]],
  );
}
