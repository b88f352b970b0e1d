import { expect, test } from "vitest";
import { plan, UNLOCK } from "./world/requests.ts";
import { ask, textOf, verdicts, worldWith } from "./world/stories.ts";

function warnings(world) {
  return [...world.forge.pulls.keys()].map((number) =>
    world.forge
      .comments(number)
      .flatMap((answer) => /and (.*) are waiting on each other/.exec(textOf(answer))?.[1] ?? []),
  );
}

test("two that wait on each other are both told, once, and an unlock frees the other", () => {
  const world = worldWith(["network"], ["blue"]);
  ask(world, 1, plan("blue"));
  expect(warnings(world)).toEqual([[], []]);
  ask(world, 2, plan("network"));
  ask(world, 2, plan("network"));
  expect(warnings(world)).toEqual([["#2"], ["#1"]]);
  ask(world, 2, UNLOCK);
  expect(verdicts(world, 1)).toEqual(["success", "pending"]);
});

test("three in a circle are all told, and one that only waits on them is not", () => {
  const world = worldWith(["network"], ["blue"], ["staging"], ["network"]);
  ask(world, 1, plan("blue"));
  ask(world, 2, plan("staging"));
  ask(world, 3, plan("network"));
  expect(warnings(world)).toEqual([["#2, #3"], ["#3, #1"], ["#1, #2"], []]);
});

test("a circle that a hand-over closes is told", () => {
  const world = worldWith(["network"], ["blue"], ["network", "blue"]);
  ask(world, 2, plan("network"));
  ask(world, 1, UNLOCK);
  expect(warnings(world)).toEqual([[], ["#3"], ["#2"]]);
});

test("one on the longer of two circles is told too", () => {
  const world = worldWith(["network"], ["blue"], ["staging"]);
  ask(world, 3, plan("network"));
  ask(world, 2, plan("staging"));
  ask(world, 1, plan("staging"));
  ask(world, 1, plan("blue"));
  expect(warnings(world).map(({ length }) => length > 0)).toEqual([true, true, true]);
});

test("a circle that forms again is told again", () => {
  const world = worldWith([], []);
  for (let round = 0; round < 2; round++) {
    for (const number of [1, 2]) ask(world, number, UNLOCK);
    ask(world, 1, plan("network"));
    ask(world, 2, plan("blue"));
    ask(world, 1, plan("blue"));
    ask(world, 2, plan("network"));
  }
  expect(warnings(world).map(({ length }) => length)).toEqual([2, 2]);
});
