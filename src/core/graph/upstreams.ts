import { addTo, groupBy } from "../group-by.ts";
import { type Input, keyOf as keyOfInput } from "../projects/inputs.ts";
import {
  DEFAULT_WORKSPACE,
  type LockTarget,
  nameOf,
  type Project,
  type Reader,
  sameTarget,
  type Upstream,
} from "../projects/project.ts";
import type { DependencyGraph } from "./graph.ts";
import type { Reads, StateName, UpstreamRead } from "./reads.ts";
import { mayBeSameState } from "./states.ts";

/** Null if it may be any of them. */
type FindTargets = (read: UpstreamRead, reader: Project) => LockTarget[] | null;

/** Only then does it matter where each project keeps its state. */
export function readsStates(projects: Project[], graph: DependencyGraph): boolean {
  return projects.some((project) =>
    graph.readsOf(project).upstreams.some(({ target }) => target && "state" in target),
  );
}

/** The same projects, each with the others that it reads and those that read it. */
export function withUpstreams(projects: Project[], graph: DependencyGraph): Project[] {
  const findTargets = targetFinder(projects, graph);
  const order = new Order(projects);
  const readers = new Map<string, Reader[]>();
  const linked = projects.map((project): Project => {
    const found = graph
      .readsOf(project)
      .upstreams.map((read) => ({ read, targets: findTargets(read, project) }));
    const edges = found.flatMap(({ read, targets }) =>
      (targets ?? []).filter((target) => !sameTarget(target, project)).map((target) => ({ ...read, target })),
    );
    const upstreams = [...groupBy(edges, ({ target }) => keyOf(target))].flatMap(
      ([key, reads]): Upstream[] => {
        const target = reads[0]?.target;
        if (!target) return [];
        const named = reads.map(({ outputs }) => outputs);
        const outputs = named.every((one) => one !== null) ? [...new Set(named.flat())] : null;
        if (outputs?.length !== 0) addTo(readers, key, { ...nameOf(project), outputs });
        const blocks = [...new Set(reads.flatMap(({ block }) => block ?? []))];
        const isOrdered = order.add(project, target);
        return [
          { dir: target.dir, workspace: target.workspace, blocks, ...(!isOrdered && { unordered: true }) },
        ];
      },
    );
    return {
      ...project,
      ...(upstreams.length > 0 && { upstreams }),
      ...(found.some(({ targets }) => targets === null) && { hasUnknownUpstream: true }),
    };
  });
  return linked.map((project) =>
    readers.has(keyOf(project)) ? { ...project, readers: readers.get(keyOf(project)) } : project,
  );
}

/** Whether a project reads one of these states. `maybe` is for a read that cannot be told from them. */
export function readsOneOf(states: StateName[], { upstreams }: Reads): "yes" | "maybe" | "no" {
  const read = upstreams
    .flatMap(({ target }) => (target && "state" in target ? target.state : []))
    .filter((state) => states.some((other) => mayBeSameState(state, other)));
  if (read.length === 0) return "no";
  return read.some(({ name }) => name !== null) ? "yes" : "maybe";
}

/** Gives the known inputs of a project's upstreams among these, without those that it has itself. */
export function upstreamInputsAmong(
  projects: Project[],
  graph: DependencyGraph,
): (project: Project) => Input[] {
  const byTarget = groupBy(projects, keyOf);
  const byName = new Map(projects.map((project) => [project.name, project]));
  return (project) => {
    const upstreams = [
      ...(project.upstreams ?? []).flatMap((target) => byTarget.get(keyOf(target)) ?? []),
      ...(project.dependsOn ?? []).flatMap((name) => byName.get(name) ?? []),
    ];
    const inputs = new Map(
      upstreams.flatMap((one) => graph.readsOf(one).inputs).map((input) => [keyOfInput(input), input]),
    );
    for (const own of graph.readsOf(project).inputs) inputs.delete(keyOfInput(own));
    return [...inputs.values()].filter(({ kind }) => kind !== "unknown");
  };
}

function keyOf({ dir, workspace }: LockTarget): string {
  return `${dir}\0${workspace}`;
}

function targetFinder(projects: Project[], graph: DependencyGraph): FindTargets {
  const realDir = (dir: string): string => graph.sources.layout.links.realPath(dir);
  const byDir = groupBy(projects, ({ dir }) => realDir(dir));
  const states = (readsStates(projects, graph) ? projects : []).flatMap((project) =>
    graph.statesOf(project).map((state) => ({ project, state })),
  );
  const byState = groupBy(states, ({ state }) => state.name);
  return ({ target }, reader) => {
    if (!target) return null;
    if ("dir" in target) {
      const all = byDir.get(realDir(target.dir)) ?? [{ dir: target.dir, workspace: DEFAULT_WORKSPACE }];
      // Terragrunt reads the default workspace, unless a step sets TF_WORKSPACE.
      const alike = all.filter(({ workspace }) => [reader.workspace, DEFAULT_WORKSPACE].includes(workspace));
      return alike.length > 0 ? alike : all;
    }
    const mayOwn = ({ project, state }: { project: Project; state: StateName }): boolean =>
      mayBeSameState(state, target.state) && project !== reader;
    if (target.state.name === null) return states.some(mayOwn) ? null : [];
    const owners = (byState.get(target.state.name) ?? []).filter(({ state }) =>
      mayBeSameState(state, target.state),
    );
    // A state that no project is known to have is another repository's, unless some project's is not known.
    if (owners.length === 0 && byState.get(null)?.some(mayOwn)) return null;
    return owners.map(({ project }) => project);
  };
}

/** The order of applies so far. It starts from `depends_on` and the groups, which have the last word. */
class Order {
  readonly #before = new Map<string, string[]>();
  readonly #awaited = new Set<string>();
  readonly #byTarget: Map<string, Project[]>;

  constructor(projects: Project[]) {
    this.#byTarget = groupBy(projects, keyOf);
    const byName = new Map(projects.map((project) => [project.name, project]));
    for (const project of projects)
      for (const upstream of (project.dependsOn ?? []).flatMap((name) => byName.get(name) ?? []))
        this.#link(keyOf(project), keyOf(upstream));
  }

  /** False if the upstream cannot go first. */
  add(project: Project, upstream: LockTarget): boolean {
    const [own, other] = [keyOf(project), keyOf(upstream)];
    if (this.#byTarget.get(other)?.some(({ orderGroup = 0 }) => orderGroup > (project.orderGroup ?? 0)))
      return false;
    const reached = new Set(this.#awaited.has(own) ? [other] : []);
    for (const key of reached) for (const next of this.#before.get(key) ?? []) reached.add(next);
    if (!reached.has(own)) this.#link(own, other);
    return !reached.has(own);
  }

  #link(key: string, upstream: string): void {
    addTo(this.#before, key, upstream);
    this.#awaited.add(upstream);
  }
}
