import { expect, onTestFinished, test } from "vitest";
import { toolsPath } from "../../scripts/lib/tools.ts";
import { runLandfall } from "../support/cli.ts";
import { commentWith, planned, statusBecomes } from "../support/conversation.ts";
import { startBitbucketForge } from "../support/forges/bitbucket/forge.ts";
import { install, startWorker } from "../support/installation.ts";
import { addPoolUser } from "../support/pool-users.ts";
import { encryptionKey, startRedis } from "../support/redis.ts";
import { Scratch } from "../support/scratch.ts";
import { createProject } from "../support/terraform-projects.ts";

const keyOf = async (pool: string) =>
  (await runLandfall(["pool-key", pool], { LANDFALL_ENCRYPTION_KEY: encryptionKey })).stdout;

test("one pool plans and another applies, each with only its own key and the documented Redis user", async () => {
  const scratch = new Scratch();
  onTestFinished(() => scratch.stop());
  const forge = await scratch.own(startBitbucketForge());
  const redis = await scratch.own(startRedis(scratch.path("redis")));
  const envOf = async (pool: string) => ({
    LANDFALL_POOL: pool,
    LANDFALL_POOL_KEY: await keyOf(pool),
    LANDFALL_REDIS_URL: await addPoolUser(redis, pool),
  });
  const [reads, writes] = await Promise.all([envOf("reads"), envOf("writes")]);
  const mixedUp = { ...writes, LANDFALL_POOL_KEY: reads.LANDFALL_POOL_KEY };
  const wrongKey = "This worker's key is not the key of the pool writes.";

  const [planner, early] = await Promise.all([startWorker(scratch, reads), startWorker(scratch, mixedUp)]);
  await expect.poll(() => planner.output()).toContain("Waiting for a server");
  const repos = [
    {
      id: "/.*/",
      pool: "reads",
      pre_workflow_hooks: [{ run: "echo from-the-hook > prod/value" }],
      projects: [{ dir: "prod", pool: { plan: "reads", apply: "writes" } }],
    },
  ];
  const landfall = await install(scratch, forge, {
    args: ["--workers=0"],
    env: { ...redis.env, LANDFALL_REPO_CONFIG_JSON: JSON.stringify({ repos }) },
  });
  await expect.poll(() => early.output(), { timeout: 30_000 }).toContain(wrongKey);
  const late = await runLandfall(["worker", "--port=0"], {
    ...mixedUp,
    PATH: toolsPath,
    LANDFALL_DATA_DIR: scratch.path("late"),
  });
  expect(late).toMatchObject({ exitCode: 1, stderr: expect.stringContaining(wrongKey) });

  const project = createProject(scratch);
  const source = project.source("x").replace('"x"', 'trimspace(file("value"))');
  const pull = await landfall.openPull({ "prod/main.tf": source });
  expect(await planned(pull)).toContain("from-the-hook");
  await pull.comment("apply");
  expect(await commentWith(pull, "Waiting for a worker")).toContain("writes");
  expect(project.applied()).toEqual([]);

  const applier = await startWorker(scratch, writes);
  await expect.poll(() => project.applied(), { timeout: 60_000 }).toEqual(["from-the-hook"]);
  await statusBecomes(pull, "apply", "success");
  const kindsOn = (worker) => new Set(worker.output().match(/(?<="kind":")\w+/g));
  expect([kindsOn(planner), kindsOn(applier)]).toEqual([
    new Set(["discover", "plan", "hooks"]),
    new Set(["apply"]),
  ]);
  expect((await pull.botComments()).filter(({ text }) => text.includes("Waiting for a worker"))).toHaveLength(
    1,
  );
  await Promise.all([planner.stop(), applier.stop()]);
  expect(await redis.use((client) => client.call("ACL", "LOG"))).toEqual([]);
});

test("pool-key says what it lacks", async () => {
  expect((await runLandfall(["pool-key", "prod"], {})).stderr).toContain("--encryption-key is not set");
  expect((await runLandfall(["pool-key", "a:b"], {})).stderr).toContain("A pool's name must be made of");
});
