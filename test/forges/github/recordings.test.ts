import { createHmac } from "node:crypto";
import { expect, test } from "vitest";
import { accountForRecordings, recordedJson, recordedNames, recordedTest } from "../recordings.ts";
import { githubFrom } from "./setup.ts";

const account = { ghUser: "octocat", ghToken: "t", ghWebhookSecret: "secret" };
const ref = { repo: { owner: "octocat", name: "Hello-World" }, number: 1347 };
const api = (name) => recordedJson(`github/api/${name}.json`);

/** A forge that gets the reply under the end of each path, and opens no connection. */
function answering(replies, flags = {}) {
  const urls = [];
  async function request(url) {
    urls.push(url);
    const [, reply] = Object.entries(replies).find(([end]) => new URL(url).pathname.endsWith(end));
    return { statusCode: 200, headers: {}, body: { text: async () => JSON.stringify(reply) } };
  }
  return { ...githubFrom({ request }, {}, { ...account, ...flags }), urls };
}

const { webhooks } = answering({});

recordedTest("every webhook", () => {
  const repo = { forge: "github", uid: "186853002", id: "github.com/Codertocat/Hello-World" };
  const changed = {
    type: "changed",
    ref: { repo, number: 2 },
    user: "Codertocat",
    closed: false,
    deliveryId: "d",
  };
  const eventOf = (name) =>
    ({ pr: "pull_request", comment: "issue_comment", ping: "ping" })[name.split("-")[0]];
  const parsed = recordedNames("github/webhooks").map((name) => {
    const headers = { "x-github-event": eventOf(name), "x-github-delivery": "d" };
    return [name, webhooks.parse(headers, recordedJson(`github/webhooks/${name}.json`))];
  });
  expect(parsed).toHaveLength(9);
  expect(Object.fromEntries(parsed)).toMatchObject({
    ping: null,
    "pr-opened": changed,
    "pr-synchronize": changed,
    "pr-ready-for-review": changed,
    "pr-closed-unmerged": { ...changed, closed: true },
    "pr-edited-body": {
      type: "changed",
      ref: { repo: { id: "github.com/bradrydzewski/drone-test-go" }, number: 1 },
    },
    "comment-created-on-issue": null,
    "comment-edited-on-issue": null,
    "comment-created-on-pr": {
      type: "comment",
      ref: { repo: { id: "github.com/chhsia0/knative-route-demo" }, number: 3 },
      user: "chhsia0",
      commentId: "546616131",
      text: "/build",
      writtenAt: Date.parse("2019-10-26T16:09:23Z"),
    },
  });
});

recordedTest("an edited comment is no command", () => {
  const payload = { ...recordedJson("github/webhooks/comment-created-on-pr.json"), action: "edited" };
  expect(webhooks.parse({ "x-github-event": "issue_comment" }, payload)).toBeNull();
});

recordedTest("the REST replies", async () => {
  const forge = answering({
    "/pulls/1347": api("pull"),
    "/comments": api("comments"),
    "/reviews": api("reviews"),
    "/activity": [{ after: api("reviews")[0].commit_id, timestamp: "2019-01-01T00:00:00Z" }],
    "/permission": api("permission"),
    "/statuses/abc": api("status-created"),
  });
  const { pull } = await forge.getPull(ref);
  expect(pull).toEqual({
    url: "https://github.com/octocat/Hello-World/pull/1347",
    author: "octocat",
    open: true,
    draft: false,
    fork: false,
    labels: ["bug"],
    head: "6dcb09b5b57875f334f61aebed695e2e4193db5e",
    headBranch: "new-topic",
    baseBranch: "main",
    headRepo: ref.repo,
  });
  expect(await forge.merging.blockers(ref, pull, () => false)).toEqual([]);
  expect(await forge.merging.reviews(ref, pull)).toEqual([
    {
      user: "octocat",
      approves: true,
      commit: api("reviews")[0].commit_id,
      at: Date.parse(api("reviews")[0].submitted_at),
    },
  ]);
  expect(await forge.findComment(ref, "too")).toBe("1");
  expect(await forge.people.canWrite(ref.repo, "octocat")).toBe(true);
  const status = {
    commit: "abc",
    name: "plan",
    state: "success",
    description: "",
    url: "https://example.test",
  };
  await expect(forge.setStatus(ref, status)).resolves.toBeUndefined();
});

recordedTest("a merged pull request, with its commit named or not", async () => {
  const reply = { ...api("pull"), state: "closed", merged: true };
  const tip = "1".repeat(40);
  const merged = async (pull) =>
    (await answering({ "/pulls/1347": pull, "/git/ref/heads/main": { object: { sha: tip } } }).getPull(ref))
      .pull.merged;
  expect(await merged(reply)).toEqual({
    commit: "e5bd3914e2e596debea16f433f57875b5b90bcd6",
    before: reply.base.sha,
    at: Date.UTC(2011, 0, 26, 19, 1, 12),
    user: "octocat",
  });
  expect(await merged({ ...reply, merge_commit_sha: null })).toMatchObject({ commit: tip });
});

recordedTest("a ruleset that requires the pending apply status", async () => {
  const graphql = api("graphql-required-apply-pending");
  // Landfall reads over REST the rules and statuses that this reply holds.
  const { baseRef, commits } = graphql.data.repository.pullRequest;
  const { requiredStatusChecks } = baseRef.rules.nodes[0].parameters;
  const parameters = {
    required_status_checks: requiredStatusChecks,
    strict_required_status_checks_policy: false,
  };
  const contexts = commits.nodes[0].commit.statusCheckRollup.contexts.nodes;
  const forge = answering({
    "/graphql": graphql,
    "/pulls/1347": { ...api("pull"), mergeable_state: "blocked" },
    "/rules/branches/main": [{ type: "required_status_checks", parameters }],
    "/branches/main": { protection: {} },
    "/status": { statuses: contexts.map(({ context, state }) => ({ context, state: state.toLowerCase() })) },
    "/check-runs": { check_runs: [] },
  });
  const { pull } = await forge.getPull(ref);
  expect(await forge.merging.blockers(ref, pull, (name) => name === "atlantis/apply")).toEqual([]);
  expect(await forge.merging.blockers(ref, pull, () => false)).toEqual([
    "the required check atlantis/apply has not finished",
  ]);
});

recordedTest("a block that no rule explains still blocks", async () => {
  const forge = answering({
    "/graphql": api("graphql-required-apply-pending"),
    "/pulls/1347": { ...api("pull"), mergeable_state: "blocked" },
    "/rules/branches/main": [],
    "/branches/main": { protection: {} },
  });
  const { pull } = await forge.getPull(ref);
  expect(await forge.merging.blockers(ref, pull, () => true)).toEqual([
    "GitHub blocks the merge and does not say why",
  ]);
});

test("a signature covers the body as sent, JSON or form", async () => {
  const json = JSON.stringify({ text: "a+b & ü" });
  const form = new URLSearchParams({ payload: json }).toString();
  const signed = (body, hash = "sha256") =>
    `${hash}=${createHmac(hash, "secret").update(body).digest("hex")}`;
  const accepts = (body, signature) =>
    webhooks.isAuthentic({ "x-hub-signature-256": signature }, Buffer.from(body));
  expect(await accepts(json, signed(json))).toBe(true);
  expect(await accepts(form, signed(form))).toBe(true);
  expect(await accepts(form, signed(json))).toBe(false);
  expect(await accepts(json, signed(json, "sha1"))).toBe(false);
  expect(await accepts(json, undefined)).toBe(false);
  expect(await accepts("", signed(json))).toBe(false);
  const unwrap = (type, body) => String(webhooks.unwrap({ "content-type": type }, Buffer.from(body)));
  expect(unwrap("application/x-www-form-urlencoded", form)).toBe(json);
  expect(unwrap("application/json", json)).toBe(json);
  const withField = JSON.stringify({ comment: "&payload={}&" });
  expect(unwrap("application/x-www-form-urlencoded", withField)).toBe(withField);
});

test("Gitea's imitation of the headers is not taken for GitHub", () => {
  expect(webhooks.recognises({ "x-github-event": "ping" })).toBe(true);
  expect(webhooks.recognises({ "x-github-event": "push", "x-gitea-event": "push" })).toBe(false);
});

test.each([
  [undefined, "https://github.com", "https://api.github.com/user"],
  ["acme.ghe.com", "https://acme.ghe.com", "https://api.acme.ghe.com/user"],
  ["git.example.test:8443", "https://git.example.test:8443", "https://git.example.test:8443/api/v3/user"],
])("the host name %s", async (ghHostname, web, user) => {
  const forge = answering({ "/user": { login: "octocat" } }, { ghHostname });
  await forge.whoAmI();
  expect([forge.baseUrl, ...forge.urls]).toEqual([web, user]);
});

test.each([
  [{ ghUser: "bot" }, "--gh-token is not set"],
  [{ ...account, ghTokenFile: "token" }, "Both --gh-token and --gh-token-file"],
  [{ ...account, ghAppId: "1" }, "Both a GitHub App and a GitHub token"],
  [{ ghAppId: "1" }, "has no key"],
  [{ ghAppKey: "k" }, "--gh-app-id is not set"],
  [{ ghAppId: "1", ghAppKey: "k" }, "--gh-webhook-secret is not set"],
  [{ ghAppId: "1", ghAppKey: "k", ghWebhookSecret: "s" }, "not an RSA private key"],
  [{ ...account, ghTeamAllowlist: "platform" }, "--gh-team-allowlist must be"],
])("the settings %j are refused", (flags, message) => {
  expect(() => githubFrom({}, {}, flags)).toThrow(message);
});

test("no settings give no forge, and the team allowlist gives rules", () => {
  expect(githubFrom({}, {})).toBeNull();
  expect(answering({}, { ghTeamAllowlist: "On Call:apply, *:plan" }).teamRules).toEqual([
    "On Call:apply",
    "*:plan",
  ]);
});

accountForRecordings("github");
