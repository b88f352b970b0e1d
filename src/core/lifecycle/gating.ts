import { type Gate, gateKey } from "../gates.ts";
import { type Message, say } from "../message.ts";
import { isSelected } from "../project.ts";
import type { Draft } from "./draft.ts";
import type { PullEvent } from "./events.ts";
import { allTasks, type PullState } from "./state.ts";

/** Every stage that this event might start. `Facts.gates` must hold a verdict on each. */
export function gatesInvolved(state: PullState, event: PullEvent): Gate[] {
  const queuedApplies = allTasks(state)
    .filter(({ task }) => task.plan && task.status === "queued")
    .map(({ command, task }): Gate => ({ stage: "apply", project: task.project, user: command.user }));
  if (event.type === "command" && event.request.kind === "apply") {
    const { selection } = event.request;
    const chosen = state.projects.filter(
      ({ now, project }) => now.phase === "planned" && isSelected(selection, project),
    );
    return [
      ...queuedApplies,
      ...chosen.map(({ project }): Gate => ({ stage: "apply", project, user: event.user })),
    ];
  }
  if (event.type !== "run-ended") return [];
  const choosing = state.commands.find(
    ({ discovery }) => discovery?.status === "running" && discovery.runId === event.runId,
  );
  if (!choosing || event.result.outcome !== "discovered") return queuedApplies;
  const plans = event.result.choice.selected.map(
    (project): Gate => ({ stage: "plan", project, user: choosing.user }),
  );
  return [...queuedApplies, ...plans];
}

/** What stands in the way. A gate that was not evaluated is shut. */
export function unmet({ facts }: Draft, gate: Gate): Message[] {
  return facts.gates[gateKey(gate)] ?? [say`Its requirements were not evaluated`];
}
