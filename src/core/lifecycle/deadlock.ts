import { type SubjectLink, sameSubject, subjectKey } from "../subject.ts";
import { comment, listOf, say } from "../text/message.ts";
import type { SubjectEvent } from "./events.ts";
import type { Transition } from "./transition.ts";

const REMEMBERED = 50;

type Probe = SubjectEvent & { type: "probe" };

/**
 * A probe travels from each waiting pull request to the holders it waits on. If it gets back to
 * where it began, the pull requests on its path wait on each other. No one reads all the locks.
 */
export function startProbe(transition: Transition): void {
  followProbe(transition, { type: "probe", id: transition.newId(), path: [], fansOut: true });
}

export function followProbe(transition: Transition, probe: Probe): void {
  const { state } = transition;
  const holders = awaitedHolders(transition);
  if (!state.revision || holders.length === 0 || !isNew(transition, probe.id)) return;
  const path = [...probe.path, { subject: state.subject, url: state.revision.url }];
  for (const { subject } of holders) {
    const position = path.findIndex((visited) => sameSubject(visited.subject, subject));
    if (position < 0) transition.effects.push({ type: "send", subject, event: { ...probe, path } });
    if (position === 0)
      transition.effects.push({ type: "send", subject, event: { type: "deadlock", cycle: path } });
  }
  // A forwarded probe can miss cycles. So each waiter also sends its own, which finds one if the waiter is in any.
  if (probe.fansOut && probe.path.length > 0)
    followProbe(transition, { type: "probe", id: transition.newId(), path: [], fansOut: false });
}

/** Once a pull request waits for nobody, a cycle that forms again is news. */
export function forgetEndedDeadlocks(transition: Transition): void {
  const { state } = transition;
  if (state.seenProbes.length > 0 && awaitedHolders(transition).length === 0) state.seenProbes = [];
}

export function reportDeadlock(transition: Transition, cycle: SubjectLink[]): void {
  const others = cycle.filter(({ subject }) => !sameSubject(subject, transition.state.subject));
  const stillWaiting = awaitedHolders(transition).some((holder) =>
    others.some(({ subject }) => sameSubject(subject, holder.subject)),
  );
  const members = cycle.map(({ subject }) => subjectKey(subject)).sort();
  if (!stillWaiting || !isNew(transition, `${transition.state.revision?.head} ${members.join(" ")}`)) return;
  transition.notice(
    say`**This pull request and ${listOf(others.map((link) => ({ link })))} are waiting on each other.** Each holds a lock that another needs. Comment ${comment("unlock")} on the one that should go last, and the others are planned by themselves.`,
  );
}

function awaitedHolders(transition: Transition): SubjectLink[] {
  const { state } = transition;
  const byPull = new Map<string, SubjectLink>();
  for (const key of state.locks) {
    const holder = transition.lockOf(key)?.holder;
    if (holder && !sameSubject(holder.subject, state.subject)) byPull.set(subjectKey(holder.subject), holder);
  }
  return [...byPull.values()];
}

function isNew({ state }: Transition, mark: string): boolean {
  if (state.seenProbes.includes(mark)) return false;
  state.seenProbes = [...state.seenProbes, mark].slice(-REMEMBERED);
  return true;
}
