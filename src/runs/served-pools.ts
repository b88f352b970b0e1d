import type { Logger } from "pino";
import { repeat, type Stop, stopAll } from "../system/waiting.ts";

const FOLLOW_MS = 500;

/** Serves the pools that are named now or later. One that is no longer named is still served, for its unfinished runs. */
export async function followPools(
  named: () => string[],
  serve: (pools: string[]) => Promise<Stop>,
  log: Logger,
): Promise<{ stop: Stop; isRemoved(pool: string): boolean }> {
  const served = new Set<string>();
  const stops: Stop[] = [];
  const serveNew = async (): Promise<void> => {
    const added = named().filter((pool) => !served.has(pool));
    if (added.length === 0) return;
    stops.push(await serve(added));
    for (const pool of added) served.add(pool);
  };
  await serveNew();
  const stopFollowing = repeat(FOLLOW_MS, serveNew, (error) =>
    log.debug({ err: error }, "Could not serve a new pool"),
  );
  return {
    isRemoved: (pool) => served.has(pool) && !named().includes(pool),
    async stop(): Promise<void> {
      await stopFollowing();
      await stopAll(stops)();
    },
  };
}
