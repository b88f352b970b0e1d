import { afterAll, describe, expect, test } from "vitest";
import { startGitlabForge } from "../../support/forges/gitlab/forge.ts";
import {
  abortAutoMerge,
  endTrainPipeline,
  startTrainPipeline,
} from "../../support/forges/gitlab/merge-trains.ts";
import { access } from "../../support/forges/gitlab/model.ts";
import { jobsOf, openRequest } from "./open.ts";

const server = await startGitlabForge();
afterAll(() => server.stop());
const { instance } = server;

/** GitLab carries out the next such call, and its reply is lost. */
function loseReply(method) {
  const stop = server.intercept((request) => {
    if (request.method !== method || !/\/merge(_trains\/.*)?$/.test(request.path)) return undefined;
    stop();
    return { status: 504, afterEffect: true };
  });
}

describe("a merge train", () => {
  async function open(settings = {}, options = {}) {
    const trains = { merge_trains_enabled: true, only_allow_merge_if_pipeline_succeeds: true };
    const opened = await openRequest(server, { ...trains, ...settings }, options);
    return { ...opened, pipeline: await opened.mergedResultsPipeline({ test: "success" }) };
  }

  test.for(["allow_bypass", "enforce_for_all_users"])("is joined, and then merges: %s", async (level) => {
    const { repo, pull, request, status, blockers, merge, now } = await open({
      merge_train_enforcement: level,
    });
    await status("pending");
    expect(await blockers()).toEqual([]);
    await status("success");
    expect([await merge(), await pull.mergedBy()]).toEqual(["queued", null]);
    const commit = await endTrainPipeline(instance, request);
    expect((await now()).merged).toMatchObject({ commit, user: server.botUser });
    expect([await pull.mergedBy(), await repo.hasBranch(pull.branch)]).toEqual(["merge", false]);
  });

  test("is joined once, though the reply is lost", async () => {
    const { request, merge } = await open();
    loseReply("POST");
    await expect(merge()).rejects.toMatchObject({ status: 504 });
    const { car } = request;
    expect(await merge()).toBe("queued");
    await startTrainPipeline(instance, request);
    expect([await merge(), request.car]).toEqual(["queued", car]);
    await endTrainPipeline(instance, request);
    expect(await merge()).toBe("merged");
  });

  test("counts as joined if an earlier try lands just before the call", async () => {
    const { pull, request, merge } = await open();
    const joined = {
      autoMerge: { sha: pull.head(), user: instance.users.bot },
      car: { id: 1, status: "idle" },
    };
    const stop = server.intercept(({ method }) => void (method === "POST" && Object.assign(request, joined)));
    expect([await merge().finally(stop), request.car.id]).toEqual(["queued", 1]);
  });

  test("is not joined again after it dropped the merge request, until a new pipeline has run", async () => {
    const { request, merge, mergedResultsPipeline } = await open();
    await merge({ method: "squash" });
    await endTrainPipeline(instance, request, "failed");
    await expect(merge()).rejects.toThrow("has left the merge train");
    expect(request.autoMerge).toBeUndefined();
    await mergedResultsPipeline({ test: "success" });
    expect(await merge()).toBe("queued");
  });

  test("is not joined for another head, and never merges one", async () => {
    const { pull, request, merge, mergedResultsPipeline } = await open();
    const head = pull.head();
    await merge();
    await pull.push({ "unapplied.tf": "" });
    await mergedResultsPipeline({ test: "success" });
    await expect(merge({ head })).rejects.toMatchObject({ status: 409 });
    expect([request.autoMerge, request.car]).toEqual([undefined, undefined]);
    await merge();
    await expect(merge({ head })).rejects.toMatchObject({ status: 409 });
  });

  test("is not joined for a head that moves just before the call", async () => {
    const { request, merge, pipeline } = await open();
    const stop = server.intercept(({ method }) => {
      if (method === "POST") request.sha = pipeline.sourceSha = pipeline.sha;
      return undefined;
    });
    await expect(merge().finally(stop)).rejects.toThrow("head has moved");
    expect(request.autoMerge).toBeUndefined();
  });

  test("another head's place on it does not count for the order's", async () => {
    const { pull, request, merge, pipeline } = await open();
    const head = pull.head();
    const stop = server.intercept(({ method }) => {
      const autoMerge = { sha: pipeline.sha, user: instance.users.author };
      if (method === "POST")
        Object.assign(request, { sha: pipeline.sha, autoMerge, car: { id: 1, status: "idle" } });
      return undefined;
    });
    await expect(merge({ head }).finally(stop)).rejects.toMatchObject({ status: 409 });
  });

  test("is refused while a pipeline runs, and no auto-merge is left waiting", async () => {
    const { request, merge, withJobs, pipeline } = await open({
      only_allow_merge_if_pipeline_succeeds: false,
    });
    withJobs(pipeline, { test: "running" });
    await expect(merge()).rejects.toThrow(/finished pipeline.*answered 400/);
    expect(request.autoMerge).toBeUndefined();
  });

  test("is refused to an account that may not merge", async () => {
    const { project, merge } = await open();
    project.mayMerge.level = access.maintainer;
    await expect(merge()).rejects.toMatchObject({ status: 403, isOutage: false });
  });

  test("a person's auto-merge is left as it is", async () => {
    const { pull, request, merge } = await open();
    const autoMerge = { sha: pull.head(), user: instance.users.author };
    request.autoMerge = autoMerge;
    await expect(merge()).rejects.toThrow("already set to auto-merge");
    expect([request.autoMerge, request.removeSourceBranch]).toEqual([autoMerge, false]);
  });

  test("the order decides on squashing and deleting, and the author's ticks do not", async () => {
    const { repo, pull, request, merge } = await open();
    Object.assign(request, { squash: true, removeSourceBranch: true });
    await merge({ method: "merge", deleteBranch: false });
    await endTrainPipeline(instance, request);
    expect([await pull.mergedBy(), await repo.hasBranch(pull.branch)]).toEqual(["merge", true]);
  });

  test("a fork's merge request joins without asking to delete its branch", async () => {
    const { request, merge } = await open({}, { fork: true });
    request.source.members.set(instance.users.bot, access.developer);
    request.removeSourceBranch = true;
    expect([await merge(), request.removeSourceBranch]).toEqual(["queued", false]);
  });

  test("a status reaches the pipeline of a squashed commit, holds the train, and can drop it", async () => {
    const { pull, request, status, blockers, merge } = await open();
    await merge({ method: "squash" });
    const pipeline = await startTrainPipeline(instance, request);
    await status("pending");
    expect(await blockers()).toEqual(["the required check test has not finished"]);
    expect([await endTrainPipeline(instance, request), await blockers()]).toEqual([null, []]);
    await status("failure");
    expect(jobsOf(pipeline)).toEqual({ test: "success", "atlantis/apply": "failed" });
    await endTrainPipeline(instance, request);
    expect([request.car, await pull.mergedBy()]).toEqual([undefined, null]);
  });

  test("the pipeline of an earlier head's train counts for nothing", async () => {
    const { pull, request, blockers, merge } = await open();
    await merge({ method: "squash" });
    await startTrainPipeline(instance, request);
    abortAutoMerge(request);
    await pull.push({ "second.tf": "" });
    expect(await blockers()).toEqual(["no pipeline has run for its head"]);
  });

  test("one that fast-forwards needs no rebase, and names its commit after the target has gone on", async () => {
    const { repo, request, status, blockers, merge, now } = await open({ merge_method: "ff" });
    await repo.push("main", { "earlier.tf": "" });
    await status("pending");
    expect(await blockers()).toEqual([]);
    await status("success");
    await merge({ method: "rebase" });
    const commit = await endTrainPipeline(instance, request);
    await repo.push("main", { "later.tf": "" });
    expect((await now()).merged.commit).toBe(commit);
  });
});

describe("a direct merge", () => {
  const open = (settings = {}) => openRequest(server, settings);

  test("can be tried again after a lost reply", async () => {
    const { merge } = await open();
    loseReply("PUT");
    await expect(merge()).rejects.toMatchObject({ status: 504 });
    expect(await merge()).toBe("merged");
  });

  test("is not taken for refused while GitLab is still making it", async () => {
    const { request, merge } = await open();
    request.state = "locked";
    await expect(merge()).rejects.toMatchObject({ isOutage: true });
  });

  test("does not squash for the author's tick if a method is given", async () => {
    const { pull, request, merge } = await open();
    request.squash = true;
    await merge({ method: "merge" });
    expect(await pull.mergedBy()).toBe("merge");
  });

  test("squashes where that is required, if no method is given", async () => {
    const { pull, request, merge } = await open({ squash_option: "always" });
    request.squash = true;
    await expect(merge({ method: "merge" })).rejects.toThrow("do not allow");
    expect(request.squash).toBe(true);
    request.squash = false;
    await merge();
    expect(await pull.mergedBy()).toBe("squash");
  });

  test.for([
    ["always", "merge"],
    ["never", "squash"],
  ])("is refused where a branch rule says to squash %s, for the method %s", async ([rule, method]) => {
    const { pull, project, merge } = await open();
    project.squashRule = rule;
    await expect(merge({ method })).rejects.toThrow(`do not allow the method ${method}`);
    expect(await pull.mergedBy()).toBeNull();
  });
});
