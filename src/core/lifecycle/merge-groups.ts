import { nameOf, type Project, projectId, projectLabel } from "../projects/project.ts";
import type { QueuedPull } from "../pull.ts";
import type { CommitStatus } from "../reports.ts";
import { checksPolicies } from "../requirements/policies.ts";
import type { Discovery } from "../runs.ts";
import { MERGE_QUEUE_USER, type PullSubject, sameSubject } from "../subject.ts";
import { comment, listOf, type Message, plainText, say } from "../text/message.ts";
import { isLive } from "./deployments.ts";
import type { PullInGroup } from "./events.ts";
import { type Command, type GroupCheck, isDone, newWork, type ProjectState } from "./state.ts";
import { StateView } from "./state-view.ts";
import { stopCommands } from "./stopping.ts";
import type { Transition } from "./transition.ts";

type Verdict = NonNullable<GroupCheck["verdict"]>;

/** Has the projects at a merge group's commit chosen, or ends that when the group is destroyed. Terraform never runs. */
export function handleMergeGroup(transition: Transition, isDestroyed: boolean): void {
  const { state, facts } = transition;
  const { subject } = state;
  if (isDestroyed) stopCommands(transition, say`the group has left the merge queue`);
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

/** Compares what a discovery found at the group's commit with what its pull requests have planned and applied. */
export function judgeMergeGroup(transition: Transition, command: Command, { choice }: Discovery): void {
  const { mergeQueue, settings } = transition.facts;
  if (mergeQueue?.status !== "found") {
    command.error = mergeQueue?.reason ?? "The merge queue was not read.";
    return;
  }
  const { pulls } = mergeQueue;
  if (pulls.length === 0) return;
  const numbers = (listed: QueuedPull[] = []): string => listed.map(({ number }) => number).join();
  const hasMoved = numbers(pulls) !== numbers(command.group?.pulls);
  command.group = checkOf(pulls);
  if (hasMoved) {
    // An entry ahead has been merged, so its changes are now the target branch's.
    command.discovery = newWork();
    return;
  }

  const views = pulls.flatMap(({ state, head }) =>
    state?.revision?.head === head && state.revision.baseBranch === command.revision.baseBranch
      ? [new StateView(state, transition.facts)]
      : [],
  );
  const required = new Set(choice.required);
  const affected = choice.selected.filter(
    (project) =>
      !project.deletion && (required.has(projectId(project)) || views.some((view) => view.entryOf(project))),
  );
  const stale = affected.filter((project) => !isCovered(transition, command, views, project));
  const unmet = views.flatMap((view) => unmetStatus(transition, view));
  const done =
    views.some((view) => view.appliesOnMerge) || !settings.allowCommands.includes("apply")
      ? "planned"
      : "applied";
  const problem =
    unmet[0] ??
    (stale.length > 0 ? say`Not ${[done]} as this group has it: ${listOf(stale.map(projectLabel))}.` : null);
  if (!problem && affected.length === 0 && isSilenced(transition)) command.group.isSilent = true;
  command.group.verdict = problem
    ? { state: "failure", description: plainText(problem) }
    : {
        state: "success",
        description: `${affected.length}/${affected.length} projects are as they were ${done}.`,
      };
  if (problem) command.notes.push(unmet.length > 0 ? problem : say`${problem} ${adviceFor(command, done)}`);
}

function adviceFor({ revision }: Command, done: string): Message {
  const apply = done === "applied" ? say` and ${comment("apply")}` : [];
  return say`The group also has the newer commits of ${revision.baseBranch} and the entries ahead. Once those are merged, update this branch, comment ${comment("plan")}${apply}, and queue it again.`;
}

/** Whether the project's inputs are deployed, or are those that a pull request's statuses speak for. */
function isCovered(
  transition: Transition,
  { revision }: Command,
  views: StateView[],
  project: Project,
): boolean {
  const deployment = transition.readDeployment(project);
  if (isLive(deployment, project.version, revision.head)) return true;
  const { applied } = deployment;
  const isOvertaken = (view: StateView, entry: ProjectState): boolean =>
    applied !== null &&
    !sameSubject(applied.subject, view.state.subject) &&
    applied.at > (view.livePlan(entry)?.startedAt ?? entry.chosenAt ?? 0);
  return views.some((view) => {
    const entry = view.entryOf(project);
    const inputs = entry?.project.version?.inputs;
    return entry && inputs !== undefined && inputs === project.version?.inputs && !isOvertaken(view, entry);
  });
}

/** The first of a pull request's combined statuses that has not passed. Where Landfall only plans, `apply` never does. */
function unmetStatus({ facts }: Transition, { state, appliesOnMerge }: StateView): Message[] {
  const { subject, revision, statuses, projects } = state;
  const canApply = appliesOnMerge || facts.settings.allowCommands.includes("apply");
  const link = { link: { subject, url: revision?.url ?? "" } };
  const own = statuses.filter(
    ({ commit, name }) => commit === revision?.head && (canApply || name !== "apply"),
  );
  if (own.length === 0) return projects.length > 0 ? [say`${link} has not been planned at its head.`] : [];
  const unmet = own.find((status) => status.state !== "success");
  return unmet ? [say`${link} has not passed ${unmet.name}: ${unmet.description}`] : [];
}

/** Gives a group its final statuses, however its check has ended, and tells its pull request why they fail. */
export function endMergeGroup(transition: Transition): void {
  const { state, facts, effects } = transition;
  const command = state.commands.find(isDone);
  if (!command?.group) return;
  const { group, discovery, error } = command;
  const isGone = facts.mergeQueue?.status === "found" && facts.mergeQueue.pulls.length === 0;
  const stop = isGone ? say`the group has left the merge queue` : discovery?.stop?.reason;
  const verdict = stop ? unchecked(`${plainText(stop)}.`) : (group.verdict ?? unchecked(error ?? ""));
  if (!group.isSilent) report(transition, verdict);
  const own = group.pulls.at(-1);
  if (own && !stop && verdict.state === "failure") {
    const to: PullSubject = { kind: "pull", repo: state.subject.repo, number: own.number };
    const why = command.notes.at(-1) ?? say`Its projects could not be chosen: ${error ?? ""}`;
    const message = say`**Its entry in the merge queue has failed.** ${why}`;
    effects.push({
      type: "report",
      to,
      report: { kind: "comment", id: command.id, answer: { type: "notice", message } },
    });
  }
  transition.endSubject();
}

function unchecked(reason: string): Verdict {
  return { state: "failure", description: `Not checked: ${reason}` };
}

/** A server that shares a repository with another may be told to post nothing where it has no project. */
function isSilenced({ facts: { settings } }: Transition): boolean {
  return settings.silenceVcsStatusNoProjects || settings.silenceVcsStatusNoPlans;
}

/** All the statuses that branch protection may require get the same value. */
function report(transition: Transition, value: Pick<CommitStatus, "state" | "description">): void {
  const { subject, commands } = transition.state;
  if (subject.kind !== "merge-group") return;
  const hasPolicies =
    checksPolicies(transition.facts.settings.policyRules) ||
    commands.some(({ group }) => group?.hasPolicyStatus);
  for (const name of ["plan", "apply", ...(hasPolicies ? ["policy_check"] : [])]) {
    const status = { commit: subject.head, branch: subject.headBranch, name, runId: null, ...value };
    transition.report({ kind: "status", status });
  }
}
