import { readFileSync } from "node:fs";
import type { startRedis } from "./redis.ts";

/** Makes the Redis user that docs/pools.md describes, and returns its URL. */
export async function addPoolUser(redis: Awaited<ReturnType<typeof startRedis>>, pool: string) {
  const page = readFileSync(new URL("../../docs/pools.md", import.meta.url), "utf8");
  const password = `password-of-${pool}`;
  const [line] = /^ACL SETUSER .*$/m.exec(page);
  const [command, ...args] = line.replaceAll("prod-write", pool).replace("PASSWORD", password).split(" ");
  await redis.use((client) => client.call(command, ...args));
  return Object.assign(new URL(redis.url), { username: pool, password }).href;
}
