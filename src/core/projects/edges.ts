import { addTo, groupBy } from "../group-by.ts";
import { type Edges, type LockTarget, nameOf, type Project, type ProjectName, projectId } from "./project.ts";

/** Gives a project's edges among all of a repository's. These must have their `upstreams` from the dependency graph. */
export function edgesAmong(projects: Project[]): (project: ProjectName) => Edges {
  const targetKey = ({ dir, workspace }: LockTarget): string => `${dir}\0${workspace}`;
  const byTarget = groupBy(projects, targetKey);
  const byName = new Map(projects.map((project) => [project.name, project]));
  const upstreams = new Map<string, ProjectName[]>();
  const dependents = new Map<string, ProjectName[]>();
  for (const project of projects) {
    const found: ProjectName[] = [
      // Terragrunt may depend on a directory that is no project.
      ...(project.upstreams ?? []).flatMap<ProjectName>(
        (target) => byTarget.get(targetKey(target)) ?? { ...target, name: null },
      ),
      ...(project.dependsOn ?? []).flatMap((name) => byName.get(name) ?? []),
    ];
    for (const [id, upstream] of new Map(found.map((one) => [projectId(one), one]))) {
      addTo(upstreams, projectId(project), nameOf(upstream));
      addTo(dependents, id, nameOf(project));
    }
  }
  const unsure = new Set(projects.filter(({ hasUnknownUpstream }) => hasUnknownUpstream).map(projectId));
  return (project) => {
    const id = projectId(project);
    return {
      upstreams: upstreams.get(id) ?? [],
      dependents: dependents.get(id) ?? [],
      ...(unsure.has(id) && { hasUnknownUpstream: true }),
      ...(unsure.size > Number(unsure.has(id)) && { hasUnknownDependent: true }),
    };
  };
}
