import { afterAll, beforeAll, expect, test } from "vitest";
import { waitFor } from "../../scripts/lib/wait-for.ts";
import { keys } from "../../src/store/redis/keys.ts";
import { ask, commentWith, planned, statusBecomes } from "../support/conversation.ts";
import { type BitbucketForge, startBitbucketForge } from "../support/forges/bitbucket/forge.ts";
import { type Installation, install } from "../support/installation.ts";
import { startRedis } from "../support/redis.ts";
import { Scratch } from "../support/scratch.ts";
import { createGate, withWorkflow } from "../support/terraform-projects.ts";

const MB = 1024 * 1024;
const scratch = new Scratch();
let forge: BitbucketForge;
let redis: Awaited<ReturnType<typeof startRedis>>;
let landfall: Installation;
beforeAll(async () => {
  forge = await scratch.own(startBitbucketForge());
  redis = await scratch.own(startRedis(scratch.path("redis"), undefined, ["--maxmemory", "64mb"]));
  landfall = await install(scratch, forge, {
    env: { ...redis.env, NODE_OPTIONS: "--max-old-space-size=128" },
  });
});
afterAll(() => scratch.stop());

const steps = (plan, apply) => ({ plan: { steps: [{ run: plan }] }, apply: { steps: [{ run: apply }] } });
const withNoise = (bytes, apply = "cksum noise | cmp - sum") =>
  steps(`head -c ${bytes} /dev/urandom > noise; cksum noise > sum`, apply);
const openOne = (workflow) =>
  landfall.openPull({ "main.tf": "", "atlantis.yaml": withWorkflow({ dir: "." }, workflow) });
const info = async (field) =>
  Number(new RegExp(`^${field}:(\\d+)`, "m").exec(await redis.use((client) => client.info()))[1]);
const chunks = () => redis.use((client) => client.keys(keys.chunk("*")));

test("plans that do not fit in Redis fail with that reason, and fit once the others are applied", async () => {
  const dirs = ["a", "b", "c", "d", "e", "f"];
  const projects = dirs.map((dir) => ({ dir, workflow: "own" }));
  const pull = await landfall.openPull({
    ...Object.fromEntries(dirs.map((dir) => [`${dir}/main.tf`, ""])),
    "atlantis.yaml": JSON.stringify({ version: 3, projects, workflows: { own: withNoise(10 * MB) } }),
  });
  await commentWith(pull, "Redis is full");
  await statusBecomes(pull, "plan", "failure");
  expect(await info("used_memory_peak")).toBeLessThan(64 * MB);
  // Each byte goes in twice: to the pool, and to the servers.
  expect(await info("total_net_input_bytes")).toBeLessThan(130 * MB);

  const statuses = await pull.statuses();
  const fitted = dirs.filter((dir) => statuses[`atlantis/plan: ${dir}/default`].state === "success");
  expect(fitted.length).toBeGreaterThanOrEqual(3);
  for (const dir of fitted) {
    await ask(pull, `atlantis apply -d ${dir}`);
    await statusBecomes(pull, `apply: ${dir}/default`, "success");
  }
  for (const dir of dirs.filter((dir) => !fitted.includes(dir))) await ask(pull, `atlantis plan -d ${dir}`);
  await planned(pull);
  await ask(pull, "atlantis unlock");
  await waitFor("the chunks to be freed", async () => (await chunks()).length === 0);
});

test("a command whose projects would use up the reserve fails, and stores none of them", async () => {
  const dirs = Array.from({ length: 14 }, (_, index) => `p${index}`);
  const workflows = { own: steps(`true ${"x".repeat(MB)}`, "true") };
  const pull = await landfall.openPull({
    ...Object.fromEntries(dirs.map((dir) => [`${dir}/main.tf`, ""])),
    "atlantis.yaml": JSON.stringify({ version: 3, projects: [{ dir: "p*", workflow: "own" }], workflows }),
  });
  await commentWith(pull, "Redis is full");
  await statusBecomes(pull, "plan", "failure");
  const sizes = await redis.use(async (client) =>
    Promise.all((await client.keys("*")).map((key) => client.memory("USAGE", key))),
  );
  expect(Math.max(...sizes)).toBeLessThan(MB);
});

test("a plan that lacks a chunk is refused before its apply starts", async () => {
  const gate = createGate(scratch);
  const pull = await openOne(withNoise(MB, gate.command));
  await planned(pull);
  await redis.use(async (client) => client.del((await chunks())[0]));
  expect(await ask(pull, "atlantis apply")).toContain("is missing from Redis");
  expect(gate.arrivals()).toBe(0);
});

test("while something else fills Redis, an apply is reported with its state, and webhooks wait for room", async () => {
  const gate = createGate(scratch);
  const state = `printf '{"serial":1,"lineage":"mine","more":"%3000000s"}' > errored.tfstate`;
  const pull = await openOne(steps("true", `${gate.command}; ${state}; exit 1`));
  await planned(pull);
  await pull.comment("atlantis apply");
  await gate.reached();
  await redis.use((client) => client.setrange("other", 64 * MB, "x"));
  const readiness = async () => (await fetch(`${landfall.url}/readyz`)).status;
  expect(await readiness()).toBe(503);
  gate.open();
  await commentWith(pull, "Landfall has kept it");
  const { url } = await statusBecomes(pull, "apply: ./default", "failure");

  await redis.use((client) => client.del("other"));
  expect(await readiness()).toBe(200);
  await waitFor("the state", async () => (await landfall.page(`${url}/state`)).length > 3_000_000);
  await planned(await openOne(withNoise(MB)));
});
