import { once } from "node:events";
import fc from "fast-check";
import { afterAll, beforeAll, expect, test, vi } from "vitest";
import { newSubjectState } from "../../../src/core/lifecycle/state.ts";
import { repoKey } from "../../../src/core/pull.ts";
import { subjectKey } from "../../../src/core/subject.ts";
import { applyPatch, diff } from "../../../src/store/records/patches.ts";
import { keys } from "../../../src/store/redis/keys.ts";
import type { Store } from "../../../src/store/store.ts";
import { startRedis } from "../../support/redis.ts";
import { Scratch } from "../../support/scratch.ts";
import { newSubject, openHarness } from "../../support/store-harness.ts";

const scratch = new Scratch();
let one: Store;
let other: Store;
beforeAll(async () => {
  const redis = await scratch.own(startRedis(scratch.path("redis")));
  one = (await scratch.own(openHarness(redis.url))).store;
  other = (await scratch.own(openHarness(redis.url))).store;
});
afterAll(() => scratch.stop());

const asStored = (value) => JSON.parse(JSON.stringify(value));
const names = Array.from({ length: 50 }, (_, index) => `name-${index}`);

async function change(store, subject, fields) {
  const { state, save } = await store.states.load(subject);
  const first = { ...newSubjectState(subject), required: names };
  expect(await store.queues.commit(save({ ...(state ?? first), ...fields }))).toBe(true);
}

test("a patch turns any value into any other", () => {
  const { value } = fc.letrec((tie) => ({
    value: fc.oneof(
      { maxDepth: 3 },
      fc.constantFrom(null, 0, 1, "a"),
      fc.array(tie("value"), { maxLength: 5 }),
      fc.dictionary(fc.constantFrom("a", "b", "__proto__"), fc.option(tie("value"), { nil: undefined })),
    ),
  }));
  const holds = fc.property(value, value, (some, after) => {
    const before = asStored(some);
    const patch = diff(before, after);
    expect(asStored(patch ? applyPatch(before, asStored(patch)) : before)).toEqual(asStored(after));
    expect(before).toEqual(asStored(some));
  });
  fc.assert(holds, { seed: 1, numRuns: 3000 });
});

test("a patch leaves out the items behind one that is removed, or moved to the end", () => {
  expect(diff(names, names.slice(1))).toEqual({ removed: [0], items: [] });
  expect(diff(names, [...names.slice(1), names[0]])).toEqual({
    removed: [0],
    items: [[49, { value: names[0] }]],
  });
});

test("servers that take turns see each other's changes, and the list of those stays short", async () => {
  const subject = newSubject();
  for (let movedAt = 0; movedAt < 40; movedAt++) {
    const [writer, reader] = movedAt % 3 === 0 ? [one, other] : [other, one];
    await change(writer, subject, { movedAt });
    expect(await reader.states.loadState(subject)).toMatchObject({ movedAt, required: names });
  }
  expect(await one.database.redis.llen(keys.state(subjectKey(subject)))).toBeLessThan(20);
});

test("a state that has changed since it was read is not overwritten", async () => {
  const subject = newSubject();
  for (const movedAt of [1, 2]) {
    const { save } = await one.states.load(subject);
    await change(other, subject, { movedAt });
    expect(await one.queues.commit(save(newSubjectState(subject)))).toBe(false);
  }
});

test("a server forgets a change that a failover has lost, though another has taken its place", async () => {
  const subject = newSubject();
  await change(one, subject, {});
  await change(one, subject, { movedAt: 1 });
  await one.database.redis.ltrim(keys.state(subjectKey(subject)), 0, 1);
  await change(other, subject, { cancelledAt: 2 });
  expect(await one.states.loadState(subject)).toEqual({
    ...newSubjectState(subject),
    required: names,
    cancelledAt: 2,
  });
});

test("a state that lacks one of its changes is unreadable", async () => {
  const subject = newSubject();
  for (const movedAt of [1, 2, 3]) await change(one, subject, { movedAt });
  const key = keys.state(subjectKey(subject));
  for (const element of await one.database.redis.lrangeBuffer(key, 2, 3))
    await one.database.redis.lrem(key, 1, element);
  await expect(other.states.loadState(subject)).rejects.toThrow("altered");
});

test("a subject with many locks sees another's change of one, before its decision or during it", async () => {
  const subject = newSubject();
  const load = () => one.locks.load(subject, names);
  const take = async (dir) => {
    const { save } = await other.locks.load({ ...subject, number: 2 }, [names[7]]);
    expect(await other.queues.commit(save({ [names[7]]: { dir } }))).toBe(true);
  };
  for (const _ of [1, 2, 3]) expect(await one.queues.commit((await load()).save({}))).toBe(true);
  await take("before");
  const { records, save } = await load();
  expect(records[names[7]]).toEqual({ dir: "before" });
  expect(save({}).guards).toHaveLength(1);
  await take("during");
  expect(await one.queues.commit(save({}))).toBe(false);

  await take("unlogged");
  await one.database.redis.del(keys.changes(keys.locks, repoKey(subject.repo)));
  expect((await load()).records[names[7]]).toEqual({ dir: "unlogged" });
});

test("a subject with many locks forgets one that it read just before a failover lost it", async () => {
  const subject = newSubject();
  const own = names.map((name) => `${name}-${subject.repo.uid}`);
  const { redis } = one.database;
  const log = keys.changes(keys.locks, repoKey(subject.repo));
  await one.queues.commit((await one.locks.load(subject, own)).save({}));
  // The lock is taken between the read of the log and that of the records.
  vi.spyOn(redis, "hmgetBuffer").mockImplementationOnce(async (...args) => {
    const { save } = await other.locks.load({ ...subject, number: 2 }, [own[7]]);
    await other.queues.commit(save({ [own[7]]: { dir: "lost" } }));
    return other.database.redis.hmgetBuffer(...args);
  });
  expect((await one.locks.load(subject, own)).records[own[7]]).toEqual({ dir: "lost" });

  await other.database.write([
    ["LTRIM", log, 0, 0],
    ["HDEL", keys.locks, own[7]],
  ]);
  redis.disconnect(true);
  await once(redis, "ready");
  expect((await one.locks.load(subject, own)).records[own[7]]).toBeNull();
});

test("a subject with many locks gets its turn in a repository whose other locks keep changing", async () => {
  const subject = newSubject();
  const commits = [];
  for (let round = 0; round < 6; round++) {
    const { save } = await one.locks.load(subject, names);
    const others = await other.locks.load({ ...subject, number: 2 }, ["another"]);
    await other.queues.commit(others.save({ another: { dir: `${round}` } }));
    commits.push(await one.queues.commit(save({})));
  }
  expect(commits).toEqual([true, true, false, false, false, true]);
});

test("a state that loses most of its projects frees their room", async () => {
  const subject = newSubject();
  await change(one, subject, { projects: Array(1_000).fill({ names }) });
  await change(one, subject, { projects: [] });
  expect(await one.database.redis.memory("USAGE", keys.state(subjectKey(subject)))).toBeLessThan(5_000);
});

test("an idle pull request expires, unless it has applied and is still open", async () => {
  const subject = newSubject();
  const expires = async (fields) => {
    await change(one, subject, fields);
    return (await one.database.redis.ttl(keys.state(subjectKey(subject)))) > 0;
  };
  const revision = { head: "a".repeat(40) };
  expect(await expires({ revision })).toBe(true);
  expect(await expires({ applied: [{ dir: ".", workspace: "default" }] })).toBe(false);
  expect(await expires({ revision: { ...revision, merged: {} } })).toBe(true);
  expect(await expires({ revision: null })).toBe(true);
});
