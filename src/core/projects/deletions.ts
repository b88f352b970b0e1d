import { flagName } from "../commands/terraform-args.ts";
import { type Message, say } from "../text/message.ts";
import type { ConfiguredProject } from "./catalogue.ts";
import type { ProjectChoice } from "./choice.ts";
import { commandFor, type Project, type ProjectName, projectId, sameProject, sameTarget } from "./project.ts";
import { isSelected, type Selection } from "./selection.ts";
import type { Workflow } from "./workflow.ts";

/** The projects that a pull request deletes from its target branch. */
export interface Deletions {
  /** Projects that can be destroyed, as configured on the target branch. Each has `deletion` set. */
  destroyable: ConfiguredProject[];
  /** Removed from their directory, but not to be destroyed. `why` completes a sentence. */
  notDestroyable: { label: string; why: Message }[];
  /** Changed submodules that may have had projects, and whose files on the target branch are not known. */
  unreadSubmodules?: string[];
}

export const NO_DELETIONS: Deletions = { destroyable: [], notDestroyable: [] };

export function namesOneProject({ by }: Selection): boolean {
  return by === "name" || by === "dir";
}

export function destroyCommand(project: ProjectName): string {
  return `${commandFor("apply", project)} --destroy`;
}

/** Empties a selection that names a deleted project, since the pull request's own tree no longer has it. */
export function withoutDeletions(selection: Selection, { destroyable }: Deletions): Selection {
  const isDeleted =
    namesOneProject(selection) && destroyable.some(({ project }) => isSelected(selection, project));
  return isDeleted ? { by: "list", projects: [] } : selection;
}

/** A deleted project counts as changed but not as required: automerge waits for it, and the statuses do not. */
export function withDeletions(
  choice: ProjectChoice,
  { destroyable }: Deletions,
  { selection, automatic, applied }: { selection: Selection; automatic: boolean; applied: ProjectName[] },
): ProjectChoice {
  const isAsked = ({ project, autoplan }: ConfiguredProject): boolean =>
    selection.by === "changes"
      ? autoplan || !automatic || applied.some((other) => sameProject(other, project))
      : (namesOneProject(selection) || selection.by === "list") && isSelected(selection, project);
  return {
    ...choice,
    selected: [...choice.selected, ...destroyable.filter(isAsked).map(({ project }) => project)],
    changed: [...choice.changed, ...destroyable.map(({ project }) => projectId(project))],
  };
}

/** Why a workflow cannot be trusted to plan a destroy and then do no more than apply it. */
export function unfitForDestroy({ plan, apply }: Workflow): Message | null {
  if (!plan.some(({ type }) => type === "plan") || !apply.some(({ type }) => type === "apply"))
    return say`its workflow does not use the built-in ${"plan"} and ${"apply"} steps`;
  if (apply.some(({ type }) => type === "run" || type === "wait_for"))
    return say`its workflow runs a script or waits at apply, which was not written for a destroy`;
  const isPartial = [...plan, ...apply].some(
    (step) => step.type === "init" && step.extraArgs.map(flagName).includes("backend-config"),
  );
  return isPartial ? say`its workflow completes the backend with ${"-backend-config"}` : null;
}

/** The projects that are applied after these because of `depends_on` or its state, directly or not. */
export function dependentsOf(projects: Project[], all: Project[]): Project[] {
  const follows = ({ dependsOn, upstreams }: Project, upstream: Project): boolean | undefined =>
    (upstream.name !== null && dependsOn?.includes(upstream.name)) ||
    upstreams?.some((one) => !one.unordered && sameTarget(one, upstream));
  const found = new Set(projects);
  for (const upstream of found) for (const other of all) if (follows(other, upstream)) found.add(other);
  return [...found].slice(projects.length);
}
