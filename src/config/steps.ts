import { z } from "zod";
import { compileRegex } from "../core/regex.ts";
import { nearMiss } from "../core/spelling.ts";
import { BUILT_IN_STEPS, type OutputOption, type Step } from "../core/workflow.ts";
import { either, shellKeys, toScript } from "./script.ts";
import { isPlainMap, section } from "./yaml-file.ts";

const STEP_NAMES = [...BUILT_IN_STEPS, "run", "env", "multienv"] as const;

const outputName = z.string().pipe(z.enum(["show", "hide", "strip_refreshing"]));

const outputFilter = section({
  filter_regex: z.string().superRefine((source, context) => {
    const regex = source === "" ? "it is empty" : compileRegex(source);
    if (typeof regex === "string") context.addIssue(`is not valid: ${regex}.`);
  }),
}).transform(({ filter_regex }): OutputOption => ({ filter: filter_regex }));

const output = either(
  outputName.transform((name) => [name]),
  z.array(either(outputName, outputFilter)),
);

function scriptStep(type: "run" | "multienv"): z.ZodType<Step | undefined> {
  return either(
    z.string().transform((command): Step => ({ type, command })),
    section({ command: z.string(), output: output.optional(), ...shellKeys }).transform(
      (given): Step => ({ type, ...toScript(given.command, given), output: given.output }),
    ),
  ).optional();
}

const envStep = section({
  name: z.string().regex(/^[^\s=\0]+$/, "must be a variable's name, without spaces or =."),
  value: z.string().optional(),
  command: z.string().optional(),
  ...shellKeys,
}).transform(({ name, value, command, ...shell }, context): Step => {
  if (command !== undefined && value !== undefined) context.addIssue("takes a value or a command, not both.");
  if (command !== undefined) return { type: "env", name, ...toScript(command, shell) };
  if (shell.shell || shell.shellArgs) context.addIssue("has a shell but no command.");
  return { type: "env", name, value: value ?? "" };
});

const builtInSteps = Object.fromEntries(
  BUILT_IN_STEPS.map((type) => [
    type,
    section({ extra_args: z.array(z.string()).default([]) })
      .transform(({ extra_args }): Step => ({ type, extraArgs: extra_args }))
      .optional(),
  ]),
);

const bareStep = z
  .string()
  .pipe(
    z.enum(BUILT_IN_STEPS, {
      error: ({ input }) => {
        const miss = nearMiss(String(input), BUILT_IN_STEPS);
        return `is not a built-in step.${miss ? ` Did you mean ${miss}?` : " A command goes after run:."}`;
      },
    }),
  )
  .transform((type): Step => ({ type, extraArgs: [] }));

/** `- init:` means `- init: {}`. */
function withEmptyMaps(step: unknown): unknown {
  if (!isPlainMap(step)) return step;
  return Object.fromEntries(Object.entries(step).map(([key, value]) => [key, value ?? {}]));
}

const keyedStep = z
  .preprocess(
    withEmptyMaps,
    section({
      ...builtInSteps,
      run: scriptStep("run"),
      env: envStep.optional(),
      multienv: scriptStep("multienv"),
    }),
  )
  .transform((given, context): Step => {
    const [step, another] = Object.values(given).filter((step) => step !== undefined);
    if (step && !another) return step;
    context.addIssue(`must be exactly one of: ${STEP_NAMES.join(", ")}.`);
    return z.NEVER;
  });

export const stepSchema: z.ZodType<Step> = either(bareStep, keyedStep);
