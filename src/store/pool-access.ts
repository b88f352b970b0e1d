import { type ExternalRedis, externalRedis } from "../config/redis-settings.ts";
import type { Settings } from "../config/settings.ts";
import { UserError } from "../core/user-error.ts";
import { type KeyRing, poolRing } from "./vault.ts";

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
