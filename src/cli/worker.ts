import { Router } from "express";
import { type ExternalRedis, externalRedis } from "../config/settings/redis.ts";
import type { Settings } from "../config/settings/settings.ts";
import type { Environment, SettingSources } from "../config/settings/sources.ts";
import { UserError } from "../core/user-error.ts";
import { type KeyRing, poolRing } from "../store/crypto/cipher.ts";
import type { PoolStore } from "../store/pool-store.ts";
import { pause } from "../system/waiting.ts";
import { metricsRoutes } from "../web/metrics.ts";
import { basicLogin, requireLogin } from "../web/sign-in/basic.ts";
import { Service } from "./service.ts";

const RECHECK_MS = 250;

export async function worker(sources: SettingSources, env: Environment): Promise<void> {
  const service = new Service(sources, env);
  const { workers, pool } = service.settings;
  const { external, ring } = poolAccess(service.settings);
  if (workers === 0)
    throw new UserError("--workers is 0, which leaves a worker nothing to do. Set it to 1 or more.");
  const login = service.reloader.follow(({ settings }) => basicLogin(settings));
  const routes = Router().use(requireLogin(login), metricsRoutes(service.metrics));

  await service.run(async () => {
    const store = await service.openPoolStore({ ...external, trust: service.http.trust }, ring);
    const startWorker = await service.prepareWorker(store);
    const port = await service.serve(store, [routes]);
    if (!(await waitForServer(service, store))) return;
    startWorker();
    service.log.info({ port, pool }, "Landfall's worker is ready");
  });
}

/** Until a server has published the pool, nothing shows that the key is right. False if the worker is stopped first. */
async function waitForServer(
  { log, settings: { pool }, ending }: Service,
  store: PoolStore,
): Promise<boolean> {
  const isPublished = (): Promise<boolean> =>
    store.isPublished().catch((error: unknown) => {
      if (error instanceof UserError) throw error;
      return false;
    });
  if (await isPublished()) return true;
  log.warn(
    { pool },
    "Waiting for a server whose repos.yaml names this pool. Until then this worker takes no runs",
  );
  while (!ending.aborted) {
    if (await isPublished()) return true;
    await pause(RECHECK_MS, ending);
  }
  return false;
}

/** A separate worker's Redis and its pool's keys, which it is given or derives from the master's. */
export function poolAccess(settings: Settings): { external: ExternalRedis; ring: KeyRing } {
  const { pool, poolKey, previousPoolKeys, encryptionKey, previousEncryptionKeys } = settings;
  if (settings.redisUrl && !poolKey && !encryptionKey)
    throw new UserError(`--pool-key is not set. Print it with: landfall pool-key ${pool}`);
  const external = externalRedis({ ...settings, encryptionKey: poolKey ?? encryptionKey });
  if (!external)
    throw new UserError("--redis-url is not set. A worker needs the Redis that the server uses.");
  const ring: KeyRing = poolKey
    ? [poolKey, ...previousPoolKeys]
    : poolRing([external.encryptionKey, ...previousEncryptionKeys], pool);
  return { external, ring };
}
