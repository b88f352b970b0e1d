import {
  type Attention,
  attentionFor,
  type Deployment,
  isOnDefaultBranch,
  type LastApply,
  newDeployment,
} from "../core/deployments.ts";
import type { DriftRecord, ProjectDrift } from "../core/drift.ts";
import type { Lock } from "../core/lifecycle/state.ts";
import {
  type LockTarget,
  lockKey,
  nameOf,
  type ProjectName,
  projectId,
  sameProject,
  sameTarget,
} from "../core/projects/project.ts";
import { type Repo, repoKey, shortRef } from "../core/pull.ts";
import type { AuditedApproval } from "../core/reports.ts";
import type { RescuedState } from "../core/rescued-states.ts";
import { type EntryContext, whereOf } from "../store/records/journal.ts";
import type { Store } from "../store/store.ts";
import { HttpError } from "./http.ts";
import { type LockUser, lockInfo } from "./locks.ts";
import type { Searchable } from "./search.ts";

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
        interrupted: boolean;
        headBranch: string | null;
        approvals: Pick<AuditedApproval, "user" | "commit" | "counts">[] | null;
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

/** A project, with the records that its `info` is made from. */
interface KnownProject {
  info: ProjectInfo;
  repo: Repo;
  deployment: Deployment;
  lock: Lock | null;
  drift: ProjectDrift | null;
}

/** A project's drift result, and why its repository's last check could choose no projects. */
interface LatestDrift {
  result: ProjectDrift;
  checkError: string | null;
}

/** A record that names a project, and when it was written. */
interface Mention {
  repo: Repo;
  project: ProjectName;
  at: number;
}

/** Every project that has a deployment record, a lock, a drift result or a rescued state, the latest first. */
export async function listProjects(store: Store): Promise<KnownProject[]> {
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

  const latestFirst = [...projects].sort(([, a], [, b]) => b.at - a.at);
  return latestFirst.map(([key, { repo, project }]) => {
    const target = lockKey(repo, project);
    return knownProject(
      repos.get(repoKey(repo))?.repo ?? repo,
      deploymentOf.get(key) ?? newDeployment(repo, project),
      { lock: lockOf.get(target), rescue: rescueOf.get(target), drift: driftOf.get(key) },
    );
  });
}

function knownProject(
  repo: Repo,
  deployment: Deployment,
  { lock, rescue, drift }: { lock?: Lock; rescue?: RescuedState; drift?: LatestDrift } = {},
): KnownProject {
  const drifted = drift && driftInfo(drift);
  const info: ProjectInfo = {
    repository: repo.id,
    ...nameOf(deployment.project),
    attention: [
      ...(rescue ? (["rescued-state"] as const) : []),
      ...attentionFor(deployment),
      ...(drifted?.verdict === "drifted" ? (["drifted"] as const) : []),
      ...(drifted && drifted.error !== null ? (["drift-check-failed"] as const) : []),
    ],
    ...deploymentInfo(deployment),
    lock: lock ? { id: lockKey(repo, lock), ...lockInfo(lock).holder, waiting: lock.queue.length } : null,
    drift: drifted ?? null,
    rescuedState: rescue ? { runId: rescue.runId, at: rescue.at } : null,
  };
  return { info, repo, deployment, lock: lock ?? null, drift: drift?.result ?? null };
}

function driftInfo({ result, checkError }: LatestDrift): NonNullable<ProjectInfo["drift"]> {
  const { verdict, commit, checkedAt, runId } = result;
  return { verdict, commit, checkedAt, runId, error: result.verdict === "error" ? result.error : checkError };
}

/** One project and the records of its repository. Without a `name`, any of its directory and workspace will do. */
export async function findProject(
  store: Store,
  { repository, name, ...target }: LockTarget & { repository: string; name?: string | undefined },
): Promise<{ found: KnownProject; records: Deployment[] }> {
  const all = await listProjects(store);
  // A lock or a record may have its repository's former name. Of two repositories with one name, the latest counts.
  const repo = all.find((one) =>
    [one.repo, one.deployment.repo, one.lock?.holder.subject.repo].some((known) => known?.id === repository),
  )?.repo;
  const own = all.filter((one) => one.repo === repo);
  const records = own.map(({ deployment }) => deployment);
  const choose = <T extends ProjectName>(projects: T[]): T | undefined =>
    projects.find((one) => sameProject(one, { ...target, name: name ?? null })) ??
    projects.find((one) => name === undefined && sameTarget(one, target));
  const info = choose(own.map((one) => one.info));
  const found = own.find((one) => one.info === info);
  if (found) return { found, records };
  // A project that nothing has touched yet may be at the other end of an edge.
  const project = choose(
    records.flatMap(({ applied, defaultBranch }) => [
      ...(applied?.upstreams ?? []),
      ...(defaultBranch?.edges?.upstreams ?? []),
      ...(defaultBranch?.edges?.dependents ?? []),
    ]),
  );
  if (!repo || !project)
    throw new HttpError(
      404,
      "Landfall has no record of this project. One is made when a pull request locks or applies it, or a drift check plans it.",
    );
  const lock = own.find((one) => sameTarget(one.info, target))?.lock ?? undefined;
  return { found: knownProject(repo, newDeployment(repo, project), { lock }), records };
}

export function searchableProject({ info, repo }: KnownProject): Searchable {
  const { name, dir, workspace, applied, unapplied, defaultBranch, drift } = info;
  const pulls = [applied?.pull, unapplied?.pull].map((pull) => pull && `#${pull.number}`);
  const otherBranch = applied?.branch === defaultBranch?.name ? null : applied?.branch;
  return {
    names: [repo.id, `${repo.owner}/${repo.name}`, name, dir, workspace, applied?.headBranch, otherBranch],
    words: [applied?.user, defaultBranch?.name, ...pulls],
    commits: [applied?.commit, defaultBranch?.commit, drift?.commit],
  };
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
function defaultBranchDrift(checks: DriftRecord[], deployments: Deployment[]): Map<string, LatestDrift> {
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
        check.projects.map((result) => [
          keyOf({ repo: check.repo, project: result.project }),
          { result, checkError: check.error },
        ]),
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
      interrupted: applied.isInterrupted ?? false,
      headBranch: applied.headBranch ?? null,
      approvals: applied.approvals?.map(({ user, commit, counts }) => ({ user, commit, counts })) ?? null,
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
