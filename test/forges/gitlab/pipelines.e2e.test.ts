import { afterAll, describe, expect, test } from "vitest";
import { startGitlabForge } from "../../support/forges/gitlab/forge.ts";
import { pipelineStatus, setJob } from "../../support/forges/gitlab/pipelines.ts";
import { jobsOf, openRequest } from "./open.ts";

const server = await startGitlabForge();
afterAll(() => server.stop());
const { instance } = server;

const open = (settings = {}, options = {}) =>
  openRequest(server, { only_allow_merge_if_pipeline_succeeds: true, ...settings }, options);
const skipped = { statusWithoutJobs: "skipped" };
const optionalManual = {
  name: "deploy",
  status: "manual",
  allow_failure: true,
  author: instance.users.author,
};
const RAN_NOTHING = "its pipeline has run no job of its own";
const LINT_FAILED = "the required check lint has failed";

describe("a pipeline that ran nothing", () => {
  test.for([
    ["branchPipeline", "skipped"],
    ["branchPipeline", "failed"],
    ["mergedResultsPipeline", "skipped"],
    ["mergedResultsPipeline", "failed"],
  ])("a %s that ended as %s gets no status, and blocks", async ([kind, ending]) => {
    const opened = await open();
    const pipeline = await opened[kind]({}, { statusWithoutJobs: ending });
    await opened.status("pending");
    await opened.status("success");
    expect([pipelineStatus(pipeline), opened.project.pipelines.length]).toEqual([ending, 1]);
    expect(await opened.blockers()).toEqual([RAN_NOTHING]);
    await expect(opened.merge()).rejects.toThrow(RAN_NOTHING);
  });

  test("one with only optional manual jobs stays skipped", async () => {
    const { branchPipeline, status, blockers } = await open();
    const pipeline = branchPipeline({});
    setJob(instance, pipeline, optionalManual);
    await status("success");
    expect([pipelineStatus(pipeline), await blockers()]).toEqual(["skipped", [RAN_NOTHING]]);
  });

  test("one that is not yet the head pipeline gets no status either", async () => {
    const { branchPipeline, status, request } = await open();
    const pipeline = branchPipeline({}, skipped);
    request.headPipeline = undefined;
    await status("success");
    expect(pipelineStatus(pipeline)).toBe("skipped");
  });

  test("one that only our jobs made pass has not passed, and is not merged", async () => {
    const { branchPipeline, status, blockers, merge, pull } = await open();
    const pipeline = branchPipeline({});
    await status("pending");
    setJob(instance, pipeline, optionalManual);
    expect(await blockers()).toEqual([RAN_NOTHING]);
    await status("success");
    expect([pipelineStatus(pipeline), await blockers()]).toEqual(["success", [RAN_NOTHING]]);
    await expect(merge()).rejects.toThrow(RAN_NOTHING);
    expect(await pull.mergedBy()).toBeNull();
  });

  test.for([{ allow_merge_on_skipped_pipeline: true }, { only_allow_merge_if_pipeline_succeeds: false }])(
    "a skipped one takes statuses, and does not block, with %o",
    async (settings) => {
      const { branchPipeline, status, blockers, merge } = await open(settings);
      const pipeline = branchPipeline({}, skipped);
      expect(await blockers()).toEqual([]);
      await status("pending");
      expect([jobsOf(pipeline), await blockers()]).toEqual([{ "atlantis/apply": "running" }, []]);
      await status("success");
      expect(await merge()).toBe("merged");
    },
  );

  test("a failed one is not excused where a skipped one is", async () => {
    const { branchPipeline, status, blockers } = await open({ allow_merge_on_skipped_pipeline: true });
    const pipeline = branchPipeline({}, { statusWithoutJobs: "failed" });
    await status("success");
    expect([pipelineStatus(pipeline), await blockers()]).toEqual([
      "failed",
      ["its pipeline has not succeeded"],
    ]);
  });
});

describe("where each status moves the head pipeline", () => {
  /** Our first status makes a pipeline, before the push has made the project's. */
  async function openEarly() {
    const opened = await open();
    opened.project.statusMovesHeadPipeline = true;
    await opened.status("pending", "atlantis/plan");
    return { ...opened, external: opened.request.headPipeline };
  }

  test.for(["branchPipeline", "mergedResultsPipeline"])(
    "the failed %s is judged, and not the one that our status made",
    async (kind) => {
      const opened = await openEarly();
      const { request, external, status, blockers, merge } = opened;
      const real = await opened[kind]({ lint: "failed" });
      request.headPipeline = external;
      expect(await blockers()).toEqual([LINT_FAILED]);
      await status("success", "atlantis/plan");
      await status("success");
      expect(jobsOf(external)).toEqual({ "atlantis/plan": "success" });
      expect(jobsOf(real)).toEqual({
        lint: "failed",
        "atlantis/plan": "success",
        "atlantis/apply": "success",
      });
      expect(request.headPipeline).toBe(kind === "branchPipeline" ? real : external);
      expect(await blockers()).toEqual([LINT_FAILED]);
      await expect(merge()).rejects.toThrow(kind === "branchPipeline" ? "answered 405" : LINT_FAILED);

      opened.withJobs(real, { lint: "success" });
      expect([await blockers(), await merge()]).toEqual([[], "merged"]);
    },
  );

  test("a skipped pipeline is judged behind ours", async () => {
    const { branchPipeline, status, blockers, merge, request, external } = await openEarly();
    branchPipeline({}, skipped);
    await status("success", "atlantis/plan");
    expect([request.headPipeline, pipelineStatus(external)]).toEqual([external, "success"]);
    expect(await blockers()).toEqual([RAN_NOTHING]);
    await expect(merge()).rejects.toThrow(RAN_NOTHING);
  });

  test("where a status names no pipeline, ours still ends, and a skipped one stays so", async () => {
    const { branchPipeline, status, blockers, project, external } = await openEarly();
    project.hidesPipelineIds = true;
    const pipeline = branchPipeline({}, skipped);
    await status("pending");
    await status("success", "atlantis/plan");
    expect([external, pipeline].map(pipelineStatus)).toEqual(["success", "skipped"]);
    expect(await blockers()).toEqual([RAN_NOTHING]);
  });

  test("another system's failure in the head pipeline still counts", async () => {
    const { branchPipeline, withJobs, blockers, request, external } = await openEarly();
    branchPipeline({ test: "success" });
    request.headPipeline = withJobs(external, { lint: "failed" });
    expect(await blockers()).toEqual([LINT_FAILED]);
  });
});

test("a merged results pipeline takes the status and is judged, though a branch pipeline is newer", async () => {
  const { mergedResultsPipeline, branchPipeline, status, blockers } = await open();
  await mergedResultsPipeline({ lint: "failed" });
  const rerun = await mergedResultsPipeline({ lint: "success" });
  const ofBranch = branchPipeline({ lint: "failed" });
  await status("pending");
  expect([rerun, ofBranch].map(jobsOf)).toEqual([
    { lint: "success", "atlantis/apply": "running" },
    { lint: "failed" },
  ]);
  expect(await blockers()).toEqual([]);
});

test("an archived pipeline is replaced by one of ours only if it passed", async () => {
  const { branchPipeline, withJobs, status, request } = await open();
  const archived = branchPipeline({ lint: "failed" }, { isArchived: true });
  await expect(status("success")).rejects.toMatchObject({ status: 404 });
  expect(request.headPipeline).toBe(archived);
  withJobs(archived, { lint: "success" });
  await status("failure");
  expect(jobsOf(request.headPipeline)).toEqual({ "atlantis/apply": "failed" });
});

test("a private fork's pipeline is judged by its status, since its jobs are hidden", async () => {
  const { branchPipeline, withJobs, blockers } = await open({}, { fork: true });
  const pipeline = branchPipeline({ lint: "failed" });
  expect(await blockers()).toEqual(["its pipeline has not succeeded"]);
  withJobs(pipeline, { lint: "success" });
  expect(await blockers()).toEqual([]);
});

test("a project that rebases as it merges asks for no rebase", async () => {
  const { repo, status, blockers, project } = await open({ merge_method: "ff" });
  await repo.push("main", { "earlier.tf": "" });
  await status("pending");
  expect(await blockers()).toEqual(["it must be rebased"]);
  project.settings.automatic_rebase_enabled = true;
  expect(await blockers()).toEqual([]);
});
