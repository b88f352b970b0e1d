import type { ProjectCommand } from "../commands/request.ts";
import { NO_DELETIONS } from "../projects/deletions.ts";
import { nameOf, type Project, projectId, projectLabel } from "../projects/project.ts";
import { ProjectIndex } from "../projects/project-index.ts";
import { selector } from "../projects/selection.ts";
import type { Discovery } from "../runs.ts";
import type { SubjectRules } from "../subject.ts";
import { comment, listOf, type Message, say } from "../text/message.ts";
import { revokeDestroys, unplannedDeletions } from "./deletions.ts";
import { deploymentNotes } from "./deployments.ts";
import { unmet } from "./gates.ts";
import { leftOutNotes } from "./impact-notes.ts";
import { canKeep, keep } from "./kept-plans.ts";
import { holdsLock, locksOnPlan, requestLock } from "./locks.ts";
import { inOrder } from "./ordering.ts";
import { detachedFromPlan } from "./policies.ts";
import { allTasks, type Command, isChoosingPlans, newTask, newWork, type ProjectState } from "./state.ts";
import { stopCommand, stopTask } from "./stopping.ts";
import { endTask } from "./task-results.ts";
import type { Transition } from "./transition.ts";

const REPLANNED = say`a newer plan was asked for`;

/** Starts a command that must first choose its projects, which is any but an apply. */
export function startCommand(
  transition: Transition,
  request: ProjectCommand & Pick<Command, "revision" | "user" | "trigger" | "apiRun" | "checkId">,
): void {
  const { state, facts } = transition;
  // Most forges take no new approval after the merge.
  const discards = facts.settings.discardApprovalOnPlan && !request.revision.merged;
  if (request.kind === "plan" && request.trigger === "comment" && discards) {
    transition.report({ kind: "discard-approvals", id: transition.newId() });
  }
  if (request.kind === "plan" && request.selection.by === "changes") {
    state.autoplanned = true;
    state.planError = null;
    for (const entry of state.projects) {
      const { phase } = entry.current;
      if (phase === "planned" || phase === "planning") entry.current = { phase: "stale", reason: REPLANNED };
    }
    for (const command of state.commands) {
      if (command.kind === "plan" && !command.compared)
        stopCommand(transition, command, "interrupt", REPLANNED);
    }
  }
  state.commands.push({
    ...request,
    id: transition.newId(),
    startedAt: transition.facts.receivedAt,
    discovery: newWork(),
    error: null,
    notes:
      request.trigger === "lock-granted"
        ? [say`This pull request now has the lock that it was waiting for.`]
        : [],
    tasks: [],
  });
}

/** Plans the projects whose lock has come to this pull request, as they were last asked for. */
export function planGrantedProjects(transition: Transition): void {
  const { state } = transition;
  if (transition.rules.locks !== "wait") return;
  // A plan that is choosing its projects may cover them; if it does not, they are seen here afterwards.
  if (!state.revision || state.commands.some(isChoosingPlans)) return;
  const granted = state.projects.filter(
    ({ current, project }) => current.phase === "waiting" && holdsLock(transition, project),
  );
  for (const argsText of new Set(granted.map(({ args }) => JSON.stringify(args)))) {
    const group = granted.filter(({ args }) => JSON.stringify(args) === argsText);
    const [first] = group;
    if (!first) continue;
    for (const entry of group) entry.current = { phase: "stale", reason: REPLANNED };
    const projects = group.map(({ project }) => nameOf(project));
    const { user, args } = first;
    startCommand(transition, {
      kind: "plan",
      revision: state.revision,
      user,
      args,
      trigger: "lock-granted",
      selection: { by: "list", projects },
    });
  }
}

export function createPlanTasks(transition: Transition, command: Command, found: Discovery): void {
  const { state } = transition;
  const { baseCommit, choice, automerge, deletions = NO_DELETIONS } = found;
  revokeDestroys(transition, deletions);
  state.automerge = automerge
    ? { ...automerge, affected: choice.changed, deletesProjects: deletions.notDestroyable.length > 0 }
    : null;
  state.required = choice.required;
  state.changesNoProject = choice.changed.length === 0;
  state.planError = null;
  const wholePull = command.selection.by === "changes";
  // These were planned by a comment. A push would not plan them, but need not discard their plans.
  const unchanged = (choice.leftOut ?? []).filter((project) => canKeep(transition, command, project));
  const leftOut = (choice.leftOut ?? []).filter((project) => !canKeep(transition, command, project));
  const staying = new Set([
    ...(wholePull ? choice.changed : []),
    ...[...choice.selected, ...unchanged].map(projectId),
  ]);
  const isSelected = selector(command.selection);
  state.projects = state.projects.filter(
    ({ project, applyStarted }) => applyStarted || !isSelected(project) || staying.has(projectId(project)),
  );
  // An apply whose project was just removed is stopped, since its upstreams and lock are no longer tracked.
  for (const task of allTasks(state)) {
    if (task.kind === "apply" && !transition.entryOf(task.project))
      stopTask(transition, task, "withdraw", REPLANNED);
  }
  // Only a comment can go on to destroy a deleted project.
  const offersDestroy = command.trigger !== "api" && command.trigger !== "drift";
  const selected = choice.selected
    .filter(({ deletion }) => offersDestroy || !deletion)
    .map((project) => withSubjectRules(transition.rules, project));
  const entries = [
    ...selected.map((project) => ({ project })),
    ...unchanged.flatMap((name) => transition.entryOf(name) ?? []),
  ];
  const ordered = inOrder(entries).map(({ project }) => project);
  const replanned = new Set(ordered.filter((project) => !canKeep(transition, command, project)));
  const previous = removeEntries(transition, ProjectIndex.of([...replanned]));
  for (const project of ordered) {
    if (replanned.has(project))
      addPlanTask(transition, command, { project, baseCommit }, previous.find(project));
    else keep(transition, command, project, found);
  }
  command.notes.push(...deploymentNotes(transition, command, selected));
  if (command.revision.merged) return;
  if (!wholePull) return;
  const vanished = state.projects.filter(({ project }) => !staying.has(projectId(project)));
  command.notes.push(
    ...leftOutNotes(transition, command, leftOut),
    ...unplannedDeletions(command, deletions),
    ...orphanedResourceNotes(vanished.map(({ project }) => projectLabel(project))),
  );
}

function withSubjectRules({ locks, isReadOnly }: SubjectRules, project: Project): Project {
  const { orderGroup: _group, dependsOn: _names, upstreams: _upstreams, ...unordered } = project;
  return { ...(isReadOnly ? unordered : project), ...(locks === "none" && { lockMode: "disabled" }) };
}

/** Terraform cannot plan what is no longer there, so silence would leave its resources running unnoticed. */
function orphanedResourceNotes(vanished: string[]): Message[] {
  const applied = say`**Applied, then taken out of this pull request:** ${listOf(vanished)}. Whatever it made still exists. Bring it back, or comment ${comment("unlock")} and then ${comment("plan")} to leave it as it is.`;
  return vanished.length > 0 ? [applied] : [];
}

/** Makes way for new plans of these projects, and returns the entries that they had. */
function removeEntries(transition: Transition, projects: ProjectIndex<Project>): ProjectIndex<ProjectState> {
  const { state } = transition;
  for (const task of allTasks(state))
    if (task.kind === "plan" && projects.find(task.project))
      stopTask(transition, task, "interrupt", REPLANNED);
  const removed = state.projects.filter(({ project }) => projects.find(project));
  state.projects = state.projects.filter(({ project }) => !projects.find(project));
  return new ProjectIndex(removed, ({ project }) => project);
}

function addPlanTask(
  transition: Transition,
  command: Command,
  { project, baseCommit }: Pick<ProjectState, "project" | "baseCommit">,
  previous: ProjectState | undefined,
): void {
  const { state } = transition;
  const task = newTask(transition.newId(), "plan", { project, baseCommit });
  command.tasks.push(task);
  state.projects.push({
    project,
    current: { phase: "planning", taskId: task.id },
    user: command.user,
    args: command.args,
    applyStarted: previous?.applyStarted ?? false,
    // An apply that is still queued holds the earlier plan.
    upstreamChanged: previous?.upstreamChanged,
    approvals: detachedFromPlan(previous?.approvals),
    baseCommit,
    chosenAt: command.startedAt,
    hookFilesId: command.hookFilesId,
  });
  const reasons = unmet(transition, { action: "plan", project, user: command.user });
  if (reasons.length > 0) {
    endTask(transition, task, { outcome: "blocked", reasons });
    return;
  }
  const wait = locksOnPlan(project) && requestLock(transition, project, command);
  if (wait) endTask(transition, task, { outcome: "waiting", ...wait });
}
