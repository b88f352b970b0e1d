import { createHmac } from "node:crypto";
import { describe, expect, test } from "vitest";
import { ZodError } from "zod";
import { bitbucketWebhooks } from "../../src/forges/bitbucket-dc/webhooks.ts";
import { giteaWebhooks } from "../../src/forges/gitea/webhooks.ts";
import { accountForRecordings, recorded, recordedJson, recordedTest } from "./recordings.ts";

const SECRET = "sample-secret";
const gitea = giteaWebhooks(SECRET);
const bitbucket = bitbucketWebhooks("git.test", SECRET);

describe("Gitea", () => {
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
      expect([gitea.recognises(headers), bitbucket.recognises(headers)]).toEqual([true, false]);
      expect(gitea.isAuthentic(headers, body)).toBe(true);
      expect(gitea.isAuthentic(headers, Buffer.from(`${body} `))).toBe(false);
      const deliveryId = expected?.type === "changed" ? headers["x-gitea-delivery"] : undefined;
      expect(gitea.parse(headers, payload)).toEqual(
        expected && { ...expected, user: payload.sender.login, deliveryId },
      );
    });
  }
});

describe("Bitbucket Data Center", () => {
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
      expect([gitea.recognises(headers), bitbucket.recognises(headers)]).toEqual([false, true]);
      expect(bitbucket.parse(headers, payload)).toEqual(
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
    expect(bitbucket.isAuthentic({ "x-event-key": event, "x-hub-signature": signature }, body)).toBe(
      authentic,
    );
  });

  test("Bitbucket Cloud is not taken for it", () => {
    expect(bitbucket.recognises({ "x-event-key": "pullrequest:created", "x-request-uuid": "1" })).toBe(false);
  });
});

test.each([null, [], { action: "opened" }])("the payload %j is refused for its shape", (payload) => {
  expect(() => gitea.parse({ "x-gitea-event": "pull_request" }, payload)).toThrow(ZodError);
  expect(() => bitbucket.parse({ "x-event-key": "pr:opened" }, payload)).toThrow(ZodError);
});

accountForRecordings("webhooks");
