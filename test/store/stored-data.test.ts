import { readFileSync } from "node:fs";
import { afterAll, beforeAll, beforeEach, expect, onTestFinished, test } from "vitest";
import { subjectKey } from "../../src/core/subject.ts";
import { reconcileRun, servePools } from "../../src/runs/reconcile.ts";
import { collectUploads } from "../../src/runs/rescue.ts";
import { prepareUpload } from "../../src/runs/state-upload.ts";
import { Cipher, poolKey } from "../../src/store/crypto/cipher.ts";
import { openPoolStore } from "../../src/store/pool-store.ts";
import { keys, poolKeys } from "../../src/store/redis/keys.ts";
import { encryptionKey, startRedis } from "../support/redis.ts";
import { Scratch } from "../support/scratch.ts";
import { addressOf, discovery, openHarness, quiet } from "../support/store-harness.ts";
import { dump, fileOf, holder, restore, waiter } from "./data-set/contents.ts";

const scratch = new Scratch();
const [OLD, NEW] = [encryptionKey, "cd".repeat(32)];
let redis: Awaited<ReturnType<typeof startRedis>>;
beforeAll(async () => {
  redis = await scratch.own(startRedis(scratch.path("redis")));
});
const load = (format: string) =>
  redis.use(async (client) => {
    await client.flushall();
    const lines = readFileSync(fileOf(format), "utf8").trim().split("\n");
    await restore(
      client,
      lines.map((line) => JSON.parse(line)),
    );
  });
beforeEach(() => load("1"));
afterAll(() => scratch.stop());

async function open(...ring: string[]) {
  const harness = await openHarness(redis.url, ring);
  onTestFinished(() => harness.stop());
  return harness;
}

/** Finds all that was saved, applies the pending plan, and sees the lock pass down its queue. */
async function goOn(harness) {
  const { store } = harness;
  expect(await store.locks.list()).toMatchObject([
    { holder: { subject: holder }, queue: [{ subject: waiter }] },
  ]);
  const { entries: plans } = await store.history.search({ q: "ann app", kind: "plan", limit: 9 });
  expect(plans).toMatchObject([{ state: "planned", changes: { add: 1 } }]);
  expect((await store.logs.readEnd(plans[0].id, 0, 9, 99)).text).toBe("the log\n");
  expect((await store.logs.readOutput(plans[0].id)).text).toBe("the output");
  const { entries: audited } = await store.audit.search({ q: "olga", action: "lock_applies", limit: 9 });
  expect(audited).toMatchObject([{ detail: "A freeze" }]);
  const reports = await store.outboxes.hold(subjectKey(holder), async (outbox) =>
    outbox.map(({ report }) => report),
  );
  expect(reports).toContainEqual(
    expect.objectContaining({ answer: expect.objectContaining({ done: true }) }),
  );

  const request = { kind: "apply", selection: { by: "changes" }, args: [] };
  await store.inboxes.deliver(
    holder,
    { type: "command", user: "ann", commentId: "1", request, writtenAt: 0 },
    "1",
  );
  const [apply] = await harness.handleEvents(holder);
  const lease = await harness.startDispatched(apply);
  expect(String(await lease.readPlan(apply.planId))).toBe("the plan");
  expect(await lease.claimPlan(apply.planId)).toBe("claimed");
  await lease.finish({ outcome: "applied" });
  await reconcileRun(store, apply.id);
  await harness.handleEvents(holder);
  await store.inboxes.deliver(holder, { type: "changed", user: "ann", closed: true }, "closed");
  await harness.handleEvents(holder, { open: false });
  expect(await store.locks.list()).toMatchObject([{ holder: { subject: waiter }, queue: [] }]);
  expect(await harness.handleEvents(waiter)).toHaveLength(1);
}

test.each(["1", "2"])("work goes on from a data set that was saved in format %s", async (format) => {
  await load(format);
  await goOn(await open(OLD));
});

test.each(["1", "2"])(
  "entries of format %s are found by parts of names, and leave no index behind",
  async (format) => {
    await load(format);
    const { history, audit, logs } = (await open(OLD)).store;
    const [run] = (await history.search({ q: "ann", kind: "plan", limit: 9 })).entries;
    const project = { repository: run.repository, ...run.project };
    for (const filter of [{ q: `PP ${run.commit.slice(0, 7)}` }, { project }]) {
      expect((await history.search({ ...filter, limit: 9 })).entries).toEqual([run]);
      expect((await audit.search({ ...filter, limit: 9 })).entries).toContainEqual(
        expect.objectContaining({ runId: run.id }),
      );
    }
    await Promise.all([logs.prune(0), audit.prune(-Date.now())]);
    expect(await redis.use((client) => client.keys(`${keys.journal("")}*`))).toEqual([]);
  },
);

test("a rescued state that was saved in format 2 can be read", async () => {
  await load("2");
  const { rescuedStates } = (await open(OLD)).store;
  expect(await rescuedStates.list()).toMatchObject([{ runId: "failed", project: { dir: "other" } }]);
  expect(String(await rescuedStates.readFile("failed", "errored.tfstate"))).toBe("the state");
});

test("a newer format is refused by servers and workers, and nothing is written", async () => {
  await redis.use(async (client) => {
    await client.multi().del(keys.meta).hset(keys.meta, "format", 3).exec();
    await client.set(poolKeys("a").meta, '{"format":"3"}');
  });
  const before = await redis.use(dump);
  await expect(open(OLD)).rejects.toThrow("Redis holds data in format 3");
  await expect(openPoolStore(addressOf(redis.url), "a", [OLD], quiet)).rejects.toThrow("in format 3");
  expect(await redis.use(dump)).toEqual(before);
});

test("the key is rotated in the documented steps, and nothing is lost", async () => {
  const joins = (...ring: string[]) =>
    openPoolStore(
      addressOf(redis.url),
      "a",
      ring.map((key) => poolKey(key, "a")),
      quiet,
    ).then(
      (store) => store.close() ?? true,
      () => false,
    );
  await expect(open(NEW)).rejects.toThrow("is not the key");

  const spare = await open(OLD, NEW);
  await (await servePools(spare.store, ["a"], quiet, {}))();
  expect([await joins(OLD), await joins(OLD, NEW), await joins(NEW, OLD), await joins(NEW)]).toEqual([
    true,
    true,
    true,
    false,
  ]);
  const token = await spare.store.sessions.create({ name: "olga", role: "operator" }, 600);
  const queued = await spare.createRun({ kind: "discover" });
  const ended = await spare.startRun();
  await ended.lease.finish({ outcome: "applied" });
  await spare.resultOf(ended);
  const [stored, onItsWay] = [await spare.startRun(), await spare.startRun()];
  for (const { id } of [stored, onItsWay])
    await prepareUpload(await spare.pool("default"), id, [{ path: "a.tfstate", content: Buffer.from(id) }])();
  await reconcileRun(spare.store, stored.id);

  const swapped = await open(NEW, OLD);
  await (await servePools(swapped.store, ["a"], quiet, {}))();
  expect([await joins(OLD), await joins(OLD, NEW)]).toEqual([false, true]);
  expect((await swapped.store.history.search({ q: "ann", limit: 9 })).entries).toHaveLength(1);
  await expect(open(NEW)).rejects.toThrow("still holds data under another key");

  // The last server that encrypted with the old key is long gone.
  const oldField = `key ${new Cipher([OLD]).keyId}`;
  await redis.use((client) => client.hset(keys.meta, oldField, 0));
  const stopRotating = swapped.store.rotateKeys(quiet);
  await expect
    .poll(() => redis.use((client) => client.hexists(keys.meta, oldField)), { timeout: 30_000 })
    .toBe(0);
  await stopRotating();

  await expect(open(OLD)).rejects.toThrow("is not the key");
  const after = await open(NEW);
  expect(await after.store.sessions.read(token)).toMatchObject({ name: "olga" });
  expect(await after.resultOf(ended)).toEqual({ outcome: "applied" });
  expect(await (await after.begin(queued)).finish(discovery())).toBe(true);
  await collectUploads(after.store, "default");
  expect(await after.store.rescuedStates.list()).toHaveLength(2);
  for (const { id } of [stored, onItsWay])
    expect(String(await after.store.rescuedStates.readFile(id, "a.tfstate"))).toBe(id);
  await goOn(after);
});
