import {
  type Attention,
  attentionFor,
  type Deployment,
  isOnDefaultBranch,
  type LastApply,
  newDeployment,
} from "../core/deployments.ts";
import type { DriftRecord, ProjectDrift } from "../core/drift.ts";
import { lockKey, nameOf, type ProjectName, projectId } from "../core/projects/project.ts";
import { type Repo, repoKey, shortRef } from "../core/pull.ts";
import { type EntryContext, whereOf } from "../store/records/journal.ts";
import type { Store } from "../store/store.ts";
import { type LockUser, lockInfo } from "./locks.ts";

/** How what is deployed relates to the default branch. */
export type DeploymentStatus =
  | "unknown"
  | "matches"
  | "destroyed"
  | "not-merged"
  | "closed"
  | "other-branch"
  | "removed"
  | "behind"
  | "incomplete"
  | "differs";

type PullInfo = NonNullable<EntryContext["pull"]>;

/** A project as /api/v1/projects gives it. The format is public, so each key is named here. */
export interface ProjectInfo extends ProjectName {
  repository: string;
  attention: (Attention | "rescued-state" | "drifted" | "drift-check-failed")[];
  applied:
    | (Pick<LastApply, "result" | "commit" | "branch" | "user" | "at" | "runId"> & {
        inputs: string | null;
        pull: (PullInfo & { state: NonNullable<LastApply["pull"]> }) | null;
      })
    | null;
  onDefaultBranch: boolean | null;
  status: DeploymentStatus;
  defaultBranch: {
    name: string;
    commit: string;
    hasProject: boolean;
    inputs: string | null;
    readAt: number;
  } | null;
  unapplied: { pull: PullInfo | null; branch: string } | null;
  lock: (LockUser & { id: string; waiting: number }) | null;
  drift: (Pick<ProjectDrift, "verdict" | "commit" | "checkedAt" | "runId"> & { error: string | null }) | null;
  rescuedState: { runId: string; at: number } | null;
}

/** A record that names a project, and when it was written. */
interface Mention {
  repo: Repo;
  project: ProjectName;
  at: number;
}

/** Every project that has a deployment record, a lock, a drift result or a rescued state. */
export async function listProjects(store: Store): Promise<ProjectInfo[]> {
  const [deployments, locks, checks, rescues] = await Promise.all([
    store.deployments.list(),
    store.locks.list(),
    store.drift.list(),
    store.rescuedStates.list(),
  ]);
  const held = rescues.filter(({ dismissed }) => !dismissed);
  const mentions: Mention[] = [
    ...deployments.map(({ repo, project, applied, defaultBranch }) => ({
      repo,
      project,
      at: Math.max(applied?.at ?? 0, defaultBranch?.readAt ?? 0),
    })),
    ...locks.map(({ dir, workspace, holder }) => ({
      repo: holder.subject.repo,
      project: { dir, workspace, name: holder.project },
      at: holder.since,
    })),
    ...checks.flatMap(({ repo, projects, checkedAt: at }) =>
      projects.map(({ project }) => ({ repo, project, at })),
    ),
    ...held.map(({ subject, project, at }) => ({ repo: subject.repo, project, at })),
  ];

  const projects = latestBy(mentions, keyOf);
  // A repository that was renamed goes by its latest name.
  const repos = latestBy([...projects.values()], ({ repo }) => repoKey(repo));
  const deploymentOf = new Map(deployments.map((one) => [keyOf(one), one]));
  const driftOf = defaultBranchDrift(checks, deployments);
  // A lock or a rescued state holds up every project of its directory and workspace.
  const lockOf = new Map(locks.map((lock) => [lockKey(lock.holder.subject.repo, lock), lock]));
  const rescueOf = latestBy(held, ({ subject, project }) => lockKey(subject.repo, project));

  return [...projects].map(([key, { repo, project }]) => {
    const deployment = deploymentOf.get(key) ?? newDeployment(repo, project);
    const target = lockKey(repo, project);
    const [lock, rescue, drift] = [lockOf.get(target), rescueOf.get(target), driftOf.get(key)];
    return {
      repository: (repos.get(repoKey(repo))?.repo ?? repo).id,
      ...nameOf(project),
      attention: [
        ...(rescue ? (["rescued-state"] as const) : []),
        ...attentionFor(deployment),
        ...(drift?.verdict === "drifted" ? (["drifted"] as const) : []),
        ...(drift && drift.error !== null ? (["drift-check-failed"] as const) : []),
      ],
      ...deploymentInfo(deployment),
      lock: lock ? { id: target, ...lockInfo(lock).holder, waiting: lock.queue.length } : null,
      drift: drift ?? null,
      rescuedState: rescue ? { runId: rescue.runId, at: rescue.at } : null,
    };
  });
}

function keyOf({ repo, project }: Pick<Mention, "repo" | "project">): string {
  return `${repoKey(repo)} ${projectId(project)}`;
}

function latestBy<T extends { at: number }>(items: T[], groupOf: (item: T) => string): Map<string, T> {
  const latest = new Map<string, T>();
  for (const item of items) {
    const group = groupOf(item);
    if (item.at >= (latest.get(group)?.at ?? 0)) latest.set(group, item);
  }
  return latest;
}

/** By project. A repository can change its default branch, so the latest record that names it counts. */
function defaultBranchDrift(
  checks: DriftRecord[],
  deployments: Deployment[],
): Map<string, ProjectInfo["drift"]> {
  const named = [
    ...checks.flatMap(({ repo, ref, checkedAt, isDefaultBranch }) =>
      isDefaultBranch ? [{ repo, name: ref, at: checkedAt }] : [],
    ),
    ...deployments.flatMap(({ repo, defaultBranch }) =>
      defaultBranch ? [{ repo, name: defaultBranch.name, at: defaultBranch.readAt }] : [],
    ),
  ];
  const defaults = latestBy(named, ({ repo }) => repoKey(repo));
  return new Map(
    checks
      .filter(({ repo, ref }) => defaults.get(repoKey(repo))?.name === ref)
      .flatMap((check) =>
        check.projects.map((one) => {
          const { project, verdict, commit, checkedAt, runId } = one;
          const error = one.verdict === "error" ? one.error : check.error;
          return [keyOf({ repo: check.repo, project }), { verdict, commit, checkedAt, runId, error }];
        }),
      ),
  );
}

function deploymentInfo(
  deployment: Deployment,
): Pick<ProjectInfo, "applied" | "onDefaultBranch" | "status" | "defaultBranch" | "unapplied"> {
  const { applied, defaultBranch, unapplied } = deployment;
  const pull = applied && whereOf(applied).pull;
  return {
    applied: applied && {
      result: applied.result,
      commit: applied.commit,
      inputs: applied.inputs ?? null,
      branch: shortRef(applied.branch),
      pull: pull && applied.pull ? { ...pull, state: applied.pull } : null,
      user: applied.user,
      at: applied.at,
      runId: applied.runId,
    },
    onDefaultBranch: isOnDefaultBranch(deployment),
    status: statusOf(deployment),
    defaultBranch: defaultBranch && {
      name: defaultBranch.name,
      commit: defaultBranch.commit,
      hasProject: defaultBranch.inputs !== null,
      inputs: defaultBranch.inputs ?? null,
      readAt: defaultBranch.readAt,
    },
    unapplied: unapplied && { pull: whereOf(unapplied).pull, branch: unapplied.branch },
  };
}

function statusOf(deployment: Deployment): DeploymentStatus {
  const { applied, defaultBranch, unapplied } = deployment;
  const isOnDefault = isOnDefaultBranch(deployment);
  if (!applied) return "unknown";
  if (applied.result === "destroyed") return "destroyed";
  if (isOnDefault === null) return "unknown";
  if (isOnDefault) return "matches";
  // These three come first, since a project that never reached the default branch was not removed from it.
  if (applied.pull === "open") return "not-merged";
  if (applied.pull === "closed") return "closed";
  if (shortRef(applied.branch) !== defaultBranch?.name) return "other-branch";
  if (defaultBranch.inputs === null) return "removed";
  if (unapplied?.branch === defaultBranch.name) return "behind";
  return applied.result === "applied" ? "differs" : "incomplete";
}
