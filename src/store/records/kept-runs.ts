import type { StoreContext } from "../context.ts";
import { keys } from "../redis/keys.ts";

/** Which of the ended runs that these results name still have a page. A result outlasts its run's log and history. */
export async function keptRuns(
  { database }: StoreContext,
  results: readonly { runId?: string | null }[],
): Promise<ReadonlySet<string | null | undefined>> {
  const ids = results.flatMap(({ runId }) => runId ?? []);
  if (ids.length === 0) return new Set();
  const sizes = (await database.redis.call("HMGET", [keys.logSizes, ...ids])) as (string | null)[];
  return new Set(ids.filter((_id, index) => sizes[index] !== null));
}
