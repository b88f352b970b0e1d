import { Router } from "express";
import { z } from "zod";
import { git } from "../../../../scripts/lib/git.ts";
import { mergeCommits } from "../common/merge-commits.ts";
import type { MergeMethod } from "../types.ts";
import {
  accessLevel,
  botMayMerge,
  findProject,
  findRequest,
  found,
  projectRoute,
  Refusal,
  requestRoute,
  sendPage,
  validated,
} from "./http.ts";
import { access, type Instance, type MergeRequest, type User } from "./model.ts";
import { pipelineJson, pipelineOfHead, pipelineStatus } from "./pipelines.ts";
import { announceChange, projectJson } from "./webhooks.ts";

const mergeBody = z.object({
  sha: z.string().optional(),
  squash: z.boolean().optional(),
  should_remove_source_branch: z.boolean().optional(),
});

const updateBody = z
  .object({ squash: z.boolean().optional(), remove_source_branch: z.boolean().optional() })
  .refine((fields) => Object.keys(fields).length > 0);

const targetRef = (request: MergeRequest) => `refs/heads/${request.targetBranch}`;
const approvalsLeft = (request: MergeRequest) =>
  Math.max(request.approvalsRequired - request.approvals.length, 0);

const squashOption = ({ project }: MergeRequest) => project.squashRule ?? project.settings.squash_option;

export function squashesOnMerge(request: MergeRequest): boolean {
  return squashOption(request) === "always" || (squashOption(request) !== "never" && request.squash);
}

export function checkSha(request: MergeRequest, sha: string | undefined): void {
  if (sha && sha !== request.sha)
    throw new Refusal(409, `SHA does not match HEAD of source branch: ${request.sha}`);
}

export function requestUrl(instance: Instance, { project, iid }: MergeRequest): string {
  return `${instance.baseUrl}/${project.fullPath}/-/merge_requests/${iid}`;
}

function mergedTree(request: MergeRequest): Promise<string> {
  return git(request.project.gitDir, "merge-tree", "--write-tree", targetRef(request), request.sha);
}

export async function addVersion(instance: Instance, request: MergeRequest): Promise<void> {
  const start_commit_sha = await git(request.project.gitDir, "rev-parse", targetRef(request));
  const id = instance.nextId();
  request.versions.push({ id, head_commit_sha: request.sha, start_commit_sha, created_at: instance.now() });
}

export function commitMerge(request: MergeRequest, method: MergeMethod = "merge", head = request.sha) {
  const { gitDir } = request.project;
  return git(gitDir, "rev-parse", targetRef(request)).then((target) =>
    mergeCommits(gitDir, { target, head }, method, `Merge !${request.iid}`),
  );
}

/**
 * Returns the target's new head. A squashed commit gets a merge commit too, unless the project fast-forwards. A head
 * that is behind is then rebased on the way, as by the setting for automatic rebases, and no field names the result.
 */
export async function merge(
  instance: Instance,
  request: MergeRequest,
  user: User,
  {
    squash = false,
    fastForward = request.project.settings.merge_method === "ff",
    deleteBranch = false,
    trainCommit = "",
  },
): Promise<string> {
  const squashed = squash ? trainCommit || (await commitMerge(request, "squash")) : null;
  const commit =
    trainCommit || (await commitMerge(request, fastForward ? "rebase" : "merge", squashed ?? request.sha));
  await git(request.project.gitDir, "update-ref", targetRef(request), commit);
  if (deleteBranch)
    await git(request.source.gitDir, "update-ref", "-d", `refs/heads/${request.sourceBranch}`);
  request.state = "merged";
  request.mergedBy = squash ? "squash" : fastForward ? "rebase" : "merge";
  request.merge = {
    merge_commit_sha: fastForward ? null : commit,
    squash_commit_sha: squashed,
    merged_at: instance.now(),
    merge_user: user,
  };
  await announceChange(instance, request, user, "merge");
  return commit;
}

/** `detailed_merge_status` is the first reason alone. The git checks come last, where a pipeline masks them. */
export async function mergeability(request: MergeRequest, { skipsCi = false } = {}) {
  const { gitDir, settings } = request.project;
  const has_conflicts = await mergedTree(request).then(
    () => false,
    () => true,
  );
  const behind = Number(await git(gitDir, "rev-list", "--count", `${request.sha}..${targetRef(request)}`));
  const pipeline = pipelineOfHead(request);
  const ci =
    settings.only_allow_merge_if_pipeline_succeeds && !skipsCi
      ? pipeline && pipelineStatus(pipeline)
      : "success";
  const reasons = Object.entries({
    not_open: request.state !== "opened",
    draft_status: request.draft,
    requested_changes: [...request.reviewers.values()].includes("requested_changes"),
    not_approved: approvalsLeft(request) > 0,
    ci_still_running: ci === "running",
    ci_must_pass: ci !== "success" && !(ci === "skipped" && settings.allow_merge_on_skipped_pipeline),
    conflict: has_conflicts,
    need_rebase:
      settings.merge_method !== "merge" &&
      !settings.merge_trains_enabled &&
      !settings.automatic_rebase_enabled &&
      behind > 0,
  });
  return { has_conflicts, behind, status: reasons.find(([, holds]) => holds)?.[0] ?? "mergeable" };
}

export function mergeRequestRoutes(instance: Instance): Router {
  async function requestJson(request: MergeRequest, withDivergence = false): Promise<object> {
    const { iid, state, draft, labels, sha, author, squash, headPipeline } = request;
    const { has_conflicts, behind, status } = await mergeability(request);
    return {
      iid,
      state,
      draft,
      labels,
      sha,
      author,
      has_conflicts,
      squash,
      squash_on_merge: squashesOnMerge(request),
      force_remove_source_branch: request.removeSourceBranch,
      merge_when_pipeline_succeeds: request.autoMerge !== undefined,
      user: { can_merge: botMayMerge(instance, request.project) },
      web_url: requestUrl(instance, request),
      source_project_id: request.source.id,
      target_project_id: request.project.id,
      source_branch: request.sourceBranch,
      target_branch: request.targetBranch,
      head_pipeline: headPipeline
        ? { ...pipelineJson(headPipeline), user: headPipeline.user ?? author }
        : null,
      detailed_merge_status: request.nextMergeStatuses.shift() ?? status,
      blocking_discussions_resolved: true,
      diverged_commits_count: withDivergence ? behind : undefined,
      diff_refs: { head_sha: sha, start_sha: request.versions.at(-1)?.start_commit_sha },
      ...request.merge,
    };
  }

  return Router()
    .get(projectRoute, async ({ params }, response) => {
      const project = findProject(instance, params.id);
      const { git_http_url, ...names } = projectJson(instance, project);
      response.json({
        ...names,
        http_url_to_repo: git_http_url,
        // An empty repository names the branch that it would have.
        default_branch: "main",
        empty_repo: (await git(project.gitDir, "branch", "--list")) === "",
        namespace: {
          kind: instance.groups.some(({ full_path }) => project.fullPath.startsWith(`${full_path}/`))
            ? "group"
            : "user",
        },
        ...project.settings,
      });
    })
    .get(`${projectRoute}/repository/branches/:name`, async ({ params }, response) => {
      const project = findProject(instance, params.id);
      const id = await git(project.gitDir, "rev-parse", "--verify", `refs/heads/${params.name}`).catch(
        () => undefined,
      );
      const isProtected = params.name === "main";
      response.json({
        name: params.name,
        commit: { id: found(id) },
        can_push:
          accessLevel(instance, project, instance.users.bot) >=
          (isProtected ? access.maintainer : access.developer),
        developers_can_merge: isProtected && project.mayMerge.level === access.developer,
      });
    })
    .get(`${projectRoute}/repository/merge_base`, async ({ params, query }, response) => {
      const refs = validated(z.string().regex(/^\w/).array().min(2), query["refs[]"]);
      const id = await git(findProject(instance, params.id).gitDir, "merge-base", ...refs).catch(
        () => undefined,
      );
      response.json({ id: found(id) });
    })
    .get(`${projectRoute}/merge_requests`, (request, response) => {
      const { requests } = findProject(instance, request.params.id);
      const listed = requests.filter(
        ({ targetBranch }) => targetBranch === (request.query.target_branch ?? targetBranch),
      );
      sendPage(request, response, listed.map(({ iid }) => ({ iid })).toReversed());
    })
    .put(requestRoute, async (request, response) => {
      const target = findRequest(instance, request);
      const { squash, remove_source_branch } = validated(updateBody, request.body);
      target.squash = squash ?? target.squash;
      if (accessLevel(instance, target.source, instance.users.bot) >= access.developer)
        target.removeSourceBranch = remove_source_branch ?? target.removeSourceBranch;
      response.json(await requestJson(target));
    })
    .get(requestRoute, async (request, response) => {
      const withDivergence = request.query.include_diverged_commits_count === "true";
      response.json(await requestJson(findRequest(instance, request), withDivergence));
    })
    .get(`${requestRoute}/versions`, (request, response) => {
      sendPage(request, response, findRequest(instance, request).versions.toReversed());
    })
    .get(`${requestRoute}/reviewers`, (request, response) => {
      const reviewers = [...findRequest(instance, request).reviewers].map(([user, state]) => ({
        user,
        state,
      }));
      sendPage(request, response, reviewers);
    })
    .get(`${requestRoute}/approvals`, (request, response) => {
      const target = findRequest(instance, request);
      const left = approvalsLeft(target);
      response.json({ approved: left === 0, approvals_left: left, approved_by: target.approvals });
    })
    .put(`${requestRoute}/reset_approvals`, (request, response) => {
      const target = findRequest(instance, request);
      if (target.project.takesBotForPerson || target.state === "merged")
        throw new Refusal(401, "401 Unauthorized");
      target.approvals = [];
      response.status(202).end();
    })
    .put(`${requestRoute}/merge`, async (request, response) => {
      const target = findRequest(instance, request);
      const { sha, squash, should_remove_source_branch } = validated(mergeBody, request.body);
      if (!botMayMerge(instance, target.project)) throw new Refusal(401, "401 Unauthorized");
      const { merge_trains_enabled, merge_train_enforcement } = target.project.settings;
      const needsTrain = merge_trains_enabled && merge_train_enforcement === "enforce_for_all_users";
      await target.project.inTurn(async () => {
        if (needsTrain || (await mergeability(target)).status !== "mergeable")
          throw new Refusal(405, "405 Method Not Allowed");
        checkSha(target, sha);
        // False does not clear the author's tick.
        target.squash ||= squash ?? false;
        if (squashOption(target) === "always" && !target.squash)
          throw new Refusal(422, "Branch cannot be merged");
        await merge(instance, target, instance.users.bot, {
          squash: squashesOnMerge(target),
          deleteBranch: should_remove_source_branch ?? target.removeSourceBranch,
        });
      });
      response.json(await requestJson(target));
    });
}
