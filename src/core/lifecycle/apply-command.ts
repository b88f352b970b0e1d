import { groupBy } from "../group-by.ts";
import { projectLabel } from "../projects/project.ts";
import { isTooBroad, selector } from "../projects/selection.ts";
import { explainRescue, heldFor } from "../rescued-states.ts";
import { comment, listOf, type Message, say } from "../text/message.ts";
import { auditRefusal } from "./audit.ts";
import { destroyRefusal, mayApply } from "./deletions.ts";
import { hasHooks } from "./hooks.ts";
import { inOrder } from "./ordering.ts";
import {
  type Command,
  isAppliable,
  isChoosingPlans,
  isUpToDate,
  newTask,
  newWork,
  type ProjectState,
  type Task,
} from "./state.ts";
import type { Transition } from "./transition.ts";

type ApplyRequest = Pick<
  Command,
  | "revision"
  | "user"
  | "selection"
  | "args"
  | "merge"
  | "verbose"
  | "trigger"
  | "apiRun"
  | "destroy"
  | "webhookId"
>;

const MAX_REASONS = 10;

export function handleApply(transition: Transition, request: ApplyRequest, writtenAt: number): void {
  const entries = selected(transition, request);
  const refusal =
    destroyRefusal(transition, request) ??
    tooBroad(transition, request, entries) ??
    refusalIfUnreviewed(transition, entries, writtenAt) ??
    nothingToApply(transition, entries);
  if (!refusal) startApply(transition, request);
  else if (
    transition.state.projects.map(({ project }) => project).some(selector(request.selection)) ||
    !transition.facts.settings.silenceNoProjects
  ) {
    auditRefusal(transition, { user: request.user, request: { ...request, kind: "apply" } }, refusal);
    transition.notice(say`**Nothing was applied.** ${refusal}`);
  }
}

function tooBroad(
  { state: { regexpPrefixes = [] } }: Transition,
  { selection }: ApplyRequest,
  entries: ProjectState[],
): Message | null {
  if (!isTooBroad(selection, entries.length, regexpPrefixes)) return null;
  return say`A pattern for several projects must start with one of ${"allowed_regexp_prefixes"}: ${listOf(regexpPrefixes)}.`;
}

function selected({ state }: Transition, request: ApplyRequest): ProjectState[] {
  const isSelected = selector(request.selection);
  return state.projects.filter(({ project }) => isSelected(project) && mayApply(request, project));
}

export function startApply(transition: Transition, request: ApplyRequest, notes: Message[] = []): void {
  const tasks = inOrder(selected(transition, request)).flatMap((entry): Task[] => {
    if (!isAppliable(entry)) return [];
    const plan = entry.current.phase === "planned" ? entry.current.plan : null;
    const id = transition.newId();
    entry.current = { phase: "applying", taskId: id };
    return [newTask(id, "apply", entry, plan)];
  });
  transition.state.commands.push({
    ...request,
    id: transition.newId(),
    kind: "apply",
    startedAt: transition.facts.receivedAt,
    discovery: hasHooks(transition, "pre", "apply") ? newWork() : null,
    error: null,
    notes,
    tasks,
  });
}

/**
 * Events are handled in the order of their arrival, so a plan that ended after the comment arrived
 * is still running here. The forge's clock covers a webhook that was itself delivered late.
 */
export function refusalIfUnreviewed(
  { state, facts }: Transition,
  entries: ProjectState[],
  writtenAt: number,
  command = "apply",
): Message | null {
  const offset = facts.forge?.status === "found" ? facts.forge.clockOffset : null;
  const unreviewed = ({ current }: ProjectState): boolean =>
    current.phase === "planning" ||
    (current.phase === "planned" && offset !== null && current.plan.finishedAt > writtenAt + offset);
  if (!state.commands.some(isChoosingPlans) && !entries.some(unreviewed)) return null;
  return say`A plan had not finished when this comment was written, so nobody can have reviewed it. Read the plan, then comment ${comment(command)} again.`;
}

function nothingToApply({ facts, state }: Transition, entries: ProjectState[]): Message | null {
  if (entries.some(isAppliable)) return null;
  if (entries.length === 0) return say`There is no such plan. Comment ${comment("plan")} first.`;
  const groups = [...groupBy(entries, (entry) => JSON.stringify(whyNoPlan(entry))).values()];
  const reasons = groups.slice(0, MAX_REASONS).flatMap((group) => {
    const labels = listOf(group.map(({ project }) => projectLabel(project)));
    return say`\n- ${labels}: ${group.slice(0, 1).flatMap(whyNoPlan)}.`;
  });
  const more =
    groups.length > MAX_REASONS ? say`\n- and ${groups.slice(MAX_REASONS).flat().length} more` : [];
  const [held] = entries.flatMap(({ project }) => heldFor(facts.rescuedStates, project) ?? []);
  // Only an apply that passes its gates leads to a merge.
  const toMerge =
    state.automerge && state.projects.every(isUpToDate)
      ? say` To have it merged, then comment ${comment("apply")} again.`
      : [];
  const advice = held ? explainRescue(held) : say`Comment ${comment("plan")} for a new one.${toMerge}`;
  return say`No plan is ready:\n${reasons}${more}\n\n${advice}`;
}

function whyNoPlan({ current, unlockedBy }: ProjectState): Message {
  switch (current.phase) {
    case "stale":
      return say`its plan was discarded because ${current.reason}`;
    case "discarded":
      return say`its plan was discarded when ${unlockedBy ?? "an operator"} freed its lock`;
    case "waiting":
      return say`it is waiting for a lock`;
    case "applying":
      return say`it is being applied`;
    case "applied":
      return say`it has already been applied`;
    case "apply-failed":
      return say`its plan was used up by an apply that did not succeed`;
    default:
      return say`its plan did not succeed`;
  }
}
