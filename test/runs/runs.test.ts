import { afterAll, beforeAll, expect, test } from "vitest";
import { subjectKey } from "../../src/core/subject.ts";
import { reconcileRun, servePools } from "../../src/runs/reconcile.ts";
import { startRun } from "../../src/runs/start.ts";
import { Cipher, poolKey } from "../../src/store/crypto/cipher.ts";
import { keys, poolKeys } from "../../src/store/redis/keys.ts";
import { encryptionKey, startRedis } from "../support/redis.ts";
import { Scratch } from "../support/scratch.ts";
import { discovery, newSubject, openHarness, quiet, type StoreHarness } from "../support/store-harness.ts";

const scratch = new Scratch();
let harness: StoreHarness;
let redis: Awaited<ReturnType<typeof startRedis>>;
beforeAll(async () => {
  redis = await scratch.own(startRedis(scratch.path("redis")));
  harness = await scratch.own(openHarness(redis.url));
});
afterAll(() => scratch.stop());

const PLAN = Buffer.from("plan");
const planned = { outcome: "planned", changes: null };
const partsOf = ({ id }, pool = "default") => poolKeys(pool).run(id);
const loseWorker = (run, pool = "default") => redis.use((client) => client.del(partsOf(run, pool).alive));

test("a run starts once and ends once, and leaves nothing in its pool", async () => {
  const run = await harness.createRun();
  const leases = (await Promise.all([1, 2, 3].map(() => harness.begin(run)))).filter(
    (lease) => lease !== null,
  );
  expect(leases).toHaveLength(1);
  expect(await harness.resultOf(run)).toBeUndefined();
  expect(await leases[0].finish({ outcome: "applied" })).toBe(true);
  expect(await leases[0].finish({ outcome: "applied" })).toBe(false);
  await Promise.all([1, 2, 3].map(() => reconcileRun(harness.store, run.id)));
  expect(await redis.use((client) => client.llen(keys.inbox(subjectKey(run.subject))))).toBe(1);
  expect(await leases[0].renew()).toBe("lost");
  await leases[0].appendLog("late");
  expect(await harness.begin(run)).toBeNull();
  expect(await redis.use((client) => client.keys(`*:run:${run.id}*`))).toEqual([]);
});

test("a failure that an earlier release's worker reported is still read", async () => {
  const run = await harness.createRun({ kind: "plan" });
  const lease = await harness.begin(run);
  await lease.finish({ outcome: "failed", reason: "No state.", afterInit: true });
  expect(await harness.resultOf(run)).toEqual({ outcome: "failed", reason: "No state." });
});

test("a server that listens collects a result without a sweep", async () => {
  const stop = await servePools(harness.store, ["heard"], quiet, {});
  const { lease, subject } = await harness.startRun({ pool: "heard" });
  await lease.finish({ outcome: "applied" });
  await expect.poll(() => harness.nextEvent(subject), { timeout: 10_000 }).not.toBeNull();
  await stop();
});

test("a plan that is handed in after an apply has arrived is behind it in the inbox", async () => {
  const run = await harness.startRun({ kind: "plan" });
  await harness.store.inboxes.deliver(run.subject, { type: "command", request: { kind: "apply" } }, "apply");
  await run.lease.finish(planned, PLAN);
  await reconcileRun(harness.store, run.id);
  expect((await harness.nextEvent(run.subject)).event.type).toBe("command");
});

test("a plan is claimed by one run, even if two pools were given it", async () => {
  const planId = await harness.storePlan("reads");
  const [first, second] = [
    await harness.startRun({ planId, pool: "a" }),
    await harness.startRun({ planId, pool: "b" }),
  ];
  expect(await first.lease.readPlan(planId)).toEqual(PLAN);
  expect(await second.lease.claimPlan(planId)).toBe("gone");
  await second.lease.finish({ outcome: "refused", reason: "", stale: true });
  await harness.resultOf(second);
  expect(await first.lease.claimPlan(planId)).toBe("claimed");

  // What the result says does not bring the plan back.
  await first.lease.finish({ outcome: "cancelled" });
  await harness.resultOf(first);
  expect(await (await harness.startRun({ planId, pool: "b" })).lease.claimPlan(planId)).toBe("gone");
});

test.each(["refused", "withdrawn", "lost"])(
  "the plan of an apply that was %s goes to the next pool alone",
  async (how) => {
    const planId = await harness.storePlan();
    const first = await harness.startRun({ planId, pool: "a" });
    if (how === "withdrawn") {
      await (await harness.beginDecision())([
        { type: "stop-run", runId: first.id, mode: "withdraw", reason: [] },
      ]);
      expect(await first.lease.claimPlan(planId)).toBe("stopped");
    }
    if (how === "lost") await loseWorker(first, "a");
    else await first.lease.finish({ outcome: "refused", reason: "Not now.", stale: false });
    await harness.resultOf(first);

    const second = await harness.startRun({ planId, pool: "b", subject: first.subject });
    expect(await first.lease.readPlan(planId)).toBeNull();
    expect(await first.lease.claimPlan(planId)).toBe("stopped");
    expect(await second.lease.claimPlan(planId)).toBe("claimed");
  },
);

test("hooks and plans get copies of another pool's hook files and plans, which stay for the apply", async () => {
  const found = await harness.startRun({ kind: "discover", pool: "general" });
  await found.lease.finish({ ...discovery(), hasHookFiles: true }, Buffer.from("hook files"));
  await harness.resultOf(found);
  const plan = await harness.startRun({ kind: "plan", hookFilesId: found.id, pool: "reads" });
  expect(String(await plan.lease.readPlan(found.id))).toBe("hook files");
  const planId = await harness.storePlan("reads");
  const hooks = await harness.startRun({ kind: "hooks", planIds: [planId], pool: "general" });
  expect(await hooks.lease.readPlan(planId)).toEqual(PLAN);
  expect(await (await harness.startRun({ planId })).lease.claimPlan(planId)).toBe("claimed");
});

test.each(["a", "b"])(
  "an apply that was given up in pool a keeps pool %s off its state until it ends",
  async (pool) => {
    const subject = newSubject();
    const lost = await harness.startRun({ subject, planId: await harness.storePlan(), pool: "a" });
    expect(await lost.lease.claimPlan(lost.planId)).toBe("claimed");
    await loseWorker(lost, "a");
    expect(await harness.resultOf(lost)).toMatchObject({ outcome: "interrupted" });

    const planId = await harness.storePlan();
    const tryNext = async () => {
      const next = await harness.startRun({ subject: { ...subject, number: 2 }, planId, pool });
      const claim = await next.lease.claimPlan(planId);
      await next.lease.finish({ outcome: "cancelled" });
      await harness.resultOf(next);
      return claim;
    };
    expect([await tryNext(), await tryNext()]).toEqual(["busy", "busy"]);
    expect(await lost.lease.finish({ outcome: "applied" })).toBe(false);
    expect(await tryNext()).toBe("claimed");
  },
);

test.each([
  ["plan", { outcome: "applied" }, "is not valid at outcome"],
  ["plan", { outcome: "planned", changes: { add: "1" } }, "is not valid at changes.add"],
  ["plan", planned, "plan is not in Redis"],
  ["plan", { outcome: "failed", reason: "", runId: "another" }, "is not valid"],
  ["discover", discovery({ dir: "dev/../prod" }), "at choice.selected.0.dir"],
  [
    "discover",
    discovery({
      workflow: { ...discovery().choice.selected[0].workflow, plan: [{ type: "run", command: "true" }] },
    }),
    "at projects.app.workflow",
  ],
])("a %s run that hands in %j fails", async (kind, result, reason) => {
  const run = await harness.startRun({ kind });
  await run.lease.finish(result);
  expect(await harness.resultOf(run)).toEqual({ outcome: "failed", reason: expect.stringContaining(reason) });
});

test.each(["result", "output", "plan"])("a damaged %s interrupts an apply, with the reason", async (part) => {
  for (const [damage, reason] of [
    ["set", "was altered"],
    ["rpush", "has the wrong type"],
  ]) {
    const run = await harness.startRun();
    await run.lease.finish({ outcome: "applied" });
    await redis.use((client) =>
      client.multi().del(partsOf(run)[part])[damage](partsOf(run)[part], "x").exec(),
    );
    expect(await harness.resultOf(run)).toEqual({
      outcome: "interrupted",
      reason: expect.stringContaining(reason),
    });
  }
});

test("a job that is damaged or removed fails its run, and one that is rewritten fools no server", async () => {
  const [damaged, removed, rewritten] = [
    await harness.createRun(),
    await harness.createRun(),
    await harness.createRun(),
  ];
  const { job } = partsOf(rewritten);
  const other = { run: { ...rewritten, kind: "plan", subject: newSubject() } };
  const opening = startRun(await harness.pool("default"), damaged.id, new AbortController().signal);
  await expect.poll(() => redis.use((client) => client.exists(partsOf(damaged).owner))).toBe(1);
  const taken = await harness.take(rewritten.id);
  await harness.allow(rewritten);
  await redis.use(async (client) => {
    await client.set(partsOf(damaged).job, "x");
    await client.del(partsOf(removed).queued);
    await client.set(job, new Cipher([poolKey(encryptionKey, "default")]).encrypt(job, other));
  });
  expect(await opening).toBeNull();
  await (await taken.readAnswer()).finish(planned, PLAN);
  expect((await harness.resultOf(damaged)).reason).toContain("could not open the job");
  expect((await harness.resultOf(removed)).reason).toContain("job was removed");
  expect((await harness.resultOf(rewritten)).reason).toContain("is not valid at outcome");
});

test("a log reads the same before and after its run ends, with a damaged part marked", async () => {
  const run = await harness.startRun();
  await run.lease.appendLog("one\n");
  await redis.use((client) => client.rpush(partsOf(run).log, "x"));
  await run.lease.appendLog("two\n");
  const live = await harness.store.logs.readEnd(run.id, 0, 9, 999);
  expect(live.text).toBe("one\n[A damaged part of the log is left out here]\ntwo\n");
  await run.lease.finish({ outcome: "applied" });
  await harness.resultOf(run);
  expect(await harness.store.logs.readEnd(run.id, 0, 9, 999)).toEqual(live);
});

test("a pull request is told once that a pool has no worker, and never of one that has", async () => {
  const subject = newSubject();
  await (await harness.pool("staffed")).beat({
    id: "1",
    name: "",
    pool: "staffed",
    version: "",
    slots: 1,
    running: 0,
  });
  for (const pool of ["empty", "empty", "staffed"]) {
    const { id } = await harness.createRun({ subject, pool });
    await redis.use((client) => client.hset(keys.run(id), "unservedSince", 0));
    await reconcileRun(harness.store, id);
  }
  expect(await redis.use((client) => client.hlen(keys.outbox(subjectKey(subject))))).toBe(1);
  await redis.use((client) => client.set(poolKeys("staffed").worker("damaged"), "x"));
  expect(await harness.store.workers.list()).toMatchObject([{ pool: "staffed" }]);
});
