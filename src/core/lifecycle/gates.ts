import { isRecovery } from "../commands/action.ts";
import { type Selection, selector } from "../projects/selection.ts";
import { type Gate, gateKey } from "../requirements/gates.ts";
import { rescueBlockers } from "../rescued-states.ts";
import { API_USER } from "../subject.ts";
import { type Message, say } from "../text/message.ts";
import type { SubjectEvent } from "./events.ts";
import { policyBlockers } from "./policies.ts";
import { recoveryBlockers } from "./recovery.ts";
import { type Command, isAppliable, isInRun, type SubjectState, type Task, taskOfRun } from "./state.ts";
import type { Transition } from "./transition.ts";

/** The gates that an event needs judged. `Facts.gates` must hold a verdict on each. */
export function gatesInvolved(state: SubjectState, event: SubjectEvent): Gate[] {
  const applies = (selection: Selection, user: string): Gate[] =>
    state.projects
      .filter(isAppliable)
      .map(({ project }) => project)
      .filter(selector(selection))
      .map((project) => ({ action: "apply", project, user }));
  if (event.type === "start-requested") {
    const running = taskOfRun(state, event.runId);
    return running ? [gateOf(running.command, running.task)] : [];
  }
  // The rest are judged early as well, so that a refusal need not wait for a worker.
  if (event.type === "command" && event.request.kind === "apply")
    return applies(event.request.selection, event.user);
  if (event.type === "api-run" && event.kind === "apply") return applies(event.selection, API_USER);
  if (event.type !== "run-ended" || event.result.outcome !== "discovered") return [];
  const command = state.commands.find(({ discovery }) => isInRun(discovery, event.runId));
  if (!command || command.trigger === "close") return [];
  return event.result.choice.selected.map((project) => ({
    action: command.trigger === "merge" ? "apply" : command.kind,
    project,
    user: command.user,
  }));
}

export function gateOf({ user }: Command, { kind, project }: Task): Gate {
  return { action: kind, project, user };
}

/**
 * What stands in the way of a change of state besides its gate.
 * A task that plans again is judged once more, with the plan that it would really apply.
 */
export function blockersOf(transition: Transition, task: Task, isReplanning = false): Message[] {
  if (isRecovery(task.kind)) return recoveryBlockers(transition, task);
  return [
    ...rescueBlockers(transition.facts.rescuedStates, task.project, isReplanning ? null : task.plan),
    ...(isReplanning ? [] : policyBlockers(transition, task)),
  ];
}

/** A gate's unmet conditions. A gate that was not evaluated fails closed. */
export function unmet({ facts }: Transition, gate: Gate): Message[] {
  return facts.gates[gateKey(gate)] ?? [say`Its requirements were not evaluated`];
}
