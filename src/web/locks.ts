import { changesState } from "../core/commands/action.ts";
import type { Deployment, LastApply } from "../core/deployments.ts";
import { groupBy } from "../core/group-by.ts";
import { type Lock, type LockOwner, type SubjectState, unfinishedTasks } from "../core/lifecycle/state.ts";
import { lockKey, sameTarget } from "../core/projects/project.ts";
import { type Subject, sameSubject, subjectKey, subjectLabel } from "../core/subject.ts";
import { unlessUnreadable } from "../store/pool.ts";
import { type EntryContext, whereOf } from "../store/records/journal.ts";
import type { Store } from "../store/store.ts";
import { HttpError } from "./http.ts";
import type { Searchable } from "./search.ts";

export interface LockUser {
  pull: EntryContext["pull"];
  user: string;
  since: number;
}

/** A lock as anyone may see it. */
export interface LockInfo {
  id: string;
  repository: string;
  name: string | null;
  dir: string;
  workspace: string;
  holder: LockUser;
  /** The lock queue, under its name in /api/v1/locks. */
  line: LockUser[];
}

/** What the holder has done to the lock's state. `started` is a change of state whose end is not on record, such as an import. */
export interface HolderApply {
  result: LastApply["result"] | "interrupted" | "running" | "started";
  at: number | null;
  isMerged: boolean;
}

export interface LockDetails extends LockInfo {
  /** Null if the holder has only planned. */
  applied: HolderApply | null;
}

export function lockInfo(lock: Lock): LockInfo {
  const { holder, queue, dir, workspace } = lock;
  const userOf = (one: LockOwner): LockUser => ({
    pull: whereOf(one).pull,
    user: one.user,
    since: one.since,
  });
  return {
    id: lockKey(holder.subject.repo, lock),
    repository: holder.subject.repo.id,
    name: holder.project,
    dir,
    workspace,
    holder: userOf(holder),
    line: queue.map(userOf),
  };
}

/** Reads what it takes to give the details of these locks. */
export async function lockDescriber(store: Store, locks: Lock[]): Promise<(lock: Lock) => LockDetails> {
  const [stateOf, deployments] = await Promise.all([holderStates(store, locks), store.deployments.list()]);
  const byDir = groupBy(deployments, ({ project }) => project.dir);
  return (lock) => ({
    ...lockInfo(lock),
    applied: holderApply(lock, stateOf(lock), byDir.get(lock.dir) ?? []),
  });
}

function holderApply(lock: Lock, state: SubjectState | null, records: Deployment[]): HolderApply | null {
  const isMerged = state?.revision?.merged !== undefined;
  const isRunning = (state ? unfinishedTasks(state) : []).some(
    ({ kind, project, startedAt, isReplanning }) =>
      changesState(kind) && startedAt !== undefined && !isReplanning && sameTarget(project, lock),
  );
  if (isRunning) return { result: "running", at: null, isMerged };
  const [last] = records
    .flatMap(({ project, applied }) => (applied && sameTarget(project, lock) ? applied : []))
    .filter(({ subject }) => sameSubject(subject, lock.holder.subject))
    .sort((a, b) => b.at - a.at);
  if (last) return { result: last.isInterrupted ? "interrupted" : last.result, at: last.at, isMerged };
  const entry = state?.projects.find(
    ({ project, applyStarted }) => applyStarted && sameTarget(project, lock),
  );
  if (!entry) return null;
  // An apply that changes nothing leaves no record.
  return { result: entry.current.phase === "applied" ? "applied" : "started", at: null, isMerged };
}

/** A lock does not say at which commit its holder is, or what it has done. */
export async function holderStates(
  { states }: Store,
  locks: Lock[],
): Promise<(lock: Lock) => SubjectState | null> {
  const subjects = new Map(locks.map(({ holder: { subject } }) => [subjectKey(subject), subject]));
  const load = async ([key, subject]: [string, Subject]): Promise<[string, SubjectState | null]> => [
    key,
    await unlessUnreadable(states.loadState(subject), null),
  ];
  const found = new Map(await Promise.all([...subjects].map(load)));
  return ({ holder }) => found.get(subjectKey(holder.subject)) ?? null;
}

/** Without its holder's state, a lock is not found by branch or commit. */
export function searchableLock(
  { dir, workspace, holder, queue }: Lock,
  state: SubjectState | null,
): Searchable {
  const { repo } = holder.subject;
  const owners = [holder, ...queue];
  const revision = state?.revision;
  return {
    names: [repo.id, `${repo.owner}/${repo.name}`, dir, workspace, revision?.headBranch].concat(
      owners.map(({ user }) => user),
    ),
    words: [revision?.baseBranch, ...owners.map(({ subject }) => subjectLabel(subject))],
    commits: [revision?.head, revision?.merged?.commit],
  };
}

/** Changes whenever the lock changes hands, so that a stale unlock form can be refused. */
export function holderTag({ pull, since }: LockUser): string {
  return `${pull?.number ?? 0}.${since}`;
}

/** Atlantis's id of a lock. */
export function lockName({ dir, workspace, holder: { subject, project } }: Lock): string {
  return `${subject.repo.owner}/${subject.repo.name}/${dir}/${workspace}/${project ?? ""}`;
}

/** By Landfall's id, or by Atlantis's, with or without its project. */
export async function findLock({ locks }: Store, id: string): Promise<Lock> {
  const own = await locks.read(id);
  if (own) return own;
  const isNamed = (lock: Lock): boolean =>
    lockName(lock) === id || lockName(lock) === `${id}/${lock.holder.project ?? ""}`;
  const [lock, other] = (await locks.list()).filter(isNamed);
  if (!lock) throw new HttpError(404, "There is no such lock. It may have been freed.");
  if (other) throw new HttpError(409, "Several locks have that name. Use an id from /api/v1/locks.");
  return lock;
}
