import { posix } from "node:path";
import { readsOneOf, withUpstreams } from "../../core/graph/upstreams.ts";
import { addressOf, type Backend, movesWithItsDir } from "../../core/projects/backends.ts";
import type { ConfiguredProject } from "../../core/projects/catalogue.ts";
import { allProjects, chooseProjects, removedDirs } from "../../core/projects/choice.ts";
import {
  type Deletions,
  dependentsOf,
  NO_DELETIONS,
  unfitForDestroy,
} from "../../core/projects/deletions.ts";
import { touchedBy } from "../../core/projects/layout.ts";
import {
  DEFAULT_WORKSPACE,
  isInside,
  nameOf,
  type Project,
  projectId,
  projectLabel,
  sameTarget,
} from "../../core/projects/project.ts";
import { type Message, say } from "../../core/text/message.ts";
import { UserError } from "../../core/user-error.ts";
import type { Tree } from "../git/tree.ts";
import { type Repository, readBase } from "./repository.ts";
import { StateUsers } from "./state-users.ts";

/** What git knows of a pull request beside its tree. Most need none of it, so it is asked for late. */
export interface History {
  baseTree(): Promise<Tree>;
  moves(): Promise<{ from: string; to: string }[]>;
  /** What the target branch has changed and the tree lacks. */
  missing: string[];
  hooksWroteFiles: boolean;
}

interface Comparison extends Pick<History, "missing" | "hooksWroteFiles"> {
  before: Repository;
  after: Repository;
  gone: string[];
  /** All the projects of the target branch, with their upstreams. */
  former: Project[];
  remaining: Project[];
  moves: Awaited<ReturnType<History["moves"]>>;
  inBase: StateUsers;
  inPull: StateUsers;
}

/** Finds the target branch's projects that the pull request takes away, and which of them may be destroyed. */
export async function findDeletions(after: Repository, history: History): Promise<Deletions> {
  const { tree, changedFiles, rules, layout, hcl } = after;
  const { real, via } = layout.links.resolve(rules.configFile);
  const editsConfig = [...via, real ?? rules.configFile].some(
    (path) => changedFiles.includes(path) && !history.missing.includes(path),
  );
  // Whatever is not a file now may be, or have been, a Terraform file or the way to some.
  if (!editsConfig && changedFiles.every((path) => layout.isFile(path) && !layout.links.targets.has(path)))
    return NO_DELETIONS;

  const removed = [...removedDirs(after, after.catalogue)];
  try {
    const baseTree = await history.baseTree();
    const before = await readBase(after, baseTree);
    const isTouched = touchedBy(before.layout, new Set(changedFiles));
    const emptied = before.configured
      .map(({ project }) => project.dir)
      .filter((dir) => !before.layout.lacksProject(dir) && isTouched(dir) && layout.lacksProject(dir));
    const gone = [...new Set([...removed.filter((dir) => !isModule(dir, before)), ...emptied])].sort();
    const dropped = editsConfig ? droppedFromConfig(before, after) : [];
    const unread = unreadSubmodules(before, changedFiles);
    if (gone.length === 0) return { destroyable: [], notDestroyable: dropped, ...unread };

    const former = allProjects(before, before.catalogue);
    const remaining = allProjects(after, after.catalogue).filter(({ dir }) => !gone.includes(dir));
    await before.loader.forEach(former, (project) => before.graph.statesOf(project));
    const comparison: Comparison = {
      ...history,
      before,
      after,
      gone,
      former: withUpstreams(former, before.graph),
      remaining,
      moves: await history.moves(),
      inBase: await StateUsers.in(baseTree, [], hcl),
      inPull: await StateUsers.in(tree, changedFiles, hcl),
    };
    const { changed } = chooseProjects({ ...after, selection: { by: "changes" } });
    const { destroyable, notDestroyable } = classify(comparison, changed, after.settings.disableRepoLocking);
    return { destroyable, notDestroyable: [...notDestroyable, ...dropped], ...unread };
  } catch (error) {
    // A pull request may be the very repair of what is wrong on its target branch.
    if (!(error instanceof UserError)) throw error;
    const why = say`the files that would tell cannot be read (${error.message})`;
    return { destroyable: [], notDestroyable: removed.map((label) => ({ label, why })) };
  }
}

/** Nothing is lost with such a directory but code. */
function isModule(dir: string, { layout, catalogue, graph }: Repository): boolean {
  const isOwn = layout.projectFiles.has(dir) && !layout.isInSubmodule(dir);
  return isOwn && catalogue.discovers && catalogue.listedIn(dir).length === 0 && !graph.isRoot(dir);
}

/** A listed project is named whatever its submodule holds, but a pattern finds none in files that are not known. */
function unreadSubmodules(
  { repoConfig, layout }: Repository,
  changed: string[],
): Pick<Deletions, "unreadSubmodules"> {
  const fitting = new Set(repoConfig.dirPatterns?.flatMap((glob) => layout.unreadFitting(glob)));
  const dirs = changed.filter((path) => fitting.has(path));
  return dirs.length > 0 ? { unreadSubmodules: dirs } : {};
}

function droppedFromConfig(before: Repository, after: Repository): Deletions["notDestroyable"] {
  const { catalogue } = after;
  const lives = (project: Project): boolean => {
    const listed = catalogue.listedIn(project.dir);
    if (listed.length > 0) return listed.some((other) => sameTarget(other, project));
    return (
      catalogue.isDiscoverable(project.dir) &&
      after.graph.isRoot(project.dir) &&
      project.workspace === DEFAULT_WORKSPACE
    );
  };
  return before.configured
    .filter(({ project }) => after.layout.filesIn(project.dir).length > 0 && !lives(project))
    .map(({ project }) => ({
      label: projectLabel(project),
      why: say`it is no longer listed, but its files stay`,
    }));
}

function classify(comparison: Comparison, changed: string[], disableRepoLocking: boolean): Deletions {
  const { before, gone, former } = comparison;
  const deletions: Deletions = { destroyable: [], notDestroyable: [] };
  const verdicts = new Map<string, ConfiguredProject & { verdict: Backend | Message }>();
  for (const dir of gone) {
    const found = projectsIn(dir, before);
    if (found.length === 0) {
      const why = reasonInSubmodules(dir, comparison) ?? say`it is not a project of the target branch`;
      deletions.notDestroyable.push({ label: dir, why });
    }
    for (const { project, autoplan } of found) {
      const state = reasonNotToDestroy(project, comparison) ?? stateOf(project, comparison);
      const verdict = Array.isArray(state) ? state : (reasonInReaders(project, comparison, changed) ?? state);
      verdicts.set(projectId(project), { project, autoplan, verdict });
    }
  }

  const isDeleted = (project: Project): boolean => verdicts.has(projectId(project));
  const isKept = (project: Project): boolean => Array.isArray(verdicts.get(projectId(project))?.verdict);
  // A reader of an unknown state is destroyed first, but not before another such or its dependents, which could make a cycle.
  const appliedLast = former.filter((one) => one.hasUnknownUpstream);
  const late = new Set([...appliedLast, ...dependentsOf(appliedLast, former)].map(projectId));
  for (const [id, { project, autoplan, verdict }] of verdicts) {
    const {
      orderGroup = 0,
      dependsOn: _upstream,
      unknownDependencies: _unknown,
      silenced: _silenced,
      ...rest
    } = project;
    const canGoFirst = (reader: Project): boolean =>
      !isDeleted(reader) ||
      isKept(reader) ||
      (reader.hasUnknownUpstream === true && !late.has(id) && (reader.orderGroup ?? 0) >= orderGroup);
    const dependents = [
      ...dependentsOf([project], former),
      ...formerReaders(project, comparison).filter(canGoFirst),
    ];
    const keptDependent = dependents.find(isKept);
    if (Array.isArray(verdict) || keptDependent) {
      const why = Array.isArray(verdict)
        ? verdict
        : say`${projectLabel(keptDependent ?? project)} depends on it, and is not destroyed`;
      deletions.notDestroyable.push({ label: projectLabel(project), why });
      continue;
    }
    const after = [
      ...dependents.filter((other) => isDeleted(other) || changed.includes(projectId(other))),
      ...former.filter((other) => isDeleted(other) && (other.orderGroup ?? 0) > orderGroup && !isKept(other)),
    ];
    const { inputs, dataScript } = before.graph.readsOf(project);
    deletions.destroyable.push({
      project: {
        ...rest,
        inputs,
        ...(dataScript && { dataScript }),
        deletion: { state: verdict, after: [...new Set(after)].map(nameOf) },
        ...(disableRepoLocking && { lockMode: "disabled" }),
      },
      autoplan,
    });
  }
  return deletions;
}

/** The other projects that may read its state on the target branch. */
function formerReaders(project: Project, { before: { graph }, former }: Comparison): Project[] {
  const states = graph.statesOf(project);
  return former.filter((one) => !sameTarget(one, project) && readsOneOf(states, graph.readsOf(one)) !== "no");
}

/** A project that stays needs the state until it has been applied without it. */
function reasonInReaders(project: Project, comparison: Comparison, changed: string[]): Message | null {
  const { before, after, remaining, gone } = comparison;
  const states = before.graph.statesOf(project);
  for (const other of remaining) {
    const reads = readsOneOf(states, after.graph.readsOf(other));
    if (reads === "yes") return say`${projectLabel(other)} still reads its state`;
    if (reads === "maybe") return say`${projectLabel(other)} reads a state that may be its own`;
  }
  const unplanned = formerReaders(project, comparison).find(
    (other) => !gone.includes(other.dir) && !changed.includes(projectId(other)),
  );
  return unplanned
    ? say`${projectLabel(unplanned)} depends on it, and this pull request does not plan that project`
    : null;
}

function projectsIn(dir: string, { configured, layout, catalogue, graph }: Repository): ConfiguredProject[] {
  if (layout.filesIn(dir).length === 0) return [];
  const listed = configured.filter(({ project }) => project.dir === dir);
  if (!catalogue.isDiscoverable(dir) || !graph.isRoot(dir)) return listed;
  return [{ project: catalogue.unlisted({ dir, workspace: DEFAULT_WORKSPACE }), autoplan: true }];
}

function reasonNotToDestroy(project: Project, comparison: Comparison): Message | null {
  const { dir, name, workflow } = project;
  const { before, after, moves, missing, hooksWroteFiles } = comparison;
  const move = moves.find(({ from }) => isInside(dir, from));
  if (move) return say`git sees ${move.from} as moved to ${move.to}`;
  const [link] = [before, after].flatMap(({ layout }) => layout.links.resolve(dir).via);
  if (link !== undefined) return say`its path goes through the link ${link}`;
  const inSubmodules = reasonInSubmodules(dir, comparison);
  if (inSubmodules) return inSubmodules;
  if (hooksWroteFiles) return say`hooks write files, so the target branch alone may not describe it`;
  if (missing.some((file) => isInside(dir, file) || isInside(file, dir)))
    return say`the target branch has changed it since`;
  if (before.layout.projectFiles.get(dir)?.some((file) => file.endsWith(".hcl")))
    return say`Terragrunt decides where its state is`;

  const live = after.configured
    .map((entry) => entry.project)
    .filter((other) => after.layout.filesIn(other.dir).length > 0);
  const sameName = live.find((other) => name !== null && other.name === name);
  if (sameName) return say`its name now belongs to ${sameName.dir}`;
  const user = live.find((other) => name !== null && other.dependsOn?.includes(name));
  if (user) return say`${projectLabel(user)} still depends on it`;
  const isListed = before.configured.some((entry) => entry.project === project);
  if (!isListed && before.layout.hasDir(posix.join(dir, "env")))
    return say`its ${"env"} folder suggests workspaces that are listed nowhere`;
  return unfitForDestroy(workflow);
}

/** Git sees no move within a submodule, out of one or into one. */
function reasonInSubmodules(dir: string, { before, after }: Comparison): Message | null {
  if (before.layout.isInSubmodule(dir)) return say`it is in a submodule, where a move cannot be seen`;
  const changed = after.changedFiles.find((path) => after.layout.submodules.has(path));
  return changed === undefined ? null : say`it may have moved into the submodule ${changed}`;
}

/** Where the project's state is, if that is known and nothing else may be using it. */
function stateOf({ dir, workspace }: Project, { inBase, inPull, gone }: Comparison): Backend | Message {
  const [backend, another] = inBase.backends.get(dir) ?? [];
  if (!backend) return say`it has no backend, so it is a module or keeps its state in its directory`;
  if (another) return say`it has more than one backend block`;
  const address = addressOf(backend, workspace === DEFAULT_WORKSPACE);
  if (!address) return say`its files do not say in full where its state is`;
  if (movesWithItsDir(address)) return say`its state has a relative path, and so moves with its directory`;
  return inPull.find(address, gone) ?? inBase.find(address, gone) ?? address;
}
