import { randomUUID } from "node:crypto";
import { hostname } from "node:os";
import type { Logger } from "pino";
import type { Store } from "../store/store.ts";
import { repeat, type Stop } from "../system/waiting.ts";
import type { Reloader } from "./reloader.ts";

const RENEW_MS = 500;

/** Tells every server's dashboard for as long as this server's last reload has failed. */
export function publishReloadFailures(reloader: Reloader, { reloadFailures }: Store, log: Logger): Stop {
  const id = randomUUID();
  let isListed = false;
  const withdraw = async (): Promise<void> => {
    if (isListed) await reloadFailures.clear(id);
    isListed = false;
  };
  const publish = (): Promise<void> => {
    const { failure } = reloader;
    if (!failure) return withdraw();
    isListed = true;
    return reloadFailures.renew(id, { ...failure, server: hostname() });
  };
  const onError = (error: unknown): void => log.debug({ err: error }, "Could not record a reload's result");
  const stop = repeat(RENEW_MS, publish, onError);
  return async () => {
    await stop();
    await withdraw().catch(onError);
  };
}
