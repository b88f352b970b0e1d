import { existsSync } from "node:fs";
import { dirname, resolve } from "node:path";
import { cliArgsIn, flagValues } from "../../core/commands/terraform-args.ts";
import type { Variables } from "../../core/variables.ts";
import { TERRAGRUNT_CACHE, walk } from "../files.ts";
import type { PlanOutput } from "../plan/output.ts";
import type { ProjectContext } from "../steps/project-context.ts";
import type { Caller, Invocation } from "./invocations.ts";
import { isUnit, TerragruntCopy } from "./terragrunt.ts";

/** What one Terragrunt of a script planned. */
interface PlannedUnits {
  /** Null if it was not seen. */
  caller: Caller | null;
  units: string[];
  /** Those with which Terragrunt evaluates the units as it did then. */
  env: Variables;
  /** The arguments of its last `plan`. */
  args: string[];
}

/** The units that a plan stage's scripts planned. */
export async function plannedUnits(
  { dir, variables, invocations }: ProjectContext,
  output: PlanOutput,
): Promise<PlannedUnits[]> {
  const byCaller = new Map<string | undefined, { caller: Caller | null; plans: Invocation[] }>();
  for (const plan of output.invocations.filter(({ command }) => command === "plan")) {
    const caller = await invocations.callerOf(plan);
    byCaller.set(caller?.id, { caller, plans: [...(byCaller.get(caller?.id)?.plans ?? []), plan] });
  }
  const groups = byCaller.size > 0 ? [...byCaller.values()] : [{ caller: null, plans: [] }];
  return Promise.all(
    groups.map(async ({ caller, plans }) => {
      const { program = output.tool, args: all = [], variables: given = {} } = plans.at(-1) ?? {};
      // Terragrunt never had those from TF_CLI_ARGS, and a secret among them must stay out of its command line.
      const args = all.slice(cliArgsIn(given, "plan").length);
      const env: Variables = {
        ...variables.environment,
        ...(caller && variablesOf(caller)),
        TG_TF_PATH: invocations.wrapperFor(program),
      };
      const { TG_CONFIG: config } = env;
      const units = await unitsOf(plans, dir, config ? (dir) => existsSync(resolve(dir, config)) : isUnit);
      return { caller, units, env, args };
    }),
  );
}

/** With those that stand for its flags. */
function variablesOf({ variables, argv }: Caller): Variables {
  const flags = /terragrunt/.test(argv[0] ?? "") ? argv.slice(0, [...argv, "--"].indexOf("--")) : [];
  const config = [...flagValues("terragrunt-config", flags), ...flagValues("config", flags)].at(-1);
  const features = flagValues("feature", flags).join(",");
  return { ...variables, ...(config && { TG_CONFIG: config }), ...(features && { TG_FEATURE: features }) };
}

/** A copy is beside its unit, unless the cache was moved. Then it is the project's, or that of any unit below it. */
async function unitsOf(
  plans: Invocation[],
  projectDir: string,
  isUnit: (dir: string) => boolean,
): Promise<string[]> {
  const originOf = ({ dir }: Invocation): string | undefined => {
    const [above = dir, below] = dir.split(`/${TERRAGRUNT_CACHE}/`);
    if (below === undefined) return TerragruntCopy.around(dir, projectDir) ? undefined : dir;
    return isUnit(above) ? above : undefined;
  };
  const origins = plans.map(originOf);
  if (origins.length > 0 && origins.every((dir) => dir !== undefined))
    return [...new Set(origins)].filter(isUnit);
  if (isUnit(projectDir)) return [projectDir];
  const below: string[] = [];
  if (plans.length > 0)
    for await (const { path, entry } of walk(projectDir, isOwnDirectory))
      if (entry.name.endsWith(".hcl")) below.push(dirname(path));
  return [...new Set(below)].filter(isUnit).filter((dir) => !TerragruntCopy.around(dir, projectDir));
}

export function isOwnDirectory(name: string): boolean {
  return ![".git", ".terraform", TERRAGRUNT_CACHE].includes(name);
}
