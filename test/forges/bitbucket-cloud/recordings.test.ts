import { createHmac } from "node:crypto";
import { describe, expect, test } from "vitest";
import { ZodError } from "zod";
import { SettingSources } from "../../../src/config/settings/sources.ts";
import { bitbucketCloud } from "../../../src/forges/bitbucket-cloud/forge.ts";
import { accountForRecordings, recordedJson, recordedTest } from "../recordings.ts";

const gateway = "http://127.0.0.1/gateway";
const ref = { repo: { owner: "ops", name: "net" }, number: 1 };
const full = (short) => short.padEnd(40, "0");
const reply = (name) => recordedJson(`bitbucket-cloud/api/${name}.json`);
const payload = (name) => recordedJson(`bitbucket-cloud/webhooks/${name}.json`);

/** A forge that gets what `answer` returns for each URL, and opens no connection. */
function answering(answer = (_url) => ({}), more = {}) {
  const request = async (url) => ({
    statusCode: 200,
    headers: {},
    body: { text: async () => JSON.stringify(answer(url)) },
  });
  const flags = {
    atlantisUrl: "https://tf.example.test",
    bitbucketUser: "bot",
    bitbucketToken: "t",
    bitbucketWebhookSecret: "secret",
    bitbucketCloudApiUrl: gateway,
    bitbucketCloudGitUrl: gateway,
    ...more,
  };
  const sources = new SettingSources(bitbucketCloud.settings, flags, {});
  return bitbucketCloud.create({ sources, http: { request }, allowUnsigned: false });
}

const withCommits =
  (pull, activity = []) =>
  (url) => {
    if (url.includes("/activity")) return { values: activity };
    const short = /\/commit\/(\w+)/.exec(url)?.[1];
    return short ? { hash: full(short) } : pull;
  };
const parse = (event, body) =>
  answering().webhooks.parse({ "x-event-key": `pullrequest:${event}`, "x-request-uuid": "id" }, body);

test("another base URL means Data Center", () => {
  expect(answering(undefined, { bitbucketBaseUrl: gateway })).toBeNull();
});

describe("webhooks", () => {
  const changes = {
    "pr-created": ["created", "amuniz/test-repos", 735, false],
    "pr-created-fork": ["created", "lkysow/atlantis-example", 16, false],
    "pr-updated": ["updated", "nfalco79/test-repos", 1, false],
    "pr-updated-new-commit": ["updated", "cloudbeers/temp", 3, false],
    "pr-updated-retargeted": ["updated", "cloudbeers/temp", 3, false],
    "pr-merged": ["fulfilled", "lkysow/atlantis-example", 16, true],
    "pr-declined": ["rejected", "amuniz/test-repos", 735, true],
  };

  for (const [file, [event, fullName, number, closed]] of Object.entries(changes)) {
    recordedTest(file, async () => {
      const body = payload(file);
      const [owner, name] = fullName.split("/");
      const uid = body.repository.uuid.slice(1, -1);
      const repo = { forge: "bitbucket-cloud", uid, id: `bitbucket.org/${fullName}`, owner, name };
      const user = body.actor.account_id ?? body.actor.uuid;
      expect(parse(event, body)).toEqual({
        type: "changed",
        ref: { repo, number },
        user,
        closed,
        deliveryId: "id",
      });
      const { pull } = await answering(withCommits(body.pullrequest)).getPull({ repo, number });
      expect(pull).toMatchObject({ open: !closed, fork: /fork|new-commit|retargeted/.test(file) });
    });
  }

  recordedTest("a new comment counts, and an edited one does not", () => {
    expect(parse("comment_created", payload("comment-created"))).toMatchObject({
      type: "comment",
      ref: { number: 1 },
      user: "624de6f6fd5e450070486936",
      commentId: "311512047",
      text: "test comment",
      writtenAt: Date.UTC(2022, 5, 23, 22, 10, 9, 939),
    });
    expect(parse("comment_updated", payload("comment-created"))).toBeNull();
  });

  test("a payload of the wrong shape is refused", () => {
    expect(() => parse("created", {})).toThrow(ZodError);
  });

  test("only Cloud's headers and the right signature pass", () => {
    const { webhooks } = answering();
    const body = Buffer.from("{}");
    const signed = (key) => ({
      "x-hub-signature": `sha256=${createHmac("sha256", key).update(body).digest("hex")}`,
    });
    expect([signed("secret"), signed("other"), {}].map((h) => webhooks.isAuthentic(h, body))).toEqual([
      true,
      false,
      false,
    ]);
    expect(webhooks.recognises({ "x-event-key": "pr:opened", "x-request-id": "1" })).toBe(false);
    expect(
      webhooks.recognises({ "x-event-key": "repo:push", "x-request-id": "1", "x-request-uuid": "1" }),
    ).toBe(true);
  });
});

describe("replies", () => {
  const author = "557058:dc3817de-68b5-45cd-b81c-5c39d2560090";

  recordedTest("a pull request", async () => {
    expect((await answering(withCommits(reply("pull-approved"))).getPull(ref)).pull).toEqual({
      url: "https://bitbucket.org/lkysow/atlantis-example/pull-requests/12",
      author,
      open: true,
      draft: false,
      fork: false,
      labels: [],
      head: full("75d1e7c57cd9"),
      headBranch: "lkysow/maintf-edited-online-with-bitbucket-1549990080103",
      baseBranch: "main",
      headRepo: { owner: "lkysow", name: "atlantis-example" },
    });
  });

  recordedTest("approvals, with the author's under the author's id", async () => {
    const reviews = (name) => answering(withCommits(reply(name))).merging.reviews(ref, {});
    expect(await reviews("pull-approved")).toEqual([
      { user: "5b5097035488b9140c078f7f", approves: true, commit: null, at: null },
    ]);
    expect(await reviews("pull-approved-by-author")).toEqual([
      { user: author, approves: true, commit: null, at: null },
    ]);
  });

  recordedTest(
    "an approval is dated by the activity log, and not by when its giver last took part",
    async () => {
      const pull = reply("pull-approved");
      const { user } = pull.participants.find(({ approved }) => approved);
      const date = (minute) => `2019-01-01T00:0${minute}:00.123456+00:00`;
      const update = (minute, hash) => ({
        update: { date: date(minute), state: "OPEN", source: { commit: { hash } } },
      });
      const [earlier, present] = ["a".repeat(12), pull.source.commit.hash];
      const review = async (...updates) => {
        const activity = [{ approval: { date: date(2), user } }, ...updates];
        return (
          await answering(withCommits(pull, activity)).merging.reviews(ref, { head: full(present) })
        )[0];
      };
      const approval = { user: user.account_id, approves: true, at: Date.parse(date(2)) };
      expect(await review(update(3, present), update(1, earlier))).toEqual({
        ...approval,
        commit: earlier,
        isInferred: true,
      });
      expect(await review(update(2, present), update(1, earlier))).toEqual({ ...approval, commit: null });
      expect(await review(update(1, earlier))).toEqual({ ...approval, commit: null });
      expect(await review(update(3, present))).toEqual({ ...approval, commit: null });
    },
  );

  recordedTest("a merge has whole hashes, and is read once", async () => {
    const { pullrequest } = payload("pr-merged");
    const answer = withCommits(pullrequest, [{ update: { state: "MERGED", date: "2019-06-13T13:38:38Z" } }]);
    const urls = [];
    const forge = answering((url) => urls.push(url) && answer(url));
    const { pull } = await forge.getPull(ref);
    expect(pull.head).toBe(full("1e69a602caef"));
    expect(pull.merged).toEqual({
      commit: full("981c4a02003b"),
      before: full("1d1f6d3216f1"),
      at: Date.UTC(2019, 5, 13, 13, 38, 38),
      user: author,
    });
    urls.length = 0;
    expect((await forge.getPull(ref)).pull).toEqual(pull);
    expect(urls).toHaveLength(1);
  });

  recordedTest("the user and comments", async () => {
    const forge = answering((url) => reply(url.endsWith("/user") ? "user" : "comments"));
    expect(await forge.whoAmI()).toBe("bb-bot");
    expect(await forge.findComment(ref, "atlantis plan")).toBe("498931784");
    expect(await answering(() => reply("comment-created")).createComment(ref, "text")).toBe("419169807");
  });

  recordedTest("a status", async () => {
    const status = { ...reply("status-created"), state: "FAILED" };
    const checks = [clean, { ...standard("failed_builds"), blocking: true }];
    expect(await blockers(checks, [status], status.commit.hash)).toEqual(["build-22 has failed"]);
  });

  test("the next page is asked of the gateway, and a permission that is someone else's grants nothing", async () => {
    const urls = [];
    const grant = (account_id) => ({ user: { account_id }, permission: "write" });
    const { people } = answering((url) => {
      urls.push(url);
      return url.endsWith("page=2")
        ? { values: [grant("b")] }
        : { values: [grant("a")], next: "https://api.example.test/2.0/x?page=2" };
    });
    expect([await people.canWrite(ref.repo, "b"), await people.canWrite(ref.repo, "c")]).toEqual([
      true,
      false,
    ]);
    expect(urls[1]).toBe(`${gateway}/2.0/x?page=2`);
  });

  test("a remembered head lasts only until the pull request changes or newer ones push it out", async () => {
    const repository = { uuid: "{1}", full_name: "ops/net" };
    const side = { repository, branch: { name: "main" }, commit: { hash: "a".repeat(12) } };
    const links = { html: { href: gateway } };
    const pull = {
      links,
      author: { account_id: "a" },
      state: "OPEN",
      updated_on: "1",
      source: side,
      destination: side,
      participants: [],
    };
    let hash = full("a".repeat(12));
    const forge = answering((url) => (url.includes("/commit/") ? { hash } : pull));
    const head = async (number = 1) => (await forge.getPull({ ...ref, number })).pull.head;
    await head();
    hash = "a".repeat(40);
    pull.updated_on = "2";
    expect(await head()).toBe(hash);
    hash = "b".repeat(40);
    await expect(head(2)).rejects.toThrow("does not show the head commit");
    hash = full("a".repeat(12));
    for (let number = 2; number < 502; number++) await head(number);
    expect(await head()).toBe(hash);
  });
});

const clean = { type: "git_mergeability_check", status: "PASSED", reason: "clean" };
const standard = (kind) => ({
  type: "standard_merge_check",
  status: "FAILED",
  required: false,
  check: { kind },
});
const custom = (type, required) => ({ type, status: "PENDING", required, check: { name: "scan" } });

function blockers(checks, statuses = [], head = full("a")) {
  const { merging } = answering((url) => ({ values: url.includes("/statuses") ? statuses : checks }));
  return merging.blockers(ref, { head, draft: false }, () => false);
}

test.each([
  ["no verdict on conflicts", [], ["Bitbucket has not said whether it has conflicts"]],
  [
    "an unknown verdict on conflicts",
    [{ ...clean, status: "UNKNOWN", reason: null }],
    ["Bitbucket has not said whether it has conflicts"],
  ],
  [
    "a check that the plan does not enforce",
    [clean, standard("minimum_approvals")],
    ["it has too few approvals"],
  ],
  ["a check of a new kind", [clean, standard("novel")], ["the merge check novel has not passed"]],
  [
    "a failed build that is not listed",
    [clean, standard("failed_builds")],
    ["the merge check failed_builds has not passed"],
  ],
  [
    "a minimum with no number",
    [clean, standard("minimum_successful_builds")],
    ["Bitbucket has not said how many builds must pass"],
  ],
  [
    "a required custom check",
    [clean, custom("custom_pre_merge_check", true)],
    ["the merge check scan has not passed"],
  ],
  ["an optional custom check", [clean, custom("custom_pre_merge_check", false)], []],
  ["a check that runs during the merge", [clean, custom("custom_on_merge_check", true)], []],
  [
    "a bot that may not merge",
    [clean, { type: "current_user_permission_check", status: "FAILED", blocking: true }],
    [],
  ],
])("blockers with %s", async (_name, checks, expected) => {
  expect(await blockers(checks)).toEqual(expected);
});

describe("an account of its own, beside Data Center's", () => {
  const own = { bitbucketCloudUser: "cloud", bitbucketCloudToken: "c", bitbucketCloudWebhookSecret: "s" };

  test("is used when the shared settings are Data Center's", () => {
    expect(answering(undefined, { ...own, bitbucketBaseUrl: gateway }).botUser).toBe("cloud");
  });

  test("is refused when the shared settings are Cloud's too", () => {
    expect(() => answering(undefined, own)).toThrow("both name an account on Bitbucket Cloud");
  });
});

accountForRecordings("bitbucket-cloud");
