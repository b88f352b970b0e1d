import { Redis } from "ioredis";
import { afterAll, beforeAll, expect, onTestFinished, test } from "vitest";
import { subjectKey } from "../../src/core/subject.ts";
import { TakenRun } from "../../src/runs/lease.ts";
import { servePools } from "../../src/runs/reconcile.ts";
import { Cipher, poolKey } from "../../src/store/crypto/cipher.ts";
import { openPoolStore } from "../../src/store/pool-store.ts";
import { Database } from "../../src/store/redis/database.ts";
import { fieldContext, keys, poolKeys } from "../../src/store/redis/keys.ts";
import { openStore } from "../../src/store/store.ts";
import { addPoolUser } from "../support/pool-users.ts";
import { encryptionKey, startRedis } from "../support/redis.ts";
import { Scratch } from "../support/scratch.ts";
import { addressOf, newSubject, openHarness, quiet, type StoreHarness } from "../support/store-harness.ts";

const scratch = new Scratch();
const devKey = poolKey(encryptionKey, "dev");
const devCipher = new Cipher([devKey]);
let harness: StoreHarness;
let redis: Awaited<ReturnType<typeof startRedis>>;
let devUrl: string;
beforeAll(async () => {
  redis = await scratch.own(startRedis(scratch.path("redis")));
  harness = await scratch.own(openHarness(redis.url));
  await (await servePools(harness.store, ["dev", "prod"], quiet, {}))();
  devUrl = await addPoolUser(redis, "dev");
});
afterAll(() => scratch.stop());

test("one pool's key and user open neither another pool nor the servers' store", async () => {
  const open = (url, pool) => openPoolStore(addressOf(url), pool, [devKey], quiet);
  (await open(devUrl, "dev")).close();
  await expect(open(devUrl, "prod")).rejects.toThrow("does not let this worker's user read the pool prod");
  await expect(open(redis.url, "prod")).rejects.toThrow("not the key of the pool prod");
  await expect(openStore(addressOf(devUrl), [devKey], quiet)).rejects.toThrow("NOPERM");
  await expect(openStore(addressOf(redis.url), [devKey], quiet)).rejects.toThrow("is not the key");
});

test("the documented user is refused all that is outside its pool, in a script too", async () => {
  const planId = await harness.storePlan("prod");
  const { id, subject } = await harness.createRun({ planId, pool: "prod" });
  const database = new Database(addressOf(devUrl), quiet, poolKeys("dev").meta);
  onTestFinished(() => database.redis.disconnect());
  await expect.poll(() => database.redis.status).toBe("ready");

  await expect(
    new TakenRun({ database, cipher: devCipher, keys: poolKeys("prod") }, id).take(),
  ).rejects.toThrow(/permission/i);
  for (const write of [
    ["GET", poolKeys("prod").input(id, planId)],
    ["HGETALL", keys.plan(planId)],
    ["DEL", keys.run(id)],
    ["DEL", keys.applyLock],
    ...harness.store.inboxes.append(subject, { type: "lock-granted" }).writes,
    harness.store.locks.put("key", { dir: "." }),
    ["SCAN", 0],
    ["KEYS", "*"],
  ])
    await expect(database.transact([], [write]), write[0]).rejects.toThrow(/permission|can't (access|run)/i);
  expect(await harness.nextEvent(subject)).toBeNull();
  expect(await harness.store.locks.list()).toEqual([]);
});

test("even with no ACL, a pool's key opens no other job or plan, and forges no event or lock", async () => {
  const client = new Redis(redis.url);
  onTestFinished(() => client.disconnect());
  const planId = await harness.storePlan("prod");
  const { id } = await harness.startRun({ planId, pool: "prod" });
  for (const key of [poolKeys("prod").run(id).job, poolKeys("prod").input(id, planId)]) {
    const encrypted = await client.getBuffer(key);
    expect(() => devCipher.decryptBytes(key, encrypted)).toThrow("another key");
  }

  const subject = newSubject();
  const pull = subjectKey(subject);
  await client.rpush(
    keys.inbox(pull),
    Buffer.concat([Buffer.from("1:"), devCipher.encrypt(keys.inbox(pull), {})]),
  );
  await expect(harness.nextEvent(subject)).rejects.toThrow("another key");
  await client.hset(keys.locks, "key", devCipher.encrypt(fieldContext(keys.locks, "key"), {}));
  await expect(harness.store.locks.read("key")).rejects.toThrow("another key");
});
