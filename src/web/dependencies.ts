import { type Deployment, isOnDefaultBranch } from "../core/deployments.ts";
import {
  type Edges,
  type ProjectName,
  projectId,
  projectLabel,
  sameProject,
} from "../core/projects/project.ts";
import { sortedBy } from "./sort.ts";

export interface Dependency extends ProjectName {
  /** `apply` is for an edge that applied code has, and that the default branch is not known to have. */
  source: "default-branch" | "apply";
}

export interface Dependencies {
  upstreams: Dependency[];
  dependents: Dependency[];
  /** When the project's own edges were last read. Without that, the lists hold only what other records say. */
  asOf: { branch: string; commit: string; readAt: number } | null;
  hasUnknownUpstream: boolean;
  hasUnknownDependent: boolean;
}

type Direction = "upstreams" | "dependents";

const NO_EDGES: Edges = { upstreams: [], dependents: [] };

/** `records` are those of the project's repository. */
export function dependenciesOf(own: Deployment, records: Deployment[]): Dependencies {
  const { project, defaultBranch } = own;
  const applied = {
    upstreams: appliedUpstreams(own),
    dependents: records.filter((one) => has(appliedUpstreams(one), project)).map((one) => one.project),
  };
  const list = (direction: Direction): Dependency[] => {
    const merged = onDefaultBranch(own, records, direction);
    const all = [...applied[direction], ...merged.values()];
    return sortedBy([...new Map(all.map((one) => [projectId(one), one])).values()], (one) => [
      projectLabel(one),
    ]).map((one) => ({ ...one, source: merged.has(projectId(one)) ? "default-branch" : "apply" }));
  };
  const edges = edgesOf(own);
  return {
    upstreams: list("upstreams"),
    dependents: list("dependents"),
    asOf:
      edges && defaultBranch
        ? { branch: defaultBranch.name, commit: defaultBranch.commit, readAt: defaultBranch.readAt }
        : null,
    hasUnknownUpstream: edges?.hasUnknownUpstream ?? false,
    hasUnknownDependent: edges?.hasUnknownDependent ?? false,
  };
}

/** By id. The records at both ends know of an edge, and the one that was read later decides. */
function onDefaultBranch(
  own: Deployment,
  records: Deployment[],
  direction: Direction,
): Map<string, ProjectName> {
  const readAt = (one: Deployment): number => (edgesOf(one) && one.defaultBranch?.readAt) ?? 0;
  const found = new Map(edgesOf(own)?.[direction].map((one) => [projectId(one), one]));
  for (const other of records.filter((one) => readAt(one) > readAt(own))) {
    const back = edgesOf(other)?.[direction === "upstreams" ? "dependents" : "upstreams"] ?? [];
    if (has(back, own.project)) found.set(projectId(other.project), other.project);
    else found.delete(projectId(other.project));
  }
  return found;
}

function edgesOf({ defaultBranch }: Deployment): Edges | undefined {
  return defaultBranch?.inputs === null ? NO_EDGES : defaultBranch?.edges;
}

/** They matter only while what is deployed may differ from the default branch. */
function appliedUpstreams(deployment: Deployment): ProjectName[] {
  return (!isOnDefaultBranch(deployment) && deployment.applied?.upstreams) || [];
}

function has(projects: ProjectName[], project: ProjectName): boolean {
  return projects.some((one) => sameProject(one, project));
}
