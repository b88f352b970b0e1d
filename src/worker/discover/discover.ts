import { terraformVariables } from "../../core/graph/environment.ts";
import type { Job } from "../../core/jobs.ts";
import { PROJECT_FILE } from "../../core/projects/layout.ts";
import { isInside } from "../../core/projects/project.ts";
import { shortCommit } from "../../core/pull.ts";
import type { DiscoverRun, Discovery, HookResult } from "../../core/runs.ts";
import { rulesOf } from "../../core/subject.ts";
import { UserError } from "../../core/user-error.ts";
import { packHookFiles } from "../bundle.ts";
import type { RunContext, WorkerContext } from "../context.ts";
import { type Checkout, checkOut } from "../git/checkout.ts";
import type { Diff, Mirror } from "../git/mirror.ts";
import type { MirrorRequest } from "../git/mirrors.ts";
import type { Tree } from "../git/tree.ts";
import { runHooks } from "../hooks.ts";
import { Parser } from "../parser/parser.ts";
import { serveTrees } from "../parser/remote-tree.ts";
import { planSettings } from "./digest.ts";
import { treeOnDisk } from "./disk-tree.ts";

/** A pull request with more changed files gets no `diff`. */
const MAX_DIFF_FILES = 3_000;

/** The mirror, and the two commits that a discovery compares: the run's head, and the target branch as it is now. */
interface Comparison {
  mirror: Mirror;
  run: DiscoverRun;
  job: Job;
  base: string;
  signal: AbortSignal | undefined;
}

/** The files to choose projects from. */
interface Files {
  commit: string;
  tree: Tree;
  committed: Tree;
  diff: Diff;
  changedFiles: string[];
  hooksWroteFiles: boolean;
}

/** Chooses the projects of a command from what is in git, with no checkout. Null if a submodule needs one. */
export async function discover(
  run: DiscoverRun,
  request: MirrorRequest,
  worker: WorkerContext,
): Promise<Discovery | null> {
  const comparison = await fetchCommits(run, request, worker);
  const { mirror, base } = comparison;
  const [own, diff] = await Promise.all([mirror.superproject(comparison.job, base), diffOf(comparison)]);
  // An allowlist may take in repositories that have no Terraform, and their submodules must fail nothing.
  const mayHaveProjects = (path: string): boolean =>
    PROJECT_FILE.test(path) || isInside(path, request.job.rules.configFile);
  const isIdle = run.selection.by === "changes" && ![...own.files.keys()].some(mayHaveProjects);
  const { commit, files, unreadSubmodules } = isIdle ? own : await mirror.snapshot(comparison.job, base);
  if (!isIdle && unreadSubmodules.length > 0) return null;
  const tree = mirror.treeOf(files);
  const found = { commit, tree, committed: tree, diff, changedFiles: diff.paths, hooksWroteFiles: false };
  return chooseFrom(comparison, found, worker);
}

/** Chooses them from a checkout, as any pre-workflow hooks leave it. The bundle holds what they wrote. */
export async function discoverInCheckout(
  requested: DiscoverRun,
  context: RunContext,
  worker: WorkerContext,
  hookResults: HookResult[],
): Promise<{ result: Discovery; bundle?: Buffer }> {
  const comparison = await fetchCommits(requested, context, worker);
  const { mirror, run, job, base } = comparison;
  const checkout = await checkOut(mirror, job, base, context);
  await runHooks(run, context, hookResults);
  const bundle = await packHookFiles({ ...checkout, ...(await checkout.differences()) }, context);
  const untracked = job.includeGitUntrackedFiles ? await checkout.untracked() : [];
  // Nothing may swap a file for a link while the files are read.
  if (!(await context.executor.end())) throw new UserError("A process of the hooks could not be ended.");
  const committed = mirror.treeOf(checkout.files);
  const { submodules, idOf } = committed;
  const diff = await diffOf(comparison);
  const files = {
    commit: checkout.commit,
    tree: {
      ...(await treeOnDisk(checkout.root, { submodules })),
      ...(job.rules.hooks.pre.length === 0 && { idOf }),
    },
    committed,
    diff,
    changedFiles: [...(await changesIn(checkout, diff.paths, comparison)), ...untracked],
    hooksWroteFiles: bundle !== undefined,
  };
  return {
    result: { ...(await chooseFrom(comparison, files, worker)), hasHookFiles: files.hooksWroteFiles },
    bundle,
  };
}

/** The mirror cannot compare a submodule that it lacks, so all the files of one that has moved count as changed. */
async function changesIn(
  { files }: Checkout,
  changed: string[],
  { mirror, job, base }: Comparison,
): Promise<string[]> {
  const moved = (await mirror.snapshot(job, base)).unreadSubmodules.filter((dir) => changed.includes(dir));
  return [...changed, ...[...files.keys()].filter((path) => moved.some((dir) => path.startsWith(`${dir}/`)))];
}

/** What the pull request changes, or changed if it has been merged. */
async function diffOf({ mirror, run, job, base }: Comparison): Promise<Diff> {
  if (!run.merge) return mirror.diffOf(run.revision.head, base);
  const { head, commit, before } = run.merge;
  if (!(await mirror.isAncestor(commit, base)))
    throw new UserError(`${run.revision.baseBranch} no longer has the merge, ${shortCommit(commit)}.`);
  // Only with the head can the pull request's own changes be told from others that landed meanwhile.
  const login = { url: job.git.base.url, authorization: job.git.authorization };
  const hasHead = await mirror.remotes.fetchCommit(login, head).then(
    () => true,
    (error: unknown) => {
      if (!(error instanceof UserError) || mirror.options.signal?.aborted) throw error;
      return false;
    },
  );
  return mirror.diffOf(hasHead ? head : commit, before ?? `${commit}^`);
}

async function fetchCommits(
  requested: DiscoverRun,
  request: MirrorRequest,
  { mirrors, parsers }: WorkerContext,
): Promise<Comparison> {
  // A worker's first parser starts while git fetches.
  parsers.warmUp();
  const { mirror, tips } = await mirrors.fetch(request);
  // An API run or drift check names a branch, and learns its commit here.
  const head = requested.revision.head || tips.head;
  if (tips.head !== head) await mirror.require([head]);
  const run = { ...requested, revision: { ...requested.revision, head } };
  return { mirror, run, job: { ...request.job, run }, base: tips.base, signal: request.signal };
}

async function chooseFrom(
  { mirror, run, job, base, signal }: Comparison,
  { commit, tree, committed, diff, changedFiles, hooksWroteFiles }: Files,
  worker: WorkerContext,
): Promise<Discovery> {
  const { head, baseBranch } = run.revision;
  let inBase: Promise<Tree> | undefined;
  const baseTree = (): Promise<Tree> => {
    inBase ??= mirror.tree(base);
    return inBase;
  };
  // A merged tree has all of the target branch, so only the head alone can lack something.
  const missing = job.checkoutStrategy === "branch" ? await mirror.changesOf(base, head) : [];
  const {
    run: _run,
    git: _git,
    access: _access,
    gitLogins: _logins,
    grantedVariables,
    rules,
    ...settings
  } = job;
  const { selection, automatic, applied } = run;
  const found = await new Parser(worker.parsers, signal).run(
    "the repository",
    "discover",
    {
      ...{ selection, automatic, applied, changedFiles, missing, baseBranch, settings, rules },
      variables: { inherited: terraformVariables(worker.environment), granted: grantedVariables },
      isAsCommitted: tree === committed,
      hasHookFiles: hooksWroteFiles,
      findsDeletions: run.action === "plan" && !run.isOnTarget,
      maxProjects: rulesOf(run.subject).limitsProjects ? job.maxProjectsPerCommand : undefined,
    },
    {
      ...serveTrees((name) => (name === "base" ? baseTree() : name === "tree" ? tree : committed)),
      planSettings: planSettings(job, worker),
      moves: () => mirror.movesOf(head, base),
    },
  );
  return {
    outcome: "discovered",
    head,
    baseCommit: run.isOnTarget ? head : base,
    commit,
    ...(diff.entries.size <= MAX_DIFF_FILES && {
      diff: Object.fromEntries(diff.entries),
    }),
    ...found,
  };
}
