import { parseRepoFile, serverWorkflow } from "../config/repo-file.ts";
import { MAX_CONFIG_BYTES } from "../config/yaml-file.ts";
import type { Job } from "../core/jobs.ts";
import { chooseProjects } from "../core/project-choice.ts";
import type { DiscoverRun, RunResult } from "../core/runs.ts";
import { UserError } from "../core/user-error.ts";
import type { Site } from "./site.ts";

/** Chooses the projects of a plan command, against the target branch as it is now. */
export async function discover(
  site: Site,
  job: Job,
  run: DiscoverRun,
  signal: AbortSignal,
): Promise<RunResult> {
  const { rules, autoplanFileList } = job;
  const { mirror, tips } = await site.mirrors.fetch(job, { path: site.environment.PATH, signal });
  if (tips.head !== run.pull.head) await mirror.require([run.pull.head]);
  const [files, changedFiles] = await Promise.all([
    mirror.commitToRun(job, tips.base).then((commit) => mirror.listFiles(commit)),
    mirror.changesOf(run.pull.head, tips.base),
  ]);
  const config = await mirror.readFile(files, rules.configFile, MAX_CONFIG_BYTES);
  if (!config && files.has("atlantis.yml"))
    throw new UserError(`Rename atlantis.yml to ${rules.configFile}.`);
  const choice = chooseProjects({
    ...run,
    configured: config ? parseRepoFile(config, rules) : [],
    defaultWorkflow: serverWorkflow(rules),
    autoplanFileList,
    files: [...files.keys()],
    changedFiles,
  });
  return { outcome: "discovered", baseCommit: tips.base, choice };
}
