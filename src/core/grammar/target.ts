import { type Message, say } from "../message.ts";
import { DEFAULT_WORKSPACE, isValidWorkspace, normaliseDir, WORKSPACE_RULE } from "../project.ts";
import type { Selection } from "../selection.ts";
import type { Flags } from "./flags.ts";

/** The projects that `-d`, `-w` and `-p` name. */
export function toSelection({ dir, workspace, project }: Flags, _patterns: boolean): Selection | Message {
  if (dir === undefined && workspace === undefined) {
    return project === undefined ? { by: "changes" } : { by: "name", name: project };
  }
  if (project !== undefined) return say`${"-p"} cannot be combined with ${"-d"} or ${"-w"}.`;
  const normal = normaliseDir(dir ?? ".");
  if (normal === null) return say`${dir ?? ""} is not a directory inside the repository.`;
  if (workspace !== undefined && !isValidWorkspace(workspace)) {
    return say`${workspace} is not a valid workspace: ${[WORKSPACE_RULE]}.`;
  }
  return { by: "place", dir: normal, workspace: workspace ?? DEFAULT_WORKSPACE };
}
