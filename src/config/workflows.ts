import { z } from "zod";
import type { Stage } from "../core/action.ts";
import type { Step, Workflow } from "../core/workflow.ts";
import { isPlainMap, section } from "./yaml-file.ts";

export const DEFAULT_WORKFLOW: Workflow = {
  plan: [
    { type: "init", extraArgs: [] },
    { type: "plan", extraArgs: [] },
  ],
  apply: [{ type: "apply", extraArgs: [] }],
};

const builtIn = section({ extra_args: z.array(z.string()).default([]) }).optional();
const run = z.preprocess(
  (input) => (typeof input === "string" ? { command: input } : input),
  section({ command: z.string() }),
);

/** `- init` and `- init:` both mean `- init: {}`. */
function asMap(step: unknown): unknown {
  if (typeof step === "string") return { [step]: {} };
  return isPlainMap(step)
    ? Object.fromEntries(Object.entries(step).map(([key, value]) => [key, value ?? {}]))
    : step;
}

function stepSchema(stage: Stage): z.ZodType<Step> {
  const kinds = section({ init: builtIn, plan: builtIn, apply: builtIn, run: run.optional() });
  return z.preprocess(asMap, kinds).transform((given, context): Step => {
    const steps: Step[] = [
      ...(given.run ? [{ type: "run" as const, command: given.run.command }] : []),
      ...(["init", "plan", "apply"] as const).flatMap((type) =>
        given[type] ? [{ type, extraArgs: given[type].extra_args }] : [],
      ),
    ];
    const [step] = steps;
    if (!step || steps.length > 1) {
      context.addIssue("must be exactly one of init, plan, apply and run.");
      return z.NEVER;
    }
    if ((step.type === "plan" || step.type === "apply") && step.type !== stage) {
      context.addIssue(
        `cannot be ${step.type} in the ${stage} stage: that would apply a plan that nobody has reviewed.`,
      );
    }
    return step;
  });
}

function stageSchema(stage: Stage): z.ZodType<Step[]> {
  return section({ steps: z.array(stepSchema(stage)).optional() })
    .optional()
    .transform((given) => given?.steps ?? DEFAULT_WORKFLOW[stage]);
}

export const workflowsSchema: z.ZodType<Record<string, Workflow>> = z
  .record(z.string(), section({ plan: stageSchema("plan"), apply: stageSchema("apply") }))
  .default({});

export function findWorkflow(workflows: Record<string, Workflow>, name: string): Workflow | undefined {
  return Object.hasOwn(workflows, name) ? workflows[name] : undefined;
}
