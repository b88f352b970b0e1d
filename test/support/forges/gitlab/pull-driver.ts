import type { TestPull, TestStatus } from "../types.ts";
import { addVersion, merge, requestUrl } from "./merge-requests.ts";
import { abortAutoMerge } from "./merge-trains.ts";
import type { Instance, Job, MergeRequest } from "./model.ts";
import { addNote } from "./notes.ts";
import { createPipeline, isActive, pipelineOfHead, setJob } from "./pipelines.ts";
import { announceChange, announceNote } from "./webhooks.ts";

const jobStates = { pending: "running", success: "success", failure: "failed" };

interface Branch {
  push: TestPull["push"];
  rebase: TestPull["rebase"];
  refresh(): Promise<unknown>;
}

export function drivePull(instance: Instance, request: MergeRequest, branch: Branch): TestPull {
  const { author, maintainer, bot } = instance.users;
  const comments = () => request.notes.filter(({ system }) => !system);

  function change(action: string, fields: Partial<MergeRequest>): Promise<void> {
    Object.assign(request, fields);
    return announceChange(instance, request, author, action);
  }

  return {
    number: request.iid,
    url: requestUrl(instance, request),
    branch: request.sourceBranch,
    head: () => request.sha,
    push: branch.push,
    rebase: branch.rebase,
    comment: (text, as = "author") =>
      announceNote(instance, request, addNote(instance, request, instance.users[as], text), "create"),
    // A project can let its authors and reporters approve, and approvals outlive a push unless it says otherwise.
    async review(as, verdict) {
      const user = instance.users[as];
      request.approvals = request.approvals.filter((approval) => approval.user !== user);
      request.reviewers.set(user, verdict === "approve" ? "approved" : "requested_changes");
      if (verdict !== "approve") return;
      request.approvals.push({ user, approved_at: instance.now() });
      addNote(instance, request, user, "approved this merge request", true);
      await announceChange(instance, request, user, "approved");
    },
    async setStatus(name, state) {
      const { source, sha, sourceBranch: ref } = request;
      const pipeline =
        pipelineOfHead(request) ?? createPipeline(instance, source, { sha, ref, source: "external" });
      setJob(instance, pipeline, { name, status: jobStates[state], author: maintainer });
    },
    addLabel: (label) => change("update", { labels: [...request.labels, label] }),
    markReady: () => change("update", { draft: false }),
    reactions: async () => [...(comments().findLast((note) => note.author !== bot)?.awards ?? [])],
    mergedBy: async () => request.mergedBy,
    botComments: async () =>
      comments()
        .filter((note) => note.author === bot)
        .map(({ id, body }) => ({ id: String(id), text: body })),
    async statuses(sha = request.sha) {
      const jobs = [request.project, request.source]
        .flatMap(({ pipelines }) => pipelines)
        .filter((pipeline) => (pipeline.sourceSha ?? pipeline.sha) === sha)
        .flatMap(({ jobs }) => jobs)
        .filter(({ status }) => status !== "created");
      return Object.fromEntries(jobs.sort((a, b) => a.id - b.id).map((job) => [job.name, toTestStatus(job)]));
    },
    async retarget(base) {
      request.targetBranch = base;
      abortAutoMerge(request);
      await addVersion(instance, request);
      await change("update", {});
    },
    close: () => change("close", { state: "closed" }),
    async reopen() {
      await branch.refresh();
      await change("reopen", { state: "opened" });
    },
    async merge(method = "merge", { deleteBranch = false } = {}) {
      // To fast-forward a branch that is behind, a person first presses Rebase, which gives it a new head.
      if (method === "rebase") await branch.rebase();
      const options = { squash: method === "squash", fastForward: method === "rebase", deleteBranch };
      return request.project.inTurn(() => merge(instance, request, author, options));
    },
  };
}

function toTestStatus(job: Job): TestStatus {
  const state = isActive(job) ? "pending" : job.status === "success" ? "success" : "failure";
  return { state, description: job.description ?? "", url: job.target_url ?? "" };
}
