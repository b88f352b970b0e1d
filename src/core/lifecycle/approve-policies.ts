import type { Request } from "../commands/request.ts";
import { commandFor, nameOf, projectLabel } from "../projects/project.ts";
import { selector } from "../projects/selection.ts";
import { type Revision, sameUser } from "../pull.ts";
import {
  blocks,
  isApproved,
  ownersOf,
  type PolicySet,
  type PolicyStatus,
  setsFor,
} from "../requirements/policies.ts";
import { comment, listOf, type Message, say } from "../text/message.ts";
import { refusalIfUnreviewed } from "./apply-command.ts";
import { isHeldByPolicy, policyStatuses, whyCannotApprove } from "./policies.ts";
import type { ProjectState } from "./state.ts";
import type { Transition } from "./transition.ts";

type ApprovalRequest = Request & { kind: "approve_policies" } & { user: string; revision: Revision };

/** One set on one project. */
interface Target {
  entry: ProjectState;
  set: PolicySet;
}

export function handleApprovePolicies(
  transition: Transition,
  request: ApprovalRequest,
  writtenAt: number,
): void {
  const { policyRules } = transition.facts.settings;
  const isSelected = selector(request.selection);
  const entries = transition.state.projects.filter(({ project }) => isSelected(project));
  const targets = entries.flatMap((entry) =>
    setsFor(policyRules, entry.project)
      .filter(({ name }) => (request.policySet ?? name) === name)
      .map((set) => ({ entry, set })),
  );
  const refusal =
    noTarget(transition, request, entries, targets) ??
    (request.clear ? null : refusalIfUnreviewed(transition, entries, writtenAt, "approve_policies"));
  if (refusal) {
    transition.notice(say`**Nothing was ${[request.clear ? "cleared" : "approved"]}.** ${refusal}`);
    return;
  }

  const lines = targets.flatMap((target) => {
    const line = (request.clear ? clear : approve)(transition, request, target);
    return line ? say`\n- ${target.set.name} on ${projectLabel(target.entry.project)}: ${line}` : [];
  });
  if (lines.length > 0)
    transition.notice(say`**Policy approvals**\n${lines}${nextStep(transition, entries)}`);
  else if (request.clear) transition.notice(say`There is no approval to clear.`);
  else
    transition.notice(
      say`No enforced policy set fails a plan that is ready, so there is nothing to approve.`,
    );
}

function noTarget(
  transition: Transition,
  request: ApprovalRequest,
  entries: ProjectState[],
  targets: Target[],
): Message | null {
  if (targets.length > 0) return null;
  const names = transition.facts.settings.policyRules.policies.sets.map(({ name }) => name);
  if (request.policySet !== undefined && names.length > 0 && !names.includes(request.policySet))
    return say`There is no policy set ${request.policySet}. The sets are ${listOf(names)}.`;
  if (entries.length === 0) return say`There is no such plan. Comment ${comment("plan")} first.`;
  return say`Policy checks are off for these projects.`;
}

function statusOf(
  transition: Transition,
  { entry: { project, current }, set }: Target,
): PolicyStatus | undefined {
  if (current.phase !== "planned") return undefined;
  return policyStatuses(transition, project, current.plan).find((status) => status.set.name === set.name);
}

function approve(transition: Transition, request: ApprovalRequest, target: Target): Message | null {
  const { entry, set } = target;
  const { current } = entry;
  const status = statusOf(transition, target);
  if (current.phase !== "planned" || !status || !(blocks(status) || isApproved(status))) return null;
  const { verdict } = status;
  if (verdict?.result !== "failed") {
    const why = verdict
      ? say`The set is broken. Once it is mended`
      : say`The set has not checked this plan. So`;
    return say`**cannot be approved.** ${why} comment ${comment(commandFor("plan", entry.project))}.`;
  }
  const refusal = refuse(transition, request, target);
  if (refusal) return say`**not approved.** ${refusal}`;

  const { user } = request;
  const { id, fingerprint } = current.plan;
  entry.approvals = [
    ...(entry.approvals ?? []).filter((other) => other.set !== set.name || !sameUser(other.user, user)),
    { set: set.name, user, teams: teamsOf(transition), plan: { id, fingerprint }, items: verdict.items },
  ];
  transition.audit(user, "approve_policies", { project: nameOf(entry.project), detail: set.name, runId: id });
  const approvers = statusOf(transition, target)?.approvers ?? [];
  return say`approved by ${listOf(approvers)} (${approvers.length} of ${set.approveCount}).`;
}

function clear(transition: Transition, request: ApprovalRequest, target: Target): Message | null {
  const { entry, set } = target;
  if (!entry.approvals?.some((approval) => approval.set === set.name)) return null;
  // An author who may not approve may still withdraw approvals.
  const refusal = refuse(transition, request, { entry, set: { ...set, preventSelfApprove: false } });
  if (refusal) return say`**not cleared.** ${refusal}`;
  entry.approvals = entry.approvals.filter((approval) => approval.set !== set.name);
  const cleared = { project: nameOf(entry.project), result: "cleared", detail: set.name };
  transition.audit(request.user, "approve_policies", cleared);
  return say`its approvals are cleared.`;
}

function teamsOf({ facts }: Transition): string[] {
  return facts.ownership?.teams ?? [];
}

/** Says why the commenter has no say over the set, and puts the attempt in the audit trail. */
function refuse(
  transition: Transition,
  { user, revision }: ApprovalRequest,
  { entry, set }: Target,
): Message | null {
  const bar = whyCannotApprove(set, { user, teams: teamsOf(transition) }, revision.author);
  if (bar === null) return null;
  transition.audit(user, "approve_policies", {
    project: nameOf(entry.project),
    result: "refused",
    detail: set.name,
  });
  if (bar === "author") return say`The set does not let a pull request's author approve it.`;
  const lookupError = set.owners.teams.length > 0 && transition.facts.ownership?.lookupError;
  if (lookupError) return say`Landfall could not find out which teams ${user} is in: ${lookupError}`;
  return say`${user} does not own the set. ${ownersOf(set)}.`;
}

function nextStep(transition: Transition, entries: ProjectState[]): Message {
  const ready = entries.filter(({ current, project }) => current.phase === "planned" && !project.deletion);
  const [only] = ready;
  if (!only || ready.some((entry) => isHeldByPolicy(transition, entry))) return [];
  const words = ready.length === 1 ? commandFor("apply", only.project) : "apply";
  return say`\n\nComment ${comment(words)} to go on.`;
}
