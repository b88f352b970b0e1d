import { changesState } from "../commands/action.ts";
import {
  type LockTarget,
  lockKey,
  type Project,
  type ProjectName,
  projectLabel,
  sameTarget,
} from "../projects/project.ts";
import { ProjectIndex } from "../projects/project-index.ts";
import type { LockWait } from "../reports.ts";
import { sameSubject } from "../subject.ts";
import { listOf, type Message, say } from "../text/message.ts";
import { startProbe } from "./deadlock.ts";
import { isOfRun, type SubjectEvent } from "./events.ts";
import { settledProjects } from "./ordering.ts";
import {
  allTasks,
  type Command,
  isDone,
  isUpToDate,
  type Lock,
  type LockOwner,
  type ProjectState,
  pendingMerge,
  type SubjectState,
  unfinishedTasks,
} from "./state.ts";
import type { Transition } from "./transition.ts";

function read(transition: Transition, target: LockTarget): Lock | null {
  return transition.lockOf(lockKey(transition.state.subject.repo, target));
}

/** A copy of the lock, which takes its place and may be changed. */
function edit(transition: Transition, key: string, lock: Lock): Lock {
  const copy = { ...lock, holder: { ...lock.holder }, queue: lock.queue.map((owner) => ({ ...owner })) };
  transition.changedLocks[key] = copy;
  return copy;
}

export function holdsLock(transition: Transition, target: LockTarget): boolean {
  const lock = read(transition, target);
  return lock !== null && sameSubject(lock.holder.subject, transition.state.subject);
}

/** When each merge that waits for this lock happened, on the forge's clock. */
export function queuedMerges(transition: Transition, target: LockTarget): number[] {
  const lock = read(transition, target);
  return lock?.queue.flatMap(({ merge }) => merge?.at ?? []) ?? [];
}

export function holdsUpEarlierMerge(transition: Transition, target: LockTarget): boolean {
  const lock = read(transition, target);
  const [next] = lock?.queue ?? [];
  return holdsLock(transition, target) && !!lock?.holder.merge && !!next && byMerge(next, lock.holder) < 0;
}

export function holdsAllLocks(transition: Transition): boolean {
  return transition.state.projects.every(({ project }) => holdsLock(transition, project));
}

/** Takes the lock and returns null, or joins its queue and says at which position. */
export function requestLock(
  transition: Transition,
  target: ProjectName,
  { user, revision }: Pick<Command, "user" | "revision">,
): LockWait | null {
  const { state, facts } = transition;
  const key = lockKey(state.subject.repo, target);
  const me = {
    subject: state.subject,
    url: revision.url,
    user,
    project: target.name,
    since: facts.receivedAt,
  };
  const isOwn = ({ subject }: LockOwner): boolean => sameSubject(subject, state.subject);
  const found = transition.lockOf(key);
  const lock = edit(
    transition,
    key,
    found ?? { dir: target.dir, workspace: target.workspace, holder: me, queue: [] },
  );
  if (!state.locks.includes(key)) state.locks.push(key);
  if (!isOwn(lock.holder) && !lock.queue.some(isOwn)) lock.queue.push(me);
  const own = [lock.holder, ...lock.queue].find(isOwn);
  if (own && revision.merged && transition.appliesOnMerge) {
    own.merge ??= { at: revision.merged.at ?? facts.receivedAt, seenAt: facts.receivedAt };
    // Merges are applied in their own order, whichever webhook came first, and before any open pull request is planned.
    lock.queue.sort(byMerge);
  }
  if (isOwn(lock.holder)) return null;
  return {
    holder: { subject: lock.holder.subject, url: lock.holder.url },
    position: lock.queue.findIndex(isOwn) + 1,
  };
}

/** Some forges give whole seconds, so the order of the webhooks breaks a tie. What is not merged comes last. */
function byMerge({ merge: a }: LockOwner, { merge: b }: LockOwner): number {
  return a && b ? a.at - b.at || a.seenAt - b.seenAt : Number(!a) - Number(!b);
}

export function locksOnPlan({ lockMode = "on_plan" }: Project): boolean {
  return lockMode === "on_plan";
}

export function otherHolder(transition: Transition, project: Project): LockOwner | undefined {
  if (project.lockMode === "disabled") return undefined;
  const holder = read(transition, project)?.holder;
  return holder && !sameSubject(holder.subject, transition.state.subject) ? holder : undefined;
}

/** For a change of state, which never joins the queue: nobody expects it to happen later. Returns what is in the way. */
export function takeLockNow(transition: Transition, project: Project, command: Command): Message[] {
  if (project.lockMode === "disabled") return [];
  const holder = otherHolder(transition, project);
  if (holder) return [say`${"lock"}: ${{ link: { subject: holder.subject, url: holder.url } }} holds it`];
  if (command.revision.merged || !holdsLock(transition, project)) requestLock(transition, project, command);
  return [];
}

/** A run that has not ended keeps its lock, even through a close, an unlock or a push. */
export function releaseUnneededLocks(
  transition: Transition,
  before: SubjectState,
  event: SubjectEvent,
): void {
  const { state } = transition;
  yieldIdleLocks(transition);
  const needing = needingLock(state);
  const isAsBefore =
    isOfRun(event) &&
    Object.keys(transition.changedLocks).length === 0 &&
    needsAllOf(needing, needingLock(before));
  if (!isAsBefore) {
    const wanted = ProjectIndex.of(needing.filter((project) => project !== null));
    state.locks = state.locks.filter((key) => {
      const lock = transition.lockOf(key);
      if (lock && wanted.at(lock).length > 0) return true;
      if (lock) release(transition, lock);
      return false;
    });
  }

  // A cycle can only close when this pull request joins a queue, or when others come to wait on it.
  if (
    event.type === "lock-granted" ||
    (event.type === "run-ended" && event.result.outcome === "discovered")
  ) {
    startProbe(transition);
  }
}

/** The projects of its entries and tasks. One that needs no lock leaves a gap, so that the others keep their positions. */
function needingLock(state: SubjectState): (Project | null)[] {
  const mayHold = !state.revision?.merged || canGoOnAfterMerge(state);
  return state.projects
    .map((entry) => (mayHold && needsLock(entry) ? entry.project : null))
    .concat(
      allTasks(state).map(({ status, kind, project }) =>
        status !== "done" && (kind === "plan" || changesState(kind)) ? project : null,
      ),
    );
}

/** A quick answer for the end of one task. It may say no where the answer is yes. */
function needsAllOf(needing: (Project | null)[], earlier: (Project | null)[]): boolean {
  const ended = earlier.filter((project, index) => project && project !== needing[index]);
  return (
    ended.length <= 2 && ended.every((one) => needing.some((other) => one && other && sameTarget(one, other)))
  );
}

function needsLock({ current, applyStarted, unlockedBy, hasYielded, project }: ProjectState): boolean {
  return (
    applyStarted || (locksOnPlan(project) && !unlockedBy && !hasYielded && current.phase !== "plan-failed")
  );
}

/** No close will come to free these, and what was applied is on the branch. So only work that can go on keeps a lock. */
function canGoOnAfterMerge(state: SubjectState): boolean {
  return (
    !state.commands.every(isDone) ||
    state.projects.some(
      (entry) =>
        entry.current.phase === "waiting" ||
        (entry.current.phase === "planned" && !entry.upstreamChanged && !isUpToDate(entry)),
    )
  );
}

/** A plan with no changes holds nobody up, unless something upstream is yet to be applied. */
function yieldIdleLocks(transition: Transition): void {
  const { state } = transition;
  if (
    state.revision?.merged ||
    state.commands.some((command) => !isDone(command) || command.apiRun?.thenApply)
  )
    return;
  const isWanted = ({ project }: ProjectState): boolean =>
    (read(transition, project)?.queue.length ?? 0) > 0 && holdsLock(transition, project);
  const wanted = state.projects.filter((entry) => needsLock(entry) && isWanted(entry));
  if (wanted.length === 0) return;
  const idle = new Set(settledProjects(transition, wanted).filter(({ applyStarted }) => !applyStarted));
  const sharing = new ProjectIndex(wanted, ({ project }) => project);
  const yielding = wanted.filter(({ project }) => sharing.at(project).every((other) => idle.has(other)));
  if (yielding.length === 0) return;
  for (const entry of yielding) entry.hasYielded = true;
  transition.notice(
    say`The lock on ${listOf(yielding.map(({ project }) => projectLabel(project)))} has gone to a pull request that was waiting, since there are no changes to apply here.`,
  );
}

/** A merge that has not begun its apply lets an earlier one go first, whose webhook came later. */
export function yieldToEarlierMerges(transition: Transition): void {
  const { state } = transition;
  const pending = pendingMerge(state);
  if (!pending || unfinishedTasks(state).length > 0) return;
  for (const { project } of state.projects) {
    if (!holdsUpEarlierMerge(transition, project)) continue;
    release(transition, project);
    requestLock(transition, project, pending);
  }
}

function release(transition: Transition, target: LockTarget): void {
  const key = lockKey(transition.state.subject.repo, target);
  const found = transition.lockOf(key);
  if (!found) return;
  const lock = edit(transition, key, found);
  lock.queue = lock.queue.filter(({ subject }) => !sameSubject(subject, transition.state.subject));
  if (!sameSubject(lock.holder.subject, transition.state.subject)) return;
  const next = lock.queue.shift();
  if (!next) {
    transition.changedLocks[key] = null;
    return;
  }
  lock.holder = { ...next, since: transition.facts.receivedAt };
  const isSent = transition.effects.some(
    (effect) =>
      effect.type === "send" &&
      effect.event.type === "lock-granted" &&
      sameSubject(effect.subject, next.subject),
  );
  if (!isSent)
    transition.effects.push({ type: "send", subject: next.subject, event: { type: "lock-granted" } });
}
