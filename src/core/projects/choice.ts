import { posix } from "node:path";
import { type DependencyGraph, isInModulesFolder } from "../graph/graph.ts";
import { STACK_FILE } from "../graph/unit.ts";
import { didYouMean } from "../text/spelling.ts";
import { UserError } from "../user-error.ts";
import { Catalogue, type CatalogueInput } from "./catalogue.ts";
import type { Changes } from "./changes.ts";
import { type AutoplanFlags, type Impact, Impacts, isCertain } from "./impact.ts";
import { type Layout, PROJECT_FILE, touchedBy } from "./layout.ts";
import {
  DEFAULT_WORKSPACE,
  isInside,
  type LockTarget,
  nameOf,
  type Project,
  type ProjectName,
  projectId,
  projectLabel,
} from "./project.ts";
import { isTooBroad, type Selection, selectionProblem, selector } from "./selection.ts";

export interface ChoiceInput extends CatalogueInput, AutoplanFlags {
  graph: DependencyGraph;
  changes: Changes;
  selection: Selection;
  automatic: boolean;
  /** Applied from this pull request before. They are planned even if it no longer changes them. */
  applied: ProjectName[];
  /** Directories that are discovered on the target branch, and are now behind a link or in a submodule. */
  replacedDirs?: string[];
  allowedRegexpPrefixes?: string[];
  restrictFileList?: boolean;
  silenceNoProjects?: boolean;
}

export interface ProjectChoice {
  selected: Project[];
  /** Ids of all the projects that the pull request changes. */
  changed: string[];
  /** Those of them that must be applied before the apply status passes. */
  required: string[];
  /** Directories whose Terraform files the pull request deletes. */
  removed: string[];
  leftOut?: LeftOut[];
}

/** A project that the pull request affects, and that the config keeps from being planned. */
export interface LeftOut extends ProjectName, Pick<Project, "digest" | "version" | "reason"> {
  /** The key or flag that does so, or `UNTRACED_SCRIPT`, which comes with a `reason`. */
  by: string;
  /** False if only an unknown input or a script may be affected. */
  isCertain: boolean;
}

/** Leaves out a project whose workflow runs a script, when a file changes that the script is not known to read. */
export const UNTRACED_SCRIPT = "script";

export function chooseProjects(input: ChoiceInput): ProjectChoice {
  const catalogue = new Catalogue(input);
  const { changes, graph, layout } = input;
  const impacts = new Impacts(graph, changes, input);
  const removed = removedDirs(input, catalogue);
  const stillExists = (dir: string): boolean => {
    refuseStrayLink(dir, layout, changes);
    // A directory may remain after its project is gone, if the Terraform files moved to a folder inside it.
    return layout.hasDir(dir) && !removed.has(dir);
  };
  const existing = (names: ProjectName[]): Project[] =>
    names.flatMap((name) => (stillExists(name.dir) && catalogue.find(name)) || []);

  const listed = input.configured.flatMap((entry) => {
    const impact = impacts.onListed(entry);
    return impact && stillExists(entry.project.dir) ? { ...entry, ...impact } : [];
  });
  const unlisted = unlistedProjects(input, catalogue);
  const found = discoveredImpacts(input, catalogue, unlisted, impacts).map((impact) => ({
    ...impact,
    autoplan: true,
  }));
  const planned = [...listed, ...found].filter(({ leftOutBy }) => leftOutBy === undefined);
  const changed = planned.map(({ project }) => project);
  const required = planned.filter(({ autoplan }) => autoplan).map(({ project }) => project);
  const discovered =
    input.selection.by === "all"
      ? unlisted.filter((project) => impacts.isInFileList(project))
      : changed.filter(({ dir }) => catalogue.listedIn(dir).length === 0);

  const applied = existing(input.applied);
  const affected = {
    ids: new Set([...changed, ...applied].map(projectId)),
    dirs: new Set([...changes.files].map(posix.dirname)),
  };
  const isChanged = (project: Project): boolean =>
    affected.ids.has(projectId(project)) ||
    affected.dirs.has(project.dir) ||
    impacts.reasonFor(project) !== undefined;
  const select = (selection: Selection, isAllowed?: typeof isChanged): Project[] => {
    if (selection.by === "changes") return [...(input.automatic ? required : changed), ...applied];
    if (selection.by === "all") return [...existing(catalogue.listed), ...discovered];
    if (selection.by === "list") return existing(selection.projects);
    // An API run changes no files, so there is nothing to restrict it to.
    if (selection.by === "any") return selection.of.flatMap((one) => select(one));
    return namedProjects(selection, { ...input, catalogue, discovered, isAllowed });
  };
  const chosen = select(input.selection, input.restrictFileList ? isChanged : undefined);
  const selected = new Map(chosen.map((project) => [projectId(project), project]));
  const leftOut = input.selection.by === "changes" ? affectedStacks(input, catalogue, impacts) : [];
  for (const { project, reason, leftOutBy = "autoplan.enabled: false" } of [...listed, ...found]) {
    const id = projectId(project);
    if (selected.has(id)) selected.set(id, { ...project, reason });
    else if (input.selection.by === "changes")
      leftOut.push({ ...nameOf(project), by: leftOutBy, isCertain: isCertain(reason) });
  }
  if (input.selection.by === "changes") {
    const reached = [...listed, ...found].map(({ project }) => project);
    const covered = new Set([...reached.map(projectId), ...selected.keys()]);
    const others = [
      ...input.configured.flatMap((one) => (one.hasWhenModified ? [] : one.project)),
      ...unlisted,
    ].filter((project) => !covered.has(projectId(project)) && layout.hasDir(project.dir));
    for (const { project, reason } of impacts.untraced(others, reached))
      leftOut.push({ ...nameOf(project), by: UNTRACED_SCRIPT, isCertain: false, reason });
  }
  return {
    selected: [...selected.values()],
    changed: changed.map(projectId),
    required: required.map(projectId),
    removed: [...removed],
    leftOut,
  };
}

/** Why a command for this many projects is refused, if it is. */
export function tooManyProjects(count: number, limit: number): string | undefined {
  if (count <= limit) return undefined;
  return `This would run ${count} projects, and --max-projects-per-command allows ${limit}. Split the pull request, or name some with -d or -p.`;
}

/** Every project that a tree has, listed or discovered. */
export function allProjects(input: Pick<ChoiceInput, "graph" | "layout">, catalogue: Catalogue): Project[] {
  return [
    ...catalogue.listed.filter(({ dir }) => input.layout.hasDir(dir)),
    ...unlistedProjects(input, catalogue),
  ];
}

/** The roots that discovery finds. They are only directories as git has them, so a link to a project makes no second one. */
function unlistedProjects(
  { graph, layout }: Pick<ChoiceInput, "graph" | "layout">,
  catalogue: Catalogue,
): Project[] {
  return [...(catalogue.discovers ? layout.projectFiles.keys() : [])]
    .filter((dir) => catalogue.isDiscoverable(dir) && graph.isRoot(dir))
    .sort()
    .map((dir) => catalogue.unlisted({ dir, workspace: DEFAULT_WORKSPACE }));
}

function discoveredImpacts(
  { layout, replacedDirs = [] }: ChoiceInput,
  catalogue: Catalogue,
  unlisted: Project[],
  impacts: Impacts,
): (Impact & { project: Project })[] {
  const impactsOn = (projects: Project[]): (Impact & { project: Project })[] =>
    projects.flatMap((project) => {
      const impact = impacts.onDiscovered(project);
      return impact ? { project, ...impact } : [];
    });
  const found = impactsOn(unlisted);
  const dirs = new Set(found.map(({ project }) => project.dir));
  const replaced = replacedDirs
    .filter((dir) => catalogue.isDiscoverable(dir) && !dirs.has(layout.links.realPath(dir)))
    .map((dir) => catalogue.unlisted({ dir, workspace: DEFAULT_WORKSPACE }));
  return [...found, ...impactsOn(replaced)];
}

function affectedStacks({ graph }: ChoiceInput, catalogue: Catalogue, impacts: Impacts): LeftOut[] {
  return (catalogue.discovers ? graph.stacks() : []).flatMap((dir) => {
    const stack = catalogue.inDirectory(dir);
    const reason = catalogue.isDiscoverable(dir) && impacts.reasonFor(stack);
    return reason ? { ...nameOf(stack), by: STACK_FILE, isCertain: isCertain(reason) } : [];
  });
}

export function removedDirs(
  { layout, changes }: Pick<ChoiceInput, "layout" | "changes">,
  catalogue: Catalogue,
): Set<string> {
  const isOwn = (file: string): boolean =>
    (file.endsWith(".hcl") || !isInModulesFolder(posix.dirname(file))) &&
    !layout.isInSubmodule(file) &&
    !changes.wholeDirs.some((dir) => isInside(dir, file));
  const files = [...changes.files].filter((file) => PROJECT_FILE.test(file));
  const edited = new Set(files.map(posix.dirname));
  const isTouched = touchedBy(layout, changes.files);
  // A listed project may have only scripts or templates, and is then gone only with its directory.
  const listed = catalogue.listed
    .map(({ dir }) => dir)
    .filter((dir) => (layout.hasDir(dir) ? edited.has(layout.links.realPath(dir)) : isTouched(dir)));
  const dirs = [...files.filter(isOwn).map(posix.dirname), ...listed];
  return new Set(dirs.filter((dir) => layout.lacksProject(dir) && !catalogue.isIgnored(dir)).sort());
}

/** Passing over such a project would leave a green status on something that was never planned. */
function refuseStrayLink(dir: string, layout: Layout, changes: Changes): void {
  const { real, via } = layout.links.resolve(dir);
  const stray = via.findLast((link) => real === null || (changes.files.has(link) && !layout.hasDir(link)));
  if (stray === undefined) return;
  throw new UserError(
    `"${dir}" goes through the link ${stray}, whose target ${layout.links.targets.get(stray)} is no directory of the repository.`,
  );
}

type NamedSelection = Extract<Selection, { by: "name" | "dir" | "pattern" | "glob" }>;

interface Scope extends ChoiceInput {
  catalogue: Catalogue;
  discovered: Project[];
  /** Set if only the projects that the pull request changes may be named. */
  isAllowed: ((project: Project) => boolean) | undefined;
}

/** The projects that -p, -d and -w ask for. */
function namedProjects(selection: NamedSelection, scope: Scope): Project[] {
  const problem = selectionProblem(selection);
  if (problem) throw new UserError(problem);
  const matches = selection.by === "dir" ? projectsAt(selection, scope) : projectsMatching(selection, scope);
  for (const { dir } of matches) refuseStrayLink(dir, scope.layout, scope.changes);
  const present = matches.filter(({ dir }) => scope.layout.hasDir(dir));
  if (matches[0] && present.length === 0) {
    throw new UserError(`There is no directory "${matches[0].dir}" in this pull request.`);
  }
  const allowed = scope.isAllowed ? present.filter(scope.isAllowed) : present;
  if (present[0] && allowed.length === 0) {
    throw new UserError(
      `This pull request does not change "${projectLabel(present[0])}", and the server runs with --restrict-file-list.`,
    );
  }
  return allowed;
}

function projectsMatching(selection: Exclude<NamedSelection, LockTarget>, scope: Scope): Project[] {
  const { catalogue, layout, allowedRegexpPrefixes: prefixes = [] } = scope;
  const matches = [...catalogue.listed, ...scope.discovered].filter(selector(selection));
  if (selection.by === "glob") {
    if (matches.length > 0) return matches;
    const { glob, workspace } = selection;
    if (layout.hasDir(glob)) return projectsAt({ dir: glob, workspace }, scope);
    return noProjects(
      `No project in the workspace "${workspace}" has a directory that fits "${glob}".`,
      scope,
    );
  }
  const text = selection.by === "name" ? selection.name : selection.pattern;
  if (isTooBroad(selection, matches.length, prefixes)) {
    throw new UserError(
      `A pattern for several projects must start with one of allowed_regexp_prefixes: ${prefixes.join(", ")}.`,
    );
  }
  if (matches.length > 0) return matches;
  const hint = didYouMean(
    text,
    catalogue.listed.flatMap(({ name }) => name ?? []),
  );
  return noProjects(`No project is named "${text}" in the repository's config file.${hint}`, scope);
}

function projectsAt({ dir: typed, workspace }: LockTarget, scope: Scope): Project[] {
  const { catalogue } = scope;
  const dir = scope.layout.spell(typed);
  const listed = catalogue.listedIn(dir);
  if (listed.length === 0) {
    // With silenceNoProjects the directory may be another server's.
    const isOtherServers =
      scope.silenceNoProjects &&
      (catalogue.discovers ? !scope.layout.hasDir(dir) : catalogue.listed.length > 0);
    return isOtherServers || catalogue.isIgnored(dir) ? [] : [catalogue.unlisted({ dir, workspace })];
  }
  const matches = listed.filter((project) => project.workspace === workspace);
  if (matches.length > 1) {
    const names = matches.map(({ name }) => name).join(", ");
    throw new UserError(`Several projects use that directory and workspace. Choose one with -p: ${names}.`);
  }
  if (matches.length > 0) return matches;
  const workspaces = listed.map((project) => project.workspace).join(", ");
  return noProjects(`"${dir}" has no workspace "${workspace}". Choose one with -w: ${workspaces}.`, scope);
}

function noProjects(reason: string, { silenceNoProjects }: Scope): Project[] {
  if (silenceNoProjects) return [];
  throw new UserError(reason);
}
