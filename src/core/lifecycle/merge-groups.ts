import { nameOf } from "../projects/project.ts";
import type { MergeGroup } from "../pull.ts";
import type { StatusValue } from "../reports.ts";
import { checksPolicies } from "../requirements/policies.ts";
import type { Discovery } from "../runs.ts";
import { MERGE_QUEUE_USER, type PullSubject } from "../subject.ts";
import { plainText, say } from "../text/message.ts";
import type { Effect, PullInGroup } from "./events.ts";
import { verdictOn } from "./merge-group-verdict.ts";
import { type Command, type GroupCheck, type GroupVerdict, isDone, newWork } from "./state.ts";
import { stopCommands } from "./stopping.ts";
import type { Transition } from "./transition.ts";

const HAS_LEFT = say`the group has left the merge queue`;

/** Has the projects at a merge group's commit chosen, or ends that when the group is destroyed. Terraform never runs. */
export function handleMergeGroup(transition: Transition, isDestroyed: boolean): void {
  const { state, facts } = transition;
  const { subject } = state;
  if (isDestroyed) stopCommands(transition, HAS_LEFT);
  if (subject.kind !== "merge-group" || !facts.mergeQueue || state.commands.length > 0) return;
  if (facts.mergeQueue.status === "unavailable") {
    report(transition, unchecked(facts.mergeQueue.reason));
    return;
  }
  const { pulls } = facts.mergeQueue;
  const own = pulls.at(-1);
  if (!own) return;
  const { head, headBranch, baseBranch, repo } = subject;
  const headRepo = { owner: repo.owner, name: repo.name };
  state.revision = { head, headBranch, baseBranch, headRepo, fork: false, author: own.author, url: own.url };
  state.commands.push({
    id: transition.newId(),
    kind: "plan",
    trigger: "merge-group",
    user: MERGE_QUEUE_USER,
    selection: { by: "changes" },
    args: [],
    revision: state.revision,
    startedAt: facts.receivedAt,
    discovery: newWork(),
    group: checkOf(pulls),
    error: null,
    notes: [],
    tasks: [],
  });
  if (!isSilenced(transition))
    report(transition, { state: "pending", description: "Checking the merge group..." });
}

function checkOf(pulls: PullInGroup[]): GroupCheck {
  const entries = pulls.flatMap(({ state }) => state?.projects ?? []);
  return {
    pulls: pulls.map(({ state: _state, ...pull }) => pull),
    applied: entries.flatMap(({ project, applyStarted }) => (applyStarted ? [nameOf(project)] : [])),
    hasPolicyStatus: pulls.some(({ state }) => state?.statuses.some(({ name }) => name === "policy_check")),
  };
}

/** Acts on what a discovery found at the group's commit. */
export function checkMergeGroup(transition: Transition, command: Command, found: Discovery): void {
  const { mergeQueue } = transition.facts;
  if (mergeQueue?.status !== "found" || mergeQueue.pulls.length === 0) return;
  const { pulls } = mergeQueue;
  const hasMoved = pulls.length !== command.group?.pulls.length;
  command.group = checkOf(pulls);
  // An entry ahead has been merged, so its changes are now the target branch's.
  if (hasMoved) command.discovery = newWork();
  else command.group.verdict = verdictOn(transition, command.revision, pulls, found);
}

/** Gives a group its final statuses, however its check has ended, and tells its pull request why they fail. */
export function endMergeGroup(transition: Transition): void {
  const { state, effects } = transition;
  const command = state.commands.find(isDone);
  if (!command?.group) return;
  const verdict = command.group.verdict ?? verdictWithoutCheck(transition, command);
  command.group = { ...command.group, verdict };
  if (!(verdict.isEmpty && isSilenced(transition))) report(transition, verdict);
  const own = command.group.pulls.at(-1);
  if (own && verdict.explanation) {
    const to: PullSubject = { kind: "pull", repo: state.subject.repo, number: own.number };
    const message = say`**Its entry in the merge queue has failed.** ${verdict.explanation}`;
    const answer = { type: "notice" as const, message };
    effects.push({ type: "report", to, report: { kind: "comment", id: command.id, answer } });
  }
  transition.endSubject();
}

function verdictWithoutCheck(
  { facts: { mergeQueue } }: Transition,
  { discovery, error }: Command,
): GroupVerdict {
  const hasLeft = mergeQueue?.status === "found" && mergeQueue.pulls.length === 0;
  const stop = hasLeft ? HAS_LEFT : discovery?.stop?.reason;
  if (stop) return unchecked(`${plainText(stop)}.`);
  const reason = error ?? (mergeQueue?.status === "unavailable" ? mergeQueue.reason : "");
  return { ...unchecked(reason), explanation: say`It could not be checked: ${reason}` };
}

export function unchecked(reason: string): StatusValue {
  return { state: "failure", description: `Not checked: ${reason}` };
}

/** A server that shares a repository with another may be told to post nothing where it has no project. */
function isSilenced({ facts: { settings } }: Transition): boolean {
  return settings.silenceVcsStatusNoProjects || settings.silenceVcsStatusNoPlans;
}

function report({ state: { subject, commands }, facts, effects }: Transition, value: StatusValue): void {
  const hasPolicies =
    checksPolicies(facts.settings.policyRules) || commands.some(({ group }) => group?.hasPolicyStatus);
  if (subject.kind === "merge-group") effects.push(...groupStatuses(subject, value, hasPolicies));
}

/** All the statuses that branch protection may require get the same value. */
export function groupStatuses(
  { head: commit, headBranch: branch }: MergeGroup,
  { state, description }: StatusValue,
  hasPolicies: boolean,
): Effect[] {
  return ["plan", "apply", ...(hasPolicies ? ["policy_check"] : [])].map((name) => ({
    type: "report",
    report: { kind: "status", status: { commit, branch, name, runId: null, state, description } },
  }));
}
