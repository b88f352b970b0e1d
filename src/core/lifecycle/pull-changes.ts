import { type Pull, type Revision, shortCommit } from "../pull.ts";
import { withHead } from "../requirements/approvals.ts";
import { UNKNOWN_USER } from "../subject.ts";
import { type Message, say } from "../text/message.ts";
import { closePull, closeUnconfirmed, mergePull } from "./closing.ts";
import type { SubjectEvent } from "./events.ts";
import { keepableOf } from "./kept-plans.ts";
import { startCommand } from "./plan-command.ts";
import { stopCommands } from "./stopping.ts";
import type { Transition } from "./transition.ts";

/** Brings the state in line with the forge's answer, whichever event caused the question. */
export function observePull(transition: Transition, event: SubjectEvent): void {
  const { state, facts } = transition;
  const before = state.revision;
  if (state.mergedAt !== undefined) return;
  const closer = event.type === "changed" && event.closed ? event.user : null;
  if (facts.forge?.status !== "found") {
    // A deleted pull request cannot be read, so here the webhook has to be believed.
    if (before && !before.merged && closer !== null) closeUnconfirmed(transition, before, closer);
    return;
  }
  const { pull, forgeTime, clockOffset } = facts.forge;
  const wasOpen = before ? !before.merged : state.mayBeMerged;
  state.mayBeMerged = undefined;
  state.defaultBranch = facts.defaultBranch ?? state.defaultBranch;
  const user = pull.merged?.user ?? closer ?? UNKNOWN_USER;
  if (!pull.open && !(pull.merged && followsMergeInto(transition, pull.baseBranch))) {
    if (before) closePull(transition, pull, user);
    return;
  }
  state.revision = pull;
  state.heads = withHead(state.heads ?? [], pull, forgeTime);
  if (before) followMove(transition, before, pull);
  // A comment or a label on a pull request that was merged long ago is not its merge.
  if (!pull.merged || (closer === null && !wasOpen)) return;
  const { at } = pull.merged;
  state.mergedAt = Math.min(
    facts.receivedAt,
    at === null || clockOffset === null ? Infinity : at + clockOffset,
  );
  mergePull(transition, pull, user);
}

/** Where Landfall only plans, something else applies what is merged. Another branch is not what is to be deployed. */
function followsMergeInto({ state, facts: { settings } }: Transition, branch: string): boolean {
  const canApply = settings.appliesOnMerge || settings.allowCommands.includes("apply");
  return canApply && settings.servesBranch(branch) && (state.defaultBranch ?? branch) === branch;
}

function followMove(transition: Transition, before: Revision, after: Revision): void {
  const { state, facts } = transition;
  const reason = whatMoved(before, after);
  if (reason === null) return;
  state.movedAt = facts.receivedAt;
  state.autoplanned = false;
  state.required = null;
  state.changesNoProject = undefined;
  state.automerge = null;
  state.planError = null;
  if (!facts.settings.servesBranch(after.baseBranch))
    state.projects = state.projects.filter(
      ({ applyStarted, current }) => applyStarted && current.phase !== "waiting",
    );
  const isPush = before.baseBranch === after.baseBranch;
  for (const entry of state.projects) {
    const keepable = isPush ? keepableOf(entry, before.head) : undefined;
    // A push costs neither a lock nor a position in its queue.
    if (entry.current.phase !== "waiting" && entry.current.phase !== "plan-failed")
      entry.current = { phase: "stale", reason, ...(keepable && { keepable }) };
  }
  stopCommands(transition, reason);
}

function whatMoved(before: Revision, after: Revision): Message | null {
  if (before.baseBranch !== after.baseBranch) {
    return say`the target branch changed from ${before.baseBranch} to ${after.baseBranch}`;
  }
  if (before.head !== after.head) {
    return say`the head moved from ${shortCommit(before.head)} to ${shortCommit(after.head)}`;
  }
  return null;
}

/** The revision if Terraform may run for it; if not, the reason, or null where that is silenced. */
export function revisionOrRefusal({
  state,
  facts: { forge, settings },
}: Transition): Revision | Message | null {
  if (state.subject.kind !== "pull") return state.revision ?? say`The API run has ended.`;
  if (forge?.status !== "found") {
    return say`The forge could not be asked for the pull request's present state: ${forge?.reason ?? []}`;
  }
  if (!settings.servesBranch(forge.pull.baseBranch)) return null;
  // Whatever came from a fork is the repository's own by now.
  if (state.revision?.merged) return state.revision;
  if (!forge.pull.open) return say`This pull request is closed.`;
  if (!forge.pull.fork || settings.allowForkPrs) return forge.pull;
  if (settings.silenceForkPrErrors) return null;
  return say`This pull request comes from a fork, and the server was not started with ${"--allow-fork-prs"}.`;
}

export function autoplan(transition: Transition, user: string): void {
  const { state, facts } = transition;
  if (facts.forge?.status !== "found" || !facts.forge.pull.open) return;
  if (!facts.settings.servesBranch(facts.forge.pull.baseBranch)) return;
  if (whyNoAutoplan(transition, facts.forge.pull) !== null) return;
  state.autoplanned = true;
  const revision = facts.forbidden ?? revisionOrRefusal(transition);
  if (Array.isArray(revision)) transition.notice(say`**Nothing was planned.** ${revision}`);
  else if (revision)
    startCommand(transition, {
      kind: "plan",
      revision,
      user,
      trigger: "push",
      selection: { by: "changes" },
      args: [],
    });
}

/** Null if an open pull request is due for its automatic plan. */
export function whyNoAutoplan({ state, facts: { settings } }: Transition, pull: Pull): string | null {
  const label = settings.disableAutoplanLabel;
  if (state.autoplanned) return "Its head has been planned already.";
  if (settings.disableAutoplan) return "--disable-autoplan is set.";
  if (pull.draft && !settings.allowDraftPrs) return "It is a draft, and --allow-draft-prs is not set.";
  return label !== undefined && pull.labels.includes(label) ? "It has the --disable-autoplan-label." : null;
}
