import { changesState } from "../commands/action.ts";
import { groupBy } from "../group-by.ts";
import {
  type OrderedProject,
  type Project,
  projectLabel,
  sameProject,
  sameTarget,
} from "../projects/project.ts";
import { ProjectIndex } from "../projects/project-index.ts";
import { succeeded } from "../reports.ts";
import { listOf, type Message, say } from "../text/message.ts";
import { type Command, isUpToDate, type ProjectState, type Task } from "./state.ts";
import type { StateView } from "./state-view.ts";
import type { Transition } from "./transition.ts";

function groupOf({ orderGroup }: OrderedProject): number {
  return orderGroup ?? 0;
}

function dependsOn(project: OrderedProject, other: OrderedProject): boolean {
  if (other.deletion) return false;
  if (other.name !== null && project.dependsOn?.includes(other.name)) return true;
  return project.upstreams?.some((upstream) => !upstream.unordered && sameTarget(upstream, other)) === true;
}

/** A deleted project is in no stage. */
export function isDownstreamOf(project: OrderedProject, upstream: OrderedProject): boolean {
  if (project.deletion || upstream.deletion) return false;
  return dependsOn(project, upstream) || groupOf(project) > groupOf(upstream);
}

/** Whether an apply of `other` may change the project's plan, be that ordered before it or not. */
export function mayFollow(project: OrderedProject, other: OrderedProject): boolean {
  if (sameProject(project, other) || project.deletion || other.deletion) return false;
  const reads = project.hasUnknownUpstream ?? project.upstreams?.some((one) => sameTarget(one, other));
  return reads === true || isDownstreamOf(project, other);
}

/** Finds which of some projects another may have to follow, without a look at each. The list may grow. */
export class Predecessors<Item> extends ProjectIndex<Item> {
  readonly #orderOf: (item: Item) => OrderedProject;
  /** Two, since a project does not follow itself. */
  #inLowestGroups: Item[] = [];
  #seen = 0;

  constructor(items: readonly Item[], projectOf: (item: Item) => OrderedProject) {
    super(items, projectOf);
    this.#orderOf = projectOf;
  }

  dependenciesOf(project: OrderedProject): Item[] {
    return [...new Set(this.#namedBy(project))].filter((item) => dependsOn(project, this.#orderOf(item)));
  }

  /** If the project may follow any of the items, it may follow one of these. */
  candidatesFor(project: OrderedProject): Item[] {
    const group = (item: Item): number => groupOf(this.#orderOf(item));
    while (this.#seen < this.items.length) {
      const item = this.items[this.#seen++] as Item;
      const [, second] = this.#inLowestGroups;
      if (this.#orderOf(item).deletion || (second && group(second) <= group(item))) continue;
      this.#inLowestGroups = [...this.#inLowestGroups, item].sort((a, b) => group(a) - group(b)).slice(0, 2);
    }
    return this.#inLowestGroups.concat(this.#namedBy(project));
  }

  mayPrecede(project: OrderedProject): boolean {
    return this.candidatesFor(project).some((item) => mayFollow(project, this.#orderOf(item)));
  }

  #namedBy({ dependsOn: names = [], upstreams = [] }: OrderedProject): Item[] {
    const found: Item[] = [];
    for (const name of names) found.push(...this.named(name));
    for (const upstream of upstreams) found.push(...this.at(upstream));
    return found;
  }
}

/** What the subject has still to apply. A merged pull request has such projects even before they are planned. */
function pendingProjects(view: StateView): Predecessors<OrderedProject> {
  const { projects, unapplied = [] } = view.state;
  const pending = [
    ...projects.filter((entry) => !isUpToDate(entry)).map(({ project }) => project),
    ...unapplied.filter((one) => !view.entryOf(one)),
  ];
  return new Predecessors(pending, (project) => project);
}

/** Those among the projects that are up to date, and that no apply which is still to come can change. */
export function settledProjects(view: StateView, among = view.state.projects): ProjectState[] {
  const upToDate = among.filter(isUpToDate);
  if (upToDate.length === 0) return [];
  const pending = pendingProjects(view);
  return upToDate.filter(({ project }) => !pending.mayPrecede(project));
}

/** The stage of each of these projects, which must be in order. */
export function stagesOf(projects: Project[]): number[] {
  const staged: { project: Project; stage: number }[] = [];
  const earlier = new Predecessors(staged, ({ project }) => project);
  const lastOfGroup = new Map<number, number>();
  for (const project of projects) {
    const group = groupOf(project);
    let stage = 1;
    if (!project.deletion) {
      for (const other of earlier.dependenciesOf(project)) stage = Math.max(stage, other.stage + 1);
      for (const [other, last] of lastOfGroup) if (other < group) stage = Math.max(stage, last + 1);
      lastOfGroup.set(group, Math.max(stage, lastOfGroup.get(group) ?? 1));
    }
    staged.push({ project, stage });
  }
  return staged.map(({ stage }) => stage);
}

/** By group, and each project after those that it depends on. Otherwise the order is kept. */
export function inOrder<Item extends { project: Project }>(items: Item[]): Item[] {
  const byName = new Map(items.map((item) => [item.project.name, item]));
  const byDir = groupBy(items, ({ project }) => project.dir);
  // Any of the others may be the one that it reads.
  const lateness = ({ project }: Item): number => Number(project.hasUnknownUpstream === true);
  const visited = new Set<Item>();
  const sorted: Item[] = [];
  const visit = (item: Item | undefined): void => {
    if (!item || visited.has(item)) return;
    visited.add(item);
    for (const name of item.project.dependsOn ?? []) visit(byName.get(name));
    for (const { dir } of item.project.upstreams ?? [])
      byDir
        .get(dir)
        ?.filter(({ project }) => dependsOn(item.project, project))
        .forEach(visit);
    sorted.push(item);
  };
  items
    .toSorted((a, b) => groupOf(a.project) - groupOf(b.project) || lateness(a) - lateness(b))
    .forEach(visit);
  return sorted;
}

/** Whether a task must wait for the end of one that is ahead of it. */
export function waitsFor({ state }: Transition, task: Task, earlier: Task, inOneCommand: boolean): boolean {
  const changing = [task, earlier].filter(({ kind }) => changesState(kind)).length;
  if (changing > 0 ? sameTarget(task.project, earlier.project) : sameProject(task.project, earlier.project))
    return true;
  if (!inOneCommand) return changing === 2;
  const isParallel = changing > 0 ? state.parallelism.parallelApply : state.parallelism.parallelPlan;
  return (
    !isParallel ||
    groupOf(task.project) > groupOf(earlier.project) ||
    // A plan waits for its dependencies only on a retry, since the first try may have failed without them.
    ((task.kind === "apply" || task.attempts > 0) && dependsOn(task.project, earlier.project))
  );
}

/** Unfinished tasks that are ahead of another, in its own command or in earlier ones. The list may grow. */
export class TasksAhead extends Predecessors<Task> {
  readonly #waits: (task: Task, earlier: Task) => boolean;
  /** A task that waits for a project that it has nothing to do with waits for one of these too. */
  readonly #foremost: { changing?: Task; lowest?: Task } = {};
  #seen = 0;

  constructor(transition: Transition, tasks: readonly Task[], inOneCommand: boolean) {
    super(tasks, ({ project }) => project);
    this.#waits = (task, earlier) => waitsFor(transition, task, earlier, inOneCommand);
  }

  holdUp(task: Task): boolean {
    const foremost = this.#foremost;
    while (this.#seen < this.items.length) {
      const other = this.items[this.#seen++] as Task;
      if (!foremost.changing && changesState(other.kind)) foremost.changing = other;
      if (!foremost.lowest || groupOf(other.project) < groupOf(foremost.lowest.project))
        foremost.lowest = other;
    }
    const waits = (earlier: Task | undefined): boolean => earlier !== undefined && this.#waits(task, earlier);
    return (
      waits(foremost.lowest) ||
      waits(foremost.changing) ||
      this.dependenciesOf(task.project).some(waits) ||
      this.at(task.project).some(waits)
    );
  }
}

function blocksLaterGroups({ kind, result, project }: Task): boolean {
  return !project.deletion && !succeeded(result) && !(kind === "plan" && result?.outcome === "deferred");
}

/** Why a task that is ready must not run, given how those before it ended. */
export function reasonToSkip(
  transition: Transition,
  command: Command,
  { kind, project }: Task,
): Message | null {
  const { state } = transition;
  const labels = (items: { project: OrderedProject }[]): Message =>
    listOf(items.map((item) => projectLabel(item.project)));
  const isDependent = kind === "apply" && (project.dependsOn?.length || project.upstreams?.length);
  const pending = isDependent ? pendingProjects(transition).items : [];
  const awaited = pending.filter((other) => dependsOn(project, other)).map((other) => ({ project: other }));
  if (awaited.length > 0) return say`it depends on ${labels(awaited)}, which must be applied first`;
  const unreviewed = command.tasks.filter(
    (task) => task.result?.outcome === "replanned" && isDownstreamOf(project, task.project),
  );
  if (unreviewed.length > 0) return say`the new plan of ${labels(unreviewed)} must be applied first`;
  if (!(state.parallelism.abortOnFailure ?? kind === "apply")) return null;
  const failed = command.tasks.filter(
    (task) => groupOf(task.project) < groupOf(project) && blocksLaterGroups(task),
  );
  return failed.length > 0 ? say`${labels(failed)}, in an earlier group, did not succeed` : null;
}
