export type Step =
  { type: "init" | "plan" | "apply"; extraArgs: string[] } | { type: "run"; command: string };

export type Workflow = Record<"plan" | "apply", Step[]>;

/** A server-side script that runs once before or after a command, at the root of the repository. */
export interface Hook {
  command: string;
  description: string;
  /** It runs only for a command whose name is in this text; for all of them if unset. */
  commands?: string;
}

export type Hooks = Record<"pre" | "post", Hook[]>;

export const NO_HOOKS: Hooks = { pre: [], post: [] };

export function hooksFor(hooks: Hook[], commandName: string): Hook[] {
  return hooks.filter(({ commands }) => commands === undefined || commands.includes(commandName));
}

/** Whether one of the steps runs a script, which may read any variable. */
export function hasScripts(steps: Step[]): boolean {
  return steps.some((step) => "command" in step);
}
