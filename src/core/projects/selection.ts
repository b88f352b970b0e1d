import { dirMatcher, globProblem } from "../text/glob.ts";
import { compileRegex } from "../text/regex.ts";
import { type LockTarget, type ProjectName, projectId, sameTarget } from "./project.ts";

const MAX_REPEATING_PROGRAM = 500;

export type Selection =
  | { by: "changes" }
  /** Every project of the tree, changed or not. */
  | { by: "all" }
  | { by: "name"; name: string }
  | ({ by: "dir" } & LockTarget)
  /** A regular expression that must match a project's whole name. */
  | { by: "pattern"; pattern: string }
  | { by: "glob"; glob: string; workspace: string }
  | { by: "list"; projects: ProjectName[] }
  /** The union of several selections, which the API can ask for. */
  | { by: "any"; of: Selection[] };

/** For many projects use `selector`, since this compiles a pattern each time. */
export function isSelected(selection: Selection, project: ProjectName): boolean {
  return selector(selection)(project);
}

/** `isSelected` for many projects, with patterns compiled once. One that is not valid selects nothing. */
export function selector(selection: Selection): (project: ProjectName) => boolean {
  switch (selection.by) {
    case "changes":
    case "all":
      return () => true;
    case "name":
      return ({ name }) => name === selection.name;
    case "dir":
      return (project) => sameTarget(selection, project);
    case "pattern": {
      const regex = compilePattern(selection.pattern);
      return ({ name }) => name !== null && typeof regex !== "string" && regex.testExact(name);
    }
    case "glob": {
      if (selectionProblem(selection)) return () => false;
      const matches = dirMatcher(selection.glob);
      // A directory's own name may look like a glob.
      return ({ dir, workspace }) =>
        workspace === selection.workspace && (dir === selection.glob || matches(dir));
    }
    case "list": {
      const ids = new Set(selection.projects.map(projectId));
      return (project) => ids.has(projectId(project));
    }
    case "any": {
      const selectors = selection.of.map(selector);
      return (project) => selectors.some((selects) => selects(project));
    }
  }
}

/** Why a pattern or glob cannot be used, as a sentence. */
export function selectionProblem(selection: Selection): string | undefined {
  const problem = selection.by === "glob" && globProblem(selection.glob);
  if (problem) return `The pattern for -d ${problem}`;
  const regex = selection.by === "pattern" ? compilePattern(selection.pattern) : undefined;
  return typeof regex === "string" ? `The pattern for -p is not valid: ${regex}.` : undefined;
}

/** A server matches it against each project's name. A long list of names is cheap, but many repeats are not. */
function compilePattern(pattern: string): ReturnType<typeof compileRegex> {
  const regex = compileRegex(pattern);
  const isCostly =
    typeof regex !== "string" && /[*+?{]/.test(pattern) && regex.programSize() > MAX_REPEATING_PROGRAM;
  return isCostly ? "it is too long for one that has repeats" : regex;
}

/** Whether `allowed_regexp_prefixes` forbids a selection that matches this many projects. */
export function isTooBroad(selection: Selection, matches: number, prefixes: string[]): boolean {
  if (selection.by !== "pattern" || matches < 2 || prefixes.length === 0) return false;
  return !prefixes.some((prefix) => selection.pattern.startsWith(prefix));
}
