import type { MergeQueueAnswer, PullInGroup, SubjectEvent } from "../core/lifecycle/events.ts";
import { isInRun, type SubjectState } from "../core/lifecycle/state.ts";
import type { MergeGroup, QueuedPull } from "../core/pull.ts";
import { ForgeError, nullOn } from "../forges/api.ts";
import { mergeQueueOf } from "../forges/forge.ts";
import type { CoordinatorContext } from "./context.ts";
import type { ForgeQueries } from "./forge-queries.ts";

/** The forge's list of entries may lag behind its webhook. */
const NEW_GROUP_RETRY_MS = 60_000;

/** A merge group's pull requests with their states, when its check begins and when its discovery ends. */
export async function readMergeQueue(
  { store, rulesFor }: CoordinatorContext,
  queries: ForgeQueries,
  { subject, commands }: SubjectState,
  event: SubjectEvent,
): Promise<MergeQueueAnswer | undefined> {
  if (subject.kind !== "merge-group") return undefined;
  const isServed = rulesFor(subject.repo.id).server.servesBranch(subject.baseBranch);
  const begins = event.type === "merge-group" && !event.isDestroyed && isServed && commands.length === 0;
  const ending = commands.find(
    ({ discovery }) => event.type === "run-ended" && isInRun(discovery, event.runId),
  );
  if (!begins && !ending) return undefined;

  try {
    const listed = ending?.group?.pulls ?? (await pullsOf(queries, subject, NEW_GROUP_RETRY_MS));
    const { repo } = subject;
    const pulls = await Promise.all(
      listed.map(async (pull) => ({
        ...pull,
        state: await store.states.loadState({ kind: "pull", repo, number: pull.number }),
      })),
    );
    // A merge changes a pull request's state, so a state counts only if the forge lists it afterwards.
    const queued = ending ? await pullsOf(queries, subject, 0) : listed;
    const isQueued = ({ number, state }: PullInGroup): boolean =>
      !state?.revision?.merged && queued.some((pull) => pull.number === number);
    const own = pulls.at(-1);
    return { status: "found", pulls: own && isQueued(own) ? pulls.filter(isQueued) : [] };
  } catch (error) {
    if (error instanceof ForgeError) return { status: "unavailable", reason: error.message };
    throw error;
  }
}

/** None if the group has left the queue. */
async function pullsOf(queries: ForgeQueries, group: MergeGroup, retryMs: number): Promise<QueuedPull[]> {
  const asked = queries.ask("merge queue", (forge) => mergeQueueOf(forge).pullsOf(group), retryMs);
  return (await asked.catch(nullOn(404))) ?? [];
}
