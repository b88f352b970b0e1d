import { changesState } from "../commands/action.ts";
import { lockKey } from "../projects/project.ts";
import { type Message, say } from "../text/message.ts";
import { answerCommands } from "./answers.ts";
import { continueApiRuns, handleApiRun } from "./api-runs.ts";
import { handleApply } from "./apply-command.ts";
import { refusalIfMergeIsPending } from "./apply-on-merge.ts";
import { handleApprovePolicies } from "./approve-policies.ts";
import { auditApprovals, auditRefusal } from "./audit.ts";
import { mergeIfComplete } from "./automerge.ts";
import { retryAfterEarlierMerge } from "./closing.ts";
import { followProbe, forgetEndedDeadlocks, reportDeadlock } from "./deadlock.ts";
import { forgetFinishedDestroys } from "./deletions.ts";
import { endDriftCheck, startDriftCheck } from "./drift.ts";
import {
  type CommandEvent,
  type Effect,
  type Facts,
  isOfRun,
  type Settings,
  type SubjectEvent,
} from "./events.ts";
import { startPostHooks } from "./hooks.ts";
import { announceQueueChanges, reportQueues } from "./lock-reports.ts";
import { releaseUnneededLocks, yieldToEarlierMerges } from "./locks.ts";
import { endMergeGroup, handleMergeGroup } from "./merge-groups.ts";
import { followMergedPull } from "./merged-pulls.ts";
import { planGrantedProjects, startCommand } from "./plan-command.ts";
import { reportFindings } from "./policies.ts";
import { autoplan, observePull, revisionOrRefusal } from "./pull-changes.ts";
import { reportLateRescue } from "./rescues.ts";
import { recordResult } from "./run-results.ts";
import { dispatchReadyWork } from "./schedule.ts";
import { decideStart } from "./start.ts";
import { type Locks, type SubjectState, stateAfterClose, taskOfRun, unfinishedTasks } from "./state.ts";
import { reportCombinedStatuses } from "./statuses.ts";
import { cancel, cancelRun, release, unlock } from "./stopping.ts";
import { Transition } from "./transition.ts";
import { dropUnusedPlans } from "./unused-plans.ts";
import { reportWebhookOutcomes } from "./webhook-outcomes.ts";

const MINUTE_MS = 60_000;

export interface Decision {
  /** Null when nothing is left to remember. */
  state: SubjectState | null;
  /** Only those that it may have changed. */
  locks: Locks;
  effects: Effect[];
}

/** What follows from one event of a subject. `locks` must hold every key that `locksInvolved` names. */
export function decide(state: SubjectState, locks: Locks, event: SubjectEvent, facts: Facts): Decision {
  const transition = new Transition(state, locks, facts);
  forgetEndedDeadlocks(transition);
  observePull(transition, event);
  auditApprovals(transition);
  handle(transition, event);

  // Nothing follows from the start of a run that only reads, unless the forge had something to say.
  const isReadOnlyStart =
    event.type === "start-requested" && !changesState(taskOfRun(state, event.runId)?.task.kind ?? "");
  if (!isReadOnlyStart || facts.forge) followUp(transition, state, locks, event);

  const finished =
    !transition.state.revision && transition.state.commands.length + transition.state.postHooks.length === 0;
  return {
    state: finished ? stateAfterClose(transition.state) : transition.state,
    locks: transition.changedLocks,
    effects: transition.effects,
  };
}

/** Handlers only record what happened. What follows from it is worked out here, the same way each time. */
function followUp(transition: Transition, before: SubjectState, locks: Locks, event: SubjectEvent): void {
  retryAfterEarlierMerge(transition);
  yieldToEarlierMerges(transition);
  planGrantedProjects(transition);
  dispatchReadyWork(transition);
  continueApiRuns(transition);
  endDriftCheck(transition);
  endMergeGroup(transition);
  followMergedPull(transition);
  releaseUnneededLocks(transition, before, event);
  announceQueueChanges(transition, locks);
  forgetFinishedDestroys(transition);
  mergeIfComplete(transition);
  startPostHooks(transition);
  // Whoever else changes a queue sends an event.
  if (!isOfRun(event) || Object.keys(transition.changedLocks).length > 0) reportQueues(transition);
  reportWebhookOutcomes(transition, before, event);
  answerCommands(transition, before);
  reportCombinedStatuses(transition);
  transition.saveDeployments();
  reportFindings(transition, before);
  dropUnusedPlans(transition, before, event);
}

function handle(transition: Transition, event: SubjectEvent): void {
  // Whoever steps in takes over from the merge.
  if (["command", "release", "cancel-run"].includes(event.type)) transition.state.mergeRetry = undefined;
  if (event.type === "changed" && !event.closed) autoplan(transition, event.user);
  else if (event.type === "command") handleCommand(transition, event);
  else if (event.type === "api-run") handleApiRun(transition, event);
  else if (event.type === "drift-check") startDriftCheck(transition, event);
  else if (event.type === "merge-group") handleMergeGroup(transition, event.isDestroyed);
  else if (event.type === "start-requested") decideStart(transition, event.runId);
  else if (event.type === "run-ended") recordResult(transition, event.runId, event.result);
  else if (event.type === "state-rescued") reportLateRescue(transition, event.runId);
  else if (event.type === "release") release(transition, event.user, event.target);
  else if (event.type === "cancel-run") cancelRun(transition, event);
  else if (event.type === "probe") followProbe(transition, event);
  else if (event.type === "deadlock") reportDeadlock(transition, event.cycle);
  // `observePull` has handled a close, and what follows from the locks is worked out for every event.
  else event.type satisfies "changed" | "lock-granted" | "queue-changed";
}

function handleCommand(transition: Transition, event: CommandEvent): void {
  const { request, user, commentId, writtenAt } = event;
  const { forbidden, settings } = transition.facts;
  const refuse = (reason: Message): void => {
    auditRefusal(transition, event, reason);
    transition.notice(say`**Nothing was run.** ${reason}`);
  };
  if (settings.emojiReaction && !forbidden && request.kind !== "refused") {
    transition.report({ kind: "reaction", id: commentId, emoji: settings.emojiReaction });
  }
  if (forbidden) refuse(forbidden);
  else if (request.kind === "help") transition.postComment({ type: "help" });
  else if (request.kind === "refused") transition.notice(request.reason);
  else if (request.kind === "cancel") cancel(transition, user);
  else if (request.kind === "unlock") unlock(transition, user, request.only);
  else if ("selection" in request) {
    const revision =
      countCommand(transition) ?? refusalIfMergeIsPending(transition) ?? revisionOrRefusal(transition);
    const source = { user, trigger: "comment" as const };
    const pushed = changesState(request.kind) && refusalIfPushed(transition, writtenAt);
    if (Array.isArray(revision)) refuse(revision);
    else if (!revision) return;
    else if (request.kind === "approve_policies")
      handleApprovePolicies(transition, { ...request, user, revision }, writtenAt);
    else if (request.kind === "apply")
      handleApply(transition, { ...request, ...source, revision }, writtenAt);
    else if (pushed) refuse(pushed);
    else startCommand(transition, { ...request, ...source, revision });
  }
}

/** Whether the decision needs the forge's present answer. It always does before an apply starts. */
export function needsForge(state: SubjectState, event: SubjectEvent, settings: Settings): boolean {
  if (state.subject.kind !== "pull") return false;
  switch (event.type) {
    case "changed":
    case "lock-granted":
    case "api-run":
      return true;
    case "command":
      if (event.request.kind === "unlock") return settings.disableUnlockLabel !== undefined;
      return "selection" in event.request;
    case "probe":
      // Someone has begun to wait for this pull request, which may have closed without its webhook arriving.
      return event.fansOut && event.path.length === 1;
    case "start-requested":
      return changesState(taskOfRun(state, event.runId)?.task.kind ?? "");
    default:
      return false;
  }
}

/** A key may come more than once. `keyOf` lets the caller remember the keys of a large pull request. */
export function locksInvolved(
  state: SubjectState,
  event: SubjectEvent,
  keyOf: typeof lockKey = lockKey,
): string[] {
  const chosen =
    event.type === "run-ended" && event.result.outcome === "discovered" ? event.result.choice.selected : [];
  // Some of these take their lock only as they start to change state, or when they are merged.
  const changing = unfinishedTasks(state).filter(({ kind }) => changesState(kind));
  const { repo } = state.subject;
  return state.locks.concat(
    chosen.map((project) => keyOf(repo, project)),
    state.projects.map(({ project }) => keyOf(repo, project)),
    changing.map(({ project }) => keyOf(repo, project)),
  );
}

/** Counts a command that would run Terraform, or says why it is one too many. */
function countCommand({ state, facts: { receivedAt, settings } }: Transition): Message | null {
  const recent = (state.recentCommands ?? []).filter((at) => receivedAt - at < MINUTE_MS);
  if (recent.length >= settings.maxCommandsPerMinute) {
    return say`This pull request has had ${recent.length} commands in a minute, which is all that ${"--max-commands-per-minute"} allows. Wait, and comment again.`;
  }
  state.recentCommands = [...recent, receivedAt];
  return null;
}

/** `import` and `state rm` have no reviewed plan, so they are refused if the head moved after the comment. */
function refusalIfPushed({ state: { movedAt }, facts }: Transition, writtenAt: number): Message | null {
  const offset = facts.forge?.status === "found" ? facts.forge.clockOffset : null;
  const written = Math.min(facts.receivedAt - 1, offset === null ? Infinity : writtenAt + offset);
  if (movedAt === undefined || movedAt <= written) return null;
  return say`The pull request may have changed after this comment was written. Read it, then comment again.`;
}
