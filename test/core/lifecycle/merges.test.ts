import { expect, test } from "vitest";
import { attentionFor, isOnDefaultBranch } from "../../../src/core/deployments.ts";
import { projectId } from "../../../src/core/projects/project.ts";
import { projectNamed } from "./world/repository.ts";
import { apply, CANCEL, destroy, onProjects, PARTIAL, plan, UNLOCK } from "./world/requests.ts";
import {
  ask,
  askAndHold,
  claimants,
  lastComment,
  outcomes,
  textOf,
  verdicts,
  worldUnder,
} from "./world/stories.ts";

const AT_APPLY = { traits: { network: { lockMode: "on_apply" } } };
const recordOf = (world, name = "network") => world.deployments.get(projectId(projectNamed(name)));
const standing = (world, name) => [
  isOnDefaultBranch(recordOf(world, name)),
  ...attentionFor(recordOf(world, name)),
];
const applies = (world) =>
  world.runs.filter(({ kind }) => kind === "apply").map(({ subject }) => subject.number);
const reasons = (world) => world.forge.reports(1, "mismatch").map(({ reason }) => reason);

function merge(world, number, fateOf) {
  world.merge(number);
  world.settle(fateOf);
}

function close(world, number, fateOf) {
  world.forge.change(number, { open: false });
  world.settle(fateOf);
}

test("the record follows an apply to its merge, and nothing is said of that", () => {
  const world = worldUnder({ notifies: true }, ["network"]);
  expect(recordOf(world)).toBeUndefined();
  ask(world, 1, apply());
  expect(recordOf(world).applied).toMatchObject({ commit: "commit0", user: "reviewer-2", pull: "open" });
  expect(standing(world)).toEqual([false]);
  merge(world, 1);
  expect(standing(world)).toEqual([true]);
  expect([lastComment(world).type, reasons(world), claimants(world, "network")]).toEqual(["apply", [], []]);
});

test("a close is told of changes that are live, even after an unlock, and a reopening takes that back", () => {
  const world = worldUnder({ notifies: true }, ["network", "blue"]);
  ask(world, 1, apply("network"));
  ask(world, 1, UNLOCK);
  close(world, 1);
  expect(textOf(lastComment(world))).toContain("**Closed with changes live.** network was applied");
  expect(reasons(world)).toEqual(["closed-with-changes-live"]);
  expect(standing(world)).toEqual([false, "closed-with-changes-live"]);
  expect(recordOf(world, "blue")).toBeUndefined();

  world.forge.change(1, { open: true });
  world.settle();
  expect(standing(world)).toEqual([false]);
  close(world, 1);
  expect(reasons(world)).toHaveLength(2);
});

test("an apply that ends after the close is told of too, though the branch cannot be read", () => {
  const world = worldUnder({}, ["network"]);
  askAndHold(world, 1, apply());
  close(world, 1, () => "fails");
  expect(textOf(lastComment(world))).toMatch(/Closed with changes live.*could not compare main/s);
  expect(standing(world)).toEqual([false, "apply-failed", "closed-with-changes-live"]);
});

test("an interrupted apply is recorded as such, until the next apply", () => {
  const world = worldUnder({}, ["network"]);
  ask(world, 1, apply(), ({ kind }) => (kind === "apply" ? "is lost" : "succeeds"));
  expect(recordOf(world).applied).toMatchObject({ result: "failed", isInterrupted: true });
  ask(world, 1, plan());
  expect(standing(world)).toEqual([false, "apply-failed"]);
  ask(world, 1, apply());
  expect([recordOf(world).applied.isInterrupted, standing(world)]).toEqual([undefined, [false]]);
});

test("a plan without changes needs no apply, and its apply leaves nothing live", () => {
  for (const end of [merge, close]) {
    const world = worldUnder({ disableAutoplan: true }, ["network"]);
    ask(world, 1, plan(), () => "finds nothing");
    if (end === close) ask(world, 1, apply());
    const before = lastComment(world);
    end(world, 1);
    expect(lastComment(world)).toBe(before);
    expect(standing(world)).toEqual([null]);
  }
});

test.each([
  ["was never planned", { disableAutoplan: true }, () => {}],
  ["was only planned", {}, () => {}],
  [
    "was applied in part",
    {},
    (world) => [plan(null, PARTIAL), apply()].map((request) => ask(world, 1, request)),
  ],
  ["failed to apply", {}, (world) => ask(world, 1, apply(), () => "fails")],
  [
    "was pushed to after its apply",
    {},
    (world) => [ask(world, 1, apply()), world.forge.push(1, ["network"])],
  ],
])("a merge of what %s is told, and can be applied", (_what, settings, prepare) => {
  const world = worldUnder({ notifies: true, ...settings }, ["network"]);
  prepare(world);
  merge(world, 1);
  expect(textOf(lastComment(world))).toContain("**Merged but not applied:** network.");
  expect([reasons(world), verdicts(world)[1], claimants(world, "network")]).toEqual([
    ["merged-but-not-applied"],
    "failure",
    [],
  ]);
  expect(attentionFor(recordOf(world))).toContain("merged-but-not-applied");

  ask(world, 1, plan());
  expect(claimants(world, "network")).toEqual([1]);
  ask(world, 1, apply());
  expect(recordOf(world).applied).toMatchObject({ commit: "tip", pull: "merged" });
  expect([standing(world), verdicts(world)[1], claimants(world, "network")]).toEqual([[true], "success", []]);
});

test("a server that only plans says nothing of a merge", () => {
  const world = worldUnder({ allowCommands: ["plan"] }, ["network"]);
  merge(world, 1);
  expect([lastComment(world).type, world.states.size, world.audit.at(-1).action]).toEqual([
    "plan",
    0,
    "merge",
  ]);
});

test("a pull request that an earlier release applied is believed at its merge", () => {
  const world = worldUnder({}, ["network"]);
  ask(world, 1, apply());
  world.deployments.clear();
  merge(world, 1);
  expect([lastComment(world).type, standing(world)]).toEqual(["apply", [null]]);
});

test("a merged pull request's apply passes the gates, and the API refuses it", () => {
  const world = worldUnder({}, ["network"]);
  merge(world, 1);
  ask(world, 1, plan());
  world.unmet = ({ action }) => (action === "apply" ? [["no"]] : []);
  ask(world, 1, apply());
  expect(outcomes(lastComment(world))).toEqual({ network: "blocked" });
  world.call(1, apply("network"));
  world.settle();
  expect([world.replies[0].refusal, applies(world)]).toEqual([["This pull request is merged."], []]);
});

test("merges are applied in their own order when their webhooks come in the other", () => {
  const world = worldUnder({ appliesOnMerge: true, config: AT_APPLY }, ["network"]);
  world.forge.open(2, ["network"]);
  world.settle();
  world.merge(1);
  world.merge(2);
  world.deliver(world.forge.webhooks.at(-1));
  world.handleNext(2);
  expect(claimants(world, "network")).toEqual([2]);
  world.settle();
  expect([applies(world), claimants(world, "network")]).toEqual([[1, 2], []]);
});

test("a plan that finished after the merge is not taken as reviewed", () => {
  const world = worldUnder({ appliesOnMerge: true, notifies: true, disableAutoplan: true }, ["network"]);
  world.comment(1, plan());
  world.catchUp();
  world.end(world.workers.jobs[0], "succeeds");
  world.catchUp();
  world.merge(1);
  world.end(world.workers.jobs[0], "succeeds");
  world.settle();
  expect([outcomes(lastComment(world)), applies(world)]).toEqual([{ network: "replanned" }, []]);
  expect(reasons(world)).toEqual(["merged-but-not-applied"]);
});

test("an apply on merge that is interrupted is not tried again, and frees its lock", () => {
  const world = worldUnder({ appliesOnMerge: true }, ["network"]);
  merge(world, 1, ({ kind }) => (kind === "apply" ? "is lost" : "succeeds"));
  world.deliver(world.delivered.at(-1));
  world.settle();
  expect([applies(world), verdicts(world)[1], claimants(world, "network")]).toEqual([[1], "failure", []]);
});

test("a merge that waits for a lock goes ahead of open pull requests, and can be cancelled", () => {
  const world = worldUnder({ appliesOnMerge: true }, ["network"]);
  for (const number of [2, 3]) {
    world.forge.open(number, ["network"]);
    world.settle();
  }
  merge(world, 3);
  expect(textOf(lastComment(world, 3))).toContain("waiting for locks** that are held by #1");
  expect(claimants(world, "network")).toEqual([1, 3, 2]);
  ask(world, 3, plan());
  expect(textOf(lastComment(world, 3))).toContain("about to be applied on merge");
  ask(world, 3, CANCEL);
  expect([claimants(world, "network"), verdicts(world, 3)[1]]).toEqual([[1, 2], "failure"]);
});

test("under apply on merge a partial plan does not let the pull request through", () => {
  const world = worldUnder({ appliesOnMerge: true }, ["network"]);
  expect(verdicts(world)).toEqual(["success", "success"]);
  ask(world, 1, plan(null, PARTIAL));
  expect(verdicts(world)).toEqual(["success", "pending"]);
});

test.each([CANCEL, UNLOCK, { ...UNLOCK, only: plan("network").selection }])(
  "a waiting apply on merge that is stopped by %j frees its locks, and is told as unapplied",
  (request) => {
    const world = worldUnder({ appliesOnMerge: true, notifies: true }, ["network"]);
    world.forge.open(2, ["network", "staging"]);
    world.settle();
    merge(world, 2);
    ask(world, 2, request);
    expect(world.forge.reports(2, "mismatch")).toMatchObject([{ projects: { length: 2 } }]);
    expect([claimants(world, "network"), claimants(world, "staging"), verdicts(world, 2)[1]]).toEqual([
      [1],
      [],
      "failure",
    ]);
  },
);

test("a command on a merged pull request does not blame it for another's apply", () => {
  const world = worldUnder({}, ["network"]);
  ask(world, 1, apply());
  merge(world, 1);
  world.forge.open(2, ["network"]);
  world.settle();
  ask(world, 2, apply());
  ask(world, 1, onProjects("version"));
  expect([recordOf(world).unapplied, verdicts(world)[1]]).toEqual([null, "success"]);
});

test("the state of a failed apply on merge can be pushed though the lock has passed on", () => {
  const world = worldUnder({ appliesOnMerge: true }, ["network"]);
  world.forge.open(2, ["network"]);
  world.settle();
  merge(world, 1, ({ kind }) => (kind === "apply" ? "fails" : "succeeds"));
  world.rescue(world.runs.find(({ kind }) => kind === "apply"));
  ask(world, 1, { ...onProjects("state_push"), operands: [] });
  expect([outcomes(lastComment(world)), claimants(world, "network")]).toEqual([{ network: "done" }, [2]]);
});

test("a merge into another branch than the default is neither applied nor told", () => {
  const world = worldUnder({ appliesOnMerge: true }, ["network"], { baseBranch: "stack" });
  expect(verdicts(world)).toEqual(["success", "pending"]);
  merge(world, 1);
  expect([applies(world), lastComment(world).type, recordOf(world)]).toEqual([[], "plan", undefined]);
});

test("an earlier merge's approval cannot apply a later one", () => {
  const world = worldUnder({}, ["network"]);
  world.forge.open(2, ["network"]);
  for (const number of [1, 2]) merge(world, number);
  ask(world, 1, plan());
  expect(textOf(lastComment(world))).toContain("Changed again by #2");
  for (const request of [plan(), apply()]) ask(world, 2, request);
  ask(world, 1, plan());
  expect(textOf(lastComment(world))).toContain("Nothing of this merge is left to apply");
  expect([applies(world), verdicts(world)[1]]).toEqual([[2], "success"]);
});

test.each([
  [0, [1]],
  [130, []],
])("a merge that the branch has changed again %s seconds later has the applies %j", (seconds, expected) => {
  const traits = { network: {} };
  const world = worldUnder({ appliesOnMerge: true, config: { traits } }, ["network"]);
  world.merge(1);
  for (let second = 0; second < seconds; second++) world.send(1, { type: "queue-changed" });
  traits.network.isBehind = true;
  world.settle();
  expect(applies(world)).toEqual(expected);
});

test.each([true, false])(
  "a downstream project with no changes yet is planned again (apply on merge: %s)",
  (appliesOnMerge) => {
    const world = worldUnder(
      { appliesOnMerge, disableAutoplan: true, config: { traits: { blue: { dependsOn: ["network"] } } } },
      ["network", "blue"],
    );
    const blueHasNoChangesYet = ({ project }) =>
      project?.name === "blue" && applies(world).length === 0 ? "finds nothing" : "succeeds";
    ask(world, 1, plan(), blueHasNoChangesYet);
    merge(world, 1, blueHasNoChangesYet);
    if (!appliesOnMerge) for (const request of [plan(), apply()]) ask(world, 1, request, blueHasNoChangesYet);
    expect(outcomes(lastComment(world))).toEqual({ network: "applied", blue: "replanned" });
    expect(verdicts(world)[1]).toBe("failure");
    ask(world, 1, apply());
    expect([verdicts(world)[1], standing(world, "blue")]).toEqual(["success", [true]]);
  },
);

test("a newer plan with changes says more than the record", () => {
  const world = worldUnder({}, ["network"]);
  for (const request of [apply(), plan()]) ask(world, 1, request);
  merge(world, 1);
  expect(textOf(lastComment(world))).toContain("Merged but not applied");
});

test("a merge that could not be compared does not pass, and a plan makes up for it", () => {
  const world = worldUnder({ disableAutoplan: true }, ["network"]);
  ask(world, 1, plan(), () => "fails");
  merge(world, 1, () => "fails");
  expect([verdicts(world)[1], textOf(lastComment(world))]).toEqual([
    "failure",
    expect.stringContaining("could not compare"),
  ]);
  for (const request of [plan(), apply()]) ask(world, 1, request);
  expect([applies(world), verdicts(world)[1]]).toEqual([[1], "success"]);
});

test.each([true, false])(
  "a project whose autoplan is off is told, and not planned (apply on merge: %s)",
  (appliesOnMerge) => {
    const world = worldUnder({ appliesOnMerge }, ["manual"]);
    merge(world, 1);
    expect(textOf(lastComment(world))).toContain("**Merged but not applied:** manual.");
    expect(world.runs.map(({ kind }) => kind)).toEqual(["discover", "discover"]);
  },
);

test("a merge that the forge would not confirm is handled with its next answer", () => {
  const world = worldUnder({ appliesOnMerge: true }, ["network"]);
  world.forge.available = false;
  merge(world, 1);
  expect(textOf(lastComment(world))).toContain("would not say whether this pull request was merged");
  world.forge.available = true;
  ask(world, 1, plan());
  expect(world.audit.map(({ action }) => action)).toContain("merge");
  expect([outcomes(lastComment(world)), applies(world)]).toEqual([{ network: "replanned" }, []]);
});

test("a close does not make Landfall forget an earlier target branch", () => {
  const world = worldUnder({}, ["network"], { baseBranch: "stack" });
  for (const traits of [{ baseBranch: "main" }, { open: false }, { open: true }]) {
    world.forge.change(1, traits);
    world.settle();
  }
  expect(world.states.get(1).heads.map(({ baseBranch }) => baseBranch)).toEqual(["stack", "main"]);
});

const STAGED = { traits: { blue: { dependsOn: ["network"] } } };

test.each(["succeeds", "finds nothing"])(
  "after a merge, a project whose plan %s still waits for its upstream",
  (fate) => {
    const world = worldUnder({ config: STAGED }, ["network", "blue"]);
    merge(world, 1);
    ask(world, 1, plan("blue"), () => fate);
    ask(world, 1, apply());
    expect(outcomes(lastComment(world))).toEqual({ blue: "skipped" });
    for (const request of [plan("network"), apply("network")]) ask(world, 1, request);
    expect(verdicts(world)[1]).toBe("failure");
    for (const request of [plan("blue"), apply()]) ask(world, 1, request);
    expect([outcomes(lastComment(world)), verdicts(world)[1]]).toEqual([{ blue: "applied" }, "success"]);
  },
);

test("a project that another pull request applies before its merged upstream is planned again", () => {
  const world = worldUnder({ config: STAGED }, ["network", "blue"]);
  merge(world, 1);
  world.forge.open(2, ["blue"]);
  world.settle();
  ask(world, 2, apply());
  merge(world, 2);
  ask(world, 1, plan());
  expect(outcomes(lastComment(world))).toEqual({ network: "planned", blue: "planned" });
});

test("a later stage that a merge cancels is not taken as deployed for its equal inputs", () => {
  const world = worldUnder({ config: STAGED }, ["blue"], { contents: { blue: "same" } });
  ask(world, 1, apply());
  merge(world, 1);
  world.forge.open(2, ["network", "blue"], { contents: { blue: "same" } });
  world.settle();
  askAndHold(world, 2, apply());
  merge(world, 2);
  expect(textOf(lastComment(world, 2))).toContain("**Merged but not applied:** blue.");
});

test("a reader of an unknown state is not taken as deployed before the others are applied", () => {
  const config = { traits: { blue: { hasUnknownUpstream: true } } };
  const world = worldUnder({ disableAutoplan: true, config }, ["network", "blue"]);
  ask(world, 1, plan(), ({ project }) => (project?.name === "blue" ? "finds nothing" : "succeeds"));
  merge(world, 1);
  expect(textOf(lastComment(world))).toContain("**Merged but not applied:** network, blue.");
});

test("an apply counts as merged once the forge confirms that", () => {
  const world = worldUnder({}, ["network"]);
  ask(world, 1, apply());
  world.forge.available = false;
  merge(world, 1);
  world.forge.available = true;
  ask(world, 1, plan());
  expect([recordOf(world).applied.pull, standing(world)]).toEqual(["merged", [true]]);
});

test("a merge from before Landfall followed merges opens no project", () => {
  const world = worldUnder({}, ["network"]);
  world.merge(1);
  world.forge.forget(world.forge.webhooks[0]);
  world.states.clear();
  world.locks.clear();
  world.comment(1, plan());
  world.catchUp();
  world.end(world.workers.jobs[0], "succeeds");
  world.catchUp();
  expect([textOf(lastComment(world)), world.workers.jobs]).toEqual([
    expect.stringContaining("no record of this merge"),
    [],
  ]);
});

test("a merge does not make an unfinished destroy pass", () => {
  const world = worldUnder({}, []);
  world.forge.push(1, [], ["network"]);
  world.settle();
  ask(world, 1, destroy("network"), () => "fails");
  const choice = { selected: [], changed: [], required: [], removed: [] };
  merge(world, 1, () => ({ outcome: "discovered", head: "merge-1", baseCommit: "merge-1", choice }));
  expect(world.forge.status(1, "apply")).toMatchObject({
    state: "failure",
    description: "A destroy is unfinished.",
  });
});

test("merges within one of the forge's seconds go by their webhooks, whichever is handled first", () => {
  const world = worldUnder({ appliesOnMerge: true, config: AT_APPLY }, ["network"]);
  world.forge.open(2, ["network"]);
  world.settle();
  for (const number of [1, 2]) world.forge.merge(number, 1_000_000);
  for (const webhook of world.forge.webhooks) world.deliver(webhook);
  world.handleNext(2);
  world.settle();
  expect(applies(world)).toEqual([1, 2]);
});

test("a merge that stopped on an earlier one's changes lets that go first when its webhook comes, and is then applied", () => {
  const world = worldUnder({ appliesOnMerge: true, config: AT_APPLY }, ["network"]);
  world.forge.open(2, ["network"]);
  world.settle();
  world.merge(1);
  const [late] = world.forge.webhooks;
  world.forge.forget(late);
  merge(world, 2, ({ kind }) => (kind === "plan" ? "finds more" : "succeeds"));
  expect(outcomes(lastComment(world, 2))).toEqual({ network: "replanned" });
  world.deliver(late);
  world.settle();
  expect([applies(world), verdicts(world, 1)[1], verdicts(world, 2)[1]]).toEqual([
    [1, 2],
    "success",
    "success",
  ]);
  expect([standing(world), claimants(world, "network")]).toEqual([[true], []]);
});
