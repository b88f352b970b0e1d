import { spawnSync } from "node:child_process";
import { existsSync, mkdirSync, readdirSync, utimesSync } from "node:fs";
import { join } from "node:path";
import { afterAll, beforeAll, expect, test } from "vitest";
import { waitFor } from "../../scripts/lib/wait-for.ts";
import { ask, commentWith, planned, statusBecomes } from "../support/conversation.ts";
import { type BitbucketForge, startBitbucketForge } from "../support/forges/bitbucket/forge.ts";
import { install, startWorker } from "../support/installation.ts";
import { peakMegabytes } from "../support/processes.ts";
import { startRedis } from "../support/redis.ts";
import { Scratch } from "../support/scratch.ts";
import { createProject, withWorkflow } from "../support/terraform-projects.ts";

const MB = 1024 * 1024;
const scratch = new Scratch();
let forge: BitbucketForge;
beforeAll(async () => {
  forge = await scratch.own(startBitbucketForge());
});
afterAll(() => scratch.stop());

const running = (command) => ({
  "main.tf": "",
  "atlantis.yaml": withWorkflow({ dir: "." }, { plan: { steps: [{ run: command }] } }),
});

test("a run that prints 200 MB is cut with a mark, and raises the worker's memory by less than 100 MB", async ({
  skip,
  annotate,
}) => {
  skip(!existsSync("/proc/self/status"), "memory is read from /proc");
  const redis = await scratch.own(startRedis(scratch.path("redis")));
  const landfall = await install(scratch, forge, { args: ["--workers=0"], env: redis.env });
  const worker = await startWorker(scratch, redis.env);
  await planned(await landfall.openPull(running("echo warm")));
  const riseSoFar = peakMegabytes(worker.pid);
  const pull = await landfall.openPull(
    running(`yes 'a line of output, of an ordinary length' | head -c ${200 * MB}; echo THE END`),
  );
  const comment = await planned(pull);
  const rise = riseSoFar();
  await annotate(`The peak was ${Math.round(rise)} MB higher`);
  expect(rise).toBeLessThan(100);
  expect(comment).toContain("Cut to fit");
  const log = await landfall.page(`${(await statusBecomes(pull, "plan: ./default", "success")).url}/raw`);
  expect(Math.floor(log.length / MB)).toBe(20);
  expect(log.slice(-MB)).toMatch(/characters are left out here[^[]*THE END/);
});

test("a plan past --max-plan-size fails, and caches that nothing has used are pruned", async () => {
  const landfall = await install(scratch, forge, { args: ["--max-plan-size=1"] });
  await commentWith(
    await landfall.openPull(running(`head -c ${2 * MB} /dev/urandom > noise`)),
    "exceed the 1 MB of --max-plan-size",
  );

  const mirrors = join(landfall.dataDir, "mirrors");
  const mirror = join(mirrors, readdirSync(mirrors)[0]);
  const refs = () => readdirSync(join(mirror, "uses"));
  const [first, second] = refs();
  for (const [ref, isPruned] of [
    [first, () => refs().join() === second],
    [second, () => !existsSync(mirror)],
  ]) {
    await landfall.server().stop();
    utimesSync(join(mirror, "uses", ref), 0, 0);
    await landfall.startAgain();
    await waitFor("the cache to be pruned", isPruned);
  }
});

test("a run that fills the disk fails with that reason, and another's plan can still be applied", async ({
  skip,
}) => {
  const dataDir = scratch.path("small");
  mkdirSync(dataDir);
  const wrapper = [
    "unshare",
    "-rm",
    "sh",
    "-c",
    'mount -t tmpfs -o size=250m,mode=700 small "$0" && exec "$@"',
    dataDir,
  ];
  skip(
    spawnSync(wrapper[0], [...wrapper.slice(1), "true"]).status !== 0,
    "a private mount namespace is needed for a small disk",
  );
  const landfall = await install(scratch, forge, { dataDir, wrapper });
  const project = createProject(scratch);
  const pending = await landfall.openPull({ "main.tf": project.source("kept") });
  await planned(pending);
  const filling = await landfall.openPull(
    running(`for n in $(seq 60); do head -c ${5 * MB} /dev/zero >> filler; sleep 0.1; done`),
  );
  expect(await commentWith(filling, "Failed")).toContain("disk is full");
  await ask(pending, "apply");
  expect(project.applied()).toEqual(["kept"]);
});
