import { existsSync } from "node:fs";
import { readFile, rm } from "node:fs/promises";
import { join, resolve } from "node:path";
import { say } from "../core/message.ts";
import type { Changes, PlanRun } from "../core/runs.ts";
import { UserError } from "../core/user-error.ts";
import type { Attempt } from "./attempt.ts";
import { checkOut } from "./checkout/checkout.ts";
import { packBundle } from "./plan-bundle.ts";
import { keepsStateIn } from "./terraform/backend.ts";
import { moduleDirs, readsAbsolutePath, withLinkTargets } from "./terraform/plan-inputs.ts";
import { summarisePlan } from "./terraform/plan-summary.ts";
import { savedVariables } from "./terraform/plan-variables.ts";
import { RootModule } from "./terraform/root-module.ts";
import { Workbench } from "./workbench.ts";

export async function plan(
  attempt: Attempt,
  run: PlanRun,
): Promise<{ changes: Changes | null; bundle: Buffer }> {
  const { site, job, signal, root, transcript } = attempt;
  const mirror = await site.mirrors.withCommits(job, [run.pull.head, run.baseCommit], {
    path: site.environment.PATH,
    signal,
  });
  const checkout = await checkOut(mirror, job, run.baseCommit, root);
  const distribution = run.project.terraformDistribution ?? site.toolbox.defaultDistribution;
  const rootModule = new RootModule(resolve(root, run.project.dir), distribution, site.toolbox.hcl);
  const { tool, wasRequested, listFailure } = await site.toolbox.choose(
    { distribution, version: run.project.terraformVersion, constraints: await rootModule.requiredVersions() },
    signal,
  );
  if (listFailure)
    site.log.warn({ reason: listFailure }, "Could not list versions, so an installed one is used");
  const bench = await Workbench.open({ ...attempt, run, tool });
  // A plan file committed to the repository must never be taken for this run's.
  await rm(bench.planFile, { force: true });
  const steps = run.project.workflow.plan;
  for (const step of steps) await bench.runStep(step);

  const isBuiltIn = steps.some(({ type }) => type === "plan");
  const json = await showPlan(attempt, bench, isBuiltIn);
  const summary = json === null ? null : summarisePlan(json);
  if (summary) transcript.nameLosses(summary.destroyed, summary.replaced);
  if (summary) transcript.listResources(summary.resources);
  const workspace = await bench.selectedWorkspace();
  if (isBuiltIn && (await keepsStateIn(root, bench.dir, workspace))) {
    transcript.note(
      say`**This project keeps its state in the checkout**, where the next plan will not find it. Give it a remote backend before you apply.`,
    );
  }

  const modules = await moduleDirs(bench.dir);
  const links = [...(await mirror.listFiles(checkout.commit))]
    .filter(([, { isLink }]) => isLink)
    .map(([path]) => path);
  const bundle = await packBundle(checkout, {
    distribution,
    toolVersion: tool.version,
    versionWasRequested: wasRequested,
    injectedSecrets: attempt.injectedSecrets,
    savedVariables: json === null ? [] : savedVariables(json, await rootModule.ephemeralVariables(), attempt),
    workspace,
    boundToPath: json?.includes(root) || (await readsAbsolutePath(modules)) ? root : null,
    inputs: await withLinkTargets(root, [...modules, ...bench.varFiles], links),
  });
  return { changes: summary?.changes ?? null, bundle };
}

/** The plan as JSON. A custom workflow need not leave one that Terraform can read. */
async function showPlan({ commands }: Attempt, bench: Workbench, required: boolean): Promise<string | null> {
  if (!existsSync(bench.planFile)) {
    if (required) throw new UserError("The plan step left no plan file. Remove -out from its arguments.");
    return null;
  }
  const stdoutFile = join(commands.scratchDir, "plan.json");
  const show = bench.terraform(["show", "-json", "-no-color", bench.planFile], { stdoutFile });
  if (required) await commands.run(show);
  else if (!(await commands.succeeds(show))) return null;
  return readFile(stdoutFile, "utf8");
}
