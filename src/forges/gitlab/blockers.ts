import type { Pull, PullRef } from "../../core/pull.ts";
import type { Api } from "../api.ts";
import type { IsIgnored } from "../forge.ts";
import { pollWhile } from "../retry.ts";
import {
  approvalsSchema,
  isDraft,
  type MergeRequest,
  mergeRequestPath,
  mergeRequestSchema,
  type Pipeline,
  type Project,
  projectPath,
  projectSchema,
} from "./client.ts";
import {
  acceptsSkipped,
  hasPassed,
  isCi,
  isFinished,
  isSkipped,
  type Job,
  jobsIn,
  pipelineFor,
  pipelinesOf,
  postedBy,
  runsOnHead,
} from "./pipelines.ts";

const CHECKING = ["unchecked", "checking", "preparing", "approvals_syncing"];
const WAITS_FOR_PIPELINE = ["ci_must_pass", "ci_still_running"];
const NOT_SUCCEEDED = "its pipeline has not succeeded";
const RAN_NOTHING = "its pipeline has run no job of its own";

const PHRASES = new Map([
  ["not_open", "it is not open"],
  ["draft_status", "it is a draft"],
  ["conflict", "it has conflicts"],
  ["need_rebase", "it must be rebased"],
  ["discussions_not_resolved", "a thread is unresolved"],
  ["not_approved", "it lacks a required approval"],
  ["requested_changes", "a reviewer has requested changes"],
  ["merge_request_blocked", "another merge request must be merged first"],
  ["status_checks_must_pass", "an external status check has not passed"],
  ["commits_status", "its branch is gone or has no commits"],
  ["merge_time", "it may not be merged until a later time"],
  ["title_regex", "its title does not match the project's pattern"],
  ["jira_association_missing", "it names no Jira issue"],
  ["security_policy_violations", "it violates a security policy"],
  ["locked_paths", "it changes a path that someone else has locked"],
  ["locked_lfs_files", "it changes an LFS file that someone else has locked"],
  ["unreported", "GitLab before 15.6 does not say whether it can be merged"],
  ...CHECKING.map((status) => [status, "GitLab is still checking it"] as const),
]);

/**
 * `detailed_merge_status` names one reason only. GitLab gives the pipeline as that reason when its other checks have
 * passed, but older versions make fewer checks, so the other conditions are also read separately.
 */
export async function blockers(api: Api, ref: PullRef, pull: Pull, isIgnored: IsIgnored): Promise<string[]> {
  // Asking starts GitLab's check, which runs in the background.
  const request = await pollWhile(
    () => api.get(`${mergeRequestPath(ref)}?include_diverged_commits_count=true`, mergeRequestSchema),
    ({ detailed_merge_status }) => CHECKING.includes(detailed_merge_status ?? ""),
  );
  if (request.sha !== pull.head) return ["its head has moved"];
  const project = await api.get(projectPath(ref.repo.uid), projectSchema);
  const approvals = await api.get(`${mergeRequestPath(ref)}/approvals`, approvalsSchema);
  const status = request.detailed_merge_status ?? "unreported";
  const waitsForPipeline = WAITS_FOR_PIPELINE.includes(status);
  const isLinear = ["ff", "rebase_merge"].includes(project.merge_method ?? "");
  const mustBeRebased = isLinear && !project.merge_trains_enabled && !project.automatic_rebase_enabled;

  const reasons = new Set(status === "mergeable" || waitsForPipeline ? [] : [status]);
  if (request.state !== "opened") reasons.add("not_open");
  if (isDraft(request)) reasons.add("draft_status");
  if (request.has_conflicts) reasons.add("conflict");
  if (request.blocking_discussions_resolved === false) reasons.add("discussions_not_resolved");
  if (approvals.approvals_left) reasons.add("not_approved");
  if (waitsForPipeline && mustBeRebased && request.diverged_commits_count) reasons.add("need_rebase");
  const phrases = [...reasons].map((reason) => PHRASES.get(reason) ?? `GitLab reports ${reason}`);

  if (!waitsForPipeline && !project.only_allow_merge_if_pipeline_succeeds) return phrases;
  const pipeline = await pipelineFor(api, ref, request, await pipelinesOf(api, ref, request), pull.head);
  if (!pipeline) return [...phrases, "no pipeline has run for its head"];
  const head = request.head_pipeline;
  const headDiffers = head && head.id !== pipeline.id && (await runsOnHead(api, ref, head, pull.head));
  const faults = new Set<string>();
  // GitLab's refusal is overruled only if an ignored job explains it.
  let isExplained = !waitsForPipeline;
  for (const one of headDiffers ? [pipeline, head] : [pipeline]) {
    const jobs = await jobsIn(api, ref, one);
    for (const fault of faultsOf(one, jobs, project, isIgnored)) faults.add(fault);
    isExplained ||= jobs?.some((job) => !hasPassed(job)) ?? false;
  }
  return [...phrases, ...(faults.size > 0 || isExplained ? faults : [NOT_SUCCEEDED])];
}

/** What our statuses hide from GitLab's own check: a pipeline that they alone made pass, or whose place they took. */
export async function overlookedBlockers(
  api: Api,
  ref: PullRef,
  { request, project, pipeline }: { request: MergeRequest; project: Project; pipeline: Pipeline },
  botUser: string,
): Promise<string[]> {
  if (!project.only_allow_merge_if_pipeline_succeeds) return [];
  const isOurs = await postedBy(api, ref, pipeline, botUser);
  const faults = faultsOf(pipeline, await jobsIn(api, ref, pipeline), project, isOurs);
  return pipeline.id === request.head_pipeline?.id ? faults.filter((fault) => fault === RAN_NOTHING) : faults;
}

/** Why it would not count as succeeded without the ignored jobs. `jobs` is null if they cannot be read. */
function faultsOf(pipeline: Pipeline, jobs: Job[] | null, project: Project, isIgnored: IsIgnored): string[] {
  if (pipeline.yaml_errors) return ["its pipeline's configuration is invalid"];
  const counted = jobs?.filter(({ name }) => !isIgnored(name));
  if (isCi(pipeline) && !acceptsSkipped(project) && counted?.every(isSkipped)) return [RAN_NOTHING];
  const hasSucceeded =
    pipeline.status === "success" || (pipeline.status === "skipped" && acceptsSkipped(project));
  if (!hasSucceeded && (jobs ?? []).every(hasPassed)) return [NOT_SUCCEEDED];
  return (counted ?? []).filter((job) => !hasPassed(job)).map(describe);
}

function describe(job: Job): string {
  return `the required check ${job.name} has ${isFinished(job) ? "failed" : "not finished"}`;
}
