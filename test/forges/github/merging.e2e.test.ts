import { afterAll, describe, expect, test } from "vitest";
import { HttpClient } from "../../../src/system/http-client.ts";
import { Proxies } from "../../../src/system/proxies.ts";
import { Trust } from "../../../src/system/trust.ts";
import { startGithubForge } from "../../support/forges/github/forge.ts";
import { githubFrom, openedPull } from "./setup.ts";

const http = new HttpClient(new Trust(undefined, {}), new Proxies({}));
const own = "atlantis/apply";
const server = await startGithubForge();
const forge = githubFrom(http, server.env);

afterAll(() => http.close().then(() => server.stop()));

async function opened(options = {}) {
  const made = await openedPull(server, options);
  const { pull } = await forge.getPull(made.ref);
  return {
    ...made,
    pull,
    blockers: () => forge.merging.blockers(made.ref, pull, (name) => name === own),
    merge: (order) =>
      forge.merging.merge(made.ref, pull, { head: pull.head, method: null, deleteBranch: true, ...order }),
  };
}

async function blockedByOwnStatus() {
  const made = await opened();
  await made.repo.requireStatuses([own]);
  await made.driver.setStatus(own, "failure");
  expect(await made.blockers()).toEqual([]);
  return made;
}

const checksRule = (required_status_checks, strict_required_status_checks_policy = false) => ({
  type: "required_status_checks",
  parameters: { required_status_checks, strict_required_status_checks_policy },
});

const reviewRule = (parameters) => ({
  type: "pull_request",
  parameters: {
    required_approving_review_count: 1,
    require_code_owner_review: false,
    require_last_push_approval: false,
    required_review_thread_resolution: false,
    ...parameters,
  },
});

test("a reviewer's latest verdict counts: a comment keeps it, and a dismissal ends it", async () => {
  const { ref, pull, model } = await opened();
  const at = new Date().toISOString();
  model.reviews = [
    { user: "maintainer", state: "CHANGES_REQUESTED", commit: "old" },
    { user: "reader", state: "APPROVED", commit: "old" },
    { user: "maintainer", state: "APPROVED", commit: pull.head, at },
    { user: "maintainer", state: "COMMENTED", commit: pull.head },
    { user: "reader", state: "DISMISSED", commit: "old" },
  ];
  expect(await forge.merging.reviews(ref, pull)).toEqual([
    { user: "maintainer", approves: true, commit: pull.head, at: Date.parse(at) },
    { user: "reader", approves: false, commit: "old", at: null },
  ]);
});

test("an approval that GitHub has moved to a rebased head keeps the head of its time", async () => {
  const { repo, driver, ref, model } = await opened();
  const first = driver.head();
  await repo.push("main", { "other.tf": "" });
  const rebased = await driver.rebase();
  const { pull } = await forge.getPull(ref);
  const { activity } = repo.model;
  const minute = (number) => `2020-01-01T00:0${number}:00Z`;
  activity.find(({ after }) => after === first).timestamp = minute(1);
  activity.find(({ after }) => after === rebased).timestamp = minute(3);
  const seen = async (commit, number) => {
    model.reviews = [{ user: "maintainer", state: "APPROVED", commit, at: minute(number) }];
    const [{ user, approves, at, ...rest }] = await forge.merging.reviews(ref, pull);
    expect(at).toBe(Date.parse(minute(number)));
    return rest;
  };
  expect(await seen(rebased, 2)).toEqual({ commit: first, isInferred: true });
  expect(await seen(rebased, 4)).toEqual({ commit: rebased });
  // The reviewer's page still showed an earlier commit.
  expect(await seen(first, 4)).toEqual({ commit: first });
  expect(await seen("never-a-head", 4)).toEqual({ commit: "never-a-head" });
  // The list is late, and then the fork cannot be read.
  activity.pop();
  expect(await seen(rebased, 2)).toEqual({ commit: null });
  pull.headRepo = { owner: "someone", name: "private" };
  expect(await seen(first, 2)).toEqual({ commit: null });
});

test("a draft, a conflict and a moved head block; an optional check does not", async () => {
  const { repo, driver, model, blockers } = await opened({ draft: true });
  expect(await blockers()).toEqual(["it is a draft"]);
  await driver.markReady();
  await driver.setStatus("optional", "failure");
  model.unsettledReads = 1;
  expect(await blockers()).toEqual([]);
  model.unsettledReads = 5;
  expect(await blockers()).toEqual(["GitHub has not yet worked out whether it can be merged"]);
  await repo.push("main", { "main.tf": "# other" });
  expect(await blockers()).toEqual(["it conflicts with its target"]);
  await driver.push({ "new.tf": "" });
  expect(await blockers()).toEqual(["it has just changed"]);
});

describe("our own required status does not mask", () => {
  test("a status that branch protection requires", async () => {
    const { repo, driver, blockers } = await blockedByOwnStatus();
    await repo.requireStatuses([own, "ci"]);
    for (const name of ["a", "b", "c"]) await driver.setStatus(name, "failure");
    expect(await blockers()).toEqual(["the required check ci has not been reported"]);
    await driver.setStatus("ci", "failure");
    expect(await blockers()).toEqual(["the required check ci has failed"]);
    await driver.setStatus("CI", "success");
    expect(await blockers()).toEqual([]);
    await driver.setStatus("ci", "pending");
    expect(await blockers()).toEqual(["the required check ci has not finished"]);
  });

  test("a check run that a ruleset requires of one App", async () => {
    const { repo, pull, blockers } = await blockedByOwnStatus();
    repo.model.rules = [
      ...Array(3).fill({ type: "deletion" }),
      checksRule([{ context: "ci", integration_id: 7 }]),
    ];
    const run = { sha: pull.head, name: "ci", conclusion: "success", appId: 8 };
    repo.model.checkRuns = [run];
    expect(await blockers()).toEqual(["the required check ci has not been reported"]);
    Object.assign(run, { appId: 7, conclusion: null });
    expect(await blockers()).toEqual(["the required check ci has not finished"]);
    run.conclusion = "skipped";
    expect(await blockers()).toEqual([]);
  });

  test.each([
    ["branch protection", (model, checks) => model.protection.checks.push(...checks("app_id"))],
    ["a ruleset", (model, checks) => model.rules.push(checksRule(checks("integration_id")))],
  ])("a status that %s requires of one App", async (_name, demand) => {
    const { repo, pull, blockers } = await blockedByOwnStatus();
    demand(repo.model, (field) => [own, "ci"].map((context) => ({ context, [field]: 7 })));
    const after = (app, state = "success") => {
      repo.model.statuses.push({ sha: pull.head, context: "CI", state, app });
      return blockers();
    };
    const untraced = ["the required check ci is not known to come from the App that must set it"];
    expect(await after({ id: 7, slug: "ci" })).toEqual([]);
    // A person, whose name and id are the App's.
    expect(await after(undefined)).toEqual(untraced);
    expect(await after({ id: 8, slug: "other" })).toEqual(untraced);
    expect(await after({ id: 77, slug: "another", hasLogo: true })).toEqual(untraced);
    expect(await after({ id: 7, slug: "private", isPrivate: true })).toEqual(untraced);
    expect(await after({ id: 7, slug: "private", isPrivate: true, hasLogo: true })).toEqual([]);
    expect(await after({ id: 7, slug: "ci" }, "failure")).toEqual(["the required check ci has failed"]);
    repo.model.checkRuns = [{ sha: pull.head, name: "ci", conclusion: "success", appId: 7 }];
    expect(await after(undefined)).toEqual([]);
  });

  test("the newest check run of each App, whichever suite it is in", async () => {
    const { repo, pull, blockers } = await blockedByOwnStatus();
    await repo.requireStatuses([own, "lint"]);
    const after = (conclusion, appId = 7) => {
      const { checkRuns } = repo.model;
      checkRuns.push({ sha: pull.head, name: "lint", conclusion, appId, suite: checkRuns.length });
      return blockers();
    };
    expect(await after("cancelled")).toEqual(["the required check lint has failed"]);
    expect(await after("success")).toEqual([]);
    expect(await after(null)).toEqual(["the required check lint has not finished"]);
    expect(await after("failure")).toEqual(["the required check lint has failed"]);
    expect(await after("success", 8)).toEqual(["the required check lint has failed"]);
    expect(await after("success")).toEqual([]);
  });

  test("a failed check run beside a passed status of its name", async () => {
    const { repo, driver, pull, blockers } = await blockedByOwnStatus();
    await repo.requireStatuses([own, "ci"]);
    await driver.setStatus("ci", "success");
    repo.model.checkRuns = [{ sha: pull.head, name: "ci", conclusion: "failure", appId: 7 }];
    expect(await blockers()).toEqual(["the required check ci has failed"]);
  });

  test("a check run that a fine-grained token cannot read, though statuses need none", async () => {
    const { repo, driver, ref, pull } = await blockedByOwnStatus();
    const ghToken = server.newFineGrainedToken({
      contents: "read",
      pull_requests: "write",
      statuses: "write",
    });
    const { merging, people } = githubFrom(http, server.env, { ghToken });
    const blockers = () => merging.blockers(ref, pull, (name) => name === own);
    const before = server.requests.length;
    expect(await blockers()).toEqual([]);
    await repo.requireStatuses([own, "ci"]);
    await driver.setStatus("ci", "pending");
    expect(await blockers()).toEqual(["the required check ci has not finished"]);
    await driver.setStatus("ci", "success");
    expect(await blockers()).toEqual([]);
    expect(server.requests.slice(before).filter(({ path }) => path.endsWith("/check-runs"))).toEqual([]);

    await repo.requireStatuses([own, "lint"]);
    repo.model.checkRuns = [{ sha: pull.head, name: "lint", conclusion: "success", appId: 7 }];
    expect(await blockers()).toEqual([
      "the required check lint has no status, and the token may not read check runs",
    ]);
    expect(people.tokenNeeds).toContain("cannot read check runs");
  });

  test.each([
    ["branch protection", (model) => Object.assign(model.protection, { approvals: 1 })],
    ["a ruleset", (model) => model.rules.push(reviewRule())],
  ])("the reviews that %s requires", async (_name, demand) => {
    const { repo, driver, blockers } = await blockedByOwnStatus();
    demand(repo.model);
    await driver.review("reader", "approve");
    expect(await blockers()).toEqual(["a required approval is missing"]);
    await driver.review("maintainer", "request-changes");
    expect(await blockers()).toEqual(["a reviewer has requested changes"]);
    await driver.review("maintainer", "approve");
    expect(await blockers()).toEqual([]);
  });

  test("an unresolved conversation", async () => {
    const { repo, model, blockers } = await blockedByOwnStatus();
    repo.model.protection.resolvedThreads = true;
    model.threads = [true, true, true, false].map((isResolved) => ({ isResolved }));
    expect(await blockers()).toEqual(["a conversation is unresolved"]);
    model.threads[3].isResolved = true;
    expect(await blockers()).toEqual([]);
  });

  test("a branch that must be up to date", async () => {
    const { repo, blockers } = await blockedByOwnStatus();
    await repo.push("main", { "other.tf": "" });
    expect(await blockers()).toEqual([expect.stringContaining("the token may not read")]);
    await repo.requireStatuses([]);
    repo.model.rules = [checksRule([{ context: own }])];
    expect(await blockers()).toEqual([]);
    repo.model.rules = [checksRule([{ context: own }], true)];
    expect(await blockers()).toEqual(["the branch is behind its target"]);
  });

  test.each([
    [{ type: "required_signatures" }, "a commit is not signed"],
    [{ type: "code_scanning" }, "Landfall cannot tell whether the rule code_scanning is met"],
    [
      reviewRule({ require_code_owner_review: true }),
      "GitHub does not confirm that the right people approved",
    ],
  ])("the rule $type", async (rule, reason) => {
    const { repo, driver, blockers } = await blockedByOwnStatus();
    await driver.review("maintainer", "approve");
    repo.model.rules = [rule];
    expect(await blockers()).toEqual([reason]);
  });
});

test("a rule needs no parameters", async () => {
  const { repo, blockers } = await blockedByOwnStatus();
  repo.model.rules = [{ type: "pull_request" }, { type: "required_status_checks" }];
  expect(await blockers()).toEqual([]);
});

describe("merging", () => {
  test("takes a method that the repository and its rules allow, and deletes the branch", async () => {
    const { repo, driver, merge } = await opened({ branch: "fix/a#b" });
    Object.assign(repo.model, { methods: ["merge", "squash"], rules: [{ type: "required_linear_history" }] });
    await expect(merge({ method: "rebase" })).rejects.toMatchObject({ status: 405 });
    await merge();
    expect([await driver.mergedBy(), await repo.hasBranch(driver.branch)]).toEqual(["squash", false]);
  });

  test("refuses a head that moved, for good", async () => {
    const { driver, merge } = await opened();
    await driver.push({ "new.tf": "" });
    await expect(merge()).rejects.toMatchObject({ isTransient: false });
    expect(await driver.mergedBy()).toBeNull();
  });

  test("can be repeated after a lost reply, and keeps what was pushed since", async () => {
    const { repo, driver, merge } = await opened();
    const remove = server.intercept(({ method }) =>
      method === "PUT" ? { status: 502, afterEffect: true } : undefined,
    );
    await expect(merge().finally(remove)).rejects.toMatchObject({ status: 502 });
    await driver.push({ "later.tf": "" });
    await merge();
    expect([await driver.mergedBy(), await repo.hasBranch(driver.branch)]).toEqual(["merge", true]);
  });

  test("needs no rulesets on a plan without them, but fails if they may not be read", async () => {
    const { driver, merge } = await opened();
    const mergeWhenRulesSay = (message) =>
      merge().finally(
        server.intercept(({ path }) =>
          path.includes("/rules/") ? { status: 403, body: { message } } : undefined,
        ),
      );
    await expect(mergeWhenRulesSay("Resource not accessible by integration")).rejects.toMatchObject({
      status: 403,
    });
    await mergeWhenRulesSay("Upgrade to GitHub Pro or make this repository public to enable this feature.");
    expect(await driver.mergedBy()).toBe("merge");
  });

  test("a refused deletion is an error only while the branch exists", async () => {
    const { repo, driver, merge } = await opened();
    const mergeRefusingDeletion = (afterEffect) =>
      merge().finally(
        server.intercept(({ method }) => (method === "DELETE" ? { status: 422, afterEffect } : undefined)),
      );
    await expect(mergeRefusingDeletion(false)).rejects.toMatchObject({ status: 422 });
    await mergeRefusingDeletion(true);
    expect(await repo.hasBranch(driver.branch)).toBe(false);
  });

  test("deletes nothing for a fork", async () => {
    const { driver, merge } = await opened({ fork: true });
    const before = server.requests.length;
    await merge();
    expect(await driver.mergedBy()).toBe("merge");
    expect(server.requests.slice(before).filter(({ path }) => path.includes("/git/ref"))).toEqual([]);
  });
});
