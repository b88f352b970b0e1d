/** The two kinds of access that a run can have, and the two statuses that branch protection names. */
export type Stage = "plan" | "apply";

/** These repair what a failed run has left: a state that no backend has, or a backend's lock. */
export type Recovery = "state_push" | "state_unlock";

/** What a command does to each of its projects. */
export type Action = Stage | "import" | "state_rm" | Recovery | "version";

export function isRecovery(action: string): action is Recovery {
  return action === "state_push" || action === "state_unlock";
}

/** These actions must meet the apply's requirements, run one at a time per lock target, and are never retried. */
export function changesState(action: string): boolean {
  return action === "apply" || action === "import" || commandName(action) === "state";
}

export function stageOf(action: Action): Stage {
  return changesState(action) ? "apply" : "plan";
}

/** An action's name in allowlists, hooks and `team_authz`. */
export function commandName(action: string): string {
  return action === "state_rm" || isRecovery(action) ? "state" : action;
}
