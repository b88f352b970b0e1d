import { expect } from "vitest";
import { SettingSources } from "../../../src/config/settings/sources.ts";
import { gitlab } from "../../../src/forges/gitlab/forge.ts";
import { accountForRecordings, recordedJson, recordedTest } from "../recordings.ts";

const reply = (name) => recordedJson(`gitlab/api/${name}.json`);
const ref = { repo: { uid: "4580910", owner: "ops", name: "net" }, number: 13 };

/** A forge that gets the reply whose key ends the path, and opens no connection. */
function answering(replies, gitlabUser = "bot") {
  const request = async (url) => {
    const key = Object.keys(replies).find((end) => new URL(url).pathname.endsWith(end));
    const body = { text: async () => JSON.stringify(replies[key]) };
    return { statusCode: key ? 200 : 500, headers: {}, body };
  };
  const sources = new SettingSources(gitlab.settings, { gitlabUser, gitlabToken: "t" }, {});
  return gitlab.create({ sources, http: { request }, allowUnsigned: true });
}

const changed = (number, closed = false) => ({ type: "changed", ref: { number }, closed });
const deliveries = {
  "mr-open-fork": changed(12),
  "mr-update-new-commit": changed(3),
  "mr-update-title": changed(3),
  "mr-update-retargeted": changed(3),
  "mr-update-marked-ready": changed(3),
  "mr-close": changed(1, true),
  "mr-merge": changed(1, true),
  "note-on-mr-subgroup": {
    type: "comment",
    ref: {
      number: 2,
      repo: { owner: expect.stringMatching(/^[^/]+\/subgroup\/sub-subgroup$/), name: "atlantis-example" },
    },
    commentId: "96056916",
    text: "atlantis plan",
    writtenAt: Date.UTC(2018, 7, 22, 6, 14, 24),
  },
  "note-on-issue": null,
};

for (const [name, expected] of Object.entries(deliveries)) {
  recordedTest(name, () => {
    const payload = recordedJson(`gitlab/webhooks/${name}.json`);
    const event = name.startsWith("mr") ? "Merge Request Hook" : "Note Hook";
    const delivery = answering({}).webhooks.parse({ "x-gitlab-event": event }, payload);
    if (!expected) return expect(delivery).toBeNull();
    const { id, web_url } = payload.project;
    expect(delivery).toMatchObject({ ...expected, user: payload.user.username });
    expect(delivery.ref.repo).toMatchObject({ uid: String(id), id: web_url.replace("https://", "") });
  });
}

for (const [name, blockers] of [
  ["mr-ci-must-pass", ["it lacks a required approval", "no pipeline has run for its head"]],
  ["mr-no-head-pipeline", ["it lacks a required approval"]],
]) {
  recordedTest(name, async () => {
    const forge = answering({
      "/13": reply(name),
      "/4580910": { path_with_namespace: "ops/net" },
      "/approvals": reply("approvals"),
      "/pipelines": [],
      "/statuses/cb86d70f464632bdfbe1bb9bc0f2f9d847a774a0": reply("status-created"),
    });
    const { pull } = await forge.getPull(ref);
    expect(pull).toEqual({
      url: reply(name).web_url,
      author: reply(name).author.username,
      open: true,
      draft: false,
      fork: false,
      labels: [],
      head: "cb86d70f464632bdfbe1bb9bc0f2f9d847a774a0",
      headBranch: "patch-1-merger",
      baseBranch: "patch-1",
      headRepo: { owner: "ops", name: "net" },
    });
    expect(await forge.merging.blockers(ref, pull, () => false)).toEqual(blockers);
    const status = { commit: pull.head, branch: "b", name: "n", state: "pending", description: "", url: "" };
    await expect(forge.setStatus(ref, status)).resolves.toBeUndefined();
  });
}

recordedTest("approvals with no time", async () => {
  const forge = answering({
    "/approvals": reply("approvals"),
    "/reviewers": [],
    "/versions": [],
    "/notes": reply("notes"),
  });
  expect(await forge.merging.reviews(ref, { head: "a" })).toEqual(
    reply("approvals").approved_by.map(({ user }) => ({
      user: user.username,
      approves: true,
      commit: null,
      at: null,
    })),
  );
});

recordedTest("only our own note is found", async () => {
  const notes = { "/notes": reply("notes") };
  const author = reply("notes")[0].author.username.toUpperCase();
  expect(await answering(notes, author).findComment(ref, "for MR")).toBe("301");
  expect(await answering(notes).findComment(ref, "for MR")).toBeNull();
});

recordedTest("a developer may write", async () => {
  const member = reply("member");
  const { people } = answering({ "/users": [member], "/members/all/1": member });
  expect(await people.canWrite(ref.repo, member.username)).toBe(true);
});

accountForRecordings("gitlab");
