import { Redis } from "ioredis";
import { pino } from "pino";
import { afterAll, beforeAll, beforeEach, expect, test } from "vitest";
import { splitLog } from "../../../src/store/records/logs.ts";
import { keys } from "../../../src/store/redis/keys.ts";
import { openStore, type Store } from "../../../src/store/store.ts";
import { Trust } from "../../../src/system/trust.ts";
import { encryptionKey, startRedis } from "../../support/redis.ts";
import { Scratch } from "../../support/scratch.ts";
import { sampleCommit, seedRuns, write } from "../../support/seed.ts";

const scratch = new Scratch();
let store: Store;
let redis: Redis;
beforeAll(async () => {
  const { url } = await scratch.own(startRedis(scratch.path("redis")));
  store = await openStore(
    { url, trust: new Trust(undefined, {}) },
    [encryptionKey],
    pino({ enabled: false }),
  );
  redis = new Redis(url);
});
const append = (id: string, text: string) => write(redis, store.logs.keepLog(id, [...splitLog(text)]));
beforeEach(async () => void (await redis.flushall()));
afterAll(async () => {
  store.close();
  redis.disconnect();
  await scratch.stop();
});

test("paging a search finds every match once, also among runs of one millisecond", async () => {
  const runs = await seedRuns(store, redis, [...Array(300).keys()], (n) => 1000 + Math.floor(n / 50));
  const found = [];
  for (let before: string | undefined, pages = 0; pages === 0 || (before && pages < 50); pages++) {
    const { entries, next } = await store.history.search({ kind: "plan", state: "failed", limit: 7, before });
    found.push(...entries);
    before = next ?? undefined;
  }
  const expected = runs.filter((_, n) => n % 6 === 0);
  expect(found.map(({ id }) => id).sort()).toEqual(expected.map(({ id }) => id).sort());
  expect(found.map(({ at }) => at)).toEqual(found.map(({ at }) => at).sort((a, b) => b - a));
});

test("history is sealed, shares the logs' budget, and leaves nothing behind", async () => {
  const [older] = await seedRuns(store, redis, [1], Date.now);
  await append(older.id, "x".repeat(5000));
  const [newer] = await seedRuns(store, redis, [2], Date.now);
  await append(newer.id, "y");
  const stored = [...(await redis.keys("*")), ...(await redis.hvals("{landfall}:journal:runs"))];
  expect(stored.join()).not.toMatch(/user-1|service-1|stack-1/);

  await store.logs.prune(5000);
  expect((await store.history.search({ limit: 9 })).entries.map(({ id }) => id)).toEqual([newer.id]);
  await store.logs.prune(0);
  expect(await redis.keys("*")).toEqual(["{landfall}:log-sizes"]);
});

test("a search finds the same entries before and after they are summarised, late and dropped ones too", async () => {
  const numbers = [...Array(1200).keys()];
  const runs = await seedRuns(store, redis, numbers, (n) => 1000 + n);
  const found = async () => {
    const ids = [];
    for (let before: string | undefined, pages = 0; pages === 0 || (before && pages < 50); pages++) {
      const { entries, next } = await store.history.search({ q: "VICE-7 platform/", limit: 40, before });
      ids.push(...entries.map(({ id }) => id));
      before = next ?? undefined;
    }
    return ids;
  };
  const expected = runs.flatMap(({ id, project }) => (project.dir.includes("vice-7") ? id : [])).reverse();
  expect(await found()).toEqual(expected);
  await Promise.all([store.history.refreshSummaries(), store.history.refreshSummaries()]);
  const blocks = await redis.hgetall(keys.journalSummaries("runs"));
  expect(Object.keys(blocks)).toHaveLength(2);
  expect(JSON.stringify(blocks)).not.toMatch(/user-1|service-1|stack-1/);
  expect(await found()).toEqual(expected);

  const [late] = await seedRuns(store, redis, [7], () => 1);
  await write(redis, await store.history.forget(expected[0]));
  expect(await found()).toEqual([...expected.slice(1), late.id]);
  await store.history.refreshSummaries();
  expect(await found()).toEqual([...expected.slice(1), late.id]);

  await store.logs.prune(0);
  await store.history.refreshSummaries();
  expect(await redis.keys("*")).toEqual(["{landfall}:log-sizes"]);
});

test.each([
  ["#12", [11]],
  ["platform/stack-12#13", [12]],
  ["!12", [11]],
  ["./prod/service-1/", [1]],
  ["1", [1, 0]],
  ["e", []],
  [sampleCommit(11).slice(0, 4).toUpperCase(), [11]],
  [sampleCommit(11).slice(10, 20), []],
  ["service-.*", []],
])("a search for %s", async (q, expected) => {
  await seedRuns(store, redis, [0, 1, 11, 12], (n) => n);
  expect((await store.history.search({ q, limit: 9 })).entries.map(({ at }) => at)).toEqual(expected);
});

test("the audit trail outlasts the budget, and ends with its retention", async () => {
  const deed = {
    user: "u",
    action: "unlock",
    result: "done",
    detail: "",
    repository: null,
    pull: null,
  } as never;
  await write(
    redis,
    [90_000, 0].flatMap((age) => store.audit.record({ ...deed, at: Date.now() - age, detail: `${age}` })),
  );
  await store.logs.prune(0);
  await store.audit.prune(60_000);
  expect((await store.audit.search({ q: "u", limit: 9 })).entries).toMatchObject([{ detail: "0" }]);
});

test("a long log is read in bounded parts that join up to the whole", async () => {
  const text = `${"line\n".repeat(30_000)}x${"🌍".repeat(40_000)}`;
  await append("long", text);
  const parts = [await store.logs.readEnd("long", 0, Number.POSITIVE_INFINITY, 50_000)];
  while (parts[0].start > 0 && parts.length < 20)
    parts.unshift(await store.logs.readEnd("long", 0, parts[0].start, 50_000));
  expect(parts.map((part) => part.text).join("") === text).toBe(true);
  expect(Math.max(...parts.map((part) => part.text.length))).toBeLessThan(85_000);
});
