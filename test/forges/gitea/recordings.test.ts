import { describe, expect, test } from "vitest";
import { ZodError } from "zod";
import { bitbucketWebhooks } from "../../../src/forges/bitbucket-dc/webhooks.ts";
import { gitea } from "../../../src/forges/gitea/forge.ts";
import { giteaWebhooks } from "../../../src/forges/gitea/webhooks.ts";
import { isOurs, replaying } from "../connect.ts";
import { accountForRecordings, recorded, recordedJson, recordedTest } from "../recordings.ts";

const SECRET = "sample-secret";
const giteaHooks = giteaWebhooks(SECRET);
const bitbucketHooks = bitbucketWebhooks("git.test", SECRET);
const ref = { repo: { owner: "ops", name: "net" }, number: 1 };

const envOf = (user = "bot") => ({ LANDFALL_GITEA_USER: user, LANDFALL_GITEA_TOKEN: "t" });
const answering = (reply, user?) => replaying(gitea, envOf(user), () => [200, reply]);
const pullFrom = async (reply) => (await answering(reply).getPull(ref)).pull;

describe("webhooks", () => {
  const repo = { forge: "gitea", uid: "1", id: "127.0.0.1/acme/infra", owner: "acme", name: "infra" };
  const changed = (number, closed) => ({ type: "changed", ref: { repo, number }, closed });
  const deliveries = {
    "pr-opened": changed(1, false),
    "pr-opened-fork": changed(2, false),
    "pr-synchronized": changed(1, false),
    "pr-edited-retargeted": changed(1, false),
    "pr-merged": changed(1, true),
    "pr-closed-unmerged": changed(2, true),
    "comment-created-on-pr": {
      type: "comment",
      ref: { repo, number: 1 },
      commentId: "3",
      text: "tf plan",
      writtenAt: Date.UTC(2026, 11, 25, 5, 37, 10),
    },
    "comment-edited-on-pr": null,
    "comment-created-on-issue": null,
  };

  for (const [name, expected] of Object.entries(deliveries)) {
    recordedTest(name, () => {
      const headers = Object.fromEntries(
        new Headers(recordedJson("gitea/webhook-headers.json")[`${name}.json`]),
      );
      const body = recorded(`gitea/webhooks/${name}.json`);
      const payload = JSON.parse(body.toString());
      expect([giteaHooks.recognises(headers), bitbucketHooks.recognises(headers)]).toEqual([true, false]);
      expect(giteaHooks.isAuthentic(headers, body)).toBe(true);
      expect(giteaHooks.isAuthentic(headers, Buffer.from(`${body} `))).toBe(false);
      const deliveryId = expected?.type === "changed" ? headers["x-gitea-delivery"] : undefined;
      expect(giteaHooks.parse(headers, payload)).toEqual(
        expected && { ...expected, user: payload.sender.login, deliveryId },
      );
    });
  }
});

test.each([null, [], { action: "opened" }])("the payload %j is refused for its shape", (payload) => {
  expect(() => giteaHooks.parse({ "x-gitea-event": "pull_request" }, payload)).toThrow(ZodError);
});

recordedTest("Gitea's pull request", async () => {
  const reply = recordedJson("gitea/api/pull.json");
  expect(await pullFrom(reply)).toEqual({
    url: "http://127.0.0.1:35327/acme/infra/pulls/1",
    author: reply.user.login,
    open: true,
    draft: false,
    fork: false,
    labels: [],
    head: "4fc0cdd360db42eddcf6d9d95e3fd9040a979659",
    headBranch: "feature",
    baseBranch: "main",
    headRepo: { owner: "acme", name: "infra" },
  });
});

recordedTest("the pull request inside a fork's webhook", async () => {
  const { pull_request } = recordedJson("gitea/webhooks/pr-opened-fork.json");
  expect(await pullFrom(pull_request)).toMatchObject({ fork: true, open: true });
});

recordedTest("the pull request inside a merge's webhook", async () => {
  const { pull_request: reply } = recordedJson("gitea/webhooks/pr-merged.json");
  const refs = [{ ref: "refs/pull/1/head", object: { sha: reply.head.sha } }];
  const forge = replaying(gitea, envOf(), (url) => [200, url.includes("/git/refs/") ? refs : reply]);
  const { pull } = await forge.getPull({ repo: { owner: "acme", name: "infra" }, number: 1 });
  expect(pull).toMatchObject({ fork: false, open: false, head: reply.head.sha, headBranch: "feature" });
  expect(pull.merged).toEqual({
    commit: "00e6cd65c605dbe470a6635989d914c0f48bd085",
    before: "a4f804945c4f1014e7d0f4a7f4186983130ea5c3",
    at: Date.UTC(2026, 11, 25, 5, 37, 28),
    user: reply.merged_by.login,
  });
});

recordedTest("only our own comment is found among Gitea's", async () => {
  const { comment } = recordedJson("gitea/webhooks/comment-created-on-pr.json");
  expect(await answering([comment], comment.user.login).findComment(ref, "plan")).toBe("3");
  expect(await answering([comment]).findComment(ref, "plan")).toBeNull();
});

recordedTest("Gitea's reviews, protected branch and refusals to merge", async () => {
  const api = (name) => recordedJson(`gitea/api/${name}.json`);
  let refusal = [];
  const forge = replaying(gitea, envOf(), (url) => {
    if (url.endsWith("/merge")) return refusal;
    if (url.includes("/dependencies")) return [200, []];
    if (url.includes("/reviews")) return [200, url.endsWith("page=1") ? api("reviews") : []];
    if (url.includes("/status"))
      return [200, { statuses: url.endsWith("page=1") ? [api("status-created")] : null }];
    return [200, api(url.includes("/branches/") ? "branch-protected" : "pull")];
  });
  const ref = { repo: { owner: "acme", name: "infra" }, number: 1 };
  const { pull } = await forge.getPull(ref);
  expect(await forge.merging.reviews(ref, pull)).toEqual(
    api("reviews").map(({ user, submitted_at }) => ({
      user: user.login,
      approves: true,
      commit: pull.head,
      at: Date.parse(submitted_at),
    })),
  );
  expect(await forge.merging.blockers(ref, pull, isOurs)).toEqual([]);
  for (const [status, name] of [
    [405, "merge-405-blocked"],
    [409, "merge-409-stale-head"],
  ]) {
    refusal = [status, api(name)];
    await expect(forge.merging.merge(ref, pull, { head: pull.head, method: "merge" })).rejects.toThrow(
      api(name).message,
    );
  }
});

accountForRecordings("gitea");
