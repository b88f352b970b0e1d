import { type Message, say } from "../text/message.ts";
import type { Reason } from "./inputs.ts";
import { type Project, projectLabel } from "./project.ts";

/** Follows the names of one or more projects. */
export function describeReason({ kind, file, origin = "" }: Reason): Message {
  switch (kind) {
    case "directory":
      return say`${file} changed`;
    case "module":
      return say`${file} changed, an input of the module ${origin}`;
    case "variables":
      return say`the variable file ${file} changed`;
    case "file":
      return say`the input ${file} changed`;
    case "script":
      return say`${file} changed, and a script may read it (${origin})`;
    case "when_modified":
      return say`${file} changed, and fits ${"when_modified"}`;
    case "unknown":
      return say`any change counts, since an input is unknown (${origin})`;
  }
}

/** One warning for each name in its `depends_on` that no project has. */
export function describeUnknownDependencies(project: Project): Message[] {
  return (project.unknownDependencies ?? []).map(({ name, nearest }) => {
    const hint = nearest === undefined ? [] : say` Did you mean ${nearest}?`;
    return say`${projectLabel(project)} has ${name} in ${"depends_on"}, but no project has that name, so it sets no order.${hint}`;
  });
}
