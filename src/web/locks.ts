import type { Lock, LockOwner } from "../core/lifecycle/state.ts";
import { lockKey } from "../core/projects/project.ts";
import { type EntryContext, whereOf } from "../store/records/journal.ts";
import type { Store } from "../store/store.ts";
import { HttpError } from "./http.ts";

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
