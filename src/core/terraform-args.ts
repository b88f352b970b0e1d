import type { Stage } from "./action.ts";
import { type Message, say } from "./message.ts";
import type { Project } from "./project.ts";

/** These make Terraform read or write somewhere other than where Landfall looks. */
const REDIRECTING = ["out", "state", "state-out", "backup", "chdir", "generate-config-out"];
const PARTIAL = ["target", "target-file", "exclude", "exclude-file", "destroy", "refresh-only"];

/**
 * Apply takes a closed list. A flag that wants a value, left without one, would swallow
 * the path of the saved plan, and Terraform would then make and apply a plan nobody saw.
 */
const APPLY_SWITCHES = ["lock", "compact-warnings", "no-color", "auto-approve", "input"];
const APPLY_OPTIONS = ["parallelism", "lock-timeout"];

function flagName(arg: string): string | undefined {
  return /^--?([^=]+)/.exec(arg)?.[1];
}

/** Why a comment may not pass these arguments to Terraform, or null if it may. */
export function refuseArgs(stage: Stage, args: string[], blocked: readonly string[]): Message | null {
  const banned = [...REDIRECTING, ...blocked.map((arg) => flagName(arg) ?? arg)];
  const bannedArg = args.find((arg) => banned.includes(flagName(arg) ?? ""));
  if (bannedArg !== undefined) return say`A comment may not pass ${bannedArg} to Terraform.`;
  return stage === "apply" ? refuseApplyArgs(args) : null;
}

function refuseApplyArgs(args: string[]): Message | null {
  for (let index = 0; index < args.length; index++) {
    const arg = args[index] ?? "";
    const name = flagName(arg) ?? "";
    if (APPLY_SWITCHES.includes(name)) continue;
    if (!APPLY_OPTIONS.includes(name)) {
      return say`${arg} cannot be used when applying a saved plan. Pass it to ${"plan"} instead.`;
    }
    // Terraform takes out -no-color and its like before it pairs flags with values.
    const hasValue = arg.includes("=") || /^[^-]/.test(args[++index] ?? "");
    if (!hasValue) return say`${arg} needs a value.`;
  }
  return null;
}

function allPlanArgs(project: Project, commentArgs: string[]): string[] {
  return [
    ...project.workflow.plan.flatMap((step) => (step.type === "plan" ? step.extraArgs : [])),
    ...commentArgs,
  ];
}

/** Whether the plan covers less, or something other, than the project's configuration. */
export function isPartialPlan(project: Project, commentArgs: string[]): boolean {
  return allPlanArgs(project, commentArgs).some(
    (arg) => PARTIAL.includes(flagName(arg) ?? "") && !/^--?(destroy|refresh-only)=false$/.test(arg),
  );
}

/** The values of one flag, written as `-flag=value` or `-flag value`. */
export function flagValues(name: string, args: string[]): string[] {
  return args.flatMap((arg, index) => {
    if (flagName(arg) !== name) return [];
    const value = arg.includes("=") ? arg.slice(arg.indexOf("=") + 1) : args[index + 1];
    return value === undefined ? [] : [value];
  });
}
