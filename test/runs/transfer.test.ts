import { randomBytes, randomUUID } from "node:crypto";
import { afterEach, beforeEach, expect, test, vi } from "vitest";
import { TakenRun } from "../../src/runs/lease.ts";
import { reconcileRun, servePools } from "../../src/runs/reconcile.ts";
import { hashOf, messageWrites } from "../../src/runs/transfer.ts";
import { answerTransfer } from "../../src/runs/transfer-answers.ts";
import { Cipher, poolKey } from "../../src/store/crypto/cipher.ts";
import { openPoolStore } from "../../src/store/pool-store.ts";
import { keys, poolKeys } from "../../src/store/redis/keys.ts";
import { RedisFull } from "../../src/store/redis/room.ts";
import { repeat } from "../../src/system/waiting.ts";
import { Transcript } from "../../src/worker/executor/transcript.ts";
import { addPoolUser } from "../support/pool-users.ts";
import { encryptionKey, startRedis } from "../support/redis.ts";
import { Scratch } from "../support/scratch.ts";
import { addressOf, newSubject, openHarness, quiet, type StoreHarness } from "../support/store-harness.ts";

const MB = 1024 * 1024;
const { signal } = new AbortController();
const planned = { outcome: "planned", changes: null };
let scratch: Scratch;
let harness: StoreHarness;
let redis: Awaited<ReturnType<typeof startRedis>>;
let subject: ReturnType<typeof newSubject>;
beforeEach(async () => {
  scratch = new Scratch();
  redis = await scratch.own(startRedis(scratch.path("redis"), undefined, ["--maxmemory", "16mb"]));
  harness = await scratch.own(openHarness(redis.url));
  subject = newSubject();
});
afterEach(() => scratch.stop());

const noise = (count, bytes = 1_000) => Array.from({ length: count }, () => randomBytes(bytes));
const keysLike = (pattern) => redis.use((client) => client.keys(pattern));
const stored = () => keysLike(keys.chunk("*"));
const start = (fields) => harness.startRun({ subject, ...fields });
const drop = async (planId) => (await harness.beginDecision())([{ type: "drop-plan", planId }]);

/** Takes a server's part while the work lasts. */
function served(run, work, { store } = harness) {
  return work.finally(repeat(1, () => answerTransfer(store, run.id)));
}

async function upload(chunks, fields = {}) {
  const run = await start({ kind: "plan", ...fields });
  await served(run, run.lease.transfer.upload(chunks, signal));
  return run;
}

async function end(run, result = planned) {
  await run.lease.finish(result, Buffer.from("manifest"));
  return harness.resultOf(run);
}

async function storePlan(chunks, fields = {}) {
  const run = await upload(chunks, fields);
  expect(await end(run)).toEqual(planned);
  return run.id;
}

function download(run, planId, chunks, server = harness) {
  const all = async () => {
    const got = [];
    for await (const chunk of run.lease.transfer.download(planId, chunks.map(hashOf), signal))
      got.push(chunk);
    return got;
  };
  return served(run, all(), server);
}

test("plans share their chunks, which go with the last plan that is dropped, applied or expired", async () => {
  const [shared, own] = [noise(10), noise(3)];
  const [dropped, applied, expired] = [
    await storePlan([...shared, own[0]]),
    await storePlan([own[1], ...shared, shared[0]]),
    await storePlan([...shared, own[2]]),
  ];
  const left = () => harness.store.planChunks.prune().then(async () => (await stored()).length);
  expect(await left()).toBe(13);
  await drop(dropped);
  expect(await left()).toBe(12);

  const apply = await start({ planId: applied, pool: "writes" });
  expect(await download(apply, applied, [own[1], ...shared])).toEqual([own[1], ...shared]);
  expect(await apply.lease.claimPlan(applied)).toBe("claimed");
  await end(apply, { outcome: "applied" });
  expect(await left()).toBe(11);

  await redis.use((client) => client.pexpire(keys.plan(expired), 0));
  const clock = vi.spyOn(Date, "now").mockReturnValue(Date.now() + 61_000);
  await harness.store.planChunks.prune().finally(() => clock.mockRestore());
  expect(await keysLike("*chunk*")).toEqual([]);
});

test("a run keeps the chunks of a plan that is dropped while it reads, and a lost run leaves none", async () => {
  const chunks = noise(2);
  const planId = await storePlan(chunks);
  const [hooks, lost] = [await start({ kind: "hooks", planIds: [planId] }), await upload(noise(2))];
  await drop(planId);
  await harness.store.planChunks.prune();
  expect(await download(hooks, planId, chunks)).toEqual(chunks);
  await end(hooks, { outcome: "done" });
  await redis.use((client) => client.del(poolKeys("default").run(lost.id).alive));
  await harness.resultOf(lost);
  await harness.store.planChunks.prune();
  expect([...(await keysLike("*chunk*")), ...(await keysLike("*:transfer"))]).toEqual([]);
});

test("nothing is shared between pools or repositories, and a run gets only the plans that it was given", async () => {
  const [chunks, others] = [noise(1), noise(1)];
  const planId = await storePlan(chunks);
  await storePlan(chunks, { pool: "other" });
  await storePlan(chunks, { subject: newSubject() });
  expect(await stored()).toHaveLength(3);

  const otherId = await storePlan(others);
  const [first, second] = [await start({ planId }), await start({ planId })];
  expect(await download(first, planId, [...chunks, ...others])).toEqual([...chunks, null]);
  expect(await download(first, otherId, others)).toEqual([null]);
  expect(await served(first, first.lease.transfer.copy(otherId))).toBeNull();
  expect(await download(second, planId, chunks)).toEqual([null]);
});

test("a chunk that does not match its hash is not stored", async () => {
  const [real, wrong] = noise(2);
  const run = await start({ kind: "plan" });
  const { cipher, database } = await harness.pool("default");
  const place = { key: poolKeys("default").run(run.id).transfer, cipher };
  const message = { id: randomUUID(), body: { type: "upload", hashes: [hashOf(real)] } };
  await database.write(messageWrites(place, "request", message, [wrong]));
  await answerTransfer(harness.store, run.id);
  expect(await redis.use((client) => client.hexists(place.key, "answer"))).toBe(1);
  expect(await stored()).toEqual([]);
});

test("a damaged chunk is not given out, and the next plan stores it again", async () => {
  const chunks = noise(1);
  const planId = await storePlan(chunks);
  await redis.use(async (client) => client.append((await stored())[0], "x"));
  expect(await download(await start({ planId }), planId, chunks)).toEqual([null]);
  const next = await storePlan(chunks);
  expect(await download(await start({ planId: next }), next, chunks)).toEqual(chunks);
});

test("a plan fails if a failover has lost some of its chunks", async () => {
  const run = await upload(noise(2));
  const key = keys.planChunks(run.id);
  await redis.use(async (client) => client.hdel(key, (await client.hkeys(key))[0]));
  expect(await end(run)).toEqual({ outcome: "failed", reason: expect.stringContaining("not in Redis") });
});

test("the answer to an earlier request is not taken for one that a failover has lost", async () => {
  const [first, second] = [noise(1), noise(1)];
  const run = await upload(first);
  const { database } = await harness.pool("default");
  // The request is acknowledged, and is not there afterwards.
  vi.spyOn(database, "transact").mockResolvedValueOnce(true);
  await served(run, run.lease.transfer.upload(second, signal));
  expect(await stored()).toHaveLength(2);
});

test("hooks get their first plans at the start, and the others when they ask", async () => {
  const chunks = noise(1);
  const planIds = [];
  while (planIds.length < 9) planIds.push(await harness.storePlan());
  const large = await storePlan(chunks);
  const hooks = await start({ kind: "hooks", planIds: [...planIds, large] });
  expect(await keysLike("*:input:*")).toHaveLength(8);
  for (const id of planIds) expect(String(await served(hooks, hooks.lease.readPlan(id)))).toBe("plan");
  expect(String(await served(hooks, hooks.lease.readPlan(large)))).toBe("manifest");
  expect(await download(hooks, large, chunks)).toEqual(chunks);
});

test("chunks and long logs outlast a rotation of the key", async () => {
  const chunks = noise(2);
  const run = await upload(chunks);
  const log = `${"a".repeat(30_000)}\n`.repeat(70);
  await run.lease.appendLog(log);
  await end(run);
  const newKey = "cd".repeat(32);
  const { store } = await scratch.own(openHarness(redis.url, [newKey, encryptionKey]));
  const oldField = `key ${new Cipher([encryptionKey]).keyId}`;
  await redis.use((client) => client.hset(keys.meta, oldField, 0));
  const stopRotating = store.rotateKeys(quiet);
  const isInUse = () => redis.use((client) => client.hexists(keys.meta, oldField));
  await expect.poll(isInUse, { timeout: 30_000 }).toBe(0);
  await stopRotating();
  const after = await scratch.own(openHarness(redis.url, [newKey]));
  expect(await download(await after.startRun({ planId: run.id }), run.id, chunks, after)).toEqual(chunks);
  expect((await after.store.logs.readEnd(run.id, 0, 99, 9 * MB)).text === log).toBe(true);
});

test("a long log moves in batches, and reads the same halfway and when servers race", async () => {
  const run = await start({});
  const lines = Array.from({ length: 100 }, (_, index) => `${index}\n`);
  for (const line of lines) await run.lease.appendLog(line);
  const text = async () => (await harness.store.logs.readEnd(run.id, 0, 999, MB)).text;
  const pool = { keys: poolKeys("default"), cipher: harness.store.cipher.forPool("default") };
  const [last] = await Promise.all([1, 2].map(() => harness.store.logs.takeFrom(pool, run.id)));
  expect(last.writes.filter(([command]) => command === "RPUSH")).toHaveLength(4);
  expect(await text()).toBe(lines.join(""));
  await run.lease.finish({ outcome: "applied" });
  await Promise.all([1, 2].map(() => reconcileRun(harness.store, run.id)));
  expect(await text()).toBe(lines.join(""));
});

test("a plan that does not fit stops short of maxmemory and leaves nothing, for a worker without INFO too", async () => {
  await (await servePools(harness.store, ["dev"], quiet, {}))();
  const devUrl = await addPoolUser(redis, "dev");
  await redis.use((client) => client.call("ACL", "SETUSER", "dev", "-info"));
  const pool = await openPoolStore(addressOf(devUrl), "dev", [poolKey(encryptionKey, "dev")], quiet);
  await scratch.own({ stop: async () => pool.close() });
  const run = await harness.createRun({ kind: "plan", pool: "dev" });
  const taken = new TakenRun(pool, run.id);
  await taken.take();
  await reconcileRun(harness.store, run.id);
  await harness.allow(run);
  await taken.appendLog("a line");
  await expect(served(run, taken.transfer.upload(noise(160, 128_000), signal))).rejects.toThrow(RedisFull);
  expect(await keysLike("*chunk*")).toEqual([]);
  const info = await redis.use((client) => client.info("memory"));
  expect(Number(/used_memory_peak:(\d+)/.exec(info)[1])).toBeLessThan(16 * MB);
  await served(run, taken.transfer.upload(noise(20, 128_000), signal));
});

test("in a Redis that something else has filled, an apply ends as it did, a plan fails, and new work is refused", async () => {
  const apply = await start({ planId: await harness.storePlan() });
  const plan = await start({ kind: "plan" });
  await redis.use((client) => client.setrange("other", 17 * MB, "x"));
  const { store } = harness;

  expect(await apply.lease.claimPlan(apply.planId)).toBe("claimed");
  expect(await apply.lease.renew()).toBe("held");
  const transcript = new Transcript(apply.lease, [], { isVerbose: false, maxLogSize: 20 });
  transcript.show(await transcript.record("apply", [...Array(99).fill("line\n".repeat(9_000)), "Complete!"]));
  await (await transcript.close(""))();
  expect(await end(apply, { outcome: "applied" })).toEqual({ outcome: "applied" });
  expect((await store.logs.readOutput(apply.id)).text).toMatch(/^line\n.*Complete!\n$/s);
  expect((await store.logs.readEnd(apply.id, 0, 9, MB)).text).toMatch(/Redis was full.*Complete!\n$/s);
  expect(await end(plan)).toEqual({ outcome: "failed", reason: expect.stringContaining("Redis is full") });

  const push = () => store.inboxes.deliver(subject, { type: "changed" }, "push");
  await expect(push()).rejects.toThrow(RedisFull);
  expect(await store.whyUnready()).toContain("Redis is full");
  expect(await store.inboxes.deliver(subject, { type: "command", request: { kind: "cancel" } }, "1")).toBe(
    true,
  );
  for (const event of [
    { type: "command", request: { kind: "unlock" } },
    { type: "changed", closed: true },
  ])
    expect(await store.inboxes.deliver(subject, event, event.type)).toBe(true);
  await redis.use((client) => client.del("other"));
  expect([await push(), await store.whyUnready()]).toEqual([true, null]);
});

test("logs take at most half of maxmemory", async () => {
  const { logs, database } = harness.store;
  for (const id of ["1", "2", "3"])
    await database.write(logs.keepLog(id, Array(100).fill("a".repeat(30_000))));
  await logs.prune(256 * MB);
  expect((await keysLike(keys.log("*"))).sort()).toEqual([keys.log("2"), keys.log("3")]);
});
