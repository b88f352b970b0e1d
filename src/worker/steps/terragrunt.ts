import { existsSync } from "node:fs";
import { writeFile } from "node:fs/promises";
import { isAbsolute, join } from "node:path";
import { join as joinWords, quote } from "shlex";
import { rulesOf } from "../../core/subject.ts";
import { UserError } from "../../core/user-error.ts";
import { findBash } from "../../system/programs.ts";
import { shielded } from "../../system/shielded.ts";
import { type Command, CommandFailed } from "../executor/commands.ts";
import { findTerragrunt, UNATTENDED_VARIABLES } from "../terraform/terragrunt-config.ts";
import { TOOL_NAMES } from "../terraform/tool.ts";
import type { ProjectContext } from "./project-context.ts";

const CHANGING_STATE = ["apply", "import", "state", "force-unlock"];
const ENDING_IN_OPERAND = ["apply", "show", "workspace"];
/** The list with which Terragrunt ends, where it only quotes the errors that the tool has just printed. */
const QUOTED_ERRORS = /^error occurred:\n\n\* Failed to execute "[^\n]*\n(?: {2}[^\n]*\n?|\n)*/m;

export interface ToolOptions extends Pick<Command, "shown" | "stdoutFile"> {
  env?: Record<string, string>;
  /** Is forced on the project's own command, and not on those that read its dependencies. */
  workspace?: string;
  /** These follow `--`, which Terragrunt does not pass on. */
  operands?: string[];
  /** These come just before the operands, after any flags that Terragrunt adds. */
  lastFlags?: string[];
}

/** Runs a built-in step's command through Terragrunt. It fails unless the tool itself ran and succeeded. */
export async function runTerragrunt(
  project: ProjectContext,
  args: string[],
  options: ToolOptions,
): Promise<void> {
  const { command, exitFile } = await prepare(project, args, options);
  const failure = await project.commands.run(command).then(
    () => null,
    (error: unknown) => {
      if (error instanceof CommandFailed) return error;
      throw error;
    },
  );
  const code = await project.files.read(exitFile);
  const title = `${TOOL_NAMES[project.tool.distribution].program} ${args[0]}`;
  // The tool started, and never ended.
  if (code === "") throw new CommandFailed(title, null, failure?.output ?? "");
  if (failure) throw failure;
  if (code === null)
    throw new UserError(`Terragrunt did not run ${title}. Does the unit have an exclude or engine block?`);
  if (code !== "0")
    throw new UserError(`${title} exited with code ${Number(code)}, which the unit's errors block ignores.`);
  // Its dependencies were initialised before it.
  if (args[0] === "init") project.initialisedCopy = (await project.invocations.list()).at(-1)?.dir;
}

/** An apply asks before it claims its plan. */
export async function checkTerragrunt(project: ProjectContext): Promise<void> {
  requireBash(project);
  // A step may yet put it on the PATH.
  if (project.run.project.workflow.apply[0]?.type === "apply")
    await findTerragrunt(project.variables.environment);
}

function requireBash({ variables }: ProjectContext): string {
  const bash = findBash(variables.initial.PATH);
  if (!bash) throw new UserError("The built-in steps need bash to run Terragrunt, and this worker has none.");
  return bash;
}

/** For a command whose failure is an answer rather than an error. */
export async function terragruntSucceeds(project: ProjectContext, args: string[]): Promise<boolean> {
  const { command, exitFile } = await prepare(project, args, {});
  return (await project.commands.succeeds(command)) && (await project.files.read(exitFile)) === "0";
}

/** `terragrunt run -- version` would fail while a dependency has no outputs. */
export async function showTerragruntVersion({ commands, dir, variables }: ProjectContext): Promise<void> {
  const env = variables.environment;
  const argv = [await findTerragrunt(env), "--version"];
  await commands.run({ title: "terragrunt --version", argv, cwd: dir, env, shown: true });
}

async function prepare(
  project: ProjectContext,
  args: string[],
  options: ToolOptions,
): Promise<{ command: Command; exitFile: string }> {
  const { run, tool, dir, commands, variables } = project;
  const { env, shown } = options;
  const [action = ""] = args;
  const terragrunt = await findTerragrunt(variables.environment);
  const ownDir = commands.newDir();
  const [toolPath, exitFile] = [
    join(ownDir, TOOL_NAMES[tool.distribution].program),
    join(ownDir, "exit-code"),
  ];
  // The run could have put a link in its place.
  await writeFile(toolPath, toolWrapper(project, action, exitFile, options), { mode: 0o700, flag: "wx" });
  const command = {
    title: `terragrunt ${action}`,
    argv: [terragrunt, "run", "--", ...withJoinedValues(args).map((arg) => withAbsoluteVarFile(arg, dir))],
    cwd: dir,
    shown,
    edit: withoutQuotedErrors,
    env: {
      TG_LOG_LEVEL: "warn",
      ...variables.environment,
      ...env,
      ...UNATTENDED_VARIABLES,
      ...(rulesOf(run.subject).isReadOnly && { TG_BACKEND_BOOTSTRAP: "false" }),
      ...(CHANGING_STATE.includes(action) && { TG_NO_AUTO_RETRY: "true" }),
      TG_TF_PATH: toolPath,
      TG_TF_FORWARD_STDOUT: "true",
    },
  };
  return { command, exitFile };
}

/**
 * What Terragrunt runs as the tool. Terragrunt can skip a command, repeat it or ignore its failure, so this notes
 * how the step's own command ended, and changes state at most once. Terragrunt also runs `init` whenever it
 * sees fit, which would fill the comment and drop the `init` step's arguments.
 */
function toolWrapper(
  project: ProjectContext,
  action: string,
  exitFile: string,
  { workspace, operands, lastFlags = [], stdoutFile }: ToolOptions,
): string {
  const bash = requireBash(project);
  const [tool, exit] = [quote(project.invocations.wrapperFor(project.tool)), quote(exitFile)];
  const once = `[[ -e ${exit} ]] && { echo "Landfall runs ${action} only once." >&2; exit 1; }`;
  const run = `${tool} "$@" ${operands ? joinWords([...lastFlags, "--", ...operands]) : ""} ${stdoutFile ? `>${quote(stdoutFile)}` : ""}
  landfall_code=$?
  printf %s $landfall_code >${exit}
  exit $landfall_code`;
  return `#!${bash} -p
if [[ $1 == ${action} ]]; then
  ${CHANGING_STATE.includes(action) ? once : ""}
  ${workspace === undefined ? "" : `export TF_WORKSPACE=${quote(workspace)}`}
  : >${exit}
  ${action === "apply" ? unsetChangedVariables(project) : ""}
  ${shielded(run)}
elif [[ $1 == init ]]; then
  [[ . -ef ${quote(project.initialisedCopy ?? "")} ]] && exit
  exec ${tool} "$@" >/dev/null
fi
exec ${tool} "$@"
`;
}

/** Terragrunt works its inputs out again, and OpenTofu refuses one that disagrees with the plan, such as a time. */
function unsetChangedVariables({ tool, variables }: ProjectContext): string {
  return (tool.distribution === "opentofu" ? variables.saved : [])
    .filter(({ name }) => /^\w+$/.test(name))
    .map(
      ({ name, text }) =>
        `${text === null ? "" : `[[ $TF_VAR_${name} == ${quote(text)} ]] || `}unset TF_VAR_${name}`,
    )
    .join("\n  ");
}

/** Terragrunt moves a word that it does not know as a flag's value to the end, so each flag becomes one word. */
function withJoinedValues(args: string[]): string[] {
  const operands = ENDING_IN_OPERAND.includes(args[0] ?? "") ? args.slice(-1) : [];
  const joined: string[] = [];
  for (const arg of args.slice(0, args.length - operands.length)) {
    const isValue = !arg.startsWith("-") && /^-[^=]+$/.test(joined.at(-1) ?? "");
    joined.push(isValue ? `${joined.pop()}=${arg}` : arg);
  }
  return [...joined, ...operands];
}

/** The tool runs in a copy of the project, from where a relative path would lead elsewhere. */
function withAbsoluteVarFile(arg: string, dir: string): string {
  // It is not normalised, since `..` after a link leads where the kernel says.
  return arg.replace(/(?<=^--?var-file=).+/s, (file) =>
    !isAbsolute(file) && existsSync(`${dir}/${file}`) ? `${dir}/${file}` : file,
  );
}

function withoutQuotedErrors(output: string): string {
  const at = output.search(QUOTED_ERRORS);
  return at > 0 && /^Error: /m.test(output.slice(0, at)) ? output.replace(QUOTED_ERRORS, "") : output;
}
