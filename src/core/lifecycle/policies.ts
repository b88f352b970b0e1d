import { nameOf, type Project } from "../projects/project.ts";
import { sameUser } from "../pull.ts";
import type { CheckedProject } from "../requirements/findings.ts";
import {
  blocks,
  isApproved,
  objection,
  type PolicySet,
  type PolicyStatus,
  setsFor,
} from "../requirements/policies.ts";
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

function covers(approval: PolicyApproval, set: PolicySet, plan: Plan, items: string[]): boolean {
  if (approval.plan?.id === plan.id) return true;
  const isSamePlan = plan.fingerprint !== undefined && plan.fingerprint === approval.plan?.fingerprint;
  return (isSamePlan || set.stickyApprovals) && items.every((item) => approval.items.includes(item));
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
        covers(approval, set, plan, verdict.items) &&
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

/** Updates the policy report with the verdicts and approvals that differ from `before`, and with the projects that have left. */
export function reportFindings(transition: Transition, before: SubjectState): void {
  const { state, facts } = transition;
  if (
    !transition.rules.reportsTo.includes("policy-report") ||
    facts.settings.policyRules.policies.sets.length === 0
  )
    return;
  const earlier = new StateView(before, facts);
  const isSameRevision =
    state.revision?.head === before.revision?.head && state.revision?.author === before.revision?.author;
  const moved = state.projects.filter((entry, index) => {
    const old = before.projects[index];
    const isAsItWas =
      old?.project === entry.project &&
      old.approvals === entry.approvals &&
      earlier.livePlan(old) === transition.livePlan(entry);
    return !isAsItWas || !isSameRevision;
  });
  const news = moved.flatMap((entry) => {
    const [now, old] = [
      checkedProject(transition, entry),
      checkedProject(earlier, earlier.entryOf(entry.project)),
    ];
    return now && JSON.stringify(now) !== JSON.stringify(old) ? [now] : [];
  });
  const left = before.projects
    .map(({ project }) => project)
    .filter((project, index) => state.projects[index]?.project !== project && !transition.entryOf(project));
  if (news.length + left.length === 0) return;
  const isChecked = ({ verdicts }: CheckedProject): boolean => verdicts.length > 0;
  const unchecked = news.filter((checked) => !isChecked(checked)).map(({ project }) => project);
  transition.effects.push({
    type: "findings",
    update: {
      origin: "pull",
      url: state.revision?.url ?? "",
      at: facts.receivedAt,
      projects: news.filter(isChecked),
      dropped: [...left.map(nameOf), ...unchecked],
      isWhole: state.projects.length === 0,
    },
  });
}

function checkedProject(view: StateView, entry: ProjectState | undefined): CheckedProject | null {
  const plan = entry && view.livePlan(entry);
  if (!plan) return null;
  const approved = policyStatuses(view, entry.project, plan).filter(isApproved);
  return {
    project: nameOf(entry.project),
    commit: view.state.revision?.head ?? "",
    checkedAt: plan.finishedAt,
    verdicts: plan.verdicts ?? [],
    approved: approved.map(({ set }) => set.name),
  };
}
