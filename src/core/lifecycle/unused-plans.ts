import type { SubjectEvent } from "./events.ts";
import { type SubjectState, unfinishedTasks } from "./state.ts";
import type { Transition } from "./transition.ts";

/** Has the store remove the plans and hook files that the subject used before this event, and no longer does. */
export function dropUnusedPlans(transition: Transition, before: SubjectState, event: SubjectEvent): void {
  const { state } = transition;
  const unused = plansInUse(movedParts(before, state));
  if (event.type === "run-ended" && "hasHookFiles" in event.result && event.result.hasHookFiles)
    unused.add(event.runId);
  // A plan mostly moves between a task and its project, so the rest need seldom be searched.
  for (const id of plansInUse(movedParts(state, before))) unused.delete(id);
  if (unused.size > 0) for (const id of plansInUse(state)) unused.delete(id);
  for (const planId of unused) transition.effects.push({ type: "drop-plan", planId });
}

/** The state without the projects and tasks that use the same plans as those in their positions in the other. */
function movedParts(state: SubjectState, other: SubjectState): SubjectState {
  const projects = state.projects.filter(({ current, hookFilesId }, index) => {
    const counterpart = other.projects[index];
    return current !== counterpart?.current || hookFilesId !== counterpart.hookFilesId;
  });
  const commands = state.commands.map((command, position) => {
    const others = other.commands[position]?.tasks ?? [];
    const tasks = command.tasks.filter(({ status, runId, plan }, index) => {
      const counterpart = others[index];
      return status !== counterpart?.status || runId !== counterpart.runId || plan !== counterpart.plan;
    });
    return { ...command, tasks };
  });
  return { ...state, projects, commands };
}

function plansInUse(state: SubjectState): Set<string> {
  const ids = new Set(state.postHooks.flatMap(({ reads }) => reads));
  const add = (id: string | null | undefined): unknown => id && ids.add(id);
  for (const { current, hookFilesId } of state.projects) {
    const held = current.phase === "stale" ? current.keepable?.phase : current;
    if (held?.phase === "planned") add(held.plan.id);
    add(hookFilesId);
  }
  for (const { plan, runId } of unfinishedTasks(state)) {
    add(plan?.id);
    add(runId);
  }
  for (const { hookFilesId } of state.commands) add(hookFilesId);
  return ids;
}
