import type { Logger } from "../system/logger.ts";
import { repeat } from "../system/waiting.ts";
import type { Backend } from "./backend.ts";
import { KEY_FIELD } from "./format.ts";
import { keys } from "./keys.ts";
import type { Consumer } from "./queues.ts";
import { reseal } from "./reseal.ts";

const STAMP_MS = 5_000;
/** A key that no server has stamped for this long is no longer used to seal. */
const QUIET_MS = 6 * STAMP_MS;

/** Keeps this server's key marked as in use, and retires the keys that no server seals with any more. */
export function tendKeys(backend: Backend, stamp: () => Promise<unknown>, log: Logger): Consumer {
  const stopping = new AbortController();
  const onError = (error: unknown): void => log.debug({ err: error }, "Could not tend the keys");
  const retire = async (): Promise<void> => {
    if (await retireKeys(backend, stopping.signal))
      log.info("The previous encryption keys are retired: nothing in Redis needs them");
  };
  const stops = [
    repeat(STAMP_MS, async () => void (await stamp()), onError),
    repeat(STAMP_MS, retire, onError),
  ];
  return {
    stop: async () => {
      stopping.abort();
      await Promise.all(stops.map((stop) => stop()));
    },
  };
}

async function retireKeys(backend: Backend, signal: AbortSignal): Promise<boolean> {
  const { database, vault } = backend;
  const [meta, now] = await Promise.all([database.redis.hgetall(keys.meta), database.now()]);
  const old = vault.keyIds
    .filter((id) => id !== vault.keyId)
    .map((id) => KEY_FIELD + id)
    .filter((field) => field in meta);
  if (old.length === 0 || old.some((field) => now - Number(meta[field]) < QUIET_MS)) return false;
  // A value may move while it is sealed again, so only a pass that finds none proves anything.
  while ((await reseal(backend, signal)) > 0);
  return database.transact(
    old.map((field) => ({ read: ["HGET", keys.meta, field], equals: meta[field] ?? null })),
    [["HDEL", keys.meta, ...old]],
  );
}
