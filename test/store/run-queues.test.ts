import { randomUUID } from "node:crypto";
import { once } from "node:events";
import { setTimeout as sleep } from "node:timers/promises";
import { afterAll, beforeAll, expect, onTestFinished, test } from "vitest";
import { requestStop } from "../../src/runs/dispatch.ts";
import { reconcileRun } from "../../src/runs/reconcile.ts";
import { poolKey } from "../../src/store/crypto/cipher.ts";
import { openPoolStore } from "../../src/store/pool-store.ts";
import { keys, poolKeys } from "../../src/store/redis/keys.ts";
import { Slots } from "../../src/system/slots.ts";
import { addPoolUser } from "../support/pool-users.ts";
import { encryptionKey, startRedis } from "../support/redis.ts";
import { Scratch } from "../support/scratch.ts";
import { addressOf, newSubject, openHarness, quiet, type StoreHarness } from "../support/store-harness.ts";

const scratch = new Scratch();
let harness: StoreHarness;
let redis: Awaited<ReturnType<typeof startRedis>>;
beforeAll(async () => {
  redis = await scratch.own(startRedis(scratch.path("redis")));
  harness = await scratch.own(openHarness(redis.url));
});
afterAll(() => scratch.stop());

/** A new pool. A run is named as `a1`, for a plan of repository a's pull request 1, `A1` for its apply, or `a~` for drift. */
function newPool() {
  const pool = randomUUID();
  const names = new Map<string, string>();
  const taken: string[] = [];
  async function queue(list: string, fields = {}) {
    const runs = [];
    for (const name of list.trim().split(" ")) {
      const pull = newSubject(`repository-${name[0].toLowerCase()}`, Number(name[1]));
      const subject = name[1] === "~" ? { kind: "drift", repo: pull.repo } : pull;
      const kind = /[A-Z]/.test(name) ? "apply" : "plan";
      runs.push(await harness.createRun({ pool, subject, kind, ...fields }));
      names.set(runs.at(-1).id, name);
    }
    return runs;
  }
  /** It has the documented Redis user. Its runs go on until they are ended, oldest first. */
  async function addWorker(slots: number, { endsAtOnce = false, turnMs = 0 } = {}) {
    const url = await addPoolUser(redis, pool);
    const store = await openPoolStore(addressOf(url), pool, [poolKey(encryptionKey, pool)], quiet);
    const running = [];
    const handle = async (id, slot) => {
      taken.push(names.get(id));
      if (!endsAtOnce) await new Promise((end) => running.push({ end, slot }));
    };
    const stop = store.queues.consume(`runs-${pool}`, new Slots(slots, 0), handle, turnMs);
    onTestFinished(async () => {
      const stopped = stop();
      for (const { end } of running) end();
      await stopped;
      store.close();
    });
    return running;
  }
  const expectTaken = (list: string) =>
    expect.poll(() => taken.join(" "), { timeout: 10_000 }).toBe(list.trim());
  const keysOfQueue = () => redis.use((client) => client.keys(`${poolKeys(pool).queue("runs")}*`));
  return { pool, queue, addWorker, expectTaken, keysOfQueue };
}

test.each([
  ["repositories take turns", "a1 a1 a1 a1 b1 b1 c1", "a1 b1 c1 a1 b1 a1 a1"],
  ["so do one repository's pull requests", "a1 a1 a1 a1 a3 a2 a3", "a1 a1 a3 a2 a1 a3 a1"],
  ["applies go before plans, and drift last", "d~ a1 b1 c1 E1 E1 A2", "E1 A2 E1 a1 b1 c1 d~"],
  ["a flood of applies lets plans through", `b1 b1 ${"A1 ".repeat(9)}`, "A1 A1 A1 A1 b1 A1 A1 A1 A1 b1 A1"],
  ["a flood of plans lets drift through", `d~ ${"a1 ".repeat(101)}`, `${"a1 ".repeat(100)}d~ a1`],
])("%s", async (_what, queued, order) => {
  const { queue, addWorker, expectTaken } = newPool();
  await queue(queued);
  await addWorker(1, { endsAtOnce: true });
  await expectTaken(order);
});

test("a repository keeps its slot for the length of a turn, but takes no other's and holds up no apply", async () => {
  const { queue, addWorker, expectTaken } = newPool();
  await queue("a1 a1 a1 b1 b1 c1");
  const running = await addWorker(2, { turnMs: 60_000 });
  await expectTaken("a1 b1");
  running.shift().end();
  await expectTaken("a1 b1 a1");
  await queue("D1");
  let expected = "a1 b1 a1";
  for (const next of ["D1", "a1", "b1", "c1"]) {
    running.shift().end();
    expected += ` ${next}`;
    await expectTaken(expected);
  }
});

test("a run that outlasts its turn is followed by another repository's", async () => {
  const { queue, addWorker, expectTaken } = newPool();
  await queue("a1 a1 b1");
  const running = await addWorker(1, { turnMs: 50 });
  await expectTaken("a1");
  await sleep(60);
  running.shift().end();
  await expectTaken("a1 b1");
});

test("a plan between the stages of an apply goes first too", async () => {
  const { queue, addWorker, expectTaken } = newPool();
  await queue("a1");
  await queue("b1", { isPartOfApply: true });
  await addWorker(1, { endsAtOnce: true });
  await expectTaken("b1 a1");
});

test("a lone repository fills every worker, and a newcomer gets free slots until it has its share", async () => {
  const { queue, addWorker, expectTaken } = newPool();
  const [first] = [await addWorker(4), await addWorker(2)];
  await queue("a1 ".repeat(9));
  let expected = "a1 ".repeat(6);
  await expectTaken(expected);
  await queue("b1 b1 b1");
  for (const next of ["b1 ", "b1 ", "a1 "]) {
    first.shift().end();
    expected += next;
    await expectTaken(expected);
  }
});

test("a worker passes over a repository whose runs have stalled, and leaves them to another", async () => {
  const { queue, addWorker, expectTaken } = newPool();
  await queue("A1 A1 b1");
  const running = await addWorker(1);
  await expectTaken("A1");
  running[0].slot.pause();
  await expectTaken("A1 b1");
  await addWorker(1);
  await expectTaken("A1 b1 A1");
});

test("a check puts back a run that its queue has lost, moves no other, and takes out a cancelled one", async () => {
  const { queue, addWorker, expectTaken, keysOfQueue } = newPool();
  const [lost] = await queue("a1");
  const before = await keysOfQueue();
  await redis.use((client) => client.del(before));
  const [first, , cancelled] = await queue("a2 a3 a4");
  await harness.store.database.write(await requestStop(harness.store, cancelled.id, "interrupt"));
  for (const run of [lost, first]) expect(await harness.resultOf(run)).toBeUndefined();
  expect(await harness.resultOf(cancelled)).toEqual({ outcome: "cancelled" });
  await addWorker(1, { endsAtOnce: true });
  await expectTaken("a2 a3 a1");
});

test("a queue names no repository, and two pools cannot match theirs", async () => {
  const seen = [];
  for (const { pool, queue, keysOfQueue } of [newPool(), newPool()]) {
    await queue("a1");
    const names = await keysOfQueue();
    const sets = names.filter((name) => !name.endsWith(":added"));
    const members = await redis.use((client) => Promise.all(sets.map((key) => client.zrange(key, 0, -1))));
    expect([names, members].join()).not.toContain("repository-a");
    seen.push(await redis.use((client) => client.zrange(`${poolKeys(pool).queue("runs")}:normal`, 0, -1)));
  }
  expect(new Set(seen.flat()).size).toBe(2);
});

test("with a long backlog a waiting run is checked seldom, until a worker takes it", async () => {
  const { pool, queue } = newPool();
  const [run] = await queue("a1");
  await redis.use((client) => client.set(poolKeys(pool).hasWorker, 1));
  const others = Array.from({ length: 5_000 }, (_, index) => `runs-elsewhere ${index}`);
  await redis.use((client) => client.zadd(keys.pending, ...others.flatMap((member) => [0, member])));
  const nextCheckIn = async () =>
    Number(await redis.use((client) => client.zscore(keys.pending, `runs-${pool} ${run.id}`))) - Date.now();
  await reconcileRun(harness.store, run.id);
  expect(await nextCheckIn()).toBeGreaterThan(400_000);
  await harness.take(run.id, pool);
  expect(await nextCheckIn()).toBeLessThanOrEqual(4_000);
});

test("a server goes on with other repositories while the handlers of one hang", async () => {
  const { queues } = harness.store;
  const hung = new AbortController();
  const handled = [];
  for (const id of ["f.a.1", "f.a.2", "f.a.3", "f.b.1"]) await queues.enqueue({ queue: "cancels", id });
  const stop = queues.consume("cancels", 2, async (id) => {
    handled.push(id);
    if (id.startsWith("f.a.")) await once(hung.signal, "abort");
  });
  await expect.poll(() => handled).toEqual(["f.a.1", "f.a.2", "f.b.1"]);

  // What it had not begun goes to the next server.
  const stopped = stop();
  hung.abort();
  await stopped;
  onTestFinished(queues.consume("cancels", 2, async (id) => void handled.push(id)));
  await expect.poll(() => handled.slice(3)).toEqual(["f.a.3"]);
});
