import { expect, test } from "vitest";
import { plainText } from "../../../src/core/text/message.ts";
import { apply, plan } from "./world/requests.ts";
import { ask, lastComment, outcomes, runsOf, verdicts, worldUnder } from "./world/stories.ts";

const ALL = ["network", "blue", "staging"];
const ordered = (traits, parallelism = {}, more = {}) =>
  worldUnder({ config: { traits, parallelism }, ...more }, ALL);
const failing = (name) => (run) => (run.project?.name === name ? "fails" : "succeeds");

/** The names of the projects that run together, wave by wave. */
function waves(world, request) {
  const seen = [];
  world.comment(1, request);
  for (world.catchUp(); world.workers.jobs.length > 0 && seen.length < 10; world.catchUp()) {
    seen.push(world.workers.jobs.flatMap(({ run }) => run.project?.name ?? []).join(" "));
    for (const job of world.workers.jobs) world.end(job, "succeeds");
  }
  return seen.filter(Boolean);
}

test("by default plans run together, and applies in turn", () => {
  const world = ordered({});
  expect(waves(world, plan())).toEqual(["network blue staging"]);
  expect(waves(world, apply())).toEqual(ALL);
});

test("the config can reverse both, and the pool's size caps them", () => {
  const world = ordered({}, { parallelPlan: false, parallelApply: true }, { parallelPoolSize: 2 });
  expect(waves(world, plan())).toEqual(ALL);
  expect(waves(world, apply())).toEqual(["network blue", "staging"]);
});

test("groups order plans and applies", () => {
  const world = ordered({ network: { orderGroup: 2 }, staging: { orderGroup: -1 } }, { parallelApply: true });
  expect(waves(world, plan())).toEqual(["staging", "blue", "network"]);
  // Each later stage is planned again before its apply.
  expect(waves(world, apply())).toEqual(["staging", "blue", "blue", "network", "network"]);
});

test("a name in depends_on that no project has is pointed out with the plan and with the apply", () => {
  const world = ordered({ blue: { unknownDependencies: [{ name: "netwrok", nearest: "network" }] } });
  for (const request of [plan(), apply()]) {
    ask(world, 1, request);
    expect(lastComment(world).notes.map(plainText).join()).toContain(
      "blue has netwrok in depends_on, but no project has that name, so it sets no order. Did you mean network?",
    );
  }
});

test("a project is applied after those that it depends on, and never without them", () => {
  const world = ordered({ network: { dependsOn: ["staging", "manual"] } });
  ask(world, 1, apply("network"));
  expect(outcomes(lastComment(world))).toEqual({ network: "skipped" });
  ask(world, 1, apply(), failing("staging"));
  expect(outcomes(lastComment(world))).toEqual({ staging: "failed", network: "skipped", blue: "applied" });
  ask(world, 1, plan("staging"), () => "finds nothing");
  ask(world, 1, apply("network"));
  expect(verdicts(world)).toEqual(["success", "success"]);
});

test.each([
  [undefined, "planned", "skipped"],
  [true, "skipped", "skipped"],
  [false, "planned", "applied"],
])(
  "with abort_on_execution_order_fail %s, a later group is %s and %s after a failure",
  (abortOnFailure, planned, applied) => {
    const world = ordered({ blue: { orderGroup: 1 } }, { abortOnFailure });
    ask(world, 1, apply(), failing("network"));
    expect(outcomes(lastComment(world))).toEqual({ network: "failed", staging: "applied", blue: applied });
    ask(world, 1, plan(), failing("network"));
    expect(outcomes(lastComment(world)).blue).toBe(planned);
    expect(runsOf(world, "apply").filter(({ project }) => project.name === "blue")).toHaveLength(
      applied === "applied" ? 1 : 0,
    );
  },
);
