import { afterAll, beforeAll, expect, test } from "vitest";
import { bitbucketDataCenter } from "../../../src/forges/bitbucket-dc/forge.ts";
import { type BitbucketForge, startBitbucketForge } from "../../support/forges/bitbucket/forge.ts";
import { connect, pullWithoutLandfall } from "../connect.ts";

let server: BitbucketForge;
beforeAll(async () => {
  server = await startBitbucketForge();
});
afterAll(() => server?.stop());

/** A pull request under these merge checks, with Landfall's apply status pending. */
async function open(checks) {
  const opened = await pullWithoutLandfall(server, connect(bitbucketDataCenter, server.env));
  const { repo, pull } = opened;
  server.setMergeChecks(repo, checks);
  const { builds } = server.repositoryOf(repo);
  const build = (key, state, more = {}) =>
    builds.push({ key, parent: key, state, commit: pull.head(), dateAdded: builds.length, ...more });
  const planProjects = (count) => {
    for (let n = 0; n < count; n++) build(`atlantis/plan: ${n}/default`, "SUCCESSFUL");
    build("atlantis/plan", "SUCCESSFUL");
    build("atlantis/apply", "INPROGRESS");
  };
  build("atlantis/apply", "INPROGRESS");
  return { ...opened, build, planProjects };
}

const onMain = (...keys) => ({ requiredBuilds: [{ branch: "main", keys: ["atlantis/apply", ...keys] }] });

function withoutPullList(read) {
  server.instance.listsPullBuilds = false;
  return read().finally(() => Object.assign(server.instance, { listsPullBuilds: true }));
}

test.each(["FAILED", "INPROGRESS", "CANCELLED"])(
  "a %s build that 100 newer ones hide still blocks",
  async (state) => {
    const { build, planProjects, blockers } = await open({ minimumBuilds: 1 });
    build("ci", state);
    planProjects(98);
    expect(await blockers()).toEqual([expect.stringContaining("the build ci has not")]);
    expect(await withoutPullList(blockers)).toEqual([expect.stringContaining("latest 100")]);
  },
);

test("passed builds, and our own, do not block from behind 100 newer ones", async () => {
  const { build, planProjects, blockers } = await open({ ...onMain("ci"), minimumBuilds: 1 });
  build("ci", "SUCCESSFUL");
  planProjects(150);
  expect(await blockers()).toEqual([]);
  expect(await withoutPullList(blockers)).toEqual([]);
  build("atlantis/apply: old/default", "FAILED");
  planProjects(150);
  expect(await blockers()).toEqual([]);
});

test("a required build that 100 newer ones hide is not called absent", async () => {
  const { build, planProjects, blockers } = await open(onMain("ci"));
  build("ci", "FAILED");
  planProjects(98);
  expect(await blockers()).toEqual(["the build ci has not passed"]);
  expect(await withoutPullList(blockers)).toEqual(["the build ci has not passed"]);
});

test("a build for another branch does not meet a requirement", async () => {
  const { pull, build, blockers } = await open(onMain("ci"));
  build("ci", "SUCCESSFUL", { ref: "refs/heads/other" });
  expect(await blockers()).toEqual(["the required build ci has not reported"]);
  build("ci", "SUCCESSFUL", { ref: `refs/heads/${pull.branch}` });
  expect(await blockers()).toEqual([]);
});

test("a build for another branch neither counts towards a minimum, nor blocks, nor hides a failure", async () => {
  const { pull, build, blockers } = await open({ minimumBuilds: 1 });
  build("ci", "SUCCESSFUL", { ref: "refs/heads/other" });
  expect(await blockers()).toEqual(["it needs 1 successful builds"]);
  build("atlantis/plan", "SUCCESSFUL");
  build("nightly", "FAILED", { ref: "refs/heads/other" });
  expect(await blockers()).toEqual([]);
  build("lint", "FAILED", { ref: `refs/heads/${pull.branch}` });
  build("lint", "SUCCESSFUL", { ref: "refs/heads/other" });
  expect(await blockers()).toEqual(["the build lint has not passed"]);
});

test.each([
  ["for other branches", { branch: "release/*" }],
  ["for the merge queue", { branch: "main", forMergeQueueOnly: true }],
])("a build that is required only %s does not block", async (_name, rule) => {
  const { blockers } = await open({
    requiredBuilds: [...onMain().requiredBuilds, { ...rule, keys: ["soak"] }],
  });
  expect(await blockers()).toEqual([]);
});

test("a pattern that matches the target does require its build", async () => {
  const { blockers } = await open({ requiredBuilds: [{ branch: "ma*", keys: ["atlantis/apply", "soak"] }] });
  expect(await blockers()).toEqual(["the required build soak has not reported"]);
});

test("one passed build is enough, whatever its siblings did", async () => {
  const { build, blockers } = await open(onMain("ci"));
  build("ci-1", "FAILED", { parent: "ci" });
  expect(await blockers()).toEqual(["the build ci has not passed"]);
  build("ci-2", "SUCCESSFUL", { parent: "ci" });
  expect(await blockers()).toEqual([]);
});

test("the vetoes over builds are known by their details, whatever their summary", async () => {
  const { build, blockers } = await open({ ...onMain("ci"), minimumBuilds: 1, buildsSummary: "Not yet" });
  build("atlantis/plan", "SUCCESSFUL");
  expect(await blockers()).toEqual(["the required build ci has not reported"]);
  build("ci", "SUCCESSFUL");
  expect(await blockers()).toEqual([]);
});

test("a key is not found inside another key, nor in the veto's own words", async () => {
  const { repo, build, blockers } = await open({
    requiredBuilds: [
      { branch: "main", keys: ["atlantis/apply", "c++ (x, y)", "build", "review"] },
      { branch: "release/*", keys: ["apply", "c++", "as"] },
    ],
  });
  build("build", "SUCCESSFUL");
  build("review", "SUCCESSFUL");
  expect(await blockers()).toEqual(["the required build c++ (x, y) has not reported"]);
  build("c++ (x, y)", "SUCCESSFUL");
  expect(await blockers()).toEqual([]);
  server.setMergeChecks(repo, { otherVetoes: ["Requires approvals"] });
  expect(await blockers()).toEqual(["Requires approvals"]);
});

test("another check that speaks of builds is not taken for the minimum number", async () => {
  const { build, blockers } = await open({
    minimumBuilds: 1,
    otherVetoes: ["Needs a successful build in staging"],
  });
  build("atlantis/plan", "SUCCESSFUL");
  expect(await blockers()).toContain("Needs a successful build in staging");
});

test("a plugin's veto over builds is not put down to a required build of ours", async () => {
  const { blockers } = await open({ ...onMain(), otherVetoes: ["Needs a successful build in staging"] });
  expect(await blockers()).toEqual(["not all required builds are successful"]);
});

test("that Landfall's account may not merge is no blocker, though it stops a merge", async () => {
  const { repo, blockers, merge } = await open({ mayNotMerge: [server.botUser] });
  expect(await blockers()).toEqual([]);
  await expect(merge()).rejects.toThrow("Insufficient branch permissions");
  server.setMergeChecks(repo, { otherVetoes: ["Requires approvals"] });
  expect(await blockers()).toEqual(["Requires approvals"]);
});

test("a plugin's veto that begins like the one over our own account still blocks", async () => {
  const { blockers } = await open({ otherVetoes: ["Insufficient permissions among the approvers"] });
  expect(await blockers()).toEqual(["Insufficient permissions among the approvers"]);
});

test("a plugin's veto that names our build is not taken for the required builds", async () => {
  const { blockers } = await open({
    ...onMain(),
    otherVetoes: [["Change freeze", "No atlantis/apply and no merge until Monday."]],
  });
  expect(await blockers()).toContain("Change freeze");
});

test("a build of the same commit in another repository does not meet a requirement", async () => {
  const { pull, blockers } = await open(onMain("ci"));
  const { builds } = server.repositoryOf((await open({})).repo);
  builds.push({ key: "ci", parent: "ci", state: "SUCCESSFUL", commit: pull.head(), dateAdded: 1 });
  expect(await blockers()).toEqual(["the required build ci has not reported"]);
});

test("a passed build for no branch does not hide a failed one of its key for ours", async () => {
  const { pull, build, blockers } = await open({ minimumBuilds: 1 });
  const ours = { ref: `refs/heads/${pull.branch}` };
  build("lint", "FAILED", { ref: "refs/heads/other" });
  build("lint", "FAILED", ours);
  build("lint", "SUCCESSFUL");
  expect(await blockers()).toEqual(["the build lint has not passed"]);
  expect(await withoutPullList(blockers)).toEqual(["the build lint has not passed"]);
  build("lint", "SUCCESSFUL", ours);
  expect(await blockers()).toEqual([]);
});
