import { comment, listOf, say } from "../message.ts";
import { type PullLink, pullKey, samePull } from "../pull.ts";
import type { Draft } from "./draft.ts";

const REMEMBERED = 50;

/**
 * A probe travels from each waiting pull request to the holders it waits on. If it gets back to
 * where it began, the pull requests on its path wait on each other. No one reads all the locks.
 */
export function startProbe(draft: Draft): void {
  followProbe(draft, draft.newId(), []);
}

export function followProbe(draft: Draft, id: string, path: PullLink[]): void {
  const { state } = draft;
  const holders = awaitedHolders(draft);
  if (!state.pull || holders.length === 0 || !isNew(draft, id)) return;
  const extended = [...path, { ref: state.ref, url: state.pull.url }];
  for (const holder of holders) {
    const position = path.findIndex(({ ref }) => samePull(ref, holder.ref));
    if (position < 0) {
      draft.effects.push({ type: "tell", ref: holder.ref, event: { type: "probe", id, path: extended } });
      continue;
    }
    const cycle = extended.slice(position);
    for (const { ref } of cycle)
      draft.effects.push({ type: "tell", ref, event: { type: "deadlock", cycle } });
  }
}

export function reportDeadlock(draft: Draft, cycle: PullLink[]): void {
  const others = cycle.filter(({ ref }) => !samePull(ref, draft.state.ref));
  const stillWaiting = awaitedHolders(draft).some((holder) =>
    others.some(({ ref }) => samePull(ref, holder.ref)),
  );
  const members = cycle.map(({ ref }) => pullKey(ref)).sort();
  if (!stillWaiting || !isNew(draft, `${draft.state.pull?.head} ${members.join(" ")}`)) return;
  draft.notice(
    say`**This pull request and ${listOf(others.map((pull) => ({ pull })))} are waiting on each other.** Each holds a lock that another needs. Comment ${comment("unlock")} on the one that should go last, and the others are planned by themselves.`,
  );
}

function awaitedHolders({ state, locks }: Draft): PullLink[] {
  const holders = state.locks.flatMap((key) => locks[key]?.holder ?? []);
  const byPull = new Map(holders.map((holder) => [pullKey(holder.ref), holder]));
  byPull.delete(pullKey(state.ref));
  return [...byPull.values()];
}

function isNew({ state }: Draft, mark: string): boolean {
  if (state.seen.includes(mark)) return false;
  state.seen = [...state.seen, mark].slice(-REMEMBERED);
  return true;
}
