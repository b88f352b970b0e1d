import type { Step } from "../../core/workflow.ts";
import type { Workbench } from "../workbench.ts";
import { runBuiltInStep } from "./built-in.ts";
import { runScriptStep } from "./scripts.ts";
import { checkVarFiles } from "./var-files.ts";

/** The first step that fails ends them. */
export async function runSteps(bench: Workbench, steps: Step[]): Promise<void> {
  // A script may hand the comment's arguments on to Terraform.
  await checkVarFiles(bench, { mustExist: false });
  for (const step of steps) {
    await ("extraArgs" in step ? runBuiltInStep(bench, step) : runScriptStep(bench, step));
  }
}
