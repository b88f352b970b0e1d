import { parseRepoFile, type RepoConfig, serverWorkflow } from "../config/repo-file.ts";
import { MAX_CONFIG_BYTES } from "../config/yaml-file.ts";
import type { JobSettings, RepoRules } from "../core/jobs.ts";
import { projectId } from "../core/project.ts";
import { chooseProjects, type ProjectChoice } from "../core/project-choice.ts";
import type { DiscoverRun, Discovery } from "../core/runs.ts";
import { UserError } from "../core/user-error.ts";
import type { HclReader } from "./terraform/hcl.ts";

/** The files that would be planned, whether they are in git or on disk. */
export interface Tree {
  files: string[];
  /** Follows links within the tree. A path that is no file is left out, and a file past the limit is an error. */
  read(paths: string[], maxBytes: number): Promise<Map<string, Buffer>>;
}

export interface Question extends Pick<DiscoverRun, "selection" | "automatic" | "applied"> {
  tree: Tree;
  changedFiles: string[];
  baseBranch: string;
  settings: JobSettings;
  rules: RepoRules;
  hcl: HclReader;
}

/** Reads the tree's config, and says which projects a command is for and how they are to run. */
export async function choose(question: Question): Promise<Pick<Discovery, "choice" | "pace" | "automerge">> {
  const { tree, rules, settings } = question;
  const config = (await tree.read([rules.configFile], MAX_CONFIG_BYTES)).get(rules.configFile);
  if (!config && tree.files.includes("atlantis.yml"))
    throw new UserError(`Rename atlantis.yml to ${rules.configFile}.`);
  const repoConfig = config ? parseRepoFile(config, rules) : { projects: [] };
  const choice = chooseProjects({
    ...question,
    configured: repoConfig.projects,
    defaultWorkflow: serverWorkflow(rules),
    autoplanFileList: settings.autoplanFileList,
    files: tree.files,
  });
  const { parallelPlan, parallelApply } = settings;
  return {
    choice,
    pace: { parallelPlan, parallelApply },
    automerge: automergeOf(question, repoConfig, choice),
  };
}

function automergeOf(
  { settings, rules }: Question,
  config: RepoConfig,
  { changed }: ProjectChoice,
): { deleteBranch: boolean } | undefined {
  if (!(config.automerge ?? settings.automerge)) return undefined;
  const byDefault = config.deleteSourceBranch ?? rules.deleteSourceBranch;
  const wishes = config.projects.filter(({ project }) => changed.includes(projectId(project)));
  return {
    deleteBranch:
      wishes.length === 0 ? byDefault : wishes.every((wish) => wish.deleteSourceBranch ?? byDefault),
  };
}
