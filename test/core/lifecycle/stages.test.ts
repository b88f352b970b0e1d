import { expect, test } from "vitest";
import { apply, plan } from "./world/requests.ts";
import { ask, askAndHold, lastComment, outcomes, runsOf, verdicts, worldUnder } from "./world/stories.ts";

const CHAIN = { blue: { dependsOn: ["network"] }, staging: { dependsOn: ["blue"] } };
const chained = () => worldUnder({ config: { traits: CHAIN } }, ["staging", "blue", "network"]);
const plansOf = (fates) => (run) => (run.kind === "plan" && fates[run.project.name]) || "succeeds";
const applied = (world) => runsOf(world, "apply").map(({ project }) => project.name);

test("one apply walks the stages while each repeated plan equals the reviewed one", () => {
  const world = chained();
  ask(world, 1, apply());
  expect(world.runs.slice(4).map(({ kind, project }) => `${kind} ${project.name}`)).toEqual([
    "apply network",
    "plan blue",
    "apply blue",
    "plan staging",
    "apply staging",
  ]);
  expect(lastComment(world).rows.map(({ stage }) => stage)).toEqual([1, 2, 3]);
  expect(verdicts(world)).toEqual(["success", "success"]);
});

test.each(["finds more", "is unreadable"])(
  "it stops at a repeated plan that %s, until the next apply",
  (fate) => {
    const world = chained();
    ask(world, 1, apply(), plansOf({ blue: fate }));
    expect(outcomes(lastComment(world))).toEqual({
      network: "applied",
      blue: "replanned",
      staging: "skipped",
    });
    const shown = lastComment(world).rows[1];
    ask(world, 1, apply());
    expect(runsOf(world, "apply")[1].planId).toBe(shown.runId);
    expect(applied(world)).toEqual(["network", "blue", "staging"]);
  },
);

test("a project that cannot be planned yet waits, and its first plan is shown before it is applied", () => {
  const world = chained();
  ask(world, 1, plan(), plansOf({ blue: "lacks an input", staging: "lacks an input" }));
  expect(outcomes(lastComment(world))).toEqual({ network: "planned", blue: "deferred", staging: "deferred" });
  expect(verdicts(world)).toEqual(["pending", "pending"]);
  for (const done of [["network"], ["network", "blue"], ["network", "blue", "staging"]]) {
    ask(world, 1, apply());
    expect(applied(world)).toEqual(done);
  }
  expect(verdicts(world)).toEqual(["success", "success"]);
});

test("a failure is the project's own if nothing upstream is left to apply, or it does not load", () => {
  const world = chained();
  ask(world, 1, plan(), plansOf({ network: "finds nothing", blue: "lacks an input", staging: "fails" }));
  expect(outcomes(lastComment(world))).toEqual({ network: "planned", blue: "failed", staging: "failed" });
});

test("a plan with no changes no longer counts once a project upstream has changed", () => {
  const world = chained();
  ask(world, 1, plan(), plansOf({ blue: "finds nothing", staging: "finds nothing" }));
  ask(world, 1, apply("network"));
  expect(verdicts(world)).toEqual(["success", "pending"]);
  ask(world, 1, apply(), plansOf({ blue: "finds nothing" }));
  expect(verdicts(world)).toEqual(["success", "success"]);
  expect(runsOf(world, "plan").at(-1).project.name).toBe("blue");
});

test.each([
  ["replaces", "staging", { dependsOn: ["network"] }],
  ["drops", null, { orderGroup: 1 }],
])("a plan command that %s a project lets no queued apply use its outrun plan", (_effect, name, staging) => {
  const world = worldUnder({ config: { traits: { staging } } }, ["network", "blue"]);
  ask(world, 1, plan("staging"));
  world.end(askAndHold(world, 1, apply()), "succeeds");
  // Now network has been applied, blue is under way, and staging is queued.
  world.end(askAndHold(world, 1, plan(name)), "succeeds");
  world.settle(plansOf({ staging: "finds more" }));
  expect(applied(world)).toEqual(["network", "blue"]);
});
