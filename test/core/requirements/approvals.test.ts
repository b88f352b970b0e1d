import { expect, test } from "vitest";
import { approvalsAmong, changesSinceReview, withHead } from "../../../src/core/requirements/approvals.ts";
import { plainText } from "../../../src/core/text/message.ts";

const seen = (...sightings) =>
  sightings.reduce(
    (heads, [head, second, baseBranch = "main"]) => withHead(heads, { head, baseBranch }, second * 1000),
    [],
  );
const approval = (heads, commit, second) =>
  approvalsAmong([{ user: "maria", approves: true, commit, at: second && second * 1000 }], "ann", heads)[0];

test("the author's own approval and a request for changes are no approvals", () => {
  const reviews = [
    { user: "Ann", approves: true, commit: "aaa", at: 1 },
    { user: "bob", approves: false, commit: "aaa", at: 1 },
  ];
  expect(approvalsAmong(reviews, "ann", seen(["aaa", 1]))).toEqual([]);
});

test.each([
  [null, null],
  [5, null],
  [10, null],
  [15, "aaa"],
  // The push came at some time between the two answers.
  [20, null],
  [25, null],
  [30, null],
  [31, "bbb"],
])("a review with no commit, given at second %s, was of %s", (second, commit) => {
  const found = approval(seen(["aaa", 10], ["aaa", 20], ["bbb", 30]), null, second);
  expect([found.commit, found.isInferred]).toEqual([commit, commit ? true : undefined]);
});

test("a review that may have been recorded late needs one head throughout", () => {
  const late = (second) => ({
    user: "maria",
    approves: true,
    commit: null,
    at: second * 1000,
    maxLagMs: 60_000,
  });
  const found = approvalsAmong([late(150), late(170)], "ann", seen(["aaa", 10], ["bbb", 100]));
  expect(found.map(({ commit }) => commit)).toEqual([null, "bbb"]);
});

test("an abbreviated commit is made whole, and keeps the target branch of its time", () => {
  const heads = seen(["aaaaaa", 10, "dev"], ["aaaaaa", 20]);
  const branches = [null, 15, 20, 25].map((second) => approval(heads, "aaa", second).baseBranch);
  expect(branches).toEqual(["dev", "dev", "dev", "main"]);
  expect(approval(heads, "aaa", 25).commit).toBe("aaaaaa");
});

test("many pushes cannot make Landfall forget that an approval was for another branch", () => {
  const pushes = Array.from({ length: 60 }, (_, index) => [`other${index}`, 20 + index]);
  expect(approval(seen(["aaa", 10, "dev"], ...pushes, ["aaa", 90]), "aaa", 15).baseBranch).toBeNull();
});

const named = (dir) => ({ dir, workspace: "default", name: null });
const VERSION = { inputs: "same", config: "same" };
const head = (diff, version = {}) => ({
  diff: { "app/main.tf": "a", ...diff },
  projects: ["app", "other", "."].map((dir) => ({ ...named(dir), version: { ...VERSION, ...version } })),
});
const changes = (reviewed, present, version = {}) => {
  const inputs = [{ path: "app" }, { path: "modules/net" }];
  const found = changesSinceReview(reviewed, present)({ ...named("app"), inputs, version });
  return found && plainText(found);
};

test("only a change to the project's own inputs or config is named", () => {
  expect(changes(head(), head({ "other/main.tf": "b", "README.md": "b" }))).toBeNull();
  expect(changes(head({ "app/gone.tf": "a" }), head({ "modules/net/x.tf": "b" }))).toBe(
    "app/gone.tf, modules/net/x.tf changed after that",
  );
  expect(changes(head(), head({ "data.json": "b" }, { watched: ["*.json"] }))).toContain("data.json");
  expect(changes(head(), head({}, { inputs: "new" }))).toContain("the target branch has changed");
  expect(changes(head(), head({}, { config: "new" }))).toContain("configuration changed");
});

test("patterns that are too many to match stand for all of their fixed directories", () => {
  const present = head({ "data/notes.md": "b", "other/notes.md": "b" });
  const watching = (count) => ({
    ...present,
    projects: head({}, { watched: Array(count).fill("data/**/*.json") }).projects,
  });
  expect(changes(head(), watching(1))).toBeNull();
  expect(changes(head(), watching(100_000))).toBe("data/notes.md changed after that");
});

test("a project with scripts is taken to read all but the other projects' directories", () => {
  const scripted = { mayReadMore: true };
  expect(changes(head(), head({ "other/main.tf": "b" }), scripted)).toBeNull();
  expect(changes(head(), head({ "bin/deploy.sh": "b" }), scripted)).toContain("bin/deploy.sh");
});

test("what cannot be compared is not covered", () => {
  expect(changes(null, head())).toContain("cannot compare");
  expect(changes({ ...head(), projects: [] }, head())).toContain("no plan of this project");
});

test("an approval of an abbreviated commit does not pass to a later head that starts the same way", () => {
  expect(approval(seen(["abc111", 10], ["abc222", 30]), "abc", 20).commit).toBe("abc111");
});
