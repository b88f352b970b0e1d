import type { Logger } from "../system/logger.ts";
import { repeat } from "../system/waiting.ts";
import type { Backend } from "./backend.ts";
import { listenToPool } from "./bells.ts";
import { poolNotice } from "./format.ts";
import type { Consumer } from "./queues.ts";
import type { Runs } from "./runs.ts";

/** A Redis that has lost its data gets the notices back this soon. */
const PUBLISH_MS = 5_000;

/** Publishes the ids of these pools' keys, and collects their results until it is stopped. */
export async function servePools(
  { database, vault }: Backend,
  runs: Runs,
  names: string[],
  log: Logger,
): Promise<Consumer> {
  const pools = [...new Set(names)];
  const notices = pools.map((pool) => poolNotice(vault, pool));
  const publish = async (): Promise<void> => void (await database.transact([], notices));
  await publish();
  const stopPublishing = repeat(PUBLISH_MS, publish, (error) =>
    log.debug({ err: error }, "Could not publish the pools"),
  );
  const bells = pools.map((pool) => listenToPool(database, pool, (runId) => runs.attend(runId), log));
  return {
    stop: async () => void (await Promise.all([stopPublishing(), ...bells.map((bell) => bell.stop())])),
  };
}
