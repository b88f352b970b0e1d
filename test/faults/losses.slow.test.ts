import { existsSync } from "node:fs";
import { afterAll, beforeAll, expect, test } from "vitest";
import { waitFor } from "../../scripts/lib/wait-for.ts";
import { ask, commentWith, planned } from "../support/conversation.ts";
import { type BitbucketForge, startBitbucketForge } from "../support/forges/bitbucket/forge.ts";
import { install, startWorker } from "../support/installation.ts";
import { startRedis } from "../support/redis.ts";
import { Scratch } from "../support/scratch.ts";
import { createGate, createProject } from "../support/terraform-projects.ts";

const scratch = new Scratch();
let forge: BitbucketForge;
beforeAll(async () => {
  forge = await scratch.own(startBitbucketForge());
});
afterAll(() => scratch.stop());

/** An apply that has made one resource and is held in its second. */
async function holdApply(landfall) {
  const [project, gate] = [createProject(scratch), createGate(scratch)];
  const pull = await landfall.openPull({ "main.tf": project.sourceThen("made", gate.command) });
  await planned(pull);
  await pull.comment("apply");
  await gate.reached();
  const stopsCleanly = async () => {
    await waitFor(
      "the state's lock to be freed",
      () => !existsSync(`${project.path}/.default.tfstate.lock.info`),
    );
    expect(project.state()).toContain('"name": "main"');
  };
  const isNotRepeated = async () => {
    await commentWith(pull, "The apply was interrupted");
    expect(await ask(pull, "apply")).toContain("Nothing was applied");
    expect([project.applied(), gate.arrivals()]).toEqual([["made"], 1]);
  };
  return { pull, stopsCleanly, isNotRepeated };
}

async function startFleet() {
  const redis = await scratch.own(startRedis(scratch.path("redis")));
  const landfall = await install(scratch, forge, { args: ["--workers=0"], env: redis.env });
  return { redis, landfall, worker: await startWorker(scratch, redis.env) };
}

test.concurrent("a killed worker is noticed, and its Terraform stops cleanly", async ({ annotate }) => {
  const { landfall, worker } = await startFleet();
  const apply = await holdApply(landfall);
  await worker.stop("SIGKILL");
  const killedAt = Date.now();
  await commentWith(apply.pull, "Its worker was lost");
  await annotate(`The pull request was told after ${(Date.now() - killedAt) / 1000} s`);
  await apply.stopsCleanly();
  await apply.isNotRepeated();
});

test.concurrent("a worker that is cut off from Redis stops its Terraform by itself", async () => {
  const { redis, landfall } = await startFleet();
  const apply = await holdApply(landfall);
  await redis.stop();
  await apply.stopsCleanly();
  await redis.start();
  await apply.isNotRepeated();
});

test.concurrent("a server that is killed with its embedded Redis in use recovers at the next start", async () => {
  const landfall = await install(scratch, forge);
  const apply = await holdApply(landfall);
  await landfall.server().stop("SIGKILL");
  await landfall.startAgain();
  await apply.stopsCleanly();
  await apply.isNotRepeated();
});

test.concurrent("the sweep frees the lock of a pull request whose close never came, and no other", async () => {
  const landfall = await install(scratch, forge, { args: ["--lock-sweep-interval=1"] });
  const repo = await landfall.createRepo();
  const open = (dir) => repo.openPull({ files: { [`${dir}/main.tf`]: createProject(scratch).source(dir) } });
  const [closing, staying] = [await open("closing"), await open("staying")];
  await Promise.all([planned(closing), planned(staying)]);
  await repo.dropWebhooks(() => closing.close());
  const locked = async () =>
    JSON.parse(await landfall.page("/api/locks")).Locks.map(({ ProjectRepoPath }) => ProjectRepoPath);
  await expect.poll(locked).toEqual(["staying"]);
});
