import { randomUUID } from "node:crypto";
import { pino } from "pino";
import { afterAll, beforeAll, expect, test } from "vitest";
import { parseReposFile } from "../../src/config/repos-file.ts";
import { driftRef } from "../../src/core/drift.ts";
import type { Effect } from "../../src/core/lifecycle/events.ts";
import type { Locks } from "../../src/core/lifecycle/state.ts";
import { pullKey } from "../../src/core/pull.ts";
import type { Run } from "../../src/core/runs.ts";
import { keys } from "../../src/store/keys.ts";
import { queueOf } from "../../src/store/runs.ts";
import { openStore, type Store } from "../../src/store/store.ts";
import { Vault } from "../../src/store/vault.ts";
import { Trust } from "../../src/system/trust.ts";
import { encryptionKey, startRedis } from "../support/redis.ts";
import { Scratch } from "../support/scratch.ts";

const scratch = new Scratch();
let store: Store;
let redis: Awaited<ReturnType<typeof startRedis>>;
beforeAll(async () => {
  redis = await scratch.own(startRedis(scratch.path("redis")));
  store = await openStore(
    { url: redis.url, trust: new Trust(undefined, {}) },
    encryptionKey,
    pino({ enabled: false }),
  );
});
afterAll(async () => {
  store.close();
  await scratch.stop();
});

const newRef = () => ({
  repo: { forge: "any", uid: randomUUID(), id: "host/a/b", owner: "a", name: "b" },
  number: 1,
});
const jobFor = (run: Run) => ({ run, rules: parseReposFile("", Buffer.from(""))("") }) as never;

/** Reads an event as the coordinator does, and returns the function that commits a decision on it. */
async function beginDecision(lockKeys: string[] = []) {
  const ref = newRef();
  await store.inboxes.deliver(ref, { type: "turn" }, "delivery");
  const received = await store.inboxes.next(pullKey(ref));
  if (!received) throw new Error("The event was not stored");
  const loaded = await store.pulls.loadLocks(lockKeys);
  return (effects: Effect[], locks: Locks = {}) =>
    store.pulls.commit(received, loaded, { state: null, locks, effects }, jobFor);
}

async function createRun(ref = newRef()) {
  const run = {
    id: randomUUID(),
    kind: "apply",
    ref,
    pull: {},
    project: { dir: ".", workspace: "default" },
  } as Run;
  await (await beginDecision())([{ type: "start-run", run }]);
  return run;
}

async function storePlan() {
  const { id } = await createRun();
  await (await store.runs.begin(id))?.finish({ outcome: "planned", changes: null }, Buffer.from("plan"));
  return id;
}

test("events come out in order, and a redelivery is dropped", async () => {
  const ref = newRef();
  const deliver = (user: string) =>
    store.inboxes.deliver(ref, { type: "changed", user, closed: false }, user);
  expect([await deliver("first"), await deliver("second"), await deliver("first")]).toEqual([
    true,
    true,
    false,
  ]);
  expect((await store.inboxes.next(pullKey(ref)))?.event).toMatchObject({ user: "first" });
});

test("of two handlers with the same event, only one commits", async () => {
  const commit = await beginDecision();
  expect(await Promise.all([commit([]), commit([])])).toEqual([true, false]);
});

test("of two pull requests that both saw a lock free, only one takes it", async () => {
  const commits = [await beginDecision(["key"]), await beginDecision(["key"])];
  const taken = await Promise.all(
    commits.map((commit, index) => commit([], { key: { dir: `${index}` } as never })),
  );
  expect(taken).toEqual([true, false]);
  expect(await store.pulls.listLocks()).toEqual([{ dir: "0" }]);
});

test("a run starts once and ends once", async () => {
  const { id } = await createRun();
  const leases = (await Promise.all([1, 2, 3].map(() => store.runs.begin(id)))).filter(
    (lease) => lease !== null,
  );
  expect(leases).toHaveLength(1);
  await store.runs.attend(id);
  expect(await leases[0]?.finish({ outcome: "applied" })).toBe(true);
  expect(await leases[0]?.finish({ outcome: "applied" })).toBe(false);
  expect(await leases[0]?.renew()).toBe("lost");
  expect(await store.runs.begin(id)).toBeNull();
});

test("a plan is claimed by one run, even if two were given it", async () => {
  const planId = await storePlan();
  const leases = [
    await store.runs.begin((await createRun()).id),
    await store.runs.begin((await createRun()).id),
  ];
  expect(await Promise.all(leases.map((lease) => lease?.claimPlan(planId)))).toEqual(["claimed", "gone"]);
  expect(await store.runs.readPlan(planId)).toBeNull();
});

test("a withdrawn apply cannot claim its plan, which stays stored", async () => {
  const planId = await storePlan();
  const { id } = await createRun();
  const lease = await store.runs.begin(id);
  await (await beginDecision())([{ type: "stop-run", runId: id, mode: "withdraw" }]);
  expect(await lease?.claimPlan(planId)).toBe("stopped");
  expect(await store.runs.readPlan(planId)).toEqual(Buffer.from("plan"));
});

test("an apply that was given up keeps others off its state until its worker says that it has ended", async () => {
  const ref = newRef();
  const lost = await createRun(ref);
  const lostLease = await store.runs.begin(lost.id);
  expect(await lostLease?.claimPlan(await storePlan())).toBe("claimed");
  await redis.use((client) => client.del(keys.alive(lost.id)));
  await store.runs.attend(lost.id);
  expect((await store.inboxes.next(pullKey(ref)))?.event).toMatchObject({
    result: { outcome: "interrupted" },
  });

  const planId = await storePlan();
  const next = await store.runs.begin((await createRun({ ...ref, number: 2 })).id);
  expect(await next?.claimPlan(planId)).toBe("busy");
  expect(await lostLease?.finish({ outcome: "applied" })).toBe(false);
  expect(await next?.claimPlan(planId)).toBe("claimed");
});

test("logs over the budget are dropped, the oldest first", async () => {
  for (const id of ["a", "b", "c"]) await store.logs.append(id, id.repeat(1000));
  await store.logs.prune(2500);
  expect(
    await Promise.all(
      ["a", "b", "c"].map((id) => store.logs.readEnd(id, 0, 9, 9999).then(({ text }) => text)),
    ),
  ).toEqual(["", "b".repeat(1000), "c".repeat(1000)]);
});

test("a sealed value opens only unaltered, in its own place, with its own key", () => {
  const vault = new Vault(encryptionKey);
  const sealed = vault.seal("here", { a: 1 });
  expect(vault.open("here", sealed)).toEqual({ a: 1 });
  expect(() => vault.open("there", sealed)).toThrow("altered");
  expect(() => new Vault("cd".repeat(32)).open("here", sealed)).toThrow("another key");
  expect(() => vault.open("here", Buffer.from(sealed).fill(0, 24, 28))).toThrow("altered");
});

test("a drift run waits behind a pull request's run that came later", async () => {
  const pull = newRef();
  const drift = driftRef(pull.repo, "url", { isScheduled: true, isDefaultBranch: true });
  for (const [id, ref] of Object.entries({ drift, pull }))
    await store.queues.ring(queueOf({ run: { id, ref }, rules: { pool: "ranked" } } as never));
  const taken = [];
  const consumer = store.queues.consume("discover-ranked", 1, async (id) => void taken.push(id));
  await expect.poll(() => taken, { timeout: 20_000 }).toEqual(["pull", "drift"]);
  await consumer.stop();
});

test("a drift run's plan is never stored", async () => {
  const id = randomUUID();
  const ref = driftRef(newRef().repo, "url", { isScheduled: true, isDefaultBranch: true });
  const run = {
    id,
    kind: "plan",
    ref,
    user: "@drift",
    pull: {},
    project: { dir: ".", workspace: "default" },
  };
  await (await beginDecision())([{ type: "start-run", run: run as never }]);
  const lease = await store.runs.begin(id);
  expect(await lease?.finish({ outcome: "planned", changes: null }, Buffer.from("plan"))).toBe(true);
  expect(await store.runs.readPlan(id)).toBeNull();
});
