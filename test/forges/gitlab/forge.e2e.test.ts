import { createHmac, randomBytes } from "node:crypto";
import { createServer } from "node:http";
import { buffer } from "node:stream/consumers";
import { afterAll, describe, expect, test } from "vitest";
import { git } from "../../../scripts/lib/git.ts";
import { SettingSources } from "../../../src/config/settings/sources.ts";
import { gitlab } from "../../../src/forges/gitlab/forge.ts";
import { HttpClient } from "../../../src/system/http-client.ts";
import { Proxies } from "../../../src/system/proxies.ts";
import { Trust } from "../../../src/system/trust.ts";
import { startGitlabForge } from "../../support/forges/gitlab/forge.ts";
import { commitMerge, merge } from "../../support/forges/gitlab/merge-requests.ts";
import { createPipeline, pipelineStatus, setJob } from "../../support/forges/gitlab/pipelines.ts";
import { serve } from "../../support/network/serve.ts";
import { Scratch } from "../../support/scratch.ts";
import { isOurs } from "../connect.ts";

const scratch = new Scratch();
const http = new HttpClient(new Trust(undefined, {}), new Proxies({}));
afterAll(() => Promise.all([http.close(), scratch.stop()]));

const signingKey = randomBytes(32);
const server = await scratch.own(
  startGitlabForge({ webhookSecret: `whsec_${signingKey.toString("base64")}` }),
);
const { instance } = server;
const connect = (flags = {}, env = server.env) =>
  gitlab.create({ sources: new SettingSources(gitlab.settings, flags, env), http, allowUnsigned: false });
const forge = connect();

const hooks = [];
const receiver = await scratch.own(
  serve(
    createServer(async (request, response) => {
      hooks.push({ headers: request.headers, body: await buffer(request) });
      response.end();
    }),
  ),
);
const parse = ({ headers, body }) => forge.webhooks.parse(headers, JSON.parse(body));

async function open(options = {}) {
  const repo = await server.createRepo({
    files: { a: "1" },
    webhookUrl: `http://127.0.0.1:${receiver.port}`,
  });
  const pull = await repo.openPull({ files: { a: "2" }, ...options });
  const { ref } = hooks.map(parse).find((delivery) => delivery?.ref.repo.id === repo.id);
  const request = server.mergeRequest(pull);
  const read = async () => (await forge.getPull(ref)).pull;
  return {
    repo,
    pull,
    ref,
    request,
    read,
    blockers: async () => forge.merging.blockers(ref, await read(), isOurs),
    reviews: async () => forge.merging.reviews(ref, await read()),
    merge: async (order) =>
      forge.merging.merge(ref, await read(), {
        head: pull.head(),
        method: null,
        deleteBranch: false,
        ...order,
      }),
    // Each comes from a server of its own.
    status: (state, fields) =>
      connect().setStatus(ref, {
        commit: pull.head(),
        branch: pull.branch,
        name: "atlantis/apply",
        state,
        description: state,
        url: "http://127.0.0.1/jobs/1",
        ...fields,
      }),
    branchPipeline: () => createPipeline(instance, request.source, { sha: pull.head(), ref: pull.branch }),
    mergePipeline: async () =>
      createPipeline(instance, request.project, {
        sha: await commitMerge(request),
        sourceSha: pull.head(),
        ref: "refs/merge-requests/1/merge",
      }),
  };
}

const jobsOf = ({ jobs }) => jobs.map(({ status }) => status);

describe("settings and webhooks", () => {
  test("a hostname may have a scheme and a path, and groups become rules", () => {
    expect(connect({ gitlabHostname: "git.test:8443/lab/" }).baseUrl).toBe("https://git.test:8443/lab");
    expect(() => connect({ gitlabHostname: "ssh://git.test" })).toThrow("--gitlab-hostname");
    expect(() => connect({ gitlabWebhookSecret: "whsec_!" })).toThrow("signing token");
    expect(connect({ gitlabGroupAllowlist: "a/b:plan, c:*" }).teamRules).toEqual(["a/b:plan", "c:*"]);
    expect(connect({}, {})).toBeNull();
  });

  test("a secret token must match", () => {
    const { webhooks } = connect({ gitlabWebhookSecret: "secret" });
    const accepted = ["secret", "secre", "", undefined].map((token) =>
      webhooks.isAuthentic({ "x-gitlab-token": token }, Buffer.of()),
    );
    expect(accepted).toEqual([true, false, false, false]);
  });

  test("a signature covers the body and a recent time, and the token itself is no substitute", async () => {
    await open();
    const { headers, body } = hooks.at(-1);
    const { isAuthentic } = forge.webhooks;
    const old = createHmac("sha256", signingKey)
      .update(`${headers["webhook-id"]}.1.${body}`)
      .digest("base64");
    expect(isAuthentic(headers, body)).toBe(true);
    expect(
      isAuthentic({ ...headers, "webhook-signature": `v1,x ${headers["webhook-signature"]}` }, body),
    ).toBe(true);
    expect(isAuthentic(headers, Buffer.from(`${body} `))).toBe(false);
    expect(
      isAuthentic({ ...headers, "webhook-timestamp": "1", "webhook-signature": `v1,${old}` }, body),
    ).toBe(false);
    expect(isAuthentic({ "x-gitlab-token": server.webhookSecret }, body)).toBe(false);
  });

  test("an edited note is no command, and a label is a change", async () => {
    const { pull, read } = await open();
    await pull.comment("apply", "reader");
    const { headers, body } = hooks.at(-1);
    expect(parse({ headers, body })).toMatchObject({ type: "comment", user: "reader", text: "apply" });
    expect(parse({ headers, body: String(body).replace('"create"', '"update"') })).toBeNull();
    await pull.addLabel("hold");
    expect(parse(hooks.at(-1))).toMatchObject({ type: "changed", closed: false });
    expect((await read()).labels).toEqual(["hold"]);
  });

  test("git fetches a private fork's head from the target, under the prefix and subgroup", async () => {
    const { repo, pull, ref, read } = await open({ fork: true });
    const { head } = forge.gitRefs(ref, await read());
    const login = `http.extraHeader=Authorization: ${(await forge.gitLogin(ref.repo)).authorization}`;
    const dir = scratch.path("clone");
    await git(instance.dir, "init", "--quiet", dir);
    expect(head.url).toBe(repo.cloneUrl);
    await expect(git(dir, "fetch", head.url, head.ref)).rejects.toThrow("Username");
    await git(dir, "-c", login, "fetch", head.url, head.ref);
    expect(await git(dir, "rev-parse", "FETCH_HEAD")).toBe(pull.head());
  });
});

test("a fork that is outside a fine-grained token's scope has no name", async () => {
  const { request, read } = await open({ fork: true });
  const stop = server.intercept(({ path }) =>
    path.endsWith(`/projects/${request.source.id}`) ? { status: 403 } : undefined,
  );
  expect((await read().finally(stop)).headRepo).toEqual({ owner: "", name: "" });
});

describe("notes", () => {
  const texts = [
    "/close",
    "a\n/CLOSE",
    "```\n/close\n```",
    "a\r\n/close\r\n",
    "a\n\r/close",
    "/\rclose",
    " \t/close",
    "\0/close",
  ];

  test("text that would run as a quick action does not when we post or edit it", async () => {
    const { ref, request, pull } = await open();
    for (const text of texts) await forge.editComment(ref, await forge.createComment(ref, text), text);
    expect([instance.quickActions, request.state]).toEqual([[], "opened"]);
    expect((await pull.botComments())[2].text).toBe("```\n\u200b/close\n```");

    const headers = { "private-token": server.token, "content-type": "application/json" };
    const url = `${server.baseUrl}/api/v4/projects/${ref.repo.uid}/merge_requests/1/notes`;
    for (const body of texts)
      await (
        await http.request(url, { method: "POST", headers, body: JSON.stringify({ body }) })
      ).body.text();
    expect([instance.quickActions.splice(0).length, request.state]).toEqual([texts.length, "closed"]);
  });

  test("the worst text of the full length still fits, and is found beyond the first page", async () => {
    const { ref, pull } = await open();
    for (let count = 0; count < 4; count++) await pull.comment("marker");
    const id = await forge.createComment(ref, `${"/\n".repeat(forge.markup.limit / 2 - 3)}marker`);
    expect(await forge.findComment(ref, "marker")).toBe(id);
  });

  test("a reaction can be repeated, and an invalid one is refused", async () => {
    const { ref, pull } = await open();
    await pull.comment("plan");
    const { commentId } = parse(hooks.at(-1));
    await expect(forge.react(ref, commentId, "no such")).rejects.toMatchObject({ status: 400 });
    await forge.react(ref, commentId, "eyes");
    await forge.react(ref, commentId, "eyes");
    expect(await pull.reactions()).toEqual(["eyes"]);
  });
});

describe("statuses", () => {
  test("repeats, a 409 and long fields are harmless", async () => {
    const { status, request } = await open();
    const long = {
      name: "n".repeat(300),
      description: "d".repeat(300),
      url: `http://127.0.0.1/${"u".repeat(300)}`,
    };
    const faults = [{ status: 409 }];
    const stop = server.intercept(({ method }) => (method === "POST" ? faults.pop() : undefined));
    for (const state of ["pending", "pending", "success", "success"]) await status(state, long);
    stop();
    expect([faults, request.project.pipelines.map(jobsOf)]).toEqual([[], [["success"]]]);
  });

  test("a refused start is an error unless the job is running in that pipeline", async () => {
    const { status, branchPipeline } = await open();
    await status("pending");
    branchPipeline();
    const stop = server.intercept(({ method }) => (method === "POST" ? { status: 400 } : undefined));
    await expect(status("pending").finally(stop)).rejects.toMatchObject({ status: 400 });
  });

  for (const kind of ["branchPipeline", "mergePipeline"]) {
    test(`one begun on a ${kind} ends there and on the one that replaced it`, async () => {
      const opened = await open();
      const first = await opened[kind]();
      await opened.status("pending");
      await opened.repo.push("main", { b: "1" });
      const second = await opened[kind]();
      await opened.status("failure");
      expect([jobsOf(first), jobsOf(second)]).toEqual([["failed"], ["failed"]]);
      expect(opened.request.project.pipelines).toHaveLength(2);
    });

    test(`one of an earlier commit stays off the new head's ${kind}`, async () => {
      const opened = await open();
      const commit = opened.pull.head();
      const first = await opened[kind]();
      await opened.status("pending");
      await opened.pull.push({ a: "3" });
      const second = await opened[kind]();
      await opened.status("success", { commit });
      expect([jobsOf(first), jobsOf(second)]).toEqual([["success"], []]);
    });
  }

  test("one for a closed fork's pipeline goes to the target, and not to its branch of that name", async () => {
    const { status, request, branchPipeline } = await open({ fork: true, branch: "main" });
    branchPipeline();
    await status("pending");
    await status("success");
    const pipelines = request.project.pipelines.map((pipeline) => [pipeline.ref, pipelineStatus(pipeline)]);
    expect(pipelines).toEqual([["refs/merge-requests/1/head", "success"]]);
  });
});

describe("reviews", () => {
  const approval = (commit, at) => [
    { user: "maintainer", approves: true, commit, isInferred: commit ? true : undefined, at: Date.parse(at) },
  ];

  test("only a person approves, and only the head of the time", async () => {
    const { pull, reviews, request } = await open();
    expect(await reviews()).toEqual([]);
    await pull.review("maintainer", "approve");
    const given = approval(pull.head(), request.approvals[0].approved_at);
    await pull.retarget("main");
    expect(await reviews()).toEqual(given);
    for (const a of ["3", "4", "5"]) await pull.push({ a });
    expect(await reviews()).toEqual(given);
    await pull.review("maintainer", "request-changes");
    expect(await reviews()).toEqual([{ user: "maintainer", approves: false, commit: null, at: null }]);
  });

  test("without a time, a system note dates it, unless that came just after the push", async () => {
    const { pull, reviews, request } = await open();
    const head = await pull.push({ a: "3" });
    await pull.review("maintainer", "approve");
    const [note] = request.notes;
    request.approvals[0].approved_at = undefined;
    request.versions[0].created_at = "2019-01-01T00:00:00Z";
    request.versions[1].created_at = "2020-01-01T00:00:00Z";
    note.created_at = "2020-01-01T00:00:01Z";
    expect(await reviews()).toEqual([{ ...approval(null, note.created_at)[0], maxLagMs: 60_000 }]);
    note.created_at = "2020-01-01T00:05:00Z";
    expect(await reviews()).toEqual(approval(head, note.created_at));
    await pull.push({ a: "4" });
    await pull.comment("approved this merge request", "maintainer");
    expect(await reviews()).toEqual(approval(head, note.created_at));
  });
});

test.for(["rebase", "squash"])(
  "a fast-forward by %s names the target, though GitLab rebased it",
  async (method) => {
    const { repo, pull, ref, request } = await open();
    request.project.settings.merge_method = "ff";
    await repo.push("main", { other: "" });
    const commit = await merge(instance, request, instance.users.author, { squash: method === "squash" });
    expect(commit).not.toBe(pull.head());
    expect((await forge.getPull(ref)).pull).toMatchObject({ head: pull.head(), merged: { commit } });
  },
);

describe("blockers", () => {
  test("our own status is left out, and hides no other check, conflict or rebase", async () => {
    const { repo, pull, request, status, blockers } = await open();
    await repo.requireStatuses(["atlantis/apply"]);
    expect(await blockers()).toEqual(["no pipeline has run for its head"]);
    await status("failure");
    for (const name of ["a", "b", "c"]) await pull.setStatus(name, "success");
    setJob(instance, request.pipelines[0], { name: "optional", status: "failed", allow_failure: true });
    expect(await blockers()).toEqual([]);
    await pull.setStatus("lint", "pending");
    expect(await blockers()).toEqual(["the required check lint has not finished"]);
    await pull.setStatus("lint", "failure");
    await repo.push("main", { a: "other" });
    request.project.settings.merge_method = "ff";
    expect(await blockers()).toEqual([
      "it has conflicts",
      "it must be rebased",
      "the required check lint has failed",
    ]);
  });

  test("the pipeline of an earlier head counts for nothing, and a trial merge's counts", async () => {
    const { repo, pull, mergePipeline, blockers } = await open();
    await repo.requireStatuses([]);
    await mergePipeline();
    await pull.setStatus("lint", "success");
    expect(await blockers()).toEqual([]);
    await pull.push({ a: "3" });
    expect(await blockers()).toEqual(["no pipeline has run for its head"]);
  });

  test("a check in progress is awaited, and an unknown or unexplained answer blocks", async () => {
    const { pull, ref, request, read } = await open();
    await pull.setStatus("lint", "success");
    const known = await read();
    const after = (...statuses) => {
      request.nextMergeStatuses = statuses;
      return forge.merging.blockers(ref, known, isOurs);
    };
    expect(await after("checking")).toEqual([]);
    expect(await after("new_rule")).toEqual(["GitLab reports new_rule"]);
    expect(await after("ci_must_pass")).toEqual(["its pipeline has not succeeded"]);
    Object.assign(request, { draft: true, approvalsRequired: 1 });
    expect(await after()).toEqual(["it is a draft", "it lacks a required approval"]);
  });
});

describe("merging", () => {
  test("neither a moved head nor a method that the project would replace is merged", async () => {
    const { repo, pull, merge } = await open();
    const head = pull.head();
    await pull.push({ a: "3" });
    await expect(merge({ head })).rejects.toMatchObject({ status: 409 });
    await expect(merge({ method: "rebase" })).rejects.toThrow("do not allow");
    expect(await pull.mergedBy()).toBeNull();
    await merge({ method: "squash", deleteBranch: true });
    expect([await pull.mergedBy(), await repo.hasBranch(pull.branch)]).toEqual(["squash", false]);
  });

  test("a fork keeps its branch", async () => {
    const { pull, request, merge } = await open({ fork: true });
    await merge({ deleteBranch: true });
    expect(await git(request.source.gitDir, "rev-parse", pull.branch)).toBe(pull.head());
  });
});

describe("people", () => {
  test("a developer may write, directly or through a group, and an unseen project is no answer", async () => {
    const { repo } = (await open()).ref;
    const users = [...Object.values(server.users), "nobody"];
    expect(await Promise.all(users.map((user) => forge.people.canWrite(repo, user)))).toEqual([
      true,
      true,
      false,
      false,
    ]);
    await expect(forge.people.canWrite({ uid: "0" }, "reader")).rejects.toThrow("Project Not Found");
  });

  test("a group holds those below it, and not those above", async () => {
    const { isMember, teamsOf } = forge.people;
    instance.groups.at(-1).members.set(instance.users.author, 10);
    expect(await isMember({}, "maintainer", server.team)).toBe(true);
    expect(await isMember({}, server.users.author, server.team)).toBe(true);
    expect(await isMember({}, "reader", server.team)).toBe(false);
    expect(await isMember({}, "maintainer", "absent")).toBe(false);
    expect(await teamsOf({}, server.users.author)).toEqual([`${server.team}/on-call`]);
  });

  test("a visible group's subgroups are searched, though the account is in none of them", async () => {
    const group = (full_path, ...members) => ({
      id: instance.nextId(),
      full_path,
      members: new Map(members),
      hooks: [],
    });
    instance.groups.unshift(group("partners"), group("partners/ops", [instance.users.reader, 10]));
    expect(await forge.people.isMember({}, "reader", "partners")).toBe(true);
  });

  test("a token that may not read permissions gets no answer", async () => {
    const { people } = connect({}, (await scratch.own(startGitlabForge({ mayReadPermissions: false }))).env);
    expect([await forge.people.tokenSuffices(), await people.tokenSuffices()]).toEqual([true, false]);
    await expect(people.canWrite({ uid: "1" }, "reader")).rejects.toMatchObject({ status: 403 });
    await expect(people.isMember({}, "reader", server.team)).rejects.toMatchObject({ status: 403 });
  });
});
