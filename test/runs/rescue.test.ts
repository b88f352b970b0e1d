import { afterAll, beforeAll, expect, test } from "vitest";
import { subjectKey } from "../../src/core/subject.ts";
import { collectUploads } from "../../src/runs/rescue.ts";
import { prepareUpload } from "../../src/runs/state-upload.ts";
import { keys, poolKeys } from "../../src/store/redis/keys.ts";
import { startRedis } from "../support/redis.ts";
import { Scratch } from "../support/scratch.ts";
import { newSubject, openHarness, type StoreHarness } from "../support/store-harness.ts";

const scratch = new Scratch();
let harness: StoreHarness;
let redis: Awaited<ReturnType<typeof startRedis>>;
beforeAll(async () => {
  redis = await scratch.own(startRedis(scratch.path("redis")));
  harness = await scratch.own(openHarness(redis.url));
});
afterAll(() => scratch.stop());

const file = (text: string, path = "app/errored.tfstate") => ({ path, content: Buffer.from(text) });
const rescuedOf = ({ id }) => harness.store.rescuedStates.find(id);
const contentOf = async ({ id }, path = "app/errored.tfstate") =>
  (await harness.store.rescuedStates.readFile(id, path))?.toString();

/** Sends files as a worker does, has a server look at them, and returns the answer. */
async function upload({ id }, files, pool = "default") {
  const step = prepareUpload(await harness.pool(pool), id, files);
  await step();
  await collectUploads(harness.store, pool);
  return step();
}

async function lose(run) {
  await redis.use((client) => client.del(poolKeys("default").run(run.id).alive));
  expect(await harness.resultOf(run)).toMatchObject({ outcome: "interrupted" });
  return run;
}

test("a worker hears that its state is stored only when it is, long after its run and its history are gone", async () => {
  const run = await lose(await harness.startRun());
  await harness.store.logs.prune(0);
  expect(await harness.store.history.read(run.id)).toBeNull();
  const step = prepareUpload(await harness.pool("default"), run.id, [file("precious")]);
  expect([await step(), await step()]).toEqual(["waiting", "waiting"]);
  await Promise.all([1, 2, 3].map(() => collectUploads(harness.store, "default")));
  expect(await step()).toBe("stored");

  await harness.store.logs.prune(0);
  expect(await contentOf(run)).toBe("precious");
  const events = await harness.store.inboxes.readAll(subjectKey(run.subject));
  expect(events.map(({ event }) => event.type)).toEqual(["run-ended", "state-rescued"]);
  for (const key of [keys.rescuedStates, keys.rescuedFiles(run.id)])
    expect(await redis.use((client) => client.ttl(key))).toBe(-1);
});

test("a pool can send a state only for a run of its own that may have left one", async () => {
  const [foreign, plan] = [
    await harness.startRun({ pool: "prod" }),
    await harness.startRun({ kind: "plan" }),
  ];
  const [queued, clean] = [await harness.createRun(), await harness.startRun()];
  await clean.lease.finish({ outcome: "applied", leftState: false });
  await harness.resultOf(clean);
  for (const run of [foreign, plan, queued, clean, { id: "unknown" }]) {
    expect(await upload(run, [file("planted")])).toBe("refused");
    expect([await rescuedOf(run), await contentOf(run)]).toEqual([null, undefined]);
  }
  expect(await upload(foreign, [{ path: 1, content: null }], "prod")).toBe("refused");
  expect(await upload(foreign, [file("its own")], "prod")).toBe("stored");
});

test("files that come again are kept again only if they differ, and a dismissal is for those that were seen", async () => {
  const { rescuedStates } = harness.store;
  const run = await lose(await harness.startRun());
  await upload(run, [file("first"), file("other", "b.tfstate")]);
  const seen = await rescuedOf(run);
  await upload(run, [file("second")]);
  expect(await rescuedStates.dismiss(seen, "olga")).toBe(false);
  expect([await contentOf(run), await contentOf(run, "b.tfstate")]).toEqual(["second", "other"]);

  expect(await rescuedStates.dismiss(await rescuedOf(run), "olga")).toBe(true);
  await redis.use((client) => client.del(poolKeys("default").stateUpload(run.id).receipt));
  expect(await upload(run, [file("second")])).toBe("stored");
  expect([(await rescuedOf(run)).dismissed?.user, await contentOf(run)]).toEqual(["olga", undefined]);
  await upload(run, [file("third")]);
  expect([(await rescuedOf(run)).dismissed, await contentOf(run)]).toEqual([undefined, "third"]);
});

test("a large state goes in parts, is described as a small one is, and replaces its earlier parts", async () => {
  const stateOf = (serial, mode, length) =>
    JSON.stringify({
      outputs: { long: { value: '\\"]}é'.repeat(length) } },
      resources: [{ mode, instances: [{ attributes: { mode: "managed", text: '"]}' } }] }],
      serial,
      lineage: "mine",
    });
  const run = await lose(await harness.startRun());
  const fields = () => redis.use((client) => client.hlen(keys.rescuedFiles(run.id)));
  for (const [serial, mode, length, count] of [
    [1, "managed", 300_000, 4],
    [2, "data", 200_000, 3],
    [3, "data", 1, 1],
  ]) {
    const text = stateOf(serial, mode, length);
    const step = prepareUpload(await harness.pool("default"), run.id, [file(text)]);
    await step();
    await Promise.all([1, 2].map(() => collectUploads(harness.store, "default")));
    expect([await step(), (await contentOf(run)) === text, await fields()]).toEqual(["stored", true, count]);
    const [{ bytes, version, isEmpty = false }] = (await rescuedOf(run)).files;
    expect([bytes, version, isEmpty]).toEqual([
      Buffer.byteLength(text),
      { serial, lineage: "mine" },
      mode === "data",
    ]);
  }
});

test("a state with too many resources to parse still has its version, and is not taken for empty", async () => {
  const resources = Array(600_000).fill({ mode: "data" });
  const text = JSON.stringify({ resources: [...resources, { mode: "managed" }], serial: 7, lineage: "mine" });
  const run = await lose(await harness.startRun());
  expect(await upload(run, [file(text)])).toBe("stored");
  expect((await rescuedOf(run)).files).toEqual([
    { path: "app/errored.tfstate", bytes: text.length, version: { serial: 7, lineage: "mine" } },
  ]);
});

test("a large state that has lost a part on its way is sent again", async () => {
  const run = await lose(await harness.startRun());
  const step = prepareUpload(await harness.pool("default"), run.id, [file("x".repeat(2_000_000))]);
  await step();
  const { parts } = poolKeys("default").stateUpload(run.id);
  await redis.use(async (client) => client.hdel(parts, (await client.hkeys(parts))[0]));
  await collectUploads(harness.store, "default");
  expect(await redis.use((client) => client.exists(parts, keys.rescuedFiles(run.id)))).toBe(0);
  expect([await rescuedOf(run), await step()]).toEqual([null, "waiting"]);
  await collectUploads(harness.store, "default");
  expect([await step(), (await contentOf(run)).length]).toEqual(["stored", 2_000_000]);
});

test.each([
  [true, true, true],
  [true, false, false],
  [false, true, false],
])(
  "a lost apply with local state (%s) and a claim (%s) is recorded: %s",
  async (hasLocalState, claims, is) => {
    const run = await harness.startRun({ planId: await harness.storePlan(), hasLocalState });
    if (claims) await run.lease.claimPlan(run.planId);
    expect((await rescuedOf(await lose(run)))?.files).toEqual(is ? [] : undefined);
  },
);

test("a state that a result names is recorded before it arrives", async () => {
  const run = await harness.startRun();
  await run.lease.finish({ outcome: "failed", reason: "", leftState: true });
  await harness.resultOf(run);
  expect((await rescuedOf(run)).files).toEqual([]);
  expect(await upload(run, [file("late")])).toBe("stored");
  expect((await rescuedOf(run)).files).toMatchObject([{ bytes: 4 }]);
});

test("an apply that was allowed before an earlier one's state was in the store cannot claim", async () => {
  const subject = newSubject();
  const start = async (number) =>
    harness.startRun({ subject: { ...subject, number }, planId: await harness.storePlan() });
  const first = await start(1);
  expect(await first.lease.claimPlan(first.planId)).toBe("claimed");
  const during = await start(2);
  await lose(first);
  await first.lease.finish({ outcome: "failed", reason: "", leftState: true });
  const unsent = await start(3);
  await prepareUpload(await harness.pool("default"), first.id, [file("on its way")])();
  await first.lease.finish({ outcome: "failed", reason: "", leftState: true });
  const uncollected = await start(4);
  for (const { lease, planId } of [during, unsent, uncollected])
    expect(await lease.claimPlan(planId)).toBe("busy");
});
