import type { Stage } from "../commands/action.ts";
import { groupBy } from "../group-by.ts";
import { type Project, projectId } from "../projects/project.ts";
import type { CommitStatus, StatusValue, TaskOutcome } from "../reports.ts";
import { checksPolicies, setsFor } from "../requirements/policies.ts";
import type { Changes } from "../runs.ts";
import { summaryLine } from "../text/change-counts.ts";
import { isHeldByPolicy } from "./policies.ts";
import {
  allTasks,
  type Command,
  isChoosingPlans,
  isUpToDate,
  type Plan,
  type ProjectPhase,
  type ProjectState,
  type SubjectState,
  type Task,
} from "./state.ts";
import type { Transition } from "./transition.ts";

const REMEMBERED_PASSES = 100;

const pending = (description: string): StatusValue => ({ state: "pending", description });
const success = (description: string): StatusValue => ({ state: "success", description });
const failure = (description: string): StatusValue => ({ state: "failure", description });

/** A project's own status: pending when its run starts (`result` is null), final when it ends. */
export function reportTaskStatus(
  transition: Transition,
  command: Command,
  task: Task,
  result: TaskOutcome | null,
): void {
  if (command.kind !== "plan" && command.kind !== "apply") return;
  const stage = task.isReplanning ? "plan" : command.kind;
  report(transition, {
    commit: command.revision.head,
    branch: command.revision.headBranch,
    name: statusName(stage, task.project),
    runId: task.runId,
    ...taskStatus(stage, result),
  });
}

/** A forge keeps statuses by commit, so what was kept has none on the new head. */
export function reportKeptStatuses(
  transition: Transition,
  { revision }: Command,
  { project, runId, result }: Task,
): void {
  const where = { commit: revision.head, branch: revision.headBranch, runId };
  const isApplied = result?.outcome === "applied";
  report(transition, {
    ...where,
    name: statusName("plan", project),
    ...(isApplied ? success(describeChanges(null)) : taskStatus("plan", result)),
  });
  if (isApplied)
    report(transition, { ...where, name: statusName("apply", project), ...taskStatus("apply", result) });
}

export function reportPlanDiscarded(
  transition: Transition,
  project: Project,
  plan: Plan,
  user: string,
): void {
  const { revision } = transition.state;
  if (!revision) return;
  const where = { commit: revision.head, branch: revision.headBranch, name: statusName("plan", project) };
  report(transition, { ...where, runId: plan.id, ...failure(`Plan discarded by ${user}.`) });
}

function statusName(stage: Stage, { name, dir, workspace }: Project): string {
  return `${stage}: ${name ?? `${dir}/${workspace}`}`;
}

function taskStatus(stage: Stage, result: TaskOutcome | null): StatusValue {
  const title = stage === "plan" ? "Plan" : "Apply";
  if (result === null) return pending(`${title} in progress...`);
  if (result.outcome === "deferred") return success("It is planned once an earlier stage is applied.");
  if (result.outcome === "planned") return success(describeChanges(result.changes));
  return result.outcome === "applied" ? success("Apply succeeded.") : failure(`${title} ${result.outcome}.`);
}

function describeChanges(changes: Changes | null): string {
  if (!changes) return "Plan succeeded.";
  if (!changes.any) return "No changes. Your infrastructure matches the configuration.";
  return summaryLine(changes);
}

/** Reports the statuses that branch protection names, where they differ from what was last reported. */
export function reportCombinedStatuses(transition: Transition): void {
  const { state } = transition;
  const wanted = isSilenced(transition) ? [] : combinedStatuses(transition);
  const counterpart = (among: CommitStatus[], { commit, name }: CommitStatus): CommitStatus | undefined =>
    among.find((status) => status.commit === commit && status.name === name);

  const earlierPasses: CommitStatus[] = [];
  for (const old of state.statuses) {
    if (counterpart(wanted, old)) continue;
    // After a retarget, or a push back to an earlier head, a passed status would vouch for plans that are gone.
    const isOpen = state.revision !== null && !state.revision.merged;
    const misleads = isOpen && old.commit === state.revision?.head;
    const ending = isOpen ? "Superseded." : `The pull request was ${state.revision ? "merged" : "closed"}.`;
    if (old.state === "pending" || misleads) report(transition, { ...old, ...failure(ending) });
    else if (old.state === "success") earlierPasses.push(old);
  }
  for (const status of wanted) {
    const old = counterpart(state.statuses, status);
    if (old?.state !== status.state || old.description !== status.description) report(transition, status);
  }
  state.statuses = [...earlierPasses.slice(-REMEMBERED_PASSES), ...wanted];
}

/** A server that shares a repository with another may be told to post nothing where it has no project. */
function isSilenced({ state, facts: { settings } }: Transition): boolean {
  const hasPosted = state.statuses.some(({ commit }) => commit === state.revision?.head);
  if (hasPosted || state.planError || state.projects.length > 0 || state.required?.length) return false;
  const wasAsked = state.commands.some(({ trigger }) => trigger === "comment");
  return settings.silenceVcsStatusNoProjects || (settings.silenceVcsStatusNoPlans && !wasAsked);
}

function combinedStatuses(transition: Transition): CommitStatus[] {
  const { state } = transition;
  if (!state.revision || state.subject.kind !== "pull") return [];
  const { head: commit, headBranch: branch } = state.revision;
  if (state.revision.merged) {
    const value = mergedStatus(state, commit);
    return value ? [{ commit, branch, name: "apply", runId: null, ...value }] : [];
  }
  const mayBeHeld = transition.facts.settings.policyRules.policies.sets.length > 0 ? state.projects : [];
  const held = mayBeHeld.filter((entry) => countsTowardStatus(entry) && isHeldByPolicy(transition, entry));
  const values = planAndApplyStatuses(state, held, transition.appliesOnMerge);
  if (!values) return [];
  const all = { ...values, ...policyCheckStatus(transition, values.plan, held.length) };
  return Object.entries(all).map(([name, value]) => ({ commit, branch, name, runId: null, ...value }));
}

/** After the merge, the last head's status says whether the merge is deployed. */
function mergedStatus(
  { unapplied, unfinishedDestroys, isCompared, commands, statuses }: SubjectState,
  commit: string,
): StatusValue | null {
  const old = statuses.find((status) => status.commit === commit && status.name === "apply");
  const isBusy = commands.some(({ trigger, kind }) => trigger === "merge" || kind === "apply");
  if (unapplied?.length)
    return isBusy
      ? pending("Apply in progress...")
      : failure(`${unapplied.length} projects merged and not applied.`);
  if (!old || !unapplied) return null;
  if (unfinishedDestroys?.length) return failure("A destroy is unfinished.");
  if (commands.some(({ compared }) => compared)) return { state: old.state, description: old.description };
  return isCompared
    ? success("Merged, with nothing left to apply.")
    : failure("Merged, and not compared with what is deployed.");
}

/** It follows the plan's status until there are plans to judge. Once posted on a head, it is kept up. */
function policyCheckStatus(
  { state, facts }: Transition,
  plan: StatusValue,
  held: number,
): { policy_check?: StatusValue } {
  const { policyRules } = facts.settings;
  const isWanted =
    checksPolicies(policyRules) ||
    state.projects.some(({ project }) => project.policyCheck && checksPolicies(policyRules, project)) ||
    state.statuses.some(({ name, commit }) => name === "policy_check" && commit === state.revision?.head);
  if (!isWanted) return {};
  const entries = state.projects.filter(countsTowardStatus);
  const total = entries.length;
  if (held > 0) return { policy_check: failure(`${held}/${total} projects are blocked by policies.`) };
  if (plan.state !== "success") return { policy_check: plan };
  const checked = entries.filter(({ project }) => setsFor(policyRules, project).length > 0).length;
  if (checked === 0 && total > 0)
    return { policy_check: success("No policy set applies, so nothing was checked.") };
  return { policy_check: success(`${checked}/${total} projects had policies checked successfully.`) };
}

function planAndApplyStatuses(
  state: SubjectState,
  held: ProjectState[],
  appliesOnMerge: boolean,
): Record<Stage, StatusValue> | null {
  const entries = state.projects.filter(countsTowardStatus);
  if (state.commands.some(isChoosingPlans) || entries.some(({ current }) => current.phase === "planning")) {
    return { plan: pending("Plan in progress..."), apply: pending("Waiting for the plan.") };
  }
  if (state.planError) return { plan: failure(state.planError), apply: failure(state.planError) };
  if (!state.required) return null;

  const byPhase = groupBy(entries, ({ current }) => current.phase);
  const count = (...phases: ProjectPhase["phase"][]): number =>
    phases.reduce((sum, phase) => sum + (byPhase.get(phase)?.length ?? 0), 0);
  const total = new Set([...state.required, ...entries.map(({ project }) => projectId(project))]).size;
  const share = (part: number, words: string): string => `${part}/${total} projects ${words}.`;
  const upToDate = entries.filter(isUpToDate).length;
  const withoutPlan = new Set(
    allTasks(state)
      .filter(({ plan }) => !plan)
      .map(({ id }) => id),
  );
  const unplannedInApply = entries.filter(
    ({ current }) => current.phase === "applying" && withoutPlan.has(current.taskId),
  );
  const deferred = count("deferred") + unplannedInApply.length;

  let plan = success(share(count("planned", "applying", "applied", "apply-failed"), "planned successfully"));
  // Under apply on merge, the earlier stage is applied only once the pull request is let through.
  if (deferred > 0 && !appliesOnMerge) plan = pending(share(deferred, "waiting for an earlier stage"));
  if (count("waiting") > 0) plan = pending(share(count("waiting"), "waiting for a lock"));
  if (count("stale") > 0) plan = failure(share(count("stale"), "need a new plan"));
  const discarders = new Set(byPhase.get("discarded")?.flatMap(({ unlockedBy }) => unlockedBy ?? []));
  if (count("discarded") > 0)
    plan = failure(`${count("discarded")}/${total} plans discarded by ${[...discarders].join(", ")}.`);
  if (count("plan-failed") > 0) plan = failure(share(count("plan-failed"), "failed to plan"));

  let apply = pending(share(upToDate, "applied"));
  if (upToDate === total)
    apply = success(
      share(total, count("applied") > 0 || total === 0 ? "applied successfully" : "up to date"),
    );
  const isReady = entries.length === total && plan.state === "success" && !entries.some(isPartial);
  if (appliesOnMerge && upToDate < total && isReady)
    apply = success(
      share(
        total - upToDate - deferred,
        `to apply on merge${deferred > 0 ? `, and ${deferred} to plan then` : ""}`,
      ),
    );
  if (held.some((entry) => appliesOnMerge || isUpToDate(entry)))
    apply = failure(share(held.length, "are blocked by policies"));
  if (plan.state === "failure") apply = plan;
  if (state.unfinishedDestroys?.length) apply = failure("A destroy is unfinished.");
  if (count("apply-failed") > 0) apply = failure(share(count("apply-failed"), "failed to apply"));
  if (count("applying") > 0) apply = pending("Apply in progress...");
  return { plan, apply };
}

function isPartial({ current }: ProjectState): boolean {
  return current.phase === "planned" ? current.plan.partial : current.phase === "applied" && current.partial;
}

/** A merge may leave a deleted project's resources alone, though not before its plan is shown. */
function countsTowardStatus({ project, current }: ProjectState): boolean {
  return !project.deletion || ["planning", "applying", "apply-failed"].includes(current.phase);
}

function report(transition: Transition, status: CommitStatus): void {
  transition.report({ kind: "status", status });
}
