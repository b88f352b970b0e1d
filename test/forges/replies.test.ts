import { expect } from "vitest";
import { SettingSources } from "../../src/config/setting-sources.ts";
import { bitbucketDataCenter } from "../../src/forges/bitbucket-dc/forge.ts";
import { gitea } from "../../src/forges/gitea/forge.ts";
import { recordedJson, recordedTest } from "./recordings.ts";

const ref = { repo: { owner: "ops", name: "net" }, number: 1 };

/** A forge that gets `reply` to every call, and opens no connection. */
function answering(definition, reply, user = "bot") {
  const body = { text: async () => JSON.stringify(reply) };
  const http = { request: async () => ({ statusCode: 200, headers: {}, body }) };
  const flags = {
    giteaUser: user,
    giteaToken: "t",
    bitbucketUser: user,
    bitbucketToken: "t",
    bitbucketBaseUrl: "http://127.0.0.1",
  };
  return definition.create({
    sources: new SettingSources(definition.settings, flags, {}),
    http,
    allowUnsigned: true,
  });
}

const pullFrom = async (definition, reply) => (await answering(definition, reply).getPull(ref)).pull;

recordedTest("Gitea's pull request", async () => {
  const reply = recordedJson("gitea/api/pull.json");
  expect(await pullFrom(gitea, reply)).toEqual({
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

recordedTest("Bitbucket's pull request", async () => {
  const reply = recordedJson("bitbucket-dc/api/pull-approved.json");
  expect(await pullFrom(bitbucketDataCenter, reply)).toEqual({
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

for (const [definition, file, expected] of [
  [gitea, "gitea/webhooks/pr-opened-fork", { fork: true, open: true }],
  [gitea, "gitea/webhooks/pr-merged", { fork: false, open: false }],
  [bitbucketDataCenter, "bitbucket-dc/webhooks/pr-modified-text-personal-fork", { fork: true }],
  [bitbucketDataCenter, "bitbucket-dc/webhooks/pr-opened-iso-dates", { headBranch: "feature/diffstat" }],
]) {
  recordedTest(`the pull request inside ${file}`, async () => {
    const payload = recordedJson(`${file}.json`);
    expect(await pullFrom(definition, payload.pull_request ?? payload.pullRequest)).toMatchObject(expected);
  });
}

recordedTest("Bitbucket's new comment", async () => {
  const forge = answering(bitbucketDataCenter, recordedJson("bitbucket-dc/api/comment-created.json"));
  expect(await forge.createComment(ref, "text")).toBe("1");
});

recordedTest("only our own comment is found among Bitbucket's activities", async () => {
  const reply = recordedJson("bitbucket-dc/api/activities.json");
  const author = reply.values[0].comment.author.name.toUpperCase();
  const find = (user, marker) => answering(bitbucketDataCenter, reply, user).findComment(ref, marker);
  expect(await find(author, "is a comment")).toBe("1");
  expect(await find(author, "this is")).toBeNull();
  expect(await find("bot", "is a comment")).toBeNull();
});

recordedTest("only our own comment is found among Gitea's", async () => {
  const { comment } = recordedJson("gitea/webhooks/comment-created-on-pr.json");
  expect(await answering(gitea, [comment], comment.user.login).findComment(ref, "plan")).toBe("3");
  expect(await answering(gitea, [comment]).findComment(ref, "plan")).toBeNull();
});
