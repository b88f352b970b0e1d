import { expect, test } from "vitest";
import { apply, CANCEL, PARTIAL, plan } from "./world/requests.ts";
import {
  ask,
  askAndHold,
  lastComment,
  outcomes,
  runsOf,
  textOf,
  verdicts,
  worldWith,
} from "./world/stories.ts";

test("the apply status is pending until every project is applied", () => {
  const world = worldWith(["network", "staging"]);
  expect(verdicts(world)).toEqual(["success", "pending"]);
  ask(world, 1, apply("network"));
  expect(verdicts(world)).toEqual(["success", "pending"]);
  ask(world, 1, apply());
  expect(verdicts(world)).toEqual(["success", "success"]);
});

test("the apply status passes at once when there is nothing to apply", () => {
  expect(verdicts(worldWith([]))).toEqual(["success", "success"]);
  const world = worldWith(["network"]);
  ask(world, 1, plan(), () => "finds nothing");
  expect(verdicts(world)).toEqual(["success", "success"]);
});

test("a partial plan can be applied, and does not count", () => {
  const world = worldWith(["network"]);
  ask(world, 1, plan("network", PARTIAL));
  ask(world, 1, apply());
  expect(outcomes(lastComment(world))).toEqual({ network: "applied" });
  expect(textOf(lastComment(world))).toContain("Not yet applied in full: network");
  expect(verdicts(world)).toEqual(["success", "pending"]);
});

test("a plan that is gone from the store is an error", () => {
  const world = worldWith(["network"]);
  world.comment(1, apply());
  world.catchUp();
  world.workers.storedPlans.clear();
  world.settle();
  expect(outcomes(lastComment(world))).toEqual({ network: "refused" });
  expect(verdicts(world)).toEqual(["failure", "failure"]);
});

test("an apply with no plan on record is refused", () => {
  const world = worldWith(["network"]);
  world.states.clear();
  world.locks.clear();
  ask(world, 1, apply());
  expect(textOf(lastComment(world))).toContain("There is no such plan");
  expect(verdicts(world)[1]).toBe("pending");
});

test("an apply straight after a push is refused", () => {
  const world = worldWith(["network"]);
  world.forge.push(1, ["network"]);
  ask(world, 1, apply());
  expect(runsOf(world, "apply")).toEqual([]);
  expect(verdicts(world)).toEqual(["success", "pending"]);
});

test("an apply is refused after a push whose webhook never came", () => {
  const world = worldWith(["network"]);
  world.forge.push(1, ["network"]);
  world.forge.webhooks = [];
  ask(world, 1, apply());
  expect(textOf(lastComment(world))).toContain("the head moved");
  expect(runsOf(world, "apply")).toEqual([]);
});

test("a late webhook does not apply a plan made after its comment", () => {
  const world = worldWith(["network"]);
  world.comment(1, apply());
  const late = world.forge.webhooks.pop();
  ask(world, 1, plan());
  world.deliver(late);
  world.settle();
  expect(textOf(lastComment(world))).toContain("nobody can have reviewed it");
  expect(runsOf(world, "apply")).toEqual([]);
});

test("the next apply in a command does not start while the forge is down, and keeps its plan", () => {
  const world = worldWith(["network", "staging"]);
  askAndHold(world, 1, apply());
  world.forge.available = false;
  world.settle();
  expect(outcomes(lastComment(world))).toEqual({ network: "applied", staging: "cancelled" });
  world.forge.available = true;
  ask(world, 1, apply());
  expect(verdicts(world)).toEqual(["success", "success"]);
});

test("a lost apply is never tried again, even when asked", () => {
  const world = worldWith(["network"]);
  askAndHold(world, 1, apply());
  world.settle(() => "is lost");
  expect(outcomes(lastComment(world))).toEqual({ network: "interrupted" });
  ask(world, 1, apply());
  expect(runsOf(world, "apply")).toHaveLength(1);
  expect(verdicts(world)[1]).toBe("failure");
});

test("cancel interrupts a running apply, and the next never starts", () => {
  const world = worldWith(["network", "staging"]);
  askAndHold(world, 1, apply());
  ask(world, 1, CANCEL, () => "obeys");
  const answer = world.forge.comments(1).find(({ type }) => type === "apply");
  expect(outcomes(answer)).toEqual({ network: "interrupted", staging: "cancelled" });
});
