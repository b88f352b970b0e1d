import { type Project, projectId, projectLabel } from "../projects/project.ts";
import type { Revision } from "../pull.ts";
import type { Discovery } from "../runs.ts";
import { sameSubject } from "../subject.ts";
import { comment, listOf, type Message, plainText, say } from "../text/message.ts";
import { isLive } from "./deployments.ts";
import type { PullInGroup } from "./events.ts";
import { isHeldByPolicy } from "./policies.ts";
import { type GroupVerdict, isUpToDate, type ProjectState } from "./state.ts";
import { StateView } from "./state-view.ts";
import type { Transition } from "./transition.ts";

/** Compares the projects at a merge group's commit with what its pull requests have planned and applied. */
export function verdictOn(
  transition: Transition,
  revision: Revision,
  pulls: PullInGroup[],
  { choice }: Discovery,
): GroupVerdict {
  const { facts } = transition;
  const known = pulls.flatMap(({ state, ...pull }) =>
    state ? { pull, view: new StateView(state, facts) } : [],
  );
  const views = known.map(({ view }) => view);
  const needsApply =
    facts.settings.allowCommands.includes("apply") && !views.some((view) => view.appliesOnMerge);
  const [unmet] = known.flatMap(({ pull, view }) => unmetStatus(view, pull, revision, needsApply));
  if (unmet) return { state: "failure", description: plainText(unmet), explanation: unmet };

  const required = new Set(choice.required);
  const affected = choice.selected.filter(
    (project) =>
      !project.deletion && (required.has(projectId(project)) || views.some((view) => view.entryOf(project))),
  );
  const isCovered = (project: Project): boolean =>
    isLive(transition.readDeployment(project), project.version, revision.head) ||
    views.some((view) => hasSameInputs(transition, view, project, needsApply));
  const uncovered = affected.filter((project) => !isCovered(project));
  const done = needsApply ? "applied" : "planned";
  if (uncovered.length > 0) {
    const problem = say`Not ${[done]} as this group has it: ${listOf(uncovered.map(projectLabel))}.`;
    const commands = needsApply ? say`${comment("plan")} and ${comment("apply")}` : say`${comment("plan")}`;
    const explanation = say`${problem} The group also has the newer commits of ${revision.baseBranch} and the entries ahead. Once those are merged, update this branch, comment ${commands}, and queue it again.`;
    return { state: "failure", description: plainText(problem), explanation };
  }
  const deferred = affected.filter((project) =>
    views.some((view) => view.entryOf(project)?.current.phase === "deferred"),
  ).length;
  const rest = deferred > 0 ? `, and ${deferred} to plan on merge` : "";
  const hasStatuses = views.some(({ state }) => state.statuses.length > 0);
  return {
    state: "success",
    description: `${affected.length - deferred}/${affected.length} projects are as they were ${done}${rest}.`,
    ...(affected.length === 0 && !hasStatuses && { isEmpty: true }),
  };
}

/** The first of a pull request's combined statuses that has not passed. */
function unmetStatus(
  { state, appliesOnMerge }: StateView,
  { head, url }: Omit<PullInGroup, "state">,
  { baseBranch }: Revision,
  needsApply: boolean,
): Message[] {
  const { subject, revision, statuses, projects } = state;
  const link = { link: { subject, url } };
  const isCurrent = revision?.head === head && revision.baseBranch === baseBranch;
  // Where Landfall only plans, `apply` never passes.
  const counts = (name: string): boolean => name !== "apply" || needsApply || appliesOnMerge;
  const own = statuses.filter(({ commit, name }) => isCurrent && commit === head && counts(name));
  if (own.length === 0) return projects.length > 0 ? [say`${link} has not been planned at its head.`] : [];
  const unmet = own.find((status) => status.state !== "success");
  return unmet ? [say`${link} has not passed ${unmet.name}: ${unmet.description}`] : [];
}

/** Whether a pull request has planned or applied these very inputs, and nothing else has been applied since. */
function hasSameInputs(
  transition: Transition,
  view: StateView,
  project: Project,
  needsApply: boolean,
): boolean {
  const entry = view.entryOf(project);
  if (!entry?.project.version || entry.project.version.inputs !== project.version?.inputs) return false;
  // Its statuses may be older than the server's rules.
  if (isHeldByPolicy(view, entry) || (needsApply && !isUpToDate(entry))) return false;
  const { applied } = transition.readDeployment(project);
  return !applied || sameSubject(applied.subject, view.state.subject) || applied.at <= plannedAt(view, entry);
}

function plannedAt(view: StateView, entry: ProjectState): number {
  return view.livePlan(entry)?.startedAt ?? entry.chosenAt ?? 0;
}
