import { afterAll, afterEach, beforeAll, expect, test, vi } from "vitest";
import { Measurements } from "../../src/store/records/measurements.ts";
import { keys } from "../../src/store/redis/keys.ts";
import { startRedis } from "../support/redis.ts";
import { Scratch } from "../support/scratch.ts";
import { newSubject, openHarness, type StoreHarness } from "../support/store-harness.ts";

const scratch = new Scratch();
let store: StoreHarness["store"];
beforeAll(async () => {
  const { url } = await scratch.own(startRedis(scratch.path("redis")));
  ({ store } = await scratch.own(openHarness(url)));
});
afterEach(() => vi.useRealTimers());
afterAll(() => scratch.stop());

test("the oldest report and notification count, and an edit that is held back or an unreadable outbox does not", async () => {
  const putAt = (time: number, report: object) => {
    vi.setSystemTime(time);
    return store.database.write(store.outboxes.put(newSubject(), report));
  };
  await putAt(1_000, { kind: "progress", id: "a", startedAt: 0 });
  await putAt(2_000, { kind: "comment", id: "b" });
  await putAt(3_000, { kind: "comment", id: "c" });
  await store.database.write([
    ...store.notifications.put({ to: "slack", id: "d", body: {}, queuedAt: 4_000 }),
    ["HSET", keys.outbox("damaged"), "e", "not encrypted"],
    store.queues.markPending({ queue: "reports", id: "damaged" }),
  ]);
  vi.setSystemTime(10_000);
  const measurements = new Measurements(store);
  expect(await measurements.undeliveredForMs("reports")).toBe(8_000);
  expect(await measurements.undeliveredForMs("notifications")).toBe(6_000);
});
