import { afterAll, beforeAll, expect, test } from "vitest";
import { Cipher } from "../../src/store/crypto/cipher.ts";
import { keys } from "../../src/store/redis/keys.ts";
import { encryptionKey, startRedis } from "../support/redis.ts";
import { Scratch } from "../support/scratch.ts";
import { write } from "../support/seed.ts";
import { newSubject, openHarness, type StoreHarness } from "../support/store-harness.ts";

const scratch = new Scratch();
let harness: StoreHarness;
let store: StoreHarness["store"];
let redis: Awaited<ReturnType<typeof startRedis>>;
beforeAll(async () => {
  redis = await scratch.own(startRedis(scratch.path("redis")));
  harness = await scratch.own(openHarness(redis.url));
  store = harness.store;
});
afterAll(() => scratch.stop());

test("events come out in order, and a redelivery is dropped", async () => {
  const subject = newSubject();
  const deliver = (user: string) =>
    store.inboxes.deliver(subject, { type: "changed", user, closed: false }, user);
  expect([await deliver("first"), await deliver("second"), await deliver("first")]).toEqual([
    true,
    true,
    false,
  ]);
  expect((await harness.nextEvent(subject))?.event).toMatchObject({ user: "first" });
});

test("of two handlers with the same event, only one commits", async () => {
  const commit = await harness.beginDecision();
  expect(await Promise.all([commit([]), commit([])])).toEqual([true, false]);
});

test("of two pull requests that both saw a lock free, only one takes it", async () => {
  const commits = [await harness.beginDecision(["key"]), await harness.beginDecision(["key"])];
  const taken = await Promise.all(
    commits.map((commit, index) => commit([], { key: { dir: `${index}` } as never })),
  );
  expect(taken).toEqual([true, false]);
  expect(await store.locks.list()).toEqual([{ dir: "0" }]);
});

test("a lock cannot be read in Redis, nor moved to another place", async () => {
  await (await harness.beginDecision(["here"]))([], { here: { dir: "tell-tale" } });
  await redis.use(async (client) => {
    const encrypted = await client.hgetBuffer(keys.locks, "here");
    expect(encrypted.includes("tell-tale")).toBe(false);
    await client.hset(keys.locks, "there", encrypted);
    await expect(store.locks.read("there")).rejects.toThrow("altered");
    await client.hdel(keys.locks, "there");
  });
});

test("logs over the budget are dropped, the oldest first", async () => {
  for (const id of ["a", "b", "c"])
    await redis.use((client) => write(client, store.logs.keepLog(id, [id.repeat(1000)])));
  await store.logs.prune(2500);
  expect(
    await Promise.all(
      ["a", "b", "c"].map((id) => store.logs.readEnd(id, 0, 9, 9999).then(({ text }) => text)),
    ),
  ).toEqual(["", "b".repeat(1000), "c".repeat(1000)]);
});

test("an encrypted value decrypts only unaltered, in its own place, with its own key", () => {
  const cipher = new Cipher([encryptionKey]);
  const encrypted = cipher.encrypt("here", { a: 1 });
  expect(cipher.decrypt("here", encrypted)).toEqual({ a: 1 });
  expect(() => cipher.decrypt("there", encrypted)).toThrow("altered");
  expect(() => new Cipher(["cd".repeat(32)]).decrypt("here", encrypted)).toThrow("another key");
  expect(() => cipher.decrypt("here", Buffer.from(encrypted).fill(0, 24, 28))).toThrow("altered");
});

test("a drift run's plan is never stored", async () => {
  const subject = {
    kind: "drift",
    repo: newSubject().repo,
    cloneUrl: "url",
    isScheduled: true,
    isDefaultBranch: true,
  };
  const run = await harness.startRun({ kind: "plan", subject });
  await run.lease.finish({ outcome: "planned", changes: null }, Buffer.from("plan"));
  expect(await harness.resultOf(run)).toMatchObject({ outcome: "planned" });
  expect(await redis.use((client) => client.keys(`*${run.id}*plan`))).toEqual([]);
  expect(await redis.use((client) => client.exists(keys.plan(run.id)))).toBe(0);
});
