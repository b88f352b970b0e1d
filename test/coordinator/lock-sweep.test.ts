import { afterAll, expect, test } from "vitest";
import { startLockSweep } from "../../src/coordinator/lock-sweep.ts";
import { subjectKey } from "../../src/core/subject.ts";
import { ForgeError } from "../../src/forges/api.ts";
import { startRedis } from "../support/redis.ts";
import { Scratch } from "../support/scratch.ts";
import { newSubject, openHarness, quiet } from "../support/store-harness.ts";

const scratch = new Scratch();
afterAll(() => scratch.stop());

test("a repository that hangs, or times out, does not keep the sweep from the others", async () => {
  const redis = await scratch.own(startRedis(scratch.path("redis")));
  const { store } = await scratch.own(openHarness(redis.url));
  const subjects = ["a", "b", "c"].map((uid) => newSubject(uid));
  await store.database.write(
    subjects.map((subject) => store.locks.put(subjectKey(subject), { holder: { subject }, queue: [] })),
  );
  const asked = [];
  let endHang = () => undefined;
  const getPull = async (subject) => {
    asked.push(subject);
    if (asked.length === 1)
      await new Promise((resolve) => {
        endHang = resolve;
      });
    if (subject === asked[1]) throw new ForgeError("No answer");
    return { pull: { open: false } };
  };
  const forges = [{ name: "any", getPull }];
  const stop = startLockSweep({ store, forges, log: quiet, settings: { lockSweepInterval: 900 } });
  try {
    await expect.poll(() => asked.length, { timeout: 20_000 }).toBe(3);
    await expect.poll(() => store.inboxes.readAll(subjectKey(asked[2]))).toHaveLength(1);
  } finally {
    endHang();
    await stop();
  }
});
