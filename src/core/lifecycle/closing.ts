import { nameOf, type Project, projectId, projectLabel } from "../projects/project.ts";
import { ProjectIndex } from "../projects/project-index.ts";
import type { Revision } from "../pull.ts";
import type { Discovery } from "../runs.ts";
import { sameSubject } from "../subject.ts";
import { comment, listOf, type Message, say } from "../text/message.ts";
import { applyOnMerge, queueForMerge } from "./apply-on-merge.ts";
import { isLive, recordDefaultBranch, recordUnchanged } from "./deployments.ts";
import { holdsAllLocks, holdsUpEarlierMerge, requestLock } from "./locks.ts";
import {
  markApplied,
  markUnapplied,
  needsApplyAfterMerge,
  noteMerge,
  reportUnapplied,
} from "./merged-pulls.ts";
import { mayFollow, Predecessors, settledProjects } from "./ordering.ts";
import { type Command, type Comparison, isDone, newWork, type ProjectState } from "./state.ts";
import { stopCommands } from "./stopping.ts";
import type { Transition } from "./transition.ts";

/** Frees all that a pull request held, and has what it applied compared with its target branch. */
export function closePull(transition: Transition, revision: Revision, user: string, detail = ""): void {
  const { applied: compared = [] } = transition.state;
  const isServed = transition.facts.settings.servesBranch(revision.baseBranch);
  if (isServed || compared.length > 0) recordEnd(transition, revision, user, detail);
  transition.endSubject();
  // A run may keep its state alive until it is opened again.
  Object.assign(transition.state, {
    autoplanned: false,
    required: null,
    changesNoProject: undefined,
    automerge: null,
    planError: null,
    movedAt: transition.facts.receivedAt,
  });
  stopCommands(transition, say`the pull request was closed`);
  if (isServed && compared.length > 0 && !revision.merged)
    startComparison(transition, { revision, user, compared, trigger: "close" });
}

/** For a pull request that the forge will not show, as when it was deleted. Its next answer may still show a merge. */
export function closeUnconfirmed(transition: Transition, revision: Revision, user: string): void {
  const { state } = transition;
  if (transition.appliesOnMerge && state.projects.length > 0)
    transition.notice(
      say`**Nothing was applied.** The forge would not say whether this pull request was merged. If it was, comment ${comment("plan")}.`,
    );
  closePull(transition, revision, user, "The forge would not say whether it was merged");
  state.mayBeMerged = true;
}

/** Has the projects that a merge changes compared with what is deployed, and applied if the repository asks for that. */
export function mergePull(transition: Transition, revision: Revision, user: string): void {
  const { state } = transition;
  recordEnd(transition, revision, user);
  // One that was only planned by its name is no part of the merge.
  state.projects = state.projects.filter(
    ({ project, applyStarted }) => project.reason || !project.version || applyStarted,
  );
  // This stands until the comparison knows better, and also if that never ends.
  state.unapplied = [];
  const settled = settledProjects(transition);
  const isSettled = new Set(settled);
  const unsettled = state.projects.filter((entry) => !isSettled.has(entry) && !entry.project.deletion);
  for (const { project, current } of settled)
    if (current.phase === "planned")
      recordUnchanged(transition.deploymentOf(project), project, current.plan, revision.head);
  markUnapplied(
    transition,
    revision,
    unsettled.map(({ project }) => project),
  );
  const known = [...state.projects.map(({ project }) => nameOf(project)), ...(state.applied ?? [])];
  const compared = [...new Map(known.map((project) => [projectId(project), project])).values()];
  const differing = unsettled.filter((entry) => isKnownToDiffer(transition, entry));
  const upstreams = new Predecessors(differing, ({ project }) => project);
  const isOutOfDate = (entry: ProjectState): boolean =>
    isKnownToDiffer(transition, entry) || upstreams.mayPrecede(entry.project);
  const ids = (entries: ProjectState[]): string[] => entries.map(({ project }) => projectId(project));
  const [upToDate, outOfDate] = [ids(settled), ids(unsettled.filter(isOutOfDate))];
  if (compared.length === 0 && state.changesNoProject) state.isCompared = true;
  state.automerge = null;

  const reviewed = transition.appliesOnMerge ? queueForMerge(transition, revision, user) : undefined;
  if (!reviewed) state.projects = [];
  stopCommands(transition, say`the pull request was merged`);
  if (!state.isCompared)
    startComparison(transition, {
      revision,
      user,
      compared,
      upToDate,
      outOfDate,
      reviewed,
      trigger: reviewed ? "merge" : "close",
    });
}

/** A plan with changes, or a changed upstream, says more than a record with equal inputs. */
function isKnownToDiffer(transition: Transition, entry: ProjectState): boolean {
  const plan = transition.livePlan(entry);
  const hasChanges = plan !== null && !plan.partial && plan.changes?.any === true;
  return hasChanges || entry.upstreamChanged === true || entry.current.phase === "deferred";
}

function recordEnd(transition: Transition, revision: Revision, user: string, closeDetail = ""): void {
  const { merged, baseBranch } = revision;
  const { applied: projects = [], subject } = transition.state;
  if (!merged) transition.audit(user, "close", { detail: closeDetail }, revision);
  else {
    const detail = `as ${merged.commit} on ${baseBranch}`;
    transition.audit(user, "merge", { detail, ...(merged.at !== null && { at: merged.at }) }, revision);
  }
  for (const { applied } of projects.map((project) => transition.deploymentOf(project)))
    if (applied && sameSubject(applied.subject, subject)) applied.pull = merged ? "merged" : "closed";
}

function startComparison(transition: Transition, request: Comparison): void {
  transition.state.commands.push({
    ...request,
    id: transition.newId(),
    kind: "plan",
    selection: request.revision.merged ? { by: "changes" } : { by: "list", projects: request.compared ?? [] },
    args: [],
    startedAt: transition.facts.receivedAt,
    discovery: newWork(),
    error: null,
    notes: [],
    tasks: [],
  });
}

/** Acts on what the target branch has after a close or a merge. */
export function endComparison(transition: Transition, command: Command, found: Discovery): void {
  const { revision, compared = [], trigger } = command;
  if (trigger === "merge" && !holdsAllLocks(transition)) {
    // An earlier merge has gone ahead, so what is deployed is about to change.
    command.discovery = newWork();
    return;
  }
  const projects = found.choice.selected;
  const present = ProjectIndex.of(projects);
  const gone = compared.filter((one) => !present.find(one));
  if (!revision.merged) {
    recordDefaultBranch(transition, command, found.head, projects, gone);
    reportClosedWithChanges(transition, command, projects, []);
    return;
  }
  const changing = new Set(projects.filter((project) => needsApplyAfterMerge(transition, command, project)));
  // A Set's iteration also visits what is added along the way.
  const unchanged = new Set(projects.filter((project) => !changing.has(project)));
  for (const upstream of changing)
    for (const project of unchanged)
      if (mayFollow(project, upstream) && unchanged.delete(project)) changing.add(project);
  const others = [...unchanged];
  const left = projects.filter((project) => changing.has(project));
  recordDefaultBranch(transition, command, found.head, projects, gone);
  for (const project of projects) noteMerge(transition, revision, project);
  markUnapplied(transition, revision, left);
  markApplied(
    transition,
    others.filter(({ isBehind }) => isBehind),
  );
  markApplied(transition, [...others.filter(({ isBehind }) => !isBehind), ...gone], true);
  transition.state.isCompared = true;
  if (trigger === "close") {
    reportUnapplied(transition, command, []);
    return;
  }
  const { user, upToDate, outOfDate, reviewed } = command;
  transition.state.mergeRetry = { revision, user, trigger, compared, upToDate, outOfDate, reviewed };
  applyOnMerge(transition, command, found, left);
}

/** An apply on merge may have stopped only because its plan had the changes of an earlier merge, whose webhook came late. */
export function retryAfterEarlierMerge(transition: Transition): void {
  const { state } = transition;
  const { mergeRetry } = state;
  if (!mergeRetry || !state.commands.every(isDone)) return;
  if (!state.projects.some(({ project }) => holdsUpEarlierMerge(transition, project))) return;
  state.mergeRetry = undefined;
  for (const entry of state.projects) {
    entry.current = { phase: "stale", reason: say`an earlier merge is applied first` };
    requestLock(transition, entry.project, mergeRetry);
  }
  transition.notice(
    say`An earlier merge is applied first. This one is then planned again, and applied if it has the reviewed changes.`,
  );
  startComparison(transition, mergeRetry);
}

/** Tells what is known without the target branch. */
export function failComparison(transition: Transition, command: Command, reason: string): void {
  const warning = say`Landfall could not compare ${command.revision.baseBranch} with what is deployed: ${reason}`;
  if (command.revision.merged) reportUnapplied(transition, command, warning);
  else reportClosedWithChanges(transition, command, null, warning);
}

/** `onTarget` are those of its projects that the target branch has, or null if that is unknown. */
function reportClosedWithChanges(
  transition: Transition,
  { revision, user, compared = [] }: Command,
  onTarget: Project[] | null,
  warning: Message,
): void {
  const present = ProjectIndex.of(onTarget ?? []);
  const projects = compared.filter((project) => {
    const deployment = transition.deploymentOf(project);
    const { applied } = deployment;
    if (applied?.pull !== "closed" || !sameSubject(applied.subject, transition.state.subject)) return false;
    const there = present.find(project);
    // What a script reads cannot be compared.
    return (
      onTarget === null || there?.version?.mayReadMore || !isLive(deployment, there ? there.version : null)
    );
  });
  // It may have been opened again meanwhile.
  if (projects.length === 0 || transition.state.revision) return;
  transition.notice(
    say`**Closed with changes live.** ${listOf(projects.map(projectLabel))} ${projects.length > 1 ? say`were` : say`was`} applied from this pull request, and Landfall does not find those changes on ${revision.baseBranch}. The next apply there may undo them. To keep them, reopen and merge this pull request. To undo them, plan and apply from another one.${warning.length > 0 ? say`\n\n${warning}` : []}`,
  );
  transition.notify({ reason: "closed-with-changes-live", revision, user, projects });
}
