import { isGlob } from "../glob.ts";
import { type Message, say } from "../message.ts";
import { DEFAULT_WORKSPACE, isValidWorkspace, normaliseDir, WORKSPACE_RULE } from "../project.ts";
import { type Selection, selectionProblem } from "../selection.ts";
import type { Flags } from "./flags.ts";

/** A dot alone makes no pattern, so that `apply -p a.b` never applies `a-b` too. */
const REGEX_SYNTAX = /[\\^$*+?()[\]{}|]/;

/** The projects that `-d`, `-w` and `-p` name. */
export function toSelection(flags: Flags, allowsRegex: boolean): Selection | Message {
  const selection = readSelection(flags, allowsRegex);
  const problem = Array.isArray(selection) ? undefined : selectionProblem(selection);
  // It quotes the user's pattern.
  return problem === undefined ? selection : say`Nothing was run: ${problem}`;
}

function readSelection({ dir, workspace, project }: Flags, allowsRegex: boolean): Selection | Message {
  if (dir === undefined && workspace === undefined) {
    if (project === undefined) return { by: "changes" };
    return allowsRegex && REGEX_SYNTAX.test(project)
      ? { by: "pattern", pattern: project }
      : { by: "name", name: project };
  }
  if (project !== undefined) return say`${"-p"} cannot be combined with ${"-d"} or ${"-w"}.`;
  const normal = normaliseDir(dir ?? ".");
  if (normal === null) return say`${dir ?? ""} is not a directory inside the repository.`;
  if (workspace !== undefined && !isValidWorkspace(workspace)) {
    return say`${workspace} is not a valid workspace: ${[WORKSPACE_RULE]}.`;
  }
  const where = { workspace: workspace ?? DEFAULT_WORKSPACE };
  return isGlob(normal) ? { by: "glob", glob: normal, ...where } : { by: "place", dir: normal, ...where };
}
