// People's actions go straight to the model, so the request log and interceptors see only Landfall.
import { join } from "node:path";
import { git } from "../../../../scripts/lib/git.ts";
import { oneAtATime } from "../../../../scripts/lib/one-at-a-time.ts";
import { createWorkingCopy } from "../../../../scripts/lib/working-copy.ts";
import { newBranchName, newRepoName } from "../names.ts";
import type { Files, PullOptions, RepoOptions, TestPull, TestRepo } from "../types.ts";
import { WebhookSender } from "../webhook-sender.ts";
import { addVersion } from "./merge-requests.ts";
import { abortAutoMerge } from "./merge-trains.ts";
import { access, type Instance, type MergeRequest, type Project } from "./model.ts";
import { createPipeline, pipelineOfHead, setJob } from "./pipelines.ts";
import { drivePull } from "./pull-driver.ts";
import { announceChange, deliveryIdHeaders } from "./webhooks.ts";

async function createProject(
  instance: Instance,
  fullPath: string,
  webhooks?: WebhookSender,
): Promise<Project> {
  const id = instance.nextId();
  const gitDir = join(instance.dir, `${id}.git`);
  await git(instance.dir, "init", "--quiet", "--bare", "--initial-branch=main", gitDir);
  await git(gitDir, "config", "receive.autogc", "false");
  const project: Project = {
    id,
    fullPath,
    gitDir,
    webhooks,
    members: new Map().set(instance.users.author, access.developer),
    hooks: [],
    mayMerge: { level: access.developer, users: [] },
    statusMovesHeadPipeline: false,
    settings: {
      only_allow_merge_if_pipeline_succeeds: false,
      merge_method: "merge",
      squash_option: "default_off",
    },
    takesBotForPerson: true,
    ciJobs: [],
    requests: [],
    pipelines: [],
    inTurn: oneAtATime(),
  };
  instance.projects.push(project);
  return project;
}

function startCi(instance: Instance, request: MergeRequest): void {
  const { source, sha, sourceBranch: ref, author } = request;
  for (const name of request.project.ciJobs) {
    const pipeline = pipelineOfHead(request) ?? createPipeline(instance, source, { sha, ref });
    if (!pipeline.jobs.some((job) => job.name === name))
      setJob(instance, pipeline, { name, author, status: "created" });
  }
}

/** Takes up the source branch's present commit, and says whether that is new. */
async function refresh(instance: Instance, request: MergeRequest): Promise<boolean> {
  const ref = `refs/merge-requests/${request.iid}/head`;
  const { gitDir } = request.project;
  await git(gitDir, "fetch", "--quiet", request.source.gitDir, `+refs/heads/${request.sourceBranch}:${ref}`);
  const sha = await git(gitDir, "rev-parse", ref);
  if (sha === request.sha) return false;
  request.sha = sha;
  abortAutoMerge(request);
  await addVersion(instance, request);
  startCi(instance, request);
  return true;
}

export async function createTestRepo(
  instance: Instance,
  group: string,
  options: RepoOptions,
): Promise<TestRepo> {
  const { author } = instance.users;
  const name = newRepoName();
  const webhooks = new WebhookSender(options.webhookUrl, deliveryIdHeaders);
  const project = await createProject(instance, `${group}/${name}`, webhooks);
  const workingCopy = await createWorkingCopy(instance.dir);
  await workingCopy.push({ remote: project.gitDir, branch: "main" }, options.files);
  // The bot cannot see it.
  let fork: Promise<Project> | undefined;

  function moveBranch(source: Project, branch: string, move: () => Promise<string>): Promise<string> {
    return project.inTurn(async () => {
      const sha = await move();
      for (const request of project.requests) {
        const follows =
          request.state === "opened" && request.source === source && request.sourceBranch === branch;
        if (follows && (await refresh(instance, request)))
          await announceChange(instance, request, author, "update");
      }
      return sha;
    });
  }

  function push(source: Project, branch: string, files: Files, from = "main"): Promise<string> {
    const start = { remote: project.gitDir, branch: from };
    return moveBranch(source, branch, () =>
      workingCopy.push({ remote: source.gitDir, branch }, files, start),
    );
  }

  function rebase({ source, sourceBranch: branch, targetBranch }: MergeRequest): Promise<string> {
    const onto = { remote: project.gitDir, branch: targetBranch };
    return moveBranch(source, branch, () => workingCopy.rebase({ remote: source.gitDir, branch }, onto));
  }

  async function openPull(options: PullOptions): Promise<TestPull> {
    const { files, branch = newBranchName(), base = "main", draft = false } = options;
    if (options.fork) fork ??= createProject(instance, `${author.username}/${name}`);
    const source = (options.fork && (await fork)) || project;
    await push(source, branch, files, base);
    const request: MergeRequest = {
      iid: project.requests.length + 1,
      project,
      source,
      author,
      draft,
      sourceBranch: branch,
      targetBranch: base,
      sha: "",
      state: "opened",
      labels: [],
      notes: [],
      versions: [],
      approvals: [],
      approvalsRequired: 0,
      reviewers: new Map(),
      pipelines: [],
      squash: false,
      removeSourceBranch: false,
      nextMergeStatuses: [],
      mergedBy: null,
    };
    project.requests.push(request);
    await refresh(instance, request);
    await announceChange(instance, request, author, "open");
    return drivePull(instance, request, {
      push: (files) => push(source, branch, files),
      rebase: () => rebase(request),
      refresh: () => refresh(instance, request),
    });
  }

  return {
    id: `127.0.0.1/${project.fullPath}`,
    fullName: project.fullPath,
    cloneUrl: `${instance.baseUrl}/${project.fullPath}.git`,
    push: (branch, files, options) => push(project, branch, files, options?.from),
    hasBranch: async (branch) => (await git(project.gitDir, "branch", "--list", branch)) !== "",
    // GitLab requires a whole pipeline and no names, so other systems' checks become jobs of the project's CI.
    async requireStatuses(names) {
      project.settings.only_allow_merge_if_pipeline_succeeds = true;
      project.ciJobs = names.filter((name) => !/^(atlantis|landfall)\//.test(name));
      for (const request of project.requests) startCi(instance, request);
    },
    async letBotDiscardApprovals() {
      project.takesBotForPerson = false;
    },
    openPull,
    dropWebhooks: (during) => webhooks.drop(during),
    holdWebhooks: (during) => webhooks.hold(during),
    redeliverLastComment: () => webhooks.redeliverLastComment(),
    redeliverLastClose: () => webhooks.redeliverLastClose(),
  };
}
