import { rmSync } from "node:fs";
import { join } from "node:path";
import { onTestFinished } from "vitest";
import { startBitbucketForge } from "../forges/bitbucket/forge.ts";
import { install, startWorker } from "../installation.ts";
import { startRedis } from "../redis.ts";
import { Scratch } from "../scratch.ts";
import { startProviderMirror } from "./provider-mirror.ts";

/** A server whose one worker can be swapped for another, with an empty disk and its own environment. */
export async function startFleet(serverArgs: string[] = []) {
  const scratch = new Scratch();
  onTestFinished(() => scratch.stop());
  const forge = await scratch.own(startBitbucketForge());
  const redis = await scratch.own(startRedis(scratch.path("redis")));
  const landfall = await install(scratch, forge, { args: ["--workers=0", ...serverArgs], env: redis.env });
  let worker: Awaited<ReturnType<typeof startWorker>> | undefined;
  const swapWorker = async (env: Record<string, string>, dataDir?: string) => {
    await worker?.stop();
    if (dataDir) rmSync(dataDir, { recursive: true, force: true });
    worker = await startWorker(scratch, redis.env, { env, dataDir });
    return worker;
  };
  return { scratch, landfall, swapWorker };
}

/** The same, with a worker that gets its providers from a network mirror. */
export async function startFleetWithMirror(
  serverArgs: string[] = [],
  workerEnv: Record<string, string> = {},
) {
  const fleet = await startFleet(serverArgs);
  const mirror = await fleet.scratch.own(startProviderMirror(fleet.scratch.path("mirror")));
  const { dataDir } = await fleet.swapWorker({ ...mirror.env, ...workerEnv });
  return { ...fleet, mirror, store: join(dataDir, "providers") };
}
