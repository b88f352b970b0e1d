import { nameOf, type Project, projectId } from "../projects/project.ts";
import { sameUser } from "../pull.ts";
import type { CheckedProject, CoveringApproval, FindingsUpdate } from "../requirements/findings.ts";
import { blocks, objection, type PolicySet, type PolicyStatus, setsFor } from "../requirements/policies.ts";
import type { Message } from "../text/message.ts";
import type { Plan, PolicyApproval, ProjectState, SubjectState, Task } from "./state.ts";
import { StateView } from "./state-view.ts";
import type { Transition } from "./transition.ts";

/** Why a user may not approve for a set, or null if they may. */
export function whyCannotApprove(
  { owners, preventSelfApprove }: PolicySet,
  { user, teams }: Pick<PolicyApproval, "user" | "teams">,
  author: string,
): "not-owner" | "author" | null {
  const isOwner =
    owners.users.some((name) => sameUser(name, user)) || owners.teams.some((team) => teams.includes(team));
  if (!isOwner) return "not-owner";
  return preventSelfApprove && sameUser(user, author) ? "author" : null;
}

function covers(approval: PolicyApproval, isSticky: boolean, plan: Plan, items: string[]): boolean {
  if (approval.plan?.id === plan.id) return true;
  const isSamePlan = plan.fingerprint !== undefined && plan.fingerprint === approval.plan?.fingerprint;
  return (isSamePlan || isSticky) && items.every((item) => approval.items.includes(item));
}

export function policyStatuses(view: StateView, project: Project, plan: Plan): PolicyStatus[] {
  const { state, facts } = view;
  const sets = setsFor(facts.settings.policyRules, project);
  if (sets.length === 0) return [];
  const entry = view.entryOf(project);
  return sets.map((set) => {
    const { name, mode, owners, approveCount } = set;
    const verdict = plan.verdicts?.find((verdict) => verdict.set === name) ?? null;
    const counting = (entry?.approvals ?? []).filter(
      (approval) =>
        approval.set === name &&
        verdict?.result === "failed" &&
        covers(approval, set.stickyApprovals, plan, verdict.items) &&
        whyCannotApprove(set, approval, state.revision?.author ?? approval.user) === null,
    );
    return {
      set: { name, mode, owners, approveCount },
      verdict,
      approvers: counting.map(({ user }) => user),
    };
  });
}

/** What the policies have against applying the plan that the task holds. */
export function policyBlockers(transition: Transition, { project, plan }: Task): Message[] {
  return plan ? policyStatuses(transition, project, plan).filter(blocks).map(objection) : [];
}

export function isHeldByPolicy(view: StateView, entry: ProjectState): boolean {
  if (setsFor(view.facts.settings.policyRules, entry.project).length === 0) return false;
  const plan = view.livePlan(entry);
  return plan !== null && policyStatuses(view, entry.project, plan).some(blocks);
}

/** When someone asks for a new plan, approvals lose their tie to the old one. Only sticky ones can count after that. */
export function detachedFromPlan(approvals: PolicyApproval[] | undefined): PolicyApproval[] | undefined {
  return approvals?.map((approval) => ({ ...approval, plan: null }));
}

/** Whether a project in the policy report has enough approvals under the set as it is now. */
export function hasApprovals(
  set: PolicySet,
  {
    approvals,
    approved = [],
    author = "",
  }: Pick<CheckedProject & FindingsUpdate, "approvals" | "approved" | "author">,
): boolean {
  if (!approvals) return approved.includes(set.name);
  const counting = approvals.filter(
    (approval) =>
      approval.set === set.name &&
      (set.stickyApprovals || !approval.needsSticky) &&
      whyCannotApprove(set, approval, author) === null,
  );
  return counting.length >= set.approveCount;
}

/**
 * Updates the policy report with what differs from `before`. It does so even without a policy set, since the
 * report must know which pull requests are open when a reload adds one.
 */
export function reportFindings(transition: Transition, before: SubjectState): void {
  if (!transition.rules.reportsTo.includes("policy-report")) return;
  const earlier = new StateView(before, transition.facts);
  const update = findingsSince(earlier, transition, transition.facts.receivedAt);
  if (update) transition.effects.push({ type: "findings", update });
}

/** Null if the policy report needs no change. */
export function findingsSince(earlier: StateView, view: StateView, at: number): FindingsUpdate | null {
  const [before, state] = [earlier.state, view.state];
  const { revision } = state;
  const wasOpen = before.revision !== null && !before.revision.merged;
  if (!revision || revision.merged)
    return wasOpen ? { origin: "pull", url: "", at, projects: [], isWhole: true } : null;

  const { url, author, baseBranch, head: commit } = revision;
  const isSameRevision =
    wasOpen && commit === before.revision?.head && baseBranch === before.revision.baseBranch;
  const news = state.projects.flatMap((entry, index) => {
    const old = before.projects[index];
    const isAsItWas =
      old?.project === entry.project &&
      old.current === entry.current &&
      old.approvals === entry.approvals &&
      earlier.livePlan(old) === view.livePlan(entry);
    if (isAsItWas && isSameRevision) return [];
    const now = checkedProject(view, entry, at);
    const was = isSameRevision && earlier.entryOf(entry.project);
    return was && JSON.stringify(checkedProject(earlier, was, at)) === JSON.stringify(now) ? [] : [now];
  });
  const projects = news.filter(({ runId, noPlan }) => runId ?? noPlan);
  const applied = news.filter(({ runId, noPlan }) => !(runId ?? noPlan));
  const dropped: CheckedProject["project"][] = before.projects
    .filter(({ project }, index) => state.projects[index]?.project !== project && !view.entryOf(project))
    .map(({ project }) => nameOf(project));

  const hasSameProjects =
    state.required === before.required &&
    state.projects.length === before.projects.length &&
    dropped.length === 0;
  if (!isSameRevision || !hasSameProjects) {
    if (!hasUnplanned(state)) dropped.push(null);
    else projects.push({ project: null, commit, checkedAt: at, verdicts: [], noPlan: "not-planned" });
  }
  if (projects.length + applied.length + dropped.length === 0) return null;
  const isWhole = state.projects.length === 0;
  return { origin: "pull", url, author, baseBranch, at, projects, applied, dropped, isWhole };
}

/** Whether the pull request may change projects that have no entry. */
function hasUnplanned({ required, projects, changesNoProject }: SubjectState): boolean {
  if (required === null || (projects.length === 0 && changesNoProject === false)) return true;
  const ids = new Set(projects.map(({ project }) => projectId(project)));
  return required.some((id) => !ids.has(id));
}

/** One that has been applied has neither `runId` nor `noPlan`. */
function checkedProject(view: StateView, entry: ProjectState, at: number): CheckedProject {
  const { project, current, approvals = [] } = entry;
  const { policyCheck } = project;
  const commit = view.state.revision?.head ?? "";
  const unchecked = { project: nameOf(project), policyCheck, commit, checkedAt: at, verdicts: [] };
  const plan = view.livePlan(entry);
  if (plan) {
    const { id: runId, finishedAt: checkedAt, verdicts = [] } = plan;
    const covering = approvals.flatMap((approval) => coverOf(approval, plan));
    return { ...unchecked, runId, checkedAt, verdicts, approvals: covering };
  }
  const { phase } = current;
  if (phase === "applied" || phase === "apply-failed") return unchecked;
  return { ...unchecked, noPlan: phase === "plan-failed" || phase === "waiting" ? phase : "not-planned" };
}

function coverOf(approval: PolicyApproval, plan: Plan): CoveringApproval[] {
  const { set, user, teams } = approval;
  const verdict = plan.verdicts?.find((one) => one.set === set);
  if (verdict?.result !== "failed" || !covers(approval, true, plan, verdict.items)) return [];
  return [{ set, user, teams, needsSticky: !covers(approval, false, plan, verdict.items) }];
}
