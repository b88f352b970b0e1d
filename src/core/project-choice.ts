import { posix } from "node:path";
import { fileMatcher, literalPattern } from "./file-patterns.ts";
import { DEFAULT_WORKSPACE, type Place, type Project, type ProjectName, projectId } from "./project.ts";
import { type Selection, selectionProblem, selector } from "./selection.ts";
import { UserError } from "./user-error.ts";
import type { Workflow } from "./workflow.ts";

export interface ConfiguredProject {
  project: Project;
  autoplan: boolean;
}

export interface ChoiceInput {
  configured: ConfiguredProject[];
  /** For directories that atlantis.yaml does not list. */
  defaultWorkflow: Workflow;
  autoplanFileList: string[];
  /** Every file of the tree to be planned. */
  files: string[];
  /** Both the old and the new path of whatever the pull request changes. */
  changedFiles: string[];
  selection: Selection;
  automatic: boolean;
  /** Applied from this pull request before. They are planned even if it no longer changes them. */
  applied: ProjectName[];
}

export interface ProjectChoice {
  selected: Project[];
  /** Ids of all the projects that the pull request changes. */
  changed: string[];
  /** Those of them that must be applied before the apply status passes. */
  required: string[];
  /** Directories whose Terraform files the pull request deletes. */
  removed: string[];
}

const PROJECT_FILE = /(\.tf|\.tofu)(\.json)?$|(^|\/)terragrunt\.hcl$/;
const DEFAULT_WHEN_MODIFIED = ["*.tf*", "*.tofu", "*.tofu.json", "terragrunt.hcl", ".terraform.lock.hcl"].map(
  (pattern) => `**/${pattern}`,
);

/** Rebases a project's `when_modified` patterns from its directory to the repository's root. */
export function whenModifiedIn(dir: string, patterns: string[] = DEFAULT_WHEN_MODIFIED): string[] {
  return patterns.map((pattern) => {
    const negation = pattern.startsWith("!") ? "!" : "";
    const ups = /^(\.\.?(\/|$))*/.exec(posix.normalize(`./${pattern.slice(negation.length)}`));
    const glob = ups?.input.slice(ups[0].length) ?? "";
    return negation + posix.join(literalPattern(posix.join(dir, ups?.[0] ?? "")), glob);
  });
}

export function chooseProjects(input: ChoiceInput): ProjectChoice {
  const dirs = allDirs(input.files);
  const projectDirs = new Set(input.files.filter((file) => PROJECT_FILE.test(file)).map(posix.dirname));
  const removed = removedDirs(input, projectDirs);
  // A directory may outlive its project, if the Terraform files moved to a folder inside it.
  const liveDirs = new Set([...dirs].filter((dir) => !removed.includes(dir)));
  const changed = changedProjects(input, liveDirs, projectDirs);
  const required = changed.filter(({ autoplan }) => autoplan);
  const existing = (names: ProjectName[]): Project[] => existingProjects(names, input, liveDirs, projectDirs);
  const wholePull = (): Project[] => {
    const projects = (input.automatic ? required : changed).map(({ project }) => project);
    const ids = new Set(projects.map(projectId));
    return [...projects, ...existing(input.applied.filter((name) => !ids.has(projectId(name))))];
  };
  const { selection } = input;
  return {
    selected:
      selection.by === "changes"
        ? wholePull()
        : selection.by === "list"
          ? existing(selection.projects)
          : namedProjects(input, dirs),
    changed: changed.map(({ project }) => projectId(project)),
    required: required.map(({ project }) => projectId(project)),
    removed,
  };
}

function changedProjects(
  input: ChoiceInput,
  dirs: Set<string>,
  projectDirs: Set<string>,
): ConfiguredProject[] {
  if (input.configured.length > 0) {
    return input.configured.filter(
      ({ project }) => dirs.has(project.dir) && input.changedFiles.some(fileMatcher(project.whenModified)),
    );
  }
  const changedDirs = input.changedFiles
    .filter(fileMatcher(input.autoplanFileList))
    .filter((file) => !/terraform\.tfstate|tflint\.hcl/.test(file))
    .map(owningDir);
  return [...new Set(changedDirs)]
    .filter((dir) => projectDirs.has(dir))
    .sort()
    .map((dir) => ({ project: unlisted({ dir, workspace: DEFAULT_WORKSPACE }, input), autoplan: true }));
}

/** Files in `env/` and under `modules/` belong to the project beside that folder. */
function owningDir(file: string): string {
  const segments = posix.dirname(file).split("/");
  const modules = segments.indexOf("modules");
  const end = modules >= 0 ? modules : segments.length - (segments.at(-1) === "env" ? 1 : 0);
  return segments.slice(0, end).join("/") || ".";
}

function removedDirs({ changedFiles, configured }: ChoiceInput, projectDirs: Set<string>): string[] {
  const listed = new Set(configured.map(({ project }) => project.dir));
  const dirs = changedFiles
    .filter((file) => PROJECT_FILE.test(file))
    .filter((file) => listed.has(posix.dirname(file)) || owningDir(file) === posix.dirname(file))
    .map(posix.dirname);
  return [...new Set(dirs)].filter((dir) => !projectDirs.has(dir)).sort();
}

function existingProjects(
  names: ProjectName[],
  input: ChoiceInput,
  dirs: Set<string>,
  projectDirs: Set<string>,
): Project[] {
  const listed = new Map(input.configured.map(({ project }) => [projectId(project), project]));
  return names.flatMap((name) => {
    const project = listed.get(projectId(name));
    if (project) return dirs.has(name.dir) ? [project] : [];
    return name.name === null && projectDirs.has(name.dir) ? [unlisted(name, input)] : [];
  });
}

function namedProjects(input: ChoiceInput, dirs: Set<string>): Project[] {
  const { selection } = input;
  if (selection.by === "any") {
    const all = selection.of.flatMap((one) => namedProjects({ ...input, selection: one }, dirs));
    return [...new Map(all.map((project) => [projectId(project), project])).values()];
  }
  const problem = selectionProblem(selection);
  if (problem) throw new UserError(problem);
  const listed = input.configured.map(({ project }) => project);
  const matches = listed.filter(selector(selection));
  if (selection.by === "name" && matches.length === 0) {
    throw new UserError(`No project is named "${selection.name}" in the repository's config file.`);
  }
  const chosen = selection.by === "place" ? [projectAt(selection, matches, listed, input)] : matches;
  const missing = chosen.find(({ dir }) => !dirs.has(dir));
  if (missing) throw new UserError(`There is no directory "${missing.dir}" in this pull request.`);
  return chosen;
}

function projectAt(place: Place, matches: Project[], listed: Project[], input: ChoiceInput): Project {
  const [match, second] = matches;
  if (second) {
    const names = matches.map(({ name }) => name).join(", ");
    throw new UserError(`Several projects use that directory and workspace. Choose one with -p: ${names}.`);
  }
  if (match) return match;
  const workspaces = listed.filter(({ dir }) => dir === place.dir).map(({ workspace }) => workspace);
  if (workspaces.length === 0) return unlisted(place, input);
  throw new UserError(
    `"${place.dir}" has no workspace "${place.workspace}". Choose one with -w: ${workspaces.join(", ")}.`,
  );
}

function unlisted({ dir, workspace }: Place, input: ChoiceInput): Project {
  return { name: null, dir, workspace, whenModified: whenModifiedIn(dir), workflow: input.defaultWorkflow };
}

function allDirs(files: string[]): Set<string> {
  const dirs = new Set(["."]);
  for (const file of files) {
    for (let dir = posix.dirname(file); !dirs.has(dir); dir = posix.dirname(dir)) dirs.add(dir);
  }
  return dirs;
}
