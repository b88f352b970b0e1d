import { expect, test } from "vitest";
import { apply, CANCEL, plan, UNLOCK } from "./world/requests.ts";
import { claimants, runsOf, worldWith } from "./world/stories.ts";
import { BRANCH } from "./world/world.ts";

test.each([
  ["cancel", (world) => world.comment(1, CANCEL)],
  [
    "a cancel on the dashboard",
    (world, { run }) => world.send(1, { type: "cancel-run", user: "operator", runId: run.id }),
  ],
])("%s keeps an API run from applying, though its plan ends well", (_name, stop) => {
  const world = worldWith(["network"]);
  world.call(1, apply());
  world.catchUp();
  world.end(world.workers.jobs[0], "succeeds");
  world.catchUp();
  const [planning] = world.workers.jobs;
  world.workers.advance(planning);
  stop(world, planning);
  world.settle();
  expect(runsOf(world, "apply")).toEqual([]);
  expect(world.replies).toMatchObject([{ refusal: expect.arrayContaining([" cancelled it"]) }]);
});

test("an API run on a branch keeps no lock that comes to it while its other plans run", () => {
  const world = worldWith(["network"]);
  world.forge.open(BRANCH, ["network", "blue"]);
  world.forge.webhooks = [];
  world.call(BRANCH, plan());
  world.catchUp();
  world.end(world.workers.jobs[0], "succeeds");
  world.catchUp();
  world.comment(1, UNLOCK);
  world.settle();
  expect(world.replies).toHaveLength(1);
  expect([claimants(world, "network"), world.states.has(BRANCH)]).toEqual([[], false]);
});

test.each([
  ["a comment", (world) => world.comment(1, CANCEL)],
  [
    "the dashboard",
    (world, { run }) =>
      world.send(1, {
        type: "cancel-run",
        user: "operator",
        runId: run.id,
        commandId: world.states.get(1).commands[0].id,
      }),
  ],
])("a cancel from %s between an API run's plan and its apply keeps it from applying", (_from, cancel) => {
  const world = worldWith(["network"]);
  world.call(1, apply());
  world.catchUp();
  world.end(world.workers.jobs[0], "succeeds");
  world.catchUp();
  const [job] = world.workers.jobs;
  world.end(job, "succeeds");
  cancel(world, job);
  world.settle();
  expect([runsOf(world, "apply"), world.replies[0].refusal]).toEqual([[], ["The call was cancelled."]]);
});

test("an API run does not apply a project that a comment is about to plan again", () => {
  const world = worldWith(["network"]);
  world.call(1, apply("network"));
  world.catchUp();
  world.end(world.workers.jobs[0], "succeeds");
  world.comment(1, plan("network"));
  world.catchUp();
  world.end(
    world.workers.jobs.find(({ run }) => run.kind === "plan"),
    "succeeds",
  );
  world.settle();
  expect([runsOf(world, "apply"), world.replies[0].refusal]).toEqual([
    [],
    [expect.stringContaining("discarded")],
  ]);
});
