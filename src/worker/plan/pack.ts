import { DEFAULT_WORKSPACE, isInside } from "../../core/projects/project.ts";
import { realPathOf } from "../../system/files.ts";
import { type PlanDescription, packBundle } from "../bundle.ts";
import type { RunContext } from "../context.ts";
import { TERRAGRUNT_CACHE } from "../files.ts";
import type { Checkout } from "../git/checkout.ts";
import type { Differences } from "../git/work-tree.ts";
import { checkoutName, dirHolding } from "../run-dirs.ts";
import type { ProjectContext } from "../steps/project-context.ts";
import { filesOf, secretsOf } from "../steps/unsaved-variables.ts";
import { savedAt } from "../terraform/invocations.ts";
import { type Installed, type InstalledProvider, recordProviders } from "../terraform/providers.ts";
import { TerragruntCopy } from "../terraform/terragrunt.ts";
import { readsAbsolutePath } from "./inputs.ts";
import { hasPlanStep, type PlanOutput } from "./output.ts";

interface MadePlan {
  project: ProjectContext;
  output: PlanOutput;
  installed: Installed;
  checkout: Checkout;
  differences: Differences;
  versionWasRequested: boolean;
  untracedInputs: string[];
}

/** Packs what the plan stage left, with what the plan was made with and from. Providers are only recorded. */
export async function packPlan(made: MadePlan, context: RunContext): Promise<Buffer> {
  const { project, output, installed, checkout, differences } = made;
  const plans = output.invocations.filter(({ command }) => command === "plan");
  const copies = [
    output.terragrunt,
    ...plans.map(({ dir }) => TerragruntCopy.around(dir, project.dir)),
  ].filter((copy) => copy !== null);
  const tops = copies.map(({ top }) => top);
  const unusedCaches = cachesBeside([realPathOf(project.dir) ?? project.dir, ...tops], installed);
  const initialised = installed.initialised.filter(
    ({ dataDir }) => !unusedCaches.some((cache) => isInside(cache, dataDir)),
  );
  const providers = await recordProviders(project, { ...installed, initialised });
  const usedByTerraform = [
    ...tops,
    ...plans.flatMap((plan) => [plan.dir, savedAt(plan) ?? []].flat()),
    ...initialised.map(({ dataDir }) => dataDir),
    ...filesOf(output.unsavedVariables),
    ...providers.flatMap(({ source }) => source ?? []),
  ];
  return packBundle({ ...checkout, ...differences }, context, {
    title: "The plan, its modules and the files it made",
    description: await describePlan(made, copies, providers),
    outside: inHomeOrTmp(usedByTerraform, installed),
    leftOut: [...unusedCaches, ...providers.map(({ path }) => path)],
  });
}

/** Terragrunt's caches apart from these directories. It copies each dependency, only to read its outputs. */
function cachesBeside(used: string[], { initialised }: Installed): string[] {
  return initialised
    .flatMap(({ dataDir }) => {
      const [above, below] = dataDir.split(`/${TERRAGRUNT_CACHE}/`);
      return below === undefined ? [] : `${above}/${TERRAGRUNT_CACHE}`;
    })
    .filter((cache) => !used.some((dir) => isInside(dir, cache) || isInside(cache, dir)));
}

/** Those of the paths that would be lost with the run's home and temporary directory, without any twice. */
function inHomeOrTmp(paths: string[], { dirs }: Installed): string[] {
  const isThere = (path: string | null): path is string =>
    path !== null && ["HOME", "TMPDIR"].includes(dirHolding(dirs, path) ?? "");
  const real = paths.filter(isThere).map(realPathOf);
  const found = [...new Set(real)].filter(isThere);
  return found.filter((path) => !found.some((other) => other !== path && isInside(other, path)));
}

async function describePlan(
  { project, output, checkout: { root }, versionWasRequested, untracedInputs }: MadePlan,
  copies: TerragruntCopy[],
  providers: InstalledProvider[],
): Promise<PlanDescription> {
  const { run, variables, files } = project;
  const { json, plan, tool, workspace, modules, unsavedVariables } = output;
  // At another path Terragrunt makes a new copy, which lacks the workspace and what `init` was told.
  const areRemade = await Promise.all(copies.map((copy) => copy.canBeRemade()));
  const isPlain =
    workspace === DEFAULT_WORKSPACE &&
    providers.every(({ installation }) => installation.pluginDirs.length === 0);
  const needsItsCopy = areRemade.some((isRemade) => !isRemade || !isPlain);
  const dependsOnPath =
    needsItsCopy || json?.includes(root) || (await readsAbsolutePath(files, modules.dirs));
  return {
    checkoutName: checkoutName(run),
    distribution: tool.distribution,
    toolVersion: tool.version,
    versionWasRequested,
    providers,
    injectedSecrets: [...variables.secrets, ...secretsOf(unsavedVariables)].filter(
      (secret) => !project.holdsToken(secret),
    ),
    savedVariables: plan ? variables.savedIn(plan, unsavedVariables.ephemeral) : [],
    unsavedVariables,
    byTerragrunt: copies.length > 0 || (project.usesTerragrunt && hasPlanStep(project)),
    workspace,
    boundToPath: dependsOnPath ? root : null,
    inputs: untracedInputs,
    digest: run.project.digest,
  };
}
