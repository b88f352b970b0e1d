import { createServer } from "node:http";
import { buffer } from "node:stream/consumers";
import { afterAll, describe, expect, onTestFinished, test } from "vitest";
import { git } from "../../../scripts/lib/git.ts";
import { listenOnLoopback } from "../../../scripts/lib/ports.ts";
import { HttpClient } from "../../../src/system/http-client.ts";
import { Proxies } from "../../../src/system/proxies.ts";
import { Trust } from "../../../src/system/trust.ts";
import { withFields } from "../../support/forges/common/with-fields.ts";
import { startGithubForge } from "../../support/forges/github/forge.ts";
import { faultOfWebhook } from "../../support/forges/github/webhook-schema.ts";
import { githubFrom } from "./setup.ts";

const http = new HttpClient(new Trust(undefined, {}), new Proxies({}));
const own = "atlantis/plan";
const server = await startGithubForge();
const forge = githubFrom(http, server.env);
const { mergeQueue } = forge;

afterAll(() => http.close().then(() => server.stop()));

/** A repository whose queue requires our status, with the webhooks that it sends. */
async function queued(options = {}) {
  const [received, deliveries] = [[], []];
  const receiver = createServer(async (request, response) => {
    const payload = JSON.parse((await buffer(request)).toString());
    received.push(payload);
    deliveries.push(forge.webhooks.parse(request.headers, payload));
    response.end();
  });
  const webhookUrl = `http://127.0.0.1:${await listenOnLoopback(receiver)}`;
  onTestFinished(() => void receiver.close());
  const repo = await server.createRepo({ files: { "main.tf": "" }, webhookUrl });
  await repo.requireStatuses([own]);
  repo.enableMergeQueue(options);
  const found = await forge.findRepo(repo.fullName);
  const groupAt = (head) => deliveries.find((each) => each?.group?.head === head).group;

  async function open(file, text = "") {
    const driver = await repo.openPull({ files: { [file]: text } });
    await driver.setStatus(own, "success");
    const ref = { repo: found.repo, number: driver.number };
    const { pull } = await forge.getPull(ref);
    return {
      ...driver,
      automerge: () => forge.merging.merge(ref, pull, { head: pull.head, method: null, deleteBranch: true }),
      blockers: () => forge.merging.blockers(ref, pull, (name) => name === own),
    };
  }

  return {
    ...{ repo, found, received, deliveries, groupAt, open },
    numbersAt: async (head) => (await mergeQueue.pullsOf(groupAt(head))).map(({ number }) => number),
    report: (commit, state) =>
      mergeQueue.setStatus(found.repo, { commit, name: own, state, description: "🚀", url: server.baseUrl }),
  };
}

test("a group is delivered, can be fetched, and is merged once its status passes", async () => {
  const { repo, found, received, deliveries, open, report } = await queued();
  const pull = await open("a.tf");
  const head = await pull.enqueue();
  const headBranch = expect.stringMatching(/^gh-readonly-queue\/main\/pr-1-/);
  const requested = deliveries.at(-1);
  expect(requested).toEqual({
    type: "merge-group",
    group: { repo: found.repo, head, headBranch, baseBranch: "main" },
    isDestroyed: false,
    user: server.users.author,
    deliveryId: expect.any(String),
  });
  expect(await mergeQueue.pullsOf(requested.group)).toEqual([
    { number: 1, head: pull.head(), author: server.users.author, url: pull.url },
  ]);
  const { authorization } = await forge.gitLogin(found.repo);
  const tipOf = ({ url, ref }) =>
    git(repo.model.gitDir, "-c", `http.extraHeader=Authorization: ${authorization}`, "ls-remote", url, ref);
  const refs = mergeQueue.gitRefs(requested.group);
  expect(await tipOf(refs.head)).toContain(head);

  await report(head, "pending");
  expect(await pull.mergedBy()).toBeNull();
  await report(head, "success");
  expect(await tipOf(refs.base)).toContain(head);
  expect(received.map(({ action }) => action).join(" ")).toBe(
    "opened enqueued checks_requested destroyed dequeued closed",
  );
  expect(deliveries.slice(-3)).toMatchObject([
    { group: requested.group, isDestroyed: true },
    null,
    { type: "changed", closed: true },
  ]);
});

test("a group holds the entries ahead, over pages, but none that conflicts, has failed or is merged", async () => {
  const { repo, groupAt, open, numbersAt, report } = await queued();
  const release = repo.holdMergeQueue();
  const pulls = [];
  for (const [index, name] of ["a", "a", "b", "c", "d"].entries()) pulls.push(await open(name, `${index}`));
  repo.model.pulls[0].author = "renovate[bot]";
  const heads = [];
  for (const pull of pulls) heads.push(await pull.enqueue());
  expect(heads[1]).toBeNull();
  expect(await numbersAt(heads[2])).toEqual([1, 3]);
  expect(await numbersAt(heads[4])).toEqual([1, 3, 4, 5]);
  expect(await mergeQueue.pullsOf(groupAt(heads[0]))).toMatchObject([{ author: "renovate[bot]" }]);

  await report(heads[0], "success");
  await report(heads[2], "failure");
  expect(pulls.map((pull) => pull.mergeGroup())).toEqual(heads);
  await release();
  expect([await pulls[0].mergedBy(), pulls[2].mergeGroup()]).toEqual(["merge", null]);
  expect(await numbersAt(pulls[4].mergeGroup())).toEqual([4, 5]);
  await expect(numbersAt(heads[4])).rejects.toMatchObject({ status: 404 });
});

test("a dequeue, a push and a moved target each destroy a group", async () => {
  const { repo, deliveries, open } = await queued();
  const pull = await open("a.tf");
  for (const act of [
    () => repo.push("main", { "b.tf": "" }),
    pull.dequeue,
    () => pull.push({ "c.tf": "" }),
  ]) {
    const head = pull.mergeGroup() ?? (await pull.enqueue());
    await act();
    expect(deliveries.findLast((each) => each?.isDestroyed).group.head).toBe(head);
  }
  expect(pull.mergeGroup()).toBeNull();
});

test("a payload needs no sender, but a commit and branches", async () => {
  const { received, open } = await queued();
  await (await open("a.tf")).enqueue();
  const payload = received.at(-1);
  const parse = (fields) =>
    forge.webhooks.parse({ "x-github-event": "merge_group" }, { ...payload, ...fields });
  expect(parse({ sender: undefined })).toMatchObject({ user: "" });
  expect(parse({ action: "other" })).toBeNull();
  for (const wrong of [{ head_sha: "main" }, { head_ref: "refs/tags/v1" }, { base_ref: "refs/heads/" }])
    expect(() => parse({ merge_group: { ...payload.merge_group, ...wrong } })).toThrow("merge_group");
  expect(faultOfWebhook("merge_group", { ...payload, sender: { login: "a" } })).toContain("sender must have");
});

describe("automerge", () => {
  test.each([false, true])("joins the queue and keeps the branch (classic: %s)", async (isClassic) => {
    const { repo, open } = await queued({ isClassic });
    const pull = await open("a.tf");
    expect(await pull.automerge()).toBe("queued");
    expect(pull.mergeGroup()).not.toBeNull();
    expect([await pull.mergedBy(), await repo.hasBranch(pull.branch)]).toEqual([null, true]);
  });

  test("can be repeated after a lost reply, before and after the merge", async () => {
    const { repo, open, report } = await queued();
    const pull = await open("a.tf");
    const faults = [undefined, { status: 502, afterEffect: true }];
    const remove = server.intercept(() => faults.shift());
    await expect(pull.automerge().finally(remove)).rejects.toMatchObject({ status: 502 });
    const head = pull.mergeGroup();
    expect([await pull.automerge(), pull.mergeGroup()]).toEqual(["queued", head]);
    await report(head, "success");
    expect([await pull.automerge(), await repo.hasBranch(pull.branch)]).toEqual(["merged", false]);
  });

  test("queues neither a blocked pull request nor another head", async () => {
    const pull = await (await queued()).open("a.tf");
    await pull.setStatus(own, "pending");
    await expect(pull.automerge()).rejects.toThrow("Pull request is blocked");
    await pull.push({ "b.tf": "" });
    await pull.setStatus(own, "success");
    await expect(pull.automerge()).rejects.toMatchObject({ status: 412 });
    expect(pull.mergeGroup()).toBeNull();
    await pull.enqueue();
    await expect(pull.automerge()).rejects.toMatchObject({ status: 412 });
  });

  test("merges on a server that is too old for queues and rulesets", async () => {
    const { repo, open } = await queued();
    repo.model.queue = undefined;
    const pull = await open("a.tf");
    await withFields(server.model, { isOld: true }, pull.automerge);
    expect(await pull.mergedBy()).toBe("merge");
  });
});

test.each([false, true])("with a queue, being behind does not block (classic: %s)", async (isClassic) => {
  const { repo, open } = await queued({ isClassic });
  const pull = await open("a.tf");
  repo.model.protection.strict = true;
  await repo.push("main", { "b.tf": "" });
  await pull.setStatus(own, "pending");
  expect(await pull.blockers()).toEqual([]);
  await repo.requireStatuses([own, "ci"]);
  expect(await pull.blockers()).toEqual(["the required check ci has not been reported"]);
});
