import { once } from "node:events";
import type { Logger } from "../system/logger.ts";
import { pause } from "../system/waiting.ts";
import type { Database } from "./database.ts";
import { poolKeys } from "./keys.ts";
import type { Consumer } from "./queues.ts";

const WAIT_SECONDS = 5;
const RETRY_MS = 500;

/**
 * Calls `answer` with each run that a pool's workers ring for. A ring that is lost is made up for by the
 * sweep. It is a plain list, since BullMQ would act on what a worker wrote with a server's rights.
 */
export function listenToPool(
  database: Database,
  pool: string,
  answer: (runId: string) => Promise<void>,
  log: Logger,
): Consumer {
  const connection = database.connect({ maxRetriesPerRequest: 0, enableOfflineQueue: false });
  const stopping = new AbortController();
  const onError = (error: unknown): void => log.debug({ err: error, pool }, "Could not collect a result");
  connection.on("error", onError);
  const listen = async (): Promise<void> => {
    await once(connection, "ready", { signal: stopping.signal }).catch(onError);
    while (!stopping.signal.aborted) {
      try {
        const rung = await connection.blpop(poolKeys(pool).bell, WAIT_SECONDS);
        if (rung) await answer(rung[1]);
      } catch (error) {
        onError(error);
        await pause(RETRY_MS, stopping.signal);
      }
    }
  };
  const listening = listen();
  return {
    stop: () => {
      stopping.abort();
      connection.disconnect();
      return listening;
    },
  };
}
