import { expect, test } from "vitest";
import { apply, PARTIAL, plan } from "./world/requests.ts";
import { ask, askAndHold, lastComment, textOf, worldUnder, worldWith } from "./world/stories.ts";

const merging = (changes) => worldUnder({ config: { automerge: { deleteBranch: true } } }, changes);
const merges = (world) => world.forge.reports(1, "merge").map(({ order }) => order);

test("the head is merged once its last project is applied", () => {
  const world = merging(["network", "staging"]);
  ask(world, 1, apply("network"));
  expect(merges(world)).toEqual([]);
  ask(world, 1, { ...apply(), merge: { method: "squash" } });
  expect(merges(world)).toEqual([{ head: "commit0", method: "squash", deleteBranch: true }]);
});

test("a changed project that nobody planned holds the merge back", () => {
  const world = merging(["network", "manual"]);
  ask(world, 1, apply());
  expect(textOf(lastComment(world))).toContain("It is not merged");
  expect(merges(world)).toEqual([]);
});

test.each([
  ["the apply fails", (world) => ask(world, 1, apply(), () => "fails")],
  ["the comment says not to", (world) => ask(world, 1, { ...apply(), merge: { disabled: true } })],
  ["there was only a plan", (world) => ask(world, 1, plan(), () => "finds nothing")],
  [
    "the plan was partial",
    (world) => {
      ask(world, 1, plan("network", PARTIAL));
      ask(world, 1, apply());
    },
  ],
  [
    "the head moves during the apply",
    (world) => {
      askAndHold(world, 1, apply());
      world.forge.push(1, ["network"]);
      world.settle(({ kind }) => (kind === "plan" ? "finds nothing" : "succeeds"));
    },
  ],
])("nothing is merged if %s", (_case, happen) => {
  const world = merging(["network"]);
  happen(world);
  expect(merges(world)).toEqual([]);
});

test("nothing is merged unless automerge is on", () => {
  const world = worldWith(["network"]);
  ask(world, 1, apply());
  expect(merges(world)).toEqual([]);
});
