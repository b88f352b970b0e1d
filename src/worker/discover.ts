import { parseRepoFile, type RepoConfig, serverWorkflow } from "../config/repo-file.ts";
import { MAX_CONFIG_BYTES } from "../config/yaml-file.ts";
import { fileMatcher } from "../core/file-patterns.ts";
import type { Job } from "../core/jobs.ts";
import { isInside, type Project, projectId } from "../core/project.ts";
import { chooseProjects, type ProjectChoice } from "../core/project-choice.ts";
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
  const repoConfig = config ? parseRepoFile(config, rules) : { projects: [] };
  const choice = chooseProjects({
    ...run,
    configured: repoConfig.projects,
    defaultWorkflow: serverWorkflow(rules),
    autoplanFileList,
    files: [...files.keys()],
    changedFiles,
  });
  // A merged tree has all of the target branch, so only the head alone can lack something.
  const missing = job.checkoutStrategy === "branch" ? await mirror.changesOf(tips.base, run.pull.head) : [];
  const selected = choice.selected.map((project) =>
    isAffectedBy(missing, project) ? { ...project, isBehind: true as const } : project,
  );
  return {
    outcome: "discovered",
    baseCommit: tips.base,
    choice: { ...choice, selected },
    automerge: automergeOf(job, repoConfig, choice),
  };
}

function isAffectedBy(files: string[], { dir, whenModified }: Project): boolean {
  return (
    files.length > 0 && (files.some((file) => isInside(dir, file)) || files.some(fileMatcher(whenModified)))
  );
}

function automergeOf(
  job: Job,
  config: RepoConfig,
  { changed }: ProjectChoice,
): { deleteBranch: boolean } | undefined {
  if (!(config.automerge ?? job.automerge)) return undefined;
  const byDefault = config.deleteSourceBranch ?? job.rules.deleteSourceBranch;
  const wishes = config.projects.filter(({ project }) => changed.includes(projectId(project)));
  return {
    deleteBranch:
      wishes.length === 0 ? byDefault : wishes.every((wish) => wish.deleteSourceBranch ?? byDefault),
  };
}
