import { type Deployment, liveInputs } from "../deployments.ts";
import { groupBy } from "../group-by.ts";
import {
  nameOf,
  type OrderedProject,
  type Project,
  type ProjectName,
  projectId,
  projectLabel,
} from "../projects/project.ts";
import { ProjectIndex } from "../projects/project-index.ts";
import type { Revision } from "../pull.ts";
import type { Discovery } from "../runs.ts";
import { sameSubject } from "../subject.ts";
import { comment, listOf, type Message, say } from "../text/message.ts";
import { isLive, linkTo, recordUnchanged } from "./deployments.ts";
import { Predecessors, settledProjects } from "./ordering.ts";
import { type Command, isDone, isUpToDate, pendingMerge } from "./state.ts";
import type { Transition } from "./transition.ts";

export function markUnapplied(transition: Transition, revision: Revision, projects: OrderedProject[]): void {
  const merge = mergeOf(transition, revision);
  for (const project of projects) {
    const deployment = transition.deploymentOf(project);
    // The latest merge stays named, whichever is handled last.
    if ((deployment.unapplied?.at ?? 0) <= merge.at && !isSuperseded(transition, revision, project))
      deployment.unapplied = merge;
  }
  listUnapplied(transition, projects);
}

function mergeOf(transition: Transition, revision: Revision): NonNullable<Deployment["unapplied"]> {
  const at = transition.state.mergedAt ?? transition.facts.receivedAt;
  return { ...linkTo(transition, revision), branch: revision.baseBranch, at };
}

function listUnapplied({ state }: Transition, projects: OrderedProject[]): void {
  if (projects.length === 0) return;
  const listed = projects.map((project) => {
    const { orderGroup, dependsOn, upstreams, hasUnknownUpstream } = project;
    return { ...nameOf(project), orderGroup, dependsOn, upstreams, hasUnknownUpstream };
  });
  state.unapplied = [...without(state.unapplied ?? [], projects), ...listed];
}

/** `isAtHead` says that they are deployed as the branch has them now, and so with every other merge. */
export function markApplied(transition: Transition, projects: ProjectName[], isAtHead = false): void {
  const { state } = transition;
  for (const project of projects) {
    const deployment = transition.deploymentOf(project);
    const { unapplied } = deployment;
    if (unapplied && (isAtHead || sameSubject(unapplied.subject, state.subject))) deployment.unapplied = null;
  }
  state.unapplied &&= without(state.unapplied, projects);
}

function without(listed: OrderedProject[], projects: ProjectName[]): OrderedProject[] {
  const leaving = ProjectIndex.of(projects);
  return listed.filter((one) => !leaving.find(one));
}

export function noteMerge(transition: Transition, { merged }: Revision, project: ProjectName): void {
  const deployment = transition.deploymentOf(project);
  if (merged?.at) deployment.lastMergedAt = Math.max(deployment.lastMergedAt ?? merged.at, merged.at);
}

/** Whether a later merge of the project has been compared already. */
export function isSuperseded(transition: Transition, { merged }: Revision, project: ProjectName): boolean {
  return (transition.deploymentOf(project).lastMergedAt ?? -Infinity) > (merged?.at ?? Infinity);
}

/** Whether a project, as the merge left it, is not known to be deployed. */
export function needsApplyAfterMerge(transition: Transition, command: Command, project: Project): boolean {
  const { revision, trigger, startedAt, upToDate, outOfDate } = command;
  const deployment = transition.deploymentOf(project);
  const { applied, unapplied } = deployment;
  const id = projectId(project);
  // The later merge has this one's changes too, so what became of it holds for both.
  if (isSuperseded(transition, revision, project)) return unapplied !== null;
  const wasAppliedSince = (applied?.at ?? 0) > startedAt;
  if (isLive(deployment, project.version, revision.head))
    return outOfDate?.includes(id) === true && !wasAppliedSince;
  if (!upToDate?.includes(id)) return true;
  // The record cannot contradict that if the next in line has applied since, or if an earlier release made the plan.
  if (trigger === "close" && wasAppliedSince) return false;
  return liveInputs(deployment).length > 0 || applied?.result === "failed";
}

/** A merged pull request's commands are only for what it left unapplied, or its approval would cover later changes for good. */
export function withOnlyUnapplied(transition: Transition, command: Command, found: Discovery): Discovery {
  const { state } = transition;
  const { revision, kind, selection } = command;
  const { choice } = found;
  const changed = new Set(choice.changed);
  const isChanged = (project: Project): boolean => changed.has(projectId(project));
  if (state.mergedAt !== undefined && !state.isCompared) {
    // The comparison failed, so this stands in for it.
    const merged = choice.selected.filter(isChanged);
    for (const project of merged) noteMerge(transition, revision, project);
    markUnapplied(
      transition,
      revision,
      merged.filter((project) => !isLive(transition.deploymentOf(project), project.version)),
    );
    if (selection.by === "changes") state.isCompared = true;
  }

  const isOwn = (project: Project): boolean => {
    const { unapplied } = transition.deploymentOf(project);
    return unapplied !== null && sameSubject(unapplied.subject, state.subject);
  };
  // The record outlasts the pull request's own list.
  listUnapplied(transition, choice.selected.filter(isOwn));
  const listed = ProjectIndex.of(state.unapplied ?? []);
  const deployed: Project[] = [];
  const whyNot = (project: Project): Message | null => {
    const { unapplied } = transition.deploymentOf(project);
    // Only this pull request can push the state that it left.
    if (isOwn(project) || kind === "state_push") return null;
    if (unapplied && listed.find(project))
      return say`**Changed again by ${{ link: { subject: unapplied.subject, url: unapplied.url } }}**, so comment there`;
    if (state.mergedAt === undefined)
      return say`**Landfall has no record of this merge**, so a new pull request is needed`;
    if (!unapplied) deployed.push(project);
    return isChanged(project)
      ? say`**Nothing of this merge is left to apply**, and other changes need a new pull request`
      : say`**Not changed by this pull request**, which is merged`;
  };
  const verdicts = choice.selected.map((project) => ({ project, why: whyNot(project) }));
  markApplied(transition, deployed);
  const selected = verdicts.flatMap(({ project, why }) => (why ? [] : [project]));
  if (selected.length > 0)
    command.notes.push(say`This pull request is merged, so this is for the head of ${revision.baseBranch}.`);
  for (const group of groupBy(
    verdicts.filter(({ why }) => why),
    ({ why }) => JSON.stringify(why),
  ).values())
    command.notes.push(
      say`${group[0]?.why ?? []}: ${listOf(group.map(({ project }) => projectLabel(project)))}.`,
    );
  return { ...found, automerge: undefined, choice: { ...choice, selected, leftOut: [] } };
}

/** Takes what has been applied off the list, and tells of an apply on merge that has left something, or was stopped. */
export function followMergedPull(transition: Transition): void {
  const { state } = transition;
  const { revision } = state;
  if (!revision?.merged) return;
  const listed = ProjectIndex.of(state.unapplied ?? []);
  const settled = settledProjects(
    transition,
    state.projects.filter((entry) => isUpToDate(entry) && listed.find(entry.project)),
  );
  for (const { project, current, baseCommit } of settled)
    if (current.phase === "planned")
      recordUnchanged(transition.deploymentOf(project), project, current.plan, baseCommit);
  markApplied(
    transition,
    settled.map(({ project }) => project),
  );
  // Whoever found a project deployed did so without an upstream that is still to be applied.
  const { unapplied = [] } = state;
  const isMarked = (project: ProjectName): boolean => transition.readDeployment(project).unapplied !== null;
  const marked = unapplied.filter(isMarked);
  const upstreams = new Predecessors(marked, (project) => project);
  for (const project of marked.length < unapplied.length ? unapplied : []) {
    if (isMarked(project) || !upstreams.mayPrecede(project)) continue;
    transition.deploymentOf(project).unapplied = mergeOf(transition, revision);
    marked.push(project);
  }
  const ended = state.commands.find((one) => one.trigger === "merge" && one.kind === "apply" && isDone(one));
  if (ended && state.unapplied?.length && !pendingMerge(state)) notify(transition, ended);
  const stopped = state.commands.find(
    ({ compared, revision, discovery }) => compared && revision.merged && discovery?.stop,
  );
  if (stopped) reportUnapplied(transition, stopped, []);
}

export function reportUnapplied(transition: Transition, command: Command, warning: Message): void {
  const { unapplied = [] } = transition.state;
  const advice = say`Comment ${comment("plan")} here, and then ${comment("apply")}. They work on the head of ${command.revision.baseBranch}.`;
  if (unapplied.length > 0) {
    const more = warning.length > 0 ? say`\n\n${warning}` : [];
    transition.notice(
      say`**Merged but not applied:** ${listOf(unapplied.map(projectLabel))}. ${advice}${more}`,
    );
    notify(transition, command);
  } else if (warning.length > 0)
    transition.notice(say`${warning}\n\nIf something is left to apply: ${advice}`);
}

function notify(transition: Transition, { revision, user }: Command): void {
  const { unapplied: projects = [] } = transition.state;
  transition.notify({ reason: "merged-but-not-applied", revision, user, projects });
}
