import { type Deletions, destroyCommand, namesOneProject } from "../projects/deletions.ts";
import { commandFor, type Project, projectId, projectLabel } from "../projects/project.ts";
import { ProjectIndex } from "../projects/project-index.ts";
import { selector } from "../projects/selection.ts";
import type { TaskOutcome } from "../reports.ts";
import { comment, listOf, type Message, say } from "../text/message.ts";
import {
  allTasks,
  type Command,
  isUpToDate,
  mayHaveChangedState,
  type ProjectState,
  type Task,
} from "./state.ts";
import type { StateView } from "./state-view.ts";
import { stopTask } from "./stopping.ts";
import type { Transition } from "./transition.ts";

type ApplyRequest = Pick<Command, "selection" | "trigger" | "destroy">;

const LEAVING = say`To leave its resources as they are, merge without that.`;

/** A deleted project must be named in a comment, with `--destroy`. That flag applies no other project. */
export function mayApply({ selection, trigger, destroy }: ApplyRequest, { deletion }: Project): boolean {
  return deletion ? destroy === true && trigger === "comment" && namesOneProject(selection) : !destroy;
}

/** Why an apply is refused whole, given the deleted projects among those that it selects. */
export function destroyRefusal({ state }: Transition, { selection, destroy }: ApplyRequest): Message | null {
  const projects = state.projects.map(({ project }) => project).filter(selector(selection));
  const deleted = projects.filter(({ deletion }) => deletion);
  if (!destroy) {
    if (deleted.length === 0 || deleted.length < projects.length) return null;
    const commands = listOf(deleted.map((project) => comment(destroyCommand(project))));
    return say`A deleted project is destroyed only by a command of its own: ${commands}. ${LEAVING}`;
  }
  if (deleted.length === 0)
    return say`${"--destroy"} is only for a project that this pull request deletes, and there is no such destroy plan.`;
  return projects.length === 1 && namesOneProject(selection)
    ? null
    : say`${"--destroy"} takes one project. Name it with ${"-p"}.`;
}

/** The last word before a destroy starts, however its task came about. */
export function reasonNotToDestroy(
  transition: Transition,
  command: Command,
  { kind, project }: Task,
): Message | null {
  if (!project.deletion || kind === "plan") return null;
  if (!mayApply(command, project)) return say`only ${comment(destroyCommand(project))} destroys it`;
  const first = goingFirst(transition, project);
  return first.length > 0
    ? say`${listOf(first)} may rely on it, and must be destroyed or applied first`
    : null;
}

function goingFirst(view: StateView, { deletion }: Project): string[] {
  return (deletion?.after ?? [])
    .filter((name) => {
      const entry = view.entryOf(name);
      return !entry || !isUpToDate(entry);
    })
    .map(projectLabel);
}

/**
 * Drops each destroy plan whose project is no longer certain to be deleted, whichever projects the command is for.
 * One that was destroyed stays, as an ordinary project that needs a plan.
 */
export function revokeDestroys(transition: Transition, { destroyable }: Deletions): void {
  const { state } = transition;
  const reason = say`this pull request no longer deletes it`;
  const deleted = new ProjectIndex(destroyable, ({ project }) => project);
  const isRevoked = (project: Project): boolean => project.deletion !== undefined && !deleted.find(project);
  for (const task of allTasks(state)) {
    if (task.kind === "apply" && isRevoked(task.project)) stopTask(transition, task, "withdraw", reason);
  }
  state.projects = state.projects.flatMap((entry): ProjectState[] => {
    if (!isRevoked(entry.project)) return [entry];
    const { deletion: _deletion, ...project } = entry.project;
    return entry.applyStarted ? [{ ...entry, project, current: { phase: "stale", reason } }] : [];
  });
}

/** For what has gone and gets no destroy plan, whose resources would otherwise run on unnoticed. */
export function unplannedDeletions(
  { tasks }: Command,
  { destroyable, notDestroyable, unreadSubmodules = [] }: Deletions,
): Message[] {
  const planned = new ProjectIndex(tasks, ({ project }) => project);
  return [
    ...notDestroyable.map(
      ({ label, why }) =>
        say`**No destroy is offered for ${label}**, which this pull request takes away: ${why}. Whatever it managed still exists.`,
    ),
    ...unreadSubmodules.map(
      (dir) =>
        say`**Landfall cannot tell whether a project was deleted from the submodule ${dir}**, since it cannot read the target branch's version. Whatever such a project managed still exists.`,
    ),
    ...destroyable
      .filter(({ project }) => !planned.find(project))
      .map(
        ({ project }) =>
          say`**This pull request deletes ${projectLabel(project)}.** Comment ${comment(commandFor("plan", project))} to plan its destruction. ${LEAVING}`,
      ),
  ];
}

/** What a command's comment says first of deleted projects. */
export function deletionNotes(view: StateView, { kind, tasks }: Command): Message[] {
  if (kind === "plan") return tasks.flatMap((task) => (task.project.deletion ? [offer(view, task)] : []));
  if (kind !== "apply") return [];
  const applied = new ProjectIndex(tasks, ({ project }) => project);
  return view.state.projects
    .filter(({ project }) => project.deletion && !applied.find(project))
    .filter((entry) => entry.current.phase === "planned" && !isUpToDate(entry))
    .map(
      ({ project }) =>
        say`**${projectLabel(project)} is deleted, and not destroyed.** Only ${comment(destroyCommand(project))} does that.`,
    );
}

function offer(view: StateView, { project, result }: Task): Message {
  const lead = say`**This pull request deletes ${projectLabel(project)}.**`;
  if (result?.outcome !== "planned")
    return say`${lead} There is no plan to destroy it yet. Merging leaves its resources as they are.`;
  if (result.changes?.any === false) return say`${lead} Its state holds nothing to destroy.`;
  const first = goingFirst(view, project);
  const order = first.length > 0 ? say` Destroy or apply ${listOf(first)} first.` : [];
  return say`${lead} To destroy its resources, comment ${comment(destroyCommand(project))}.${order} ${LEAVING}`;
}

export function noteUnfinishedDestroy({ state }: Transition, task: Task, result: TaskOutcome): void {
  const isFinished = result.outcome === "applied" && !task.plan?.partial;
  if (!task.project.deletion || isFinished || !mayHaveChangedState(task, result)) return;
  state.unfinishedDestroys = [...new Set(state.unfinishedDestroys).add(projectId(task.project))];
}

/** A destroy is finished once the project's state matches the head, whether it is then deleted or brought back. */
export function forgetFinishedDestroys({ state }: Transition): void {
  if (!state.unfinishedDestroys?.length) return;
  const finished = new Set(state.projects.filter(isUpToDate).map(({ project }) => projectId(project)));
  state.unfinishedDestroys = state.unfinishedDestroys.filter((id) => !finished.has(id));
}
