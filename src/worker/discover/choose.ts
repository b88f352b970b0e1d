import type { RepoConfig } from "../../config/atlantis-yaml/parse.ts";
import { readsStates, upstreamInputsAmong, withUpstreams } from "../../core/graph/upstreams.ts";
import {
  allProjects,
  chooseProjects,
  type ProjectChoice,
  tooManyProjects,
} from "../../core/projects/choice.ts";
import { edgesAmong } from "../../core/projects/edges.ts";
import { watchedFiles } from "../../core/projects/impact.ts";
import { amongInputs, PathIndex } from "../../core/projects/inputs.ts";
import { type Project, projectId } from "../../core/projects/project.ts";
import { readableIn } from "../../core/projects/script-inputs.ts";
import type { Discovery } from "../../core/runs.ts";
import { UserError } from "../../core/user-error.ts";
import { Digests, kindsOf, versionsIn } from "./digest.ts";
import type { DiscoveryInput, Repository } from "./repository.ts";

/** Says which projects a command is for, and how they are to run. */
export async function choose(
  repository: Repository,
): Promise<Pick<Discovery, "choice" | "parallelism" | "regexpPrefixes" | "automerge">> {
  const { settings, repoConfig } = repository;
  const choice = chooseProjects(repository);
  // The server would refuse them too, but only after taking them all in.
  const excess = tooManyProjects(choice.selected.length, repository.maxProjects ?? Infinity);
  if (excess) throw new UserError(excess);
  const described = await describe(repository, choice);
  const { parallelism } = repoConfig;
  return {
    choice: {
      ...choice,
      selected: choice.selected.flatMap((project) => described.get(projectId(project)) ?? []),
      leftOut: choice.leftOut?.map((project) => {
        const { digest, version } = described.get(projectId(project)) ?? {};
        return { ...project, digest, version };
      }),
    },
    parallelism: {
      ...parallelism,
      parallelPlan: parallelism?.parallelPlan ?? settings.parallelPlan,
      parallelApply: parallelism?.parallelApply ?? settings.parallelApply,
    },
    regexpPrefixes: repoConfig.allowedRegexpPrefixes,
    automerge: automergeOf(repository, repoConfig, choice),
  };
}

/** The chosen projects and those left out, by id, with all that the graph knows of them. */
async function describe(
  repository: Repository,
  { selected, leftOut = [] }: ProjectChoice,
): Promise<Map<string, Project>> {
  const {
    graph,
    loader,
    catalogue,
    layout,
    changes,
    settings,
    tree,
    planSettings,
    committed,
    hasHookFiles = false,
    missing = [],
  } = repository;
  const wanted = new Set([...selected, ...leftOut].map(projectId));
  if (wanted.size === 0) return new Map();
  const known = [...allProjects(repository, catalogue), ...selected];
  const all = [...new Map(known.map((project) => [projectId(project), project])).values()];
  await loader.forEach(selected, (project) => graph.readsOf(project));
  if (readsStates(all, graph)) await loader.forEach(all, (project) => graph.statesOf(project));

  const lacking = new PathIndex(missing);
  const lackedByScripts = readableIn(layout, missing);
  const explicit = new Set(
    repository.configured.filter((one) => one.hasWhenModified).map((one) => projectId(one.project)),
  );
  const described = new Map<string, Project>();
  const allLinked = withUpstreams(all, graph);
  const linked = allLinked.filter((project) => wanted.has(projectId(project)));
  const edgesOf = edgesAmong(allLinked);
  const upstreamInputsOf = upstreamInputsAmong(all, graph);
  const needsBase = linked.some(({ upstreams, dependsOn }) => upstreams ?? dependsOn);
  const base = needsBase ? await repository.baseTree?.() : undefined;
  const digests = planSettings && new Digests(graph, { tree, base }, await planSettings(kindsOf(linked)));
  const versionOf = committed && versionsIn(committed, graph, hasHookFiles);
  await loader.forEach(linked, (found) => {
    const { inputs, dataScript } = graph.readsOf(found);
    const whenModified = watchedFiles(found, layout, changes);
    const project: Project = {
      ...found,
      inputs,
      whenModified,
      ...(dataScript && { dataScript }),
      ...(settings.disableRepoLocking && { lockMode: "disabled" }),
    };
    const upstreamInputs = upstreamInputsOf(found);
    if (upstreamInputs.length > 0) project.upstreamInputs = upstreamInputs;
    const watched = explicit.has(projectId(project)) ? whenModified : [];
    project.version = versionOf?.(project, watched);
    const lacksInput = missing.length > 0 && amongInputs(lacking, inputs, whenModified).length > 0;
    if (lacksInput || (dataScript && lackedByScripts(project.dir).length > 0)) project.isBehind = true;
    else project.digest = digests?.of(project, watched);
    // After the digest, since a new dependent changes no plan.
    described.set(projectId(project), { ...project, edges: edgesOf(project) });
  });
  return described;
}

function automergeOf(
  { settings, rules }: DiscoveryInput,
  config: RepoConfig,
  { changed }: ProjectChoice,
): { deleteBranch: boolean } | undefined {
  if (!(config.automerge ?? settings.automerge)) return undefined;
  const byDefault = config.deleteSourceBranch ?? rules.deleteSourceBranch;
  const ids = new Set(changed);
  const affected = config.projects.filter(({ project }) => ids.has(projectId(project)));
  return {
    deleteBranch:
      affected.length === 0
        ? byDefault
        : affected.every((project) => project.deleteSourceBranch ?? byDefault),
  };
}
