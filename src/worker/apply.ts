import { existsSync } from "node:fs";
import { chmod, mkdir, rename } from "node:fs/promises";
import { dirname, join } from "node:path";
import { fileMatcher } from "../core/file-patterns.ts";
import { say } from "../core/message.ts";
import { isInside } from "../core/project.ts";
import { shortCommit } from "../core/pull.ts";
import type { ApplyRun } from "../core/runs.ts";
import { UserError } from "../core/user-error.ts";
import type { Attempt } from "./attempt.ts";
import { checkOut } from "./checkout/checkout.ts";
import type { Mirror } from "./checkout/mirror.ts";
import type { Tips } from "./checkout/mirrors.ts";
import { type Manifest, readBundle, unpackBundle } from "./plan-bundle.ts";
import { Workbench } from "./workbench.ts";

const FILES_NAMED = 5;

/** The plan can never be applied; only a new one helps. */
export class StalePlan extends UserError {}

export const PLAN_GONE = "The plan is no longer stored.";

/**
 * Rebuilds the plan's tree and checks that the plan still holds, changing nothing outside the worker.
 * Returns the apply itself, which must only be called once the plan has been claimed.
 */
export async function prepareApply(attempt: Attempt, run: ApplyRun): Promise<() => Promise<void>> {
  const { site, job, signal, root, commands } = attempt;
  const packed = await site.store.runs.readPlan(run.planId);
  if (!packed) throw new StalePlan(PLAN_GONE);
  const bundle = readBundle(packed);
  const { manifest } = bundle;
  const tool = await site.toolbox.find();
  if (tool.version !== manifest.toolVersion) {
    throw new StalePlan(
      `The plan was made with Terraform ${manifest.toolVersion}, and this worker has ${tool.version}.`,
    );
  }
  if (manifest.boundToPath !== null && manifest.boundToPath !== root) {
    throw new StalePlan(
      `The plan depends on the absolute path ${manifest.boundToPath}, which is ${root} on this worker. Give all workers the same --data-dir, or use path.module in place of abspath and path.cwd.`,
    );
  }

  const { mirror, tips } = await site.mirrors.fetch(job, { path: site.environment.PATH, signal });
  await checkBranches(mirror, tips, run, manifest);
  const checkout = await checkOut(mirror, job, run.baseCommit, root);
  if (checkout.commit !== manifest.commit) {
    throw new StalePlan(
      "This worker did not get the tree that was planned. Has --checkout-strategy or git changed?",
    );
  }
  await unpackBundle(bundle, root);
  const bench = new Workbench({ ...attempt, run, tool });
  for (const dir of manifest.needProviders) {
    const args = ["init", "-input=false", "-no-color", "-backend=false", "-get=false", "-lockfile=readonly"];
    await commands.run(bench.terraform(args, { cwd: join(root, dir) }));
  }

  return async () => {
    try {
      for (const step of run.project.workflow.apply) await bench.runStep(step, manifest.workspace);
    } finally {
      await rescueState(attempt, bench.dir);
    }
  };
}

async function checkBranches(
  mirror: Mirror,
  tips: Tips,
  { pull, baseCommit, project }: ApplyRun,
  manifest: Manifest,
): Promise<void> {
  if (tips.head !== pull.head) {
    throw new StalePlan(
      `The head moved from ${shortCommit(pull.head)} to ${shortCommit(tips.head)} after the plan.`,
    );
  }
  if (tips.base === baseCommit) return;
  if (!(await mirror.has([baseCommit])))
    throw new StalePlan(`${pull.baseBranch} was rewritten after the plan.`);
  const isWatched = fileMatcher(project.whenModified);
  const changed = (await mirror.changesBetween(baseCommit, tips.base)).filter(
    (file) => isWatched(file) || manifest.inputs.some((input) => isInside(input, file)),
  );
  if (changed.length === 0) return;
  const more = changed.length > FILES_NAMED ? ` and ${changed.length - FILES_NAMED} more` : "";
  throw new StalePlan(
    `${pull.baseBranch} has changed ${changed.slice(0, FILES_NAMED).join(", ")}${more} since the plan.`,
  );
}

/** Terraform leaves this file when the backend would not take the new state. It must outlive the checkout. */
async function rescueState({ site, job, transcript }: Attempt, dir: string): Promise<void> {
  const errored = join(dir, "errored.tfstate");
  if (!existsSync(errored)) return;
  const kept = join(site.dataDir, "rescued", `${job.run.id}.tfstate`);
  await mkdir(dirname(kept), { recursive: true, mode: 0o700 });
  await rename(errored, kept);
  await chmod(kept, 0o600);
  transcript.note(
    say`**Terraform could not save its state.** The worker keeps it in ${kept}. Restore it with ${"terraform state push"} before planning again.`,
  );
}
