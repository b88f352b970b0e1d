import { quote } from "shlex";
import { flagValues } from "../commands/terraform-args.ts";
import type { LockTarget } from "../projects/project.ts";
import { type AccessRules, rulesMatching, type SetsByStage } from "../requirements/access.ts";
import { shellWords } from "../text/extra-args.ts";
import { UNKNOWN_PART } from "./values.ts";

/** The environment variables that set Terraform's input variables, without their values. */
type TerraformVariables = Record<string, string>;

/** What a repository's credential sets give to its plans. The last rule that matches replaces the default. */
export interface GrantedVariables {
  byDefault: TerraformVariables;
  rules: { dir: string; workspace?: string; variables: TerraformVariables }[];
}

/** What plans get from outside the repository and its workflows. */
export interface OutsideVariables {
  /** From the worker's environment. */
  inherited?: TerraformVariables;
  granted?: GrantedVariables;
}

export function variablesFor(
  { inherited, granted }: OutsideVariables,
  target: LockTarget,
): TerraformVariables {
  const rule = rulesMatching(granted?.rules ?? [], target).at(-1);
  return { ...inherited, ...(rule?.variables ?? granted?.byDefault) };
}

export function grantedVariables({ sets, credentials, projects = [] }: AccessRules): GrantedVariables {
  const variablesOf = (granted: SetsByStage | undefined): TerraformVariables => {
    const sources = (granted?.plan ?? []).flatMap((name) => Object.entries(sets[name] ?? {}));
    return terraformVariables(
      Object.fromEntries(
        sources.map(([name, { from, text, secret }]) => [name, from === "value" && !secret ? text : null]),
      ),
    );
  };
  return {
    byDefault: variablesOf(credentials),
    rules: projects.flatMap(({ dir, workspace, credentials: own }) =>
      own ? { dir, workspace, variables: variablesOf(own) } : [],
    ),
  };
}

/** Any value may be a secret, so only names and the paths of files are kept. Null is a value that is not known. */
export function terraformVariables(environment: Record<string, string | null>): TerraformVariables {
  const entries = Object.entries(environment).filter(([name]) =>
    /^TF_(VAR_|CLI_ARGS(_init|_plan)?$)/.test(name),
  );
  return Object.fromEntries(
    entries.map(([name, value]) => [
      name,
      value === null || name.startsWith("TF_VAR_") ? UNKNOWN_PART : withoutValues(shellWords(value) ?? []),
    ]),
  );
}

function withoutValues(args: string[]): string {
  const files = (flag: string): string[] =>
    flagValues(flag, args).flatMap((given) => (given.includes("=") ? [] : `-${flag}=${given}`));
  const names = flagValues("var", args).flatMap((given) => /^[\w-]+=/.exec(given)?.[0] ?? []);
  return [
    ...files("backend-config"),
    ...files("var-file"),
    ...names.map((name) => `-var=${name}${UNKNOWN_PART}`),
  ]
    .map(quote)
    .join(" ");
}
