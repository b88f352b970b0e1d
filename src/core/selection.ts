import { type Place, type ProjectName, samePlace, sameProject } from "./project.ts";

export type Selection =
  | { by: "changes" }
  | { by: "name"; name: string }
  | ({ by: "place" } & Place)
  | { by: "list"; projects: ProjectName[] }
  /** Each of several, as an API call may ask. */
  | { by: "any"; of: Selection[] };

export function isSelected(selection: Selection, project: ProjectName): boolean {
  switch (selection.by) {
    case "changes":
      return true;
    case "name":
      return project.name === selection.name;
    case "place":
      return samePlace(selection, project);
    case "list":
      return selection.projects.some((listed) => sameProject(listed, project));
    case "any":
      return selection.of.some((one) => isSelected(one, project));
  }
}
