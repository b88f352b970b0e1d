import { expect, test } from "vitest";
import { apply, plan, UNLOCK } from "./world/requests.ts";
import {
  ask,
  claimants,
  lastComment,
  outcomes,
  runsOf,
  textOf,
  verdicts,
  worldUnder,
} from "./world/stories.ts";

test("too many projects are refused, and can be taken one by one", () => {
  const world = worldUnder({ maxProjectsPerCommand: 1 }, ["network", "staging"]);
  expect(lastComment(world).error).toContain("2 projects, and --max-projects-per-command allows 1");
  expect([runsOf(world, "plan"), verdicts(world)]).toEqual([[], ["failure", "failure"]]);
  ask(world, 1, plan("network"));
  ask(world, 1, apply());
  expect(verdicts(world)).toEqual(["success", "pending"]);
});

test("too many commands are refused for a minute, but never an unlock", () => {
  const world = worldUnder({ maxCommandsPerMinute: 2 }, ["network"]);
  for (const request of [plan(), plan(), apply()]) ask(world, 1, request);
  expect(textOf(lastComment(world))).toContain("--max-commands-per-minute");
  ask(world, 1, UNLOCK);
  expect([runsOf(world, "apply"), claimants(world, "network")]).toEqual([[], []]);
  // Each comment takes the world two seconds.
  for (let comments = 0; comments < 30; comments++) ask(world, 1, UNLOCK);
  ask(world, 1, plan());
  expect(outcomes(lastComment(world))).toEqual({ network: "planned" });
});
