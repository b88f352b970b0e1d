import { existsSync } from "node:fs";
import { join, resolve } from "node:path";
import { Readable } from "node:stream";
import { cliArgsIn, flagName, flagValues } from "../../core/commands/terraform-args.ts";
import { isInside } from "../../core/projects/project.ts";
import {
  argvOf,
  type BuiltInStep,
  type Script,
  type Step,
  type WaitStep,
} from "../../core/projects/workflow.ts";
import { rulesOf } from "../../core/subject.ts";
import { shellHint } from "../../core/text/extra-args.ts";
import { say } from "../../core/text/message.ts";
import { inheritedSecrets } from "../../core/text/secret-variables.ts";
import { errorMessage, UserError } from "../../core/user-error.ts";
import type { Variables } from "../../core/variables.ts";
import { realPathOf } from "../../system/files.ts";
import { scriptShell } from "../../system/programs.ts";
import { pause } from "../../system/waiting.ts";
import type { Command } from "../executor/commands.ts";
import { expandVariables } from "../executor/variables.ts";
import { explainChecksumRefusal, isChecksumRefusal, runInit } from "../terraform/init.ts";
import { savedAt } from "../terraform/invocations.ts";
import { mocksOf, mocksOfPlan, refuseMocks } from "../terraform/mocks.ts";
import { TerragruntCopy } from "../terraform/terragrunt.ts";
import { checkUnsavedVariables, passUnsavedVariables } from "./apply-variables.ts";
import { editOutput, parseAssignments } from "./output.ts";
import { type ProjectContext, selectedWorkspace, terraform } from "./project-context.ts";
import { runTerragrunt, type ToolOptions, terragruntSucceeds } from "./terragrunt.ts";
import { readVarFiles } from "./unsaved-variables.ts";

const UNATTENDED = ["-input=false", "-no-color"];
const WAIT_FOR_REQUEST_MS = 10_000;
/** Linux refuses to start a program with a variable of 128 KB. */
const MAX_PRINTED_BYTES = 120 * 1024;

type ScriptStep = Exclude<Step, BuiltInStep | WaitStep>;

/** Runs the steps of a stage in order. The first that fails ends them. */
export async function runSteps(project: ProjectContext, steps: Step[]): Promise<void> {
  // A script may hand the comment's arguments on to Terraform.
  checkVarFiles(project, { mustExist: false });
  for (const step of steps) {
    if ("extraArgs" in step) await runBuiltInStep(project, step);
    else if (step.type === "wait_for") await waitFor(project, step);
    else await runScriptStep(project, step);
  }
}

async function runBuiltInStep(project: ProjectContext, step: BuiltInStep): Promise<void> {
  const { commands, run, variables, planFile, transcript } = project;
  // The argument itself may be a secret of the server's workflow.
  for (const hint of new Set(step.extraArgs.flatMap((arg) => shellHint(arg) ?? [])))
    transcript.note(say`An item in the ${"extra_args"} of ${step.type} ${[hint]}`);
  const extraArgs = step.extraArgs.map((arg) => expandVariables(arg, variables.environment));
  switch (step.type) {
    case "init":
      return init(project, extraArgs);
    case "plan":
      return plan(project, extraArgs);
    case "apply": {
      // Terraform would apply a first plan to whichever workspace is selected, without a warning.
      const workspace = project.plannedWorkspace ?? run.project.workspace;
      checkUnsavedVariables(project, extraArgs);
      const env = await passUnsavedVariables(project);
      const args = ["apply", ...UNATTENDED, ...extraArgs, ...run.args, planFile];
      return runTool(project, args, { env, workspace, shown: true });
    }
    case "show":
      return show(project, extraArgs);
    case "import":
      refuseMocks(await mocksOf(project, ["import"]));
      // The providers must be configured as they are for a plan. A variable that the comment gives still wins.
      return runStateCommand(project, ["import", ...UNATTENDED, ...workspaceVarFile(project), ...extraArgs]);
    case "state_rm":
      // The local backend's own path for the backup is in the checkout, and may not exist.
      return runStateCommand(project, [
        "state",
        "rm",
        "-no-color",
        `-backup=${commands.newFile()}`,
        ...extraArgs,
      ]);
    case "policy_check":
      throw new UserError("The policy_check step runs only in its own stage.");
    default:
      throw new UserError(`This worker is too old for the step ${step.type satisfies never}.`);
  }
}

async function init(project: ProjectContext, extraArgs: string[]): Promise<void> {
  const lockFile = join(project.dir, ".terraform.lock.hcl");
  // At apply it is the plan's own, and names the providers that the plan needs.
  const isApply = project.run.kind === "apply";
  if (!isApply && existsSync(lockFile) && !(await project.isCommitted(lockFile)))
    await project.files.remove(lockFile);
  // A unit's lock file may come with its source.
  const keepsVersions = isApply || existsSync(lockFile) || project.usesTerragrunt;
  const defaults = [...UNATTENDED, ...(keepsVersions ? [] : ["-upgrade"])];
  const given = extraArgs.map(flagName);
  const args = [...defaults.filter((arg) => !given.includes(flagName(arg))), ...extraArgs];
  try {
    await (project.usesTerragrunt ? runTerragrunt(project, ["init", ...args], {}) : runInit(project, args));
  } catch (error) {
    if (isChecksumRefusal(error)) explainChecksumRefusal(project);
    throw error;
  }
}

async function plan(project: ProjectContext, extraArgs: string[]): Promise<void> {
  const { run, planFile } = project;
  // A new workspace is a write to the backend.
  await selectWorkspace(project, { mayCreate: !rulesOf(run.subject).isReadOnly });
  checkVarFiles(project, { mustExist: true });
  const args = [`-out=${planFile}`, ...UNATTENDED, ...extraArgs, ...run.args, ...workspaceVarFile(project)];
  // It is left out of the record, where it would mark the plan as partial.
  const mode = run.project.deletion ? ["-destroy"] : [];
  const command = ["plan", ...args, ...mode];
  await recordPlan(project, args);
  refuseMocks(await mocksOfPlan(project, command, () => runTool(project, command, { shown: true })));
}

/** Reads the plan where it was made, which Terragrunt or a script may have chosen. */
async function show(project: ProjectContext, extraArgs: string[]): Promise<void> {
  const { commands, invocations, dir, planFile, showFile } = project;
  const args = ["show", "-json", "-no-color", ...extraArgs, planFile];
  // OpenTofu may need one of the unit's inputs to decrypt the plan.
  if (project.initialisedCopy && project.tool.distribution === "opentofu")
    return runTerragrunt(project, args, { stdoutFile: showFile });
  const made = (await invocations.list()).findLast((one) => savedAt(one) === planFile);
  const cwd = made?.dir ?? (await TerragruntCopy.find(dir))?.dir ?? dir;
  const { TF_DATA_DIR } = made?.variables ?? {};
  await commands.run(
    terraform(project, args, { cwd, stdoutFile: showFile, env: TF_DATA_DIR ? { TF_DATA_DIR } : {} }),
  );
}

/** Runs the project's tool, through Terragrunt if the project is a unit. */
export async function runTool(
  project: ProjectContext,
  args: string[],
  options: ToolOptions = {},
): Promise<void> {
  const { workspace, operands, lastFlags = [], ...more } = options;
  if (project.usesTerragrunt) return runTerragrunt(project, args, options);
  const env = { ...more.env, ...(workspace && { TF_WORKSPACE: workspace }) };
  return project.commands.run(
    terraform(project, operands ? [...args, ...lastFlags, "--", ...operands] : args, { ...more, env }),
  );
}

/** Terragrunt's are recorded by the tool's wrapper, with the directory and arguments that it chose. */
async function recordPlan(project: ProjectContext, args: string[]): Promise<void> {
  if (project.usesTerragrunt) return;
  const { invocations, tool, dir, variables, files } = project;
  const { environment } = variables;
  const real = realPathOf(dir) ?? dir;
  const varFiles = await readVarFiles(files, {
    dir: real,
    args: [...cliArgsIn(environment, "plan"), ...args],
  });
  invocations.add({ program: tool, command: "plan", cwd: dir, dir, args, variables: environment, varFiles });
}

async function runStateCommand(project: ProjectContext, command: string[]): Promise<void> {
  const { run } = project;
  checkVarFiles(project, { mustExist: true });
  await selectWorkspace(project, { mayCreate: true });
  const operands = "operands" in run ? run.operands : [];
  await runTool(project, [...command, ...run.args], { operands, shown: true });
}

function workspaceVarFile({ dir, run }: ProjectContext): string[] {
  const file = join(dir, "env", `${run.project.workspace}.tfvars`);
  return existsSync(file) ? [`-var-file=${file}`] : [];
}

export async function selectWorkspace(
  project: ProjectContext,
  { mayCreate }: { mayCreate: boolean },
): Promise<void> {
  const { run, dir, files, variables } = project;
  const { workspace } = run.project;
  const workingDir = project.initialisedCopy ?? dir;
  if ((await selectedWorkspace(files, workingDir, variables.environment)) === workspace) return;
  const command = (action: string): string[] => ["workspace", action, "-no-color", workspace];
  if (!mayCreate) return runTool(project, command("select"));
  const exists = project.usesTerragrunt
    ? await terragruntSucceeds(project, command("select"))
    : await project.commands.succeeds(terraform(project, command("select")));
  if (!exists) await runTool(project, command("new"));
}

/**
 * Terraform quotes a variable file that it cannot parse, so a comment could read any file of the worker.
 * Before the first step a file need not exist, since a step may write it.
 */
export function checkVarFiles(
  { dir, run, varFileDirs }: ProjectContext,
  { mustExist }: { mustExist: boolean },
): void {
  const allowed = varFileDirs.map(realPathOf);
  const isAllowed = (real: string): boolean =>
    allowed.some((path) => path !== null && isInside(path.replace(/\/$/, ""), real));
  for (const file of flagValues("var-file", run.args)) {
    const real = realPathOf(file.startsWith("/") ? file : `${dir}/${file}`);
    if (real === null ? !mustExist && isAllowed(resolve(dir, file)) : isAllowed(real)) continue;
    throw new UserError(
      `-var-file ${file} is not a file of this repository, or of a directory in --var-file-allowlist.`,
    );
  }
}

async function runScriptStep(project: ProjectContext, step: ScriptStep): Promise<void> {
  const { commands, transcript } = project;
  await passUnsavedVariables(project);
  if (step.type === "env") {
    const { name } = step;
    if ("value" in step) return setVariables(project, { [name]: step.value });
    const read = (printed: string): Variables => ({ [name]: printed.replace(/\r?\n$/, "") });
    return setVariables(
      project,
      read(await capture(project, step, { title: `The env step for ${name}` }, read)),
    );
  }
  const { output = [] } = step;
  // The step has run, so a filter that cannot be applied hides its output and fails nothing.
  const edit = async (text: string): Promise<string> =>
    output.some((option) => typeof option === "object")
      ? project.parser
          .run("the step's output", "editOutput", { text, options: output })
          .catch(
            (error: unknown) =>
              `The output could not be filtered, so only the log has it. ${errorMessage(error)}`,
          )
      : editOutput(text, output);
  if (step.type === "run")
    return commands.run({
      ...scriptCommand(project, step),
      title: "The run step",
      shown: !output.includes("hide"),
      edit,
    });

  const read = (printed: string): Variables => parseAssignments(printed).variables;
  const { variables, isValid } = parseAssignments(
    await capture(project, step, { title: "The multienv step", edit }, read),
  );
  if (!isValid) {
    const last = Object.keys(variables).at(-1);
    throw new UserError(
      `The multienv step must print a list such as A=1,B="x,y", and ${last ? `what follows ${last}` : "its output"} is not one.`,
    );
  }
  setVariables(project, variables);
  if (output.includes("show") && !output.includes("hide"))
    transcript.show(
      await edit(transcript.mask(`Variables set: ${Object.keys(variables).join(", ") || "none"}`)),
    );
}

function setVariables({ variables, transcript }: ProjectContext, added: Variables): void {
  const [long] = Object.entries(added).find(([, value]) => value.length > MAX_PRINTED_BYTES) ?? [];
  if (long) throw new UserError(`The value for ${long} is past the limit of ${MAX_PRINTED_BYTES / 1024} KB.`);
  transcript.addSecrets(inheritedSecrets(added), { areUntrusted: true });
  variables.set(added);
}

export function scriptCommand(
  { dir, variables }: ProjectContext,
  script: Script,
): Pick<Command, "argv" | "cwd" | "env"> {
  return { argv: argvOf(script, scriptShell(variables.initial.PATH)), cwd: dir, env: variables.environment };
}

/** Returns the script's stdout, which is never logged. Its stderr is, once the secrets that it printed are known. */
async function capture(
  project: ProjectContext,
  script: Script,
  naming: Pick<Command, "title" | "edit">,
  read: (printed: string) => Variables,
): Promise<string> {
  const { commands, transcript } = project;
  const stdoutFile = commands.newFile();
  let printed: string | null = null;
  await commands.run({
    ...scriptCommand(project, script),
    ...naming,
    // The command itself may spell out the value.
    heading: `# ${naming.title}`,
    stdoutFile,
    async beforeLogging() {
      printed = await project.files.read(stdoutFile, MAX_PRINTED_BYTES);
      if (printed !== null) transcript.addSecrets(inheritedSecrets(read(printed)), { areUntrusted: true });
    },
  });
  if (printed === null)
    throw new UserError(`${naming.title} printed more than the limit of ${MAX_PRINTED_BYTES / 1024} KB.`);
  return printed;
}

/** Tries until the command exits with 0 or the URL answers with a 2xx status. */
async function waitFor(project: ProjectContext, step: WaitStep): Promise<void> {
  const { signal, transcript } = project;
  const timeout = new AbortController();
  const timer = setTimeout(() => timeout.abort(), step.timeoutMs);
  const stop = AbortSignal.any([signal, timeout.signal]);
  let failure: string | null = null;
  try {
    for (let tries = 1; !stop.aborted; tries++) {
      const found = await ("url" in step ? tryUrl(project, step.url, stop) : tryCommand(project, step, stop));
      if (found === null) return transcript.show(`wait_for: ready at try ${tries}.`);
      // A try that was cut short says nothing of why the others failed.
      if (!stop.aborted) failure = found;
      await pause(step.intervalMs, stop);
    }
  } finally {
    clearTimeout(timer);
  }
  signal.throwIfAborted();
  throw new UserError(
    `wait_for gave up after ${step.timeoutMs / 1000} s: ${failure ?? "its first try never ended"}.`,
  );
}

async function tryCommand(
  project: ProjectContext,
  script: Script,
  stop: AbortSignal,
): Promise<string | null> {
  const command = { title: "wait_for", ...scriptCommand(project, script), killSignal: stop };
  return (await project.commands.succeeds(command)) && !stop.aborted
    ? null
    : "the command kept failing, as the run's log shows";
}

async function tryUrl(
  { variables, http, transcript }: ProjectContext,
  written: string,
  stop: AbortSignal,
): Promise<string | null> {
  const url = expandVariables(written, variables.environment);
  if (!/^https?:\/\//.test(url) || !URL.canParse(url))
    throw new UserError(`wait_for's url, ${written}, does not give an http or https URL.`);
  const slow = new AbortController();
  const timer = setTimeout(() => slow.abort(new Error("no answer came in time")), WAIT_FOR_REQUEST_MS);
  const failure = await http
    .request(url, { signal: AbortSignal.any([stop, slow.signal]) })
    .then(async ({ statusCode, body }) => {
      await body.dump().catch(() => undefined);
      return statusCode >= 200 && statusCode < 300 ? null : `the URL answered ${statusCode}`;
    }, errorMessage)
    .finally(() => clearTimeout(timer));
  await transcript.record(`# wait_for ${written}`, Readable.from([`${failure ?? "ready"}\n`]));
  return failure;
}
