import { expect, test } from "vitest";
import { plainText } from "../../../src/core/text/message.ts";
import { apply, plan, UNLOCK } from "./world/requests.ts";
import { ask, askAndHold, lastComment, outcomes, runsOf, textOf, verdicts } from "./world/stories.ts";
import { World } from "./world/world.ts";

const PASSED = { result: "passed" };
const BROKEN = { result: "broken", reason: "rego_parse_error" };
const failed = (...items) => ({ result: "failed", findings: [], count: items.length, items });
const setOf = (name, more = {}) => ({
  name,
  mode: "enforce",
  owners: { users: ["olga", "omar", "author"], teams: ["security"] },
  approveCount: 1,
  ...more,
});

/** `world.found` is the verdict of the set "tags" on each project's next plan. Unlisted projects pass. */
function judged(found, more = {}, { changes = Object.keys(found), fateOf, config, others = [] } = {}) {
  const set = setOf("tags", more);
  const policies = { sets: [set, ...others] };
  const policyRules = { enablePolicyChecks: true, policies, projectSettings: {}, allowedOverrides: [] };
  const world = Object.assign(new World({ policyRules, config }), { found, set, policyRules });
  world.workers.verdictsOn = ({ project }) =>
    policies.sets.map(({ name }) => ({ set: name, ...(world.found[project.name] ?? PASSED) }));
  world.forge.open(1, changes);
  world.settle(fateOf);
  return world;
}

function writeApproval(world, user, more = {}) {
  world.comment(1, { kind: "approve_policies", selection: { by: "changes" }, clear: false, ...more });
  const webhook = world.forge.webhooks.at(-1);
  webhook.event.user = user;
  world.forge.forget(webhook);
  return webhook;
}

function approve(world, user, more = {}) {
  world.deliver(writeApproval(world, user, more));
  world.catchUp();
  return textOf(lastComment(world));
}

function applying(world, fateOf) {
  ask(world, 1, apply(), fateOf);
  return outcomes(lastComment(world));
}

const status = (world) => world.forge.status(1, "policy_check")?.state;
const findsNothing = (name) => (run) =>
  run.kind === "plan" && run.project.name === name ? "finds nothing" : "succeeds";

test("a failed set blocks its own project until an owner approves, and the trail says who tried", () => {
  const world = judged({ network: failed("a"), staging: PASSED });
  expect(status(world)).toBe("failure");
  expect(approve(world, "mallory")).toContain("mallory does not own the set");
  expect(applying(world)).toEqual({ network: "blocked", staging: "applied" });
  expect(approve(world, "OLGA")).toContain("(1 of 1)");
  expect(status(world)).toBe("success");
  expect(applying(world)).toEqual({ network: "applied" });
  const deeds = world.audit.filter(({ action }) => action === "approve_policies");
  expect(deeds.map(({ user, result, detail }) => [user, result, detail])).toEqual([
    ["mallory", "refused", "tags"],
    ["OLGA", "done", "tags"],
  ]);
});

test.each([failed("a"), BROKEN])("an audit set that is $result blocks nothing", (verdict) => {
  const world = judged({ network: verdict }, { mode: "audit" });
  expect(status(world)).toBe("success");
  expect(applying(world)).toEqual({ network: "applied" });
});

test("no approval lifts a broken set, or one that has not seen the plan", () => {
  const world = judged({ network: BROKEN });
  world.policyRules.policies.sets.push(setOf("newer"));
  expect(approve(world, "olga").match(/cannot be approved/g)).toHaveLength(2);
  expect(applying(world)).toEqual({ network: "blocked" });
  expect(lastComment(world).rows[0].result.reasons.map(plainText)).toEqual([
    "policies_passed: the set tags is broken",
    "policies_passed: the set newer has not checked this plan",
  ]);
});

test.each([
  ["the set is now enforced", (world) => Object.assign(world.set, { mode: "enforce" }), { mode: "audit" }],
  ["the approver is no owner any more", (world) => world.set.owners.users.shift()],
  ["more approvals are needed", (world) => Object.assign(world.set, { approveCount: 2 })],
  ["an owner has cleared it", (world) => approve(world, "omar", { clear: true })],
  ["there is a new plan", (world) => ask(world, 1, plan())],
  [
    "it was unlocked",
    (world) => [UNLOCK, plan()].map((one) => ask(world, 1, one)),
    { stickyApprovals: true },
  ],
])("what was let through is blocked once %s", (_, change, set = {}) => {
  const world = judged({ network: failed("a") }, set);
  approve(world, "olga");
  expect(status(world)).toBe("success");
  change(world);
  expect(applying(world)).toEqual({ network: "blocked" });
  expect(status(world)).toBe("failure");
});

test("approvals are counted by distinct owner, without the author, and only an owner clears them", () => {
  const world = judged({ network: failed("a") }, { approveCount: 2, preventSelfApprove: true });
  approve(world, "olga");
  expect(approve(world, "Olga")).toContain("(1 of 2)");
  expect(approve(world, "author")).toContain("not approved");
  expect(applying(world)).toEqual({ network: "blocked" });
  approve(world, "omar");
  expect(approve(world, "mallory", { clear: true })).toContain("not cleared");
  expect(applying(world)).toEqual({ network: "applied" });
});

test("--policy-set approves that set alone", () => {
  const world = judged({ network: failed("a") }, {}, { others: [setOf("cost")] });
  expect(approve(world, "olga", { policySet: "tag" })).toContain("The sets are tags, cost");
  approve(world, "olga", { policySet: "tags" });
  expect(applying(world)).toEqual({ network: "blocked" });
  approve(world, "olga", { policySet: "cost" });
  expect(applying(world)).toEqual({ network: "applied" });
});

test.each([
  [failed("a"), "applied"],
  [failed("a", "c"), "blocked"],
  [BROKEN, "blocked"],
])("a sticky approval outlasts a push only if that adds no item: %j", (next, outcome) => {
  const world = judged({ network: failed("a", "b") }, { stickyApprovals: true });
  approve(world, "olga");
  world.found.network = next;
  world.forge.push(1, ["network"]);
  world.settle();
  expect(applying(world)).toEqual({ network: outcome });
});

test("an approval that was written before the plan ended does not count, however late it arrives", () => {
  const world = judged({ network: failed("a") });
  askAndHold(world, 1, plan());
  expect(approve(world, "olga")).toContain("had not finished");
  const late = writeApproval(world, "olga");
  world.settle();
  world.deliver(late);
  world.settle();
  expect(textOf(lastComment(world))).toContain("had not finished");
  expect(applying(world)).toEqual({ network: "blocked" });
});

const CHAINED = { changes: ["network", "blue"], config: { traits: { blue: { dependsOn: ["network"] } } } };

test.each([
  [failed("a"), failed("a"), "applied"],
  [failed("a"), failed("a", "b"), "blocked"],
  [PASSED, failed("a"), "blocked"],
  [PASSED, BROKEN, "blocked"],
])("an apply that plans again is judged by the new plan: %j, then %j", (first, second, outcome) => {
  const world = judged({ blue: first }, {}, CHAINED);
  approve(world, "olga");
  world.found.blue = second;
  expect(applying(world)).toEqual({ network: "applied", blue: outcome });
  expect(runsOf(world, "plan")).toHaveLength(3);
});

test("an approval does not pass to a repeated plan with other changes", () => {
  const world = judged({ blue: failed("a") }, {}, CHAINED);
  approve(world, "olga");
  expect(applying(world, (run) => (run.kind === "plan" ? "finds more" : "succeeds")).blue).toBe("replanned");
  expect(applying(world)).toEqual({ blue: "blocked" });
});

test("a failed plan with no changes holds back the apply status and automerge until it is approved", () => {
  const config = { automerge: { deleteBranch: false } };
  const world = judged(
    { network: failed("a"), staging: PASSED },
    {},
    { config, fateOf: findsNothing("network") },
  );
  ask(world, 1, apply("staging"));
  expect(verdicts(world)).toEqual(["success", "failure"]);
  expect(world.forge.reports(1, "merge")).toEqual([]);
  approve(world, "olga");
  expect(verdicts(world)).toEqual(["success", "success"]);
});

test("atlantis.yaml turns the checks off only where the server allows that", () => {
  const world = judged(
    { network: failed("a") },
    {},
    { config: { traits: { network: { policyCheck: false } } } },
  );
  expect(applying(world)).toEqual({ network: "blocked" });
  world.policyRules.allowedOverrides.push("policy_check");
  expect(applying(world)).toEqual({ network: "applied" });
});

test.each([
  ["fails", (world) => world.settle((run) => (run.kind === "plan" ? "fails" : "succeeds"))],
  ["is cancelled", (world) => ask(world, 1, { kind: "cancel" }, () => "obeys")],
  ["is unlocked", (world) => ask(world, 1, UNLOCK)],
])("the status is not left pending when a plan %s", (_, end) => {
  const world = judged({ network: PASSED });
  askAndHold(world, 1, plan());
  expect(status(world)).toBe("pending");
  end(world);
  expect(status(world)).toBe("failure");
});

test("the report hears of each plan, approval and apply, and of the close", () => {
  const world = judged({ network: failed("a") });
  approve(world, "olga");
  ask(world, 1, apply());
  world.forge.change(1, { open: false });
  world.settle();
  expect(world.findings).toMatchObject([
    { projects: [{ project: null, noPlan: "not-planned" }] },
    { projects: [{ project: { name: "network" }, noPlan: "not-planned" }], dropped: [null] },
    { projects: [{ verdicts: [{ result: "failed" }], approvals: [] }] },
    { projects: [{ approvals: [{ set: "tags", user: "olga", needsSticky: false }] }] },
    { projects: [], applied: [{ project: { name: "network" } }] },
    { projects: [], isWhole: true },
  ]);
});

test("the report still has a pull request that is unlocked, as not planned", () => {
  const world = judged({ network: failed("a") });
  ask(world, 1, UNLOCK);
  expect(world.findings.at(-1)).toMatchObject({ projects: [{ project: null }], isWhole: true });
});

test("neither status passes while an apply holds a project that has never been planned", () => {
  const config = { traits: { blue: { dependsOn: ["network"] } } };
  const fateOf = (run) => (run.project?.name === "blue" ? "lacks an input" : "succeeds");
  const world = judged({ network: PASSED, blue: failed("a") }, {}, { config, fateOf });
  askAndHold(world, 1, apply());
  expect([verdicts(world)[0], status(world)]).toEqual(["pending", "pending"]);
  world.settle();
  expect([verdicts(world)[0], status(world)]).toEqual(["success", "failure"]);
});

test("the status does not say that projects were checked if there is no set", () => {
  const policyRules = {
    enablePolicyChecks: true,
    policies: { sets: [] },
    projectSettings: {},
    allowedOverrides: [],
  };
  const world = new World({ policyRules });
  world.forge.open(1, ["network"]);
  world.settle();
  expect(world.forge.status(1, "policy_check")).toMatchObject({
    state: "success",
    description: "No policy set applies, so nothing was checked.",
  });
});
