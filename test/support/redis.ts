import { mkdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { Redis } from "ioredis";
import { freePort } from "../../scripts/lib/ports.ts";
import { startProcess } from "../../scripts/lib/process.ts";
import { toolsBin } from "../../scripts/lib/tools.ts";
import { waitFor } from "../../scripts/lib/wait-for.ts";
import { NEWER_COMMANDS } from "./newer-redis.ts";

export const encryptionKey = "ab".repeat(32);

/** The path of a program to test with in place of Valkey, such as a real Redis 6.0. */
export const otherServer = process.env.TEST_REDIS_SERVER;

/** The arguments with which a server answers these with "unknown command". */
export const without = (commands: string[]) => commands.flatMap((name) => ["--rename-command", name, ""]);

/** A Valkey with a password and only the commands of Redis 6.0, which keeps its data over `stop` and `start`. */
export async function startRedis(
  dir: string,
  tls?: { cert: string; key: string },
  more: string[] = [],
  removed = NEWER_COMMANDS,
) {
  const port = await freePort();
  const password = "redis-password-of-the-tests";
  const url = `${tls ? "rediss" : "redis"}://:${password}@127.0.0.1:${port}`;
  mkdirSync(dir, { recursive: true });
  if (tls) writeFileSync(join(dir, "tls.pem"), tls.cert + tls.key);
  const listening = tls
    ? `--port 0 --tls-port ${port} --tls-cert-file tls.pem --tls-key-file tls.pem --tls-auth-clients no`
    : `--port ${port}`;
  const launch = async () => {
    const args = `${listening} --bind 127.0.0.1 --appendonly yes --requirepass ${password}`.split(" ");
    if (!otherServer) args.push(...without(removed));
    const program = otherServer ?? join(toolsBin, "valkey-server");
    const child = startProcess(program, [...args, ...more], { env: {}, cwd: dir });
    await waitFor("Redis to start", () => {
      if (child.hasExited()) throw new Error(child.output());
      return child.output().includes("Ready to accept connections");
    });
    return child;
  };
  let child = await launch();
  return {
    dir,
    url,
    password,
    env: { LANDFALL_REDIS_URL: url, LANDFALL_ENCRYPTION_KEY: encryptionKey },
    async use<T>(work: (client: Redis) => Promise<T>) {
      const client = new Redis(url);
      return work(client).finally(() => client.disconnect());
    },
    stop: () => child.stop(),
    async start() {
      child = await launch();
    },
  };
}
