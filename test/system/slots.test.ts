import { setMaxListeners } from "node:events";
import { afterEach, beforeEach, expect, test, vi } from "vitest";
import { Slots } from "../../src/system/slots.ts";

const STALL_MS = 1_000;
const never = new AbortController().signal;
setMaxListeners(0, never);
beforeEach(() => void vi.useFakeTimers());
afterEach(() => void vi.useRealTimers());

/** Each letter asks for a slot for the group of that name. */
function setUp(size: number) {
  const slots = new Slots(size, STALL_MS);
  const given = [];
  const ask = async (groups: Iterable<string>, { stalls = false } = {}) => {
    for (const group of groups)
      void slots.acquire(group, never).then((slot) => {
        given.push({ group, ...slot });
        if (stalls) slot.pause();
      });
    await vi.advanceTimersByTimeAsync(0);
  };
  return { slots, given, ask, order: () => given.map(({ group }) => group).join("") };
}

test("a lone group has every slot, and a free one goes to the group that has the fewest", async () => {
  const { given, ask, order } = setUp(3);
  await ask("aaaaabbb");
  expect(order()).toBe("aaa");
  for (const index of [0, 1, 2, 3]) {
    given[index].release();
    await vi.advanceTimersByTimeAsync(0);
  }
  expect(order()).toBe("aaababa");
});

test("stalled work leaves its slot to other groups only, and gets the next free one", async () => {
  const { slots, given, ask, order } = setUp(1);
  await ask("aa", { stalls: true });
  await ask("bb");
  expect(order()).toBe("a");
  await vi.advanceTimersByTimeAsync(STALL_MS);
  expect(order()).toBe("ab");

  const resumed = vi.fn();
  void given[0].resume(never).then(resumed);
  await vi.advanceTimersByTimeAsync(STALL_MS);
  expect(resumed).not.toHaveBeenCalled();
  given[1].release();
  await vi.advanceTimersByTimeAsync(STALL_MS);
  expect([resumed.mock.calls.length, order(), slots.inUse]).toEqual([1, "ab", 1]);
});

test("work that resumes at once takes one slot more, and nothing starts until that is made up for", async () => {
  const { slots, given, ask, order } = setUp(1);
  await ask("a", { stalls: true });
  await ask("bc");
  await vi.advanceTimersByTimeAsync(STALL_MS);
  given[0].resumeAtOnce();
  expect([order(), slots.inUse]).toEqual(["ab", 2]);
  const orders = [];
  for (const index of [1, 0]) {
    given[index].release();
    await vi.advanceTimersByTimeAsync(0);
    orders.push(order());
  }
  expect(orders).toEqual(["ab", "abc"]);
});

test("a short wait keeps its slot", async () => {
  const { given, ask, order } = setUp(1);
  await ask("ab", { stalls: true });
  await vi.advanceTimersByTimeAsync(STALL_MS - 1);
  await given[0].resume(never);
  await vi.advanceTimersByTimeAsync(10 * STALL_MS);
  expect(order()).toBe("a");
});

test.each(["stopped", "released"])("work that is %s while it waits to resume loses no slot", async (how) => {
  const { slots, given, ask } = setUp(1);
  await ask("a", { stalls: true });
  await ask("b");
  await vi.advanceTimersByTimeAsync(STALL_MS);
  const stopping = new AbortController();
  const resuming = given[0].resume(stopping.signal);
  if (how === "stopped") {
    stopping.abort(new Error("Stopped"));
    await expect(resuming).rejects.toThrow("Stopped");
  }
  for (const slot of given) slot.release();
  await vi.advanceTimersByTimeAsync(0);
  expect([slots.inUse, slots.inProgress.size]).toEqual([0, 0]);
});

test("stalled work has a limit, and near it each group gets one slot", async () => {
  const { slots, ask } = setUp(2);
  for (const group of "abcdefghijklmnopqrstuvwxyz") {
    await ask(group.repeat(3), { stalls: true });
    await vi.advanceTimersByTimeAsync(STALL_MS);
  }
  expect([...slots.inProgress.values()].join("")).toBe("2221111111111");
});

test("a group that may not have every slot leaves one to the others", async () => {
  const slots = new Slots(3, STALL_MS, 2);
  const given = [];
  for (const group of "aaab") void slots.acquire(group, never).then(() => given.push(group));
  await vi.advanceTimersByTimeAsync(0);
  expect(given).toEqual(["a", "a", "b"]);
});
