import { randomUUID } from "node:crypto";
import { groupBy } from "../core/group-by.ts";
import { repoKey } from "../core/pull.ts";
import { type PullSubject, subjectKey, UNKNOWN_USER } from "../core/subject.ts";
import { withHint } from "../core/text/hints.ts";
import { errorMessage } from "../core/user-error.ts";
import { ForgeError } from "../forges/api.ts";
import { type Forge, forgeOf } from "../forges/forge.ts";
import { KeyedMutex } from "../system/keyed-mutex.ts";
import { allEnded, pause, repeat, type Stop } from "../system/waiting.ts";
import type { CoordinatorContext } from "./context.ts";

const JOB = "lock-sweep";
const POLL_MS = 1_000;
const BETWEEN_QUESTIONS_MS = 500;

/** Finds the pull requests that hold a lock or are queued for one, but have closed without a webhook. */
export function startLockSweep(
  context: CoordinatorContext,
  currentForges = (): readonly Forge[] => context.forges,
): Stop {
  const { store, settings, log } = context;
  const intervalMs = settings.lockSweepInterval * 1000;
  const sweep = async (stopping: AbortSignal): Promise<void> => {
    if (intervalMs > 0 && (await store.periodicJobs.take(JOB, intervalMs)))
      await askAboutEach({ ...context, forges: currentForges() }, stopping);
  };
  return repeat(POLL_MS, sweep, (error) => log.debug({ err: error }, "A sweep of the locks failed"));
}

/** Repositories take turns to ask, and none waits for another's answer. */
async function askAboutEach(context: CoordinatorContext, signal: AbortSignal): Promise<void> {
  const { store, log } = context;
  const claimants = (await store.locks.list()).flatMap(({ holder, queue }) => [holder, ...queue]);
  const subjects = new Map(claimants.map(({ subject }) => [subjectKey(subject), subject]));
  const pulls = [...subjects.values()].filter((subject) => subject.kind === "pull");
  const turns = new KeyedMutex();
  const refusing = new Set<string>();
  const awaitTurn = (forge: string): Promise<boolean> =>
    turns.runExclusive(JOB, async () => {
      if (signal.aborted || refusing.has(forge)) return false;
      await store.periodicJobs.keep(JOB);
      await pause(BETWEEN_QUESTIONS_MS, signal);
      return !signal.aborted && !refusing.has(forge);
    });
  const askInTurn = async (ofRepo: PullSubject[]): Promise<void> => {
    for (const subject of ofRepo) {
      if (!(await awaitTurn(subject.repo.forge))) return;
      try {
        await askAbout(context, subject);
      } catch (error) {
        // Even a 404 frees nothing: a forge says that too of what the token may no longer see.
        log.warn(
          { repo: subject.repo.id, pull: subject.number, ...withHint(errorMessage(error)) },
          "Could not check on a pull request with a lock",
        );
        if (!(error instanceof ForgeError && error.isOutage)) continue;
        // A timeout may be this repository's alone, but a bad token or a rate limit is not.
        if (error.status === 401 || error.status === 429) refusing.add(subject.repo.forge);
        return;
      }
    }
  };
  await allEnded([...groupBy(pulls, ({ repo }) => repoKey(repo)).values()].map(askInTurn));
}

async function askAbout({ store, forges, log }: CoordinatorContext, subject: PullSubject): Promise<void> {
  const { pull } = await forgeOf(forges, subject.repo).getPull(subject);
  if (pull.open) return;
  log.info(
    { repo: subject.repo.id, pull: subject.number },
    "Found a closed pull request that still had a lock",
  );
  await store.inboxes.deliver(subject, { type: "changed", user: UNKNOWN_USER, closed: true }, randomUUID());
}
