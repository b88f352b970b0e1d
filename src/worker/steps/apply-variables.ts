import { existsSync } from "node:fs";
import { basename } from "node:path";
import { quote } from "shlex";
import { cliArgsIn } from "../../core/commands/terraform-args.ts";
import { UserError } from "../../core/user-error.ts";
import type { Variables } from "../../core/variables.ts";
import type { ProjectContext } from "./project-context.ts";
import { filesIn, flagsNow, plansOf, type UnsavedOfPlan, VAR, VARIABLE_FLAG } from "./unsaved-variables.ts";

/**
 * Refuses an `apply` step that would lack an ephemeral value of its plan. OpenTofu would silently use the variable's
 * default, and either tool a value that the plan had overridden.
 */
export function checkUnsavedVariables({ variables }: ProjectContext, extraArgs: string[]): void {
  const { unsaved, environment, own } = variables;
  if (!unsaved?.ephemeral.length) return;
  if ([...cliArgsIn(environment, "apply"), ...extraArgs].some((arg) => VARIABLE_FLAG.test(arg))) return;
  const name = unsaved.fromWorker.find((name) => environment[name] === undefined);
  if (name) throw new UserError(lacks(name));
  const isLost = (file: string): boolean =>
    !existsSync(file) && !unsaved.copies.some(({ path }) => path === file);
  const at = unsaved.flags.findLastIndex((flag) => filesIn([flag]).some(isLost));
  const [file] = filesIn([unsaved.flags[at] ?? ""]);
  const beatsFile = (name: string): boolean =>
    `TF_VAR_${name}` in own || unsaved.flags.slice(at).some((flag) => flag.startsWith(`${VAR}${name}=`));
  if (file !== undefined && !unsaved.ephemeral.every(beatsFile))
    throw new UserError(
      `The plan may have read an ephemeral variable from ${file || "a pipe"}, which this apply does not have. Have the workflow keep that file, and plan again.`,
    );
}

/** Tells the tools' wrappers what each plan's `apply` needs at this moment. Returns the same for the built-in step. */
export async function passUnsavedVariables(project: ProjectContext): Promise<Variables> {
  const { unsaved, environment, own } = project.variables;
  if (!unsaved || (unsaved.ephemeral.length === 0 && unsaved.flags.length === 0)) return {};
  const plans = await Promise.all(
    plansOf(unsaved).map(async (plan) => {
      const replaced = await restoreFiles(project, plan);
      const flags = flagsNow(plan, own, replaced);
      const inputs = Object.entries(plan.fromScript).filter(([name]) => !(name in own));
      return { ...plan, flags, inputs, replaced };
    }),
  );
  const isShellName = (name: string): boolean => /^\w+$/.test(name);
  const codeOf = ({ flags, inputs, fromWorker, replaced }: (typeof plans)[number]): string[] => [
    ...fromWorker
      .filter(isShellName)
      .map(
        (name) =>
          `[[ \${${name}+set} || " $TF_CLI_ARGS $TF_CLI_ARGS_apply $*" =~ \\ --?var ]] || { echo ${quote(lacks(name))} >&2; exit 1; }`,
      ),
    // A value that the script or Terragrunt has set again wins.
    ...inputs
      .filter(([name]) => isShellName(name))
      .map(
        ([name, value]) =>
          `[[ $${name} == ${quote(environment[name] ?? "")} ]] && export ${name}=${quote(value)}`,
      ),
    // So does a file that it has written again.
    ...Object.entries(replaced).map(([path, copy]) => {
      const [original, own] = [quote(path), quote(copy)];
      const isNew = existsSync(path) ? `&& ${original} -nt ${own}` : "";
      return `[[ -f ${original} ${isNew} ]] && command -p cat ${original} >${own}`;
    }),
    flags && `export TF_CLI_ARGS_apply=${quote(flags)}" $TF_CLI_ARGS_apply"`,
  ];
  await project.invocations.beforeApply(
    plans.map((plan) => ({ planFile: plan.planFile, code: codeOf(plan).join("\n") })),
  );
  const { flags, inputs = [] } = plans[0] ?? {};
  return {
    // Terragrunt would prefer these to the unit's own inputs, so there the wrapper sets them.
    ...(!project.usesTerragrunt && Object.fromEntries(inputs)),
    ...(flags && { TF_CLI_ARGS_apply: `${flags} ${environment.TF_CLI_ARGS_apply ?? ""}` }),
  };
}

/** Writes the copies that are needed, outside the checkout. Returns their paths by those of the originals. */
async function restoreFiles(
  { commands, files }: ProjectContext,
  { copies }: UnsavedOfPlan,
): Promise<Record<string, string>> {
  const replaced: Record<string, string> = {};
  for (const { path, text, overwrittenWith } of copies) {
    // A file that the apply stage has written again wins.
    if (existsSync(path) && (overwrittenWith === undefined || (await files.read(path)) !== overwrittenWith))
      continue;
    // The end of its name tells Terraform the syntax.
    const copy = `${commands.newFile()}-${basename(path)}`;
    await files.write(copy, text);
    replaced[path] = copy;
  }
  return replaced;
}

function lacks(name: string): string {
  return `The plan had ${name}, and this apply does not. A plan does not keep an ephemeral variable, so give it to the apply's worker or credential set too.`;
}
