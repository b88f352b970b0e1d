import { existsSync } from "node:fs";
import { stripVTControlCharacters } from "node:util";
import type { BuiltInStep, OutputOption, Script } from "../../core/projects/workflow.ts";
import { type PolicySetVerdict, verdictText } from "../../core/requirements/findings.ts";
import type { PolicySet } from "../../core/requirements/policies.ts";
import { conftestArguments } from "../../core/text/extra-args.ts";
import { UserError } from "../../core/user-error.ts";
import type { Transcript } from "../executor/transcript.ts";
import { expandVariables } from "../executor/variables.ts";
import { editOutput } from "../steps/output.ts";
import type { ProjectContext } from "../steps/project-context.ts";
import { runSteps, scriptCommand } from "../steps/steps.ts";
import { type Conftest, runConftest } from "./conftest.ts";
import { type StepResult, toVerdict } from "./verdict.ts";

const REPORTS_FAILURE = /^FAIL|\b0*[1-9]\d* failure|"failures"\s*:\s*\[\s*[^\s\]]/;

/** A policy set, and what each step has found out about it. */
interface SetCheck {
  set: PolicySet;
  results: StepResult[];
}

/** Runs the policy_check stage on a finished plan. If it fails, the sets are broken and the plan stands. */
export async function checkPolicies(
  project: ProjectContext,
  sets: PolicySet[],
  planJson: string | null,
  locateConftest: () => Promise<Conftest>,
): Promise<PolicySetVerdict[] | undefined> {
  if (sets.length === 0) return undefined;
  const { run, files, showFile, transcript, signal } = project;
  const checks = sets.map((set): SetCheck => ({ set, results: [] }));
  try {
    // A file committed under this name must never be checked in place of the plan.
    if (await project.isCommitted(showFile)) await files.remove(showFile);
    if (planJson !== null && !existsSync(showFile)) await files.write(showFile, planJson);
    let customSteps = 0;
    for (const step of run.project.workflow.policy_check) {
      if (step.type === "policy_check") await runConftestStep(project, step, checks, locateConftest);
      else if (step.type === "run" && run.project.customPolicyCheck) {
        // Steps beyond the last set count for that one, so that no failure is lost.
        const check = checks[Math.min(customSteps++, checks.length - 1)];
        check?.results.push(await runCustomCheck(project, step));
      } else await runSteps(project, [step]);
    }
  } catch (error) {
    if (!(error instanceof UserError)) throw error;
    for (const { results } of checks) results.push({ broken: error.message });
  }
  // A step that was stopped says nothing about a policy.
  signal.throwIfAborted();
  return verdictsOf(checks, transcript);
}

function verdictsOf(checks: SetCheck[], transcript: Transcript): PolicySetVerdict[] {
  return checks.map(({ set, results }) => toVerdict(set, results, (text) => transcript.mask(text)));
}

async function runConftestStep(
  project: ProjectContext,
  { extraArgs }: BuiltInStep,
  checks: SetCheck[],
  locateConftest: () => Promise<Conftest>,
): Promise<void> {
  if (!existsSync(project.showFile)) throw new UserError("The workflow left no plan as JSON in $SHOWFILE.");
  const conftest = await locateConftest();
  // Split before they are expanded, so that a variable's value stays one argument.
  const words = extraArgs.flatMap(conftestArguments);
  const args = words.map((word) => expandVariables(word, project.variables.environment));
  for (const { set, results } of checks) results.push(await runConftest(project, conftest, set, args));
  const results = verdictsOf(checks, project.transcript).map((verdict) => ({
    PolicySetName: verdict.set,
    PolicyOutput: verdictText(verdict),
    Passed: verdict.result === "passed",
  }));
  await project.files.write(project.policyFile, JSON.stringify(results));
}

/** Runs a step whose output is its verdict. */
async function runCustomCheck(
  project: ProjectContext,
  step: Script & { output?: OutputOption[] },
): Promise<StepResult> {
  const command = { title: "The run step", ...scriptCommand(project, step) };
  const { code, output } = await project.commands.execute(command);
  const text = stripVTControlCharacters(output).trim();
  const shown = editOutput(text, step.output ?? []);
  const failing = (messages: string[]): StepResult => ({
    failures: messages.map((message) => ({ rule: "custom", message })),
    warnings: [],
    lines: messages.length > 0 ? text.split("\n") : [],
  });
  if (REPORTS_FAILURE.test(text)) {
    const lines = shown.split("\n").filter((line) => line.trim() !== "");
    const isHidden = step.output?.includes("hide") || lines.length === 0;
    return failing(isHidden ? ["Its output is in the run's log."] : lines);
  }
  if (code !== 0)
    return { broken: `The run step ended with code ${code} and reported no failure. See its log.` };
  return failing(text === "" ? ["The run step printed nothing."] : []);
}
