import { groupBy } from "../group-by.ts";
import { projectLabel } from "../projects/project.ts";
import { ProjectIndex } from "../projects/project-index.ts";
import { type Subject, sameSubject, subjectKey } from "../subject.ts";
import { comment, listOf, type Message, say } from "../text/message.ts";
import type { Lock, Locks } from "./state.ts";
import type { Transition } from "./transition.ts";

const MAX_LINES = 20;
const NOBODY_WAITS = say`No other pull request is waiting for this one's locks any more.`;

/** Tells the others in each queue that this decision has changed. The one who is granted a lock is told by that. */
export function announceQueueChanges(transition: Transition, before: Locks): void {
  const claimantsOf = (lock: Lock | null | undefined): Subject[] =>
    lock ? [lock.holder, ...lock.queue].map(({ subject }) => subject) : [];
  const others = new Map<string, Subject>();
  for (const [key, lock] of Object.entries(transition.changedLocks)) {
    const claimants = claimantsOf(lock);
    const earlier = claimantsOf(before[key]).map(subjectKey);
    if (claimants.map(subjectKey).join() === earlier.join()) continue;
    claimants.forEach((subject, position) => {
      // Those ahead of a newcomer keep their position, and only the holder is told who waits.
      const isNews =
        position === 0 ||
        earlier[position] !== subjectKey(subject) ||
        earlier[0] !== subjectKey(claimants[0] ?? subject);
      if (isNews) others.set(subjectKey(subject), subject);
    });
  }
  others.delete(subjectKey(transition.state.subject));
  for (const effect of transition.effects)
    if (effect.type === "send" && effect.event.type === "lock-granted")
      others.delete(subjectKey(effect.subject));
  for (const subject of others.values())
    transition.effects.push({ type: "send", subject, event: { type: "queue-changed" } });
}

/** Keeps the pull request's comments true on who waits for it, and whom it waits for. */
export function reportQueues(transition: Transition): void {
  const { state } = transition;
  const locks = state.locks.map((key) => transition.lockOf(key)).filter((lock) => lock !== null);
  const isOwn = ({ subject }: { subject: Subject }): boolean => sameSubject(subject, state.subject);
  reportWaiters(
    transition,
    locks.filter(({ holder, queue }) => queue.length > 0 && isOwn(holder)),
  );

  const waits = locks
    .filter(({ holder }) => !isOwn(holder))
    .map(({ dir, workspace, holder: { subject, url }, queue }) => ({
      ...{ dir, workspace, holder: { subject, url } },
      position: queue.findIndex(isOwn) + 1,
    }));
  const summary = waits.map(({ dir, workspace, holder, position }) => [
    dir,
    workspace,
    subjectKey(holder.subject),
    position,
  ]);
  const reported = waits.length > 0 ? JSON.stringify(summary) : undefined;
  if (reported && reported !== state.reportedWaits)
    transition.report({ kind: "lock-positions", id: "all", waits });
  state.reportedWaits = reported;
  // A command that is still running writes its comment from these.
  const awaited = ProjectIndex.of(waits);
  for (const command of waits.length > 0 ? state.commands : [])
    command.tasks = command.tasks.map((task) => {
      const wait = task.result?.outcome === "waiting" && awaited.at(task.project)[0];
      return wait
        ? { ...task, result: { outcome: "waiting", holder: wait.holder, position: wait.position } }
        : task;
    });
}

/** One comment is edited for as long as anyone waits. A later wait gets a new one, so that people are notified. */
function reportWaiters(transition: Transition, wanted: Lock[]): void {
  const { state } = transition;
  const known = state.waitersComment;
  if (wanted.length === 0) {
    if (known) transition.postComment({ type: "notice", message: NOBODY_WAITS }, known.id);
    state.waitersComment = undefined;
    return;
  }
  const lines = [
    ...groupBy(wanted, ({ queue }) => queue.map(({ subject }) => subjectKey(subject)).join()).values(),
  ].map((locks): Message => {
    const labels = listOf(locks.map((lock) => projectLabel({ ...lock, name: lock.holder.project })));
    const waiters = (locks[0]?.queue ?? []).map(({ subject, url }) => ({ link: { subject, url } }));
    return say`\n- ${labels}: ${listOf(waiters)}`;
  });
  const how = state.revision?.merged
    ? say`They go on once it is applied. To let them go first and leave it unapplied`
    : say`They go on when it is merged or closed. To let them go first`;
  const message = say`**Other pull requests are waiting for this one's locks:**\n${lines.slice(0, MAX_LINES).flat()}\n\n${how}, comment ${comment("unlock")}.`;
  const text = JSON.stringify(message);
  if (known?.text === text) return;
  state.waitersComment = { id: known?.id ?? transition.newId(), text };
  transition.postComment({ type: "notice", message }, state.waitersComment.id);
}
