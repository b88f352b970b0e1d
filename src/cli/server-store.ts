import { externalRedis } from "../config/settings/redis.ts";
import type { Settings } from "../config/settings/settings.ts";
import { UserError } from "../core/user-error.ts";
import type { KeyRing } from "../store/crypto/cipher.ts";
import type { RedisAddress } from "../store/redis/database.ts";
import { findEmbeddedRedis, readEmbeddedKey } from "../store/redis/embedded.ts";
import { expandHome, withShortPath } from "../system/data-dir.ts";
import type { Trust } from "../system/trust.ts";

/** For a command that has a server's settings, and runs beside it. */
export async function withServerRedis<T>(
  settings: Settings,
  trust: Trust,
  use: (address: RedisAddress, ring: KeyRing) => Promise<T>,
): Promise<T> {
  const external = externalRedis(settings);
  const { previousEncryptionKeys } = settings;
  if (external) return use({ ...external, trust }, [external.encryptionKey, ...previousEncryptionKeys]);
  const dataDir = expandHome(settings.dataDir);
  const key = settings.encryptionKey ?? (await readEmbeddedKey(dataDir));
  return withShortPath(dataDir, async (socketPath) => {
    const address = await findEmbeddedRedis(socketPath);
    if (address && key) return use(address, [key, ...previousEncryptionKeys]);
    throw new UserError(
      `No server is running in ${dataDir}. Start one, and give this command the same settings on the same machine.`,
    );
  });
}
