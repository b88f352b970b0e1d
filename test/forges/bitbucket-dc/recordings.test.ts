import { createHmac } from "node:crypto";
import { describe, expect, test } from "vitest";
import { ZodError } from "zod";
import { bitbucketDataCenter } from "../../../src/forges/bitbucket-dc/forge.ts";
import { bitbucketWebhooks } from "../../../src/forges/bitbucket-dc/webhooks.ts";
import { giteaWebhooks } from "../../../src/forges/gitea/webhooks.ts";
import { automerge } from "../../../src/reporter/automerge.ts";
import { isOurs, replaying } from "../connect.ts";
import { accountForRecordings, recordedJson, recordedTest } from "../recordings.ts";

const SECRET = "sample-secret";
const giteaHooks = giteaWebhooks(SECRET);
const bitbucketHooks = bitbucketWebhooks("git.test", SECRET);
const ref = { repo: { owner: "ops", name: "net" }, number: 1 };

const envOf = (user = "bot") => ({
  LANDFALL_BITBUCKET_BASE_URL: "http://127.0.0.1",
  LANDFALL_BITBUCKET_USER: user,
  LANDFALL_BITBUCKET_TOKEN: "t",
});
const answering = (reply, user?) => replaying(bitbucketDataCenter, envOf(user), () => [200, reply]);
const pullFrom = async (reply) => (await answering(reply).getPull(ref)).pull;

describe("webhooks", () => {
  const repo = (uid, owner, project, name) => ({
    forge: "bitbucket-dc",
    uid,
    id: `git.test/${project}/${name}`,
    owner,
    name,
  });
  const example = repo("1", "AT", "atlantis", "atlantis-example");
  const testRepos = repo("2", "AMUNIZ", "AMUNIZ", "test-repos");
  const myRepo = (project) => repo("1", "PRJ", project, "my-repo");
  const changed = (repo, number, closed) => ({
    type: "changed",
    ref: { repo, number },
    closed,
    deliveryId: "d1",
  });
  const deliveries = {
    "pr-opened-iso-dates": changed(testRepos, 1, false),
    "pr-from-ref-updated": changed(myRepo("PRJ"), 2, false),
    "pr-modified-retargeted": changed(myRepo("PRJ"), 2, false),
    "pr-modified-text-personal-fork": changed(myRepo("Project"), 6, false),
    "pr-merged-fork": changed(example, 2, true),
    "pr-declined": changed(example, 1, true),
    "pr-deleted": changed(testRepos, 1, true),
    "comment-added-fork": {
      type: "comment",
      ref: { repo: example, number: 1 },
      commentId: "1",
      text: "atlantis plan",
      writtenAt: 1532208030682,
    },
    "comment-edited-personal-repo": null,
    ping: null,
  };

  for (const [name, expected] of Object.entries(deliveries)) {
    recordedTest(name, () => {
      const payload = recordedJson(`bitbucket-dc/webhooks/${name}.json`);
      const headers = { "x-event-key": payload.eventKey ?? "diagnostics:ping", "x-request-id": "d1" };
      expect([giteaHooks.recognises(headers), bitbucketHooks.recognises(headers)]).toEqual([false, true]);
      expect(bitbucketHooks.parse(headers, payload)).toEqual(
        expected && { ...expected, user: payload.actor.name },
      );
    });
  }

  const body = Buffer.from("{}");
  const digest = createHmac("sha256", SECRET).update(body).digest("hex");

  test.each([
    ["pr:opened", `sha256=${digest}`, true],
    ["pr:opened", digest, false],
    ["pr:opened", `sha256=${"é".repeat(64)}`, false],
    ["pr:opened", undefined, false],
    ["diagnostics:ping", undefined, true],
    ["diagnostics:ping", "sha256=0", false],
  ])("%s signed %s is authentic: %s", (event, signature, authentic) => {
    expect(bitbucketHooks.isAuthentic({ "x-event-key": event, "x-hub-signature": signature }, body)).toBe(
      authentic,
    );
  });

  test("Bitbucket Cloud is not taken for it", () => {
    expect(bitbucketHooks.recognises({ "x-event-key": "pullrequest:created", "x-request-uuid": "1" })).toBe(
      false,
    );
  });
});

test.each([null, [], { action: "opened" }])("the payload %j is refused for its shape", (payload) => {
  expect(() => bitbucketHooks.parse({ "x-event-key": "pr:opened" }, payload)).toThrow(ZodError);
});

recordedTest("Bitbucket's pull request", async () => {
  const reply = recordedJson("bitbucket-dc/api/pull-approved.json");
  expect(await pullFrom(reply)).toEqual({
    url: "http://localhost:7990/projects/AT/repos/atlantis-example/pull-requests/3",
    author: reply.author.user.name,
    open: true,
    draft: false,
    fork: false,
    labels: [],
    head: "43b60c668d138b2070bb6a746e09ef513e51a891",
    headBranch: reply.fromRef.displayId,
    baseBranch: "main",
    headRepo: { owner: "AT", name: "atlantis-example" },
  });
});

for (const [file, expected] of [
  ["bitbucket-dc/webhooks/pr-modified-text-personal-fork", { fork: true }],
  ["bitbucket-dc/webhooks/pr-opened-iso-dates", { headBranch: "feature/diffstat" }],
]) {
  recordedTest(`the pull request inside ${file}`, async () => {
    const payload = recordedJson(`${file}.json`);
    expect(await pullFrom(payload.pullRequest)).toMatchObject(expected);
  });
}

/** `activities` are oldest first, and each is dated by its place. */
function withActivities(pull, activities, tip = undefined) {
  const values = activities.map((activity, id) => ({ id, createdDate: id, ...activity })).toReversed();
  return replaying(bitbucketDataCenter, envOf(), (url) => {
    if (url.includes("/commits?")) return tip ? [200, { values: [{ id: tip }] }] : [404, {}];
    return [200, url.includes("/activities") ? { values, isLastPage: true } : pull];
  });
}

recordedTest("a merge, whose commit may be in the pull request, in the activity, or nowhere", async () => {
  const { pullRequest, actor: user } = recordedJson("bitbucket-dc/webhooks/pr-merged-fork.json");
  const reply = { ...pullRequest, links: { self: [{ href: "http://127.0.0.1/" }] } };
  const merged = async (...given) => (await withActivities(...given).getPull(ref)).pull.merged;
  const activity = { action: "MERGED", user };
  expect(await merged(reply, [activity])).toEqual({
    commit: "bbc7b2a29344646ec8605be9603a0aa625a627ef",
    before: "120cff6e1452086c90689c810c15b534381ba61b",
    at: 1532347219220,
    user: "lkysow",
  });
  const [named, tip] = ["1".repeat(40), "2".repeat(40)];
  const bare = { ...reply, properties: undefined };
  expect((await merged(bare, [{ ...activity, commit: { id: named } }], tip)).commit).toBe(named);
  expect((await merged(bare, [activity], tip)).commit).toBe(tip);
  expect((await merged(bare, [activity])).commit).toBe(reply.fromRef.latestCommit);
});

recordedTest("an approval's commit counts unless it was pushed after the approval", async () => {
  const reply = recordedJson("bitbucket-dc/api/pull-approved.json");
  const [{ user, lastReviewedCommit: commit }] = reply.reviewers;
  const approval = { action: "APPROVED", user };
  const push = (previousFromHash, fromHash) => ({ action: "RESCOPED", previousFromHash, fromHash });
  const review = async (...activities) =>
    (await withActivities(reply, activities).merging.reviews(ref, {}))[0];
  expect(await review(push("a", commit), approval)).toEqual({
    user: user.name,
    approves: true,
    commit,
    at: 1,
  });
  expect(await review(approval, push(commit, commit), push(commit, "b"))).toMatchObject({ commit, at: 0 });
  expect(await review(push(commit, "b"), approval, push("b", "c"))).toMatchObject({ commit, at: 1 });
  expect(await review(approval, push("a", commit))).toMatchObject({ commit: null, at: 0 });
  expect(await review(approval, push("a", commit), push(commit, "b"))).toMatchObject({ commit: null, at: 0 });
  expect(await review(approval, push("a", commit), approval)).toMatchObject({ commit, at: 2 });
});

recordedTest("Bitbucket's new comment", async () => {
  const forge = answering(recordedJson("bitbucket-dc/api/comment-created.json"));
  expect(await forge.createComment(ref, "text")).toBe("1");
});

recordedTest("only our own comment is found among Bitbucket's activities", async () => {
  const reply = recordedJson("bitbucket-dc/api/activities.json");
  const author = reply.values[0].comment.author.name.toUpperCase();
  const find = (user, marker) => answering(reply, user).findComment(ref, marker);
  expect(await find(author, "is a comment")).toBe("1");
  expect(await find(author, "this is")).toBeNull();
  expect(await find("bot", "is a comment")).toBeNull();
});

recordedTest("Bitbucket's approval, veto, builds and stale version", async () => {
  const api = (name) => recordedJson(`bitbucket-dc/api/${name}.json`);
  const approved = api("pull-approved");
  const check = api("merge-check-vetoed");
  let tip = "1".repeat(40);
  const forge = replaying(bitbucketDataCenter, envOf(), (url) => {
    if (url.includes("/merge?")) return [409, api("error-stale-version")];
    if (url.endsWith("/merge")) return [200, check];
    if (url.includes("/build-status/")) return [200, api("build-statuses")];
    if (url.includes("/builds?")) return [404, {}];
    if (url.includes("/activities")) return [200, api("activities")];
    if (url.includes("/conditions")) return [200, { values: [], isLastPage: true }];
    if (url.includes("/settings/")) return [200, { requiredSuccessfulBuilds: 1 }];
    return [200, url.includes("/commits?") ? { values: [{ id: tip }] } : approved];
  });
  const ref = { repo: { owner: "AT", name: "net" }, number: 3 };
  const { pull } = await forge.getPull(ref);
  const blockers = () => forge.merging.blockers(ref, pull, isOurs);
  expect(await forge.merging.reviews(ref, pull)).toMatchObject([{ approves: true, commit: null, at: null }]);
  expect(await blockers()).toEqual(["You may not merge after 6pm on a Friday."]);
  check.vetoes = [{ summaryMessage: "Not all required builds are successful yet" }];
  expect(await blockers()).toEqual(["the build first-key has not passed"]);

  const merge = () => forge.merging.merge(ref, pull, { head: pull.head, method: null });
  await expect(merge()).rejects.toThrow("no longer");
  tip = pull.head;
  await expect(merge()).rejects.toMatchObject({
    status: 409,
    message: expect.stringContaining("/merge?version=0"),
  });
});

recordedTest("a push that slips into a merge on Bitbucket is told, and its branch is kept", async () => {
  const before = recordedJson("bitbucket-dc/api/pull-approved.json");
  const head = before.fromRef.latestCommit;
  const urls = [];
  const forge = replaying(bitbucketDataCenter, envOf(), (url) => {
    urls.push(url);
    if (url.includes("/merge?"))
      return [200, { ...before, state: "MERGED", fromRef: { latestCommit: "f".repeat(40) } }];
    return [200, url.includes("/commits?") ? { values: [{ id: head }] } : before];
  });
  const report = { baseBranch: "main", order: { head, method: null, deleteBranch: true } };
  expect(JSON.stringify(await automerge(forge, ref, report, 0, {}))).toMatch(
    /not applied has been merged.*ffffffff/,
  );
  expect(urls.at(-1)).toContain("/merge?");
});

accountForRecordings("bitbucket-dc");
