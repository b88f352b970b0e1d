import { expect, test } from "vitest";
import { ask, lastComment, textOf, worldWith } from "./world/stories.ts";

test("approve_policies is told that policy checks are off, and runs nothing", () => {
  const world = worldWith(["network"]);
  const runs = world.runs.length;
  ask(world, 1, { kind: "approve_policies", selection: { by: "changes" }, clear: false });
  expect(textOf(lastComment(world))).toContain("Policy checks are off");
  expect(world.runs).toHaveLength(runs);
});
