import { expect, test } from "vitest";
import { unplannedDeletions } from "../../../src/core/lifecycle/deletions.ts";
import { NO_DELETIONS } from "../../../src/core/projects/deletions.ts";
import { plainText } from "../../../src/core/text/message.ts";
import { apply, destroy, PARTIAL, plan, UNLOCK } from "./world/requests.ts";
import {
  ask,
  askAndHold,
  claimants,
  lastComment,
  runsOf,
  textOf,
  verdicts,
  worldUnder,
} from "./world/stories.ts";

function deleting(deletes, { changes = [], fateOf, settings } = {}) {
  const world = worldUnder({ config: { automerge: { deleteBranch: false } }, ...settings }, []);
  world.forge.push(1, changes, deletes);
  world.settle(fateOf);
  return world;
}

const applied = (world) => runsOf(world, "apply").map(({ project }) => project.name);
const merges = (world) => world.forge.reports(1, "merge").length;
const said = (world) => textOf(lastComment(world));

test("a deletion is planned under its lock, and only its own command destroys and merges it", () => {
  const world = deleting(["network"], { changes: ["staging"] });
  expect(said(world)).toContain("comment apply -p network --destroy");
  expect(claimants(world, "network")).toEqual([1]);
  ask(world, 1, apply());
  expect(said(world)).toContain("network is deleted, and not destroyed");
  expect([applied(world), verdicts(world), merges(world)]).toEqual([["staging"], ["success", "success"], 0]);
  ask(world, 1, destroy("network"));
  expect([applied(world), merges(world)]).toEqual([["staging", "network"], 1]);
});

test.each([
  [apply("network"), "apply -p network --destroy"],
  [{ ...apply(), selection: { by: "pattern", pattern: "net.*" } }, "apply -p network --destroy"],
  [{ ...destroy(), selection: { by: "pattern", pattern: "net.*" } }, "takes one project"],
  [destroy(), "takes one project"],
  [destroy("staging"), "only for a project that this pull request deletes"],
])("%j is refused", (request, words) => {
  const world = deleting(["network"], { changes: ["staging"] });
  ask(world, 1, request);
  expect(said(world)).toContain(words);
  expect(applied(world)).toEqual([]);
});

test("an API run neither plans nor applies a destroy", () => {
  const world = deleting(["network"]);
  const call = { type: "api-run", selection: { by: "changes" }, ref: "change-1", baseBranch: "main" };
  world.send(1, { ...call, kind: "apply", apiRun: { id: "a", thenApply: false, answers: [] } });
  world.send(1, { ...call, kind: "plan", apiRun: { id: "b", thenApply: true, answers: [] } });
  world.settle();
  expect([applied(world), runsOf(world, "plan").length, world.replies.length]).toEqual([[], 1, 2]);
});

test("a shut gate stops a destroy", () => {
  const world = deleting(["network"]);
  world.unmet = () => [["it is not approved"]];
  ask(world, 1, destroy("network"));
  expect(applied(world)).toEqual([]);
});

test("a destroy plan that fails does not fail the statuses, and a destroy that fails does", () => {
  const world = deleting(["network"], { fateOf: ({ kind }) => (kind === "plan" ? "fails" : "succeeds") });
  expect(verdicts(world)).toEqual(["success", "success"]);
  ask(world, 1, plan("network"));
  ask(world, 1, destroy("network"), () => "fails");
  expect(verdicts(world)).toEqual(["success", "failure"]);
});

test("a project that is spared holds automerge back for good", () => {
  const world = deleting(["blue"], { changes: ["network"] });
  expect(said(world)).toContain("No destroy is offered for blue");
  ask(world, 1, apply());
  expect([applied(world), merges(world)]).toEqual([["network"], 0]);
});

test("a submodule that may hide a deletion is named", () => {
  const [note] = unplannedDeletions({ tasks: [] }, { ...NO_DELETIONS, unreadSubmodules: ["sub"] });
  expect(plainText(note)).toContain("cannot tell whether a project was deleted from the submodule sub");
});

test("the upstream project goes last", () => {
  const world = deleting(["network", "manual"]);
  expect(said(world)).toContain("Destroy or apply manual first");
  expect(said(world)).toContain("Comment plan -p manual to plan its destruction");
  for (const request of [destroy("network"), plan("manual"), destroy("network"), destroy("manual")])
    ask(world, 1, request);
  expect([applied(world), merges(world)]).toEqual([["manual"], 0]);
  ask(world, 1, destroy("network"));
  expect([applied(world), merges(world)]).toEqual([["manual", "network"], 1]);
});

test("a destroyed project that comes back must be applied, even if only another is planned", () => {
  const world = deleting(["network"], { settings: { disableAutoplan: true } });
  ask(world, 1, plan());
  ask(world, 1, destroy("network"));
  world.forge.push(1, []);
  ask(world, 1, plan("staging"), ({ kind }) => (kind === "plan" ? "finds nothing" : "succeeds"));
  expect(verdicts(world)).toEqual(["failure", "failure"]);
  ask(world, 1, plan());
  expect(verdicts(world)).toEqual(["success", "pending"]);
  ask(world, 1, apply());
  expect(runsOf(world, "apply").map(({ project }) => "deletion" in project)).toEqual([true, false]);
});

test("a destroy plan is dropped when a later look at the same head is in doubt", () => {
  const world = deleting(["network"]);
  world.forge.commits.get("commit1").deletes = [];
  ask(world, 1, plan("staging"));
  ask(world, 1, destroy("network"));
  expect([applied(world), claimants(world, "network")]).toEqual([[], []]);
});

test("a queued destroy is withdrawn once a plan finds that the deletion is no longer certain", () => {
  const world = deleting(["network"], { changes: ["staging"] });
  askAndHold(world, 1, apply("staging"));
  world.comment(1, destroy("network"));
  world.forge.commits.get(world.forge.pulls.get(1).head).deletes = [];
  world.end(askAndHold(world, 1, plan("staging")), "succeeds");
  world.settle();
  expect(applied(world)).toEqual(["staging"]);
});

test("an API run's comment tells of the deletion that it does not plan", () => {
  const world = deleting(["network"], { changes: ["staging"], settings: { disableAutoplan: true } });
  world.call(1, plan());
  world.settle();
  expect(said(world)).toContain("Comment plan -p network to plan its destruction");
});

test.each([
  ["a new plan", (world) => ask(world, 1, plan())],
  ["a push", (world) => world.forge.push(1, ["staging"], ["network"])],
  ["an unlock and a new plan", (world) => [UNLOCK, plan()].map((request) => ask(world, 1, request))],
])(
  "after a destroy that failed halfway and %s, the apply status fails until it is finished",
  (_what, then) => {
    const world = deleting(["network"], { settings: { config: {} } });
    ask(world, 1, destroy("network"), () => "fails");
    then(world);
    world.settle((run) => (run.project?.name === "staging" ? "finds nothing" : "succeeds"));
    expect(verdicts(world)).toEqual(["success", "failure"]);
    ask(world, 1, destroy("network"));
    expect(verdicts(world)).toEqual(["success", "success"]);
  },
);

test("a destroy of only some resources is unfinished, and one that was refused is not", () => {
  const world = deleting(["network"], { settings: { config: {} } });
  ask(world, 1, destroy("network"), () => "is stale");
  ask(world, 1, plan("network", PARTIAL));
  expect(verdicts(world)).toEqual(["success", "success"]);
  ask(world, 1, destroy("network"));
  expect(verdicts(world)).toEqual(["success", "failure"]);
  ask(world, 1, plan(), () => "finds nothing");
  expect(verdicts(world)).toEqual(["success", "success"]);
});
