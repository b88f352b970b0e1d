import { parseRepoFile, type RepoConfig, serverWorkflow } from "../../config/atlantis-yaml/parse.ts";
import { MAX_CONFIG_BYTES } from "../../config/common/yaml-file.ts";
import type { OutsideVariables } from "../../core/graph/environment.ts";
import { DependencyGraph } from "../../core/graph/graph.ts";
import { type Track, untracked } from "../../core/graph/sources.ts";
import type { JobSettings, RepoRules } from "../../core/jobs.ts";
import { Catalogue } from "../../core/projects/catalogue.ts";
import { Changes } from "../../core/projects/changes.ts";
import type { ChoiceInput } from "../../core/projects/choice.ts";
import type { Layout } from "../../core/projects/layout.ts";
import { upFrom } from "../../core/projects/links.ts";
import type { DiscoverRun } from "../../core/runs.ts";
import { UserError } from "../../core/user-error.ts";
import { layoutOf, readThroughLinks, type Tree } from "../git/tree.ts";
import type { HclParser } from "../terraform/hcl-parser.ts";
import type { PlanSettings } from "./digest.ts";
import { type SourceCache, SourceLoader } from "./source-loader.ts";

export interface DiscoveryInput extends Pick<DiscoverRun, "selection" | "automatic" | "applied"> {
  tree: Tree;
  changedFiles: string[];
  /** The target branch's files. Few pull requests need them, and a working copy has none. */
  baseTree?(): Promise<Tree>;
  baseBranch: string;
  settings: JobSettings;
  rules: RepoRules;
  variables?: OutsideVariables;
  hcl: HclParser;
  track?: Track;
  /** The most projects that may be chosen. */
  maxProjects?: number;
  sourceCache?: SourceCache;
  /** What the target branch has changed and the tree lacks. */
  missing?: string[];
  /** Without it no project gets a digest, and so no plan is kept. */
  planSettings?: PlanSettings;
  /** The files as git has them, before any hook. Without it no project gets a version. */
  committed?: Tree;
  hasHookFiles?: boolean;
}

/** A tree with its config and its dependency graph. */
export interface Repository extends ChoiceInput, DiscoveryInput {
  repoConfig: RepoConfig;
  catalogue: Catalogue;
  loader: SourceLoader;
}

export async function readRepository(request: DiscoveryInput): Promise<Repository> {
  const { tree, rules, settings, changedFiles, track = untracked } = request;
  const layout = await layoutOf(tree);
  const config = (await readThroughLinks(tree, layout, [rules.configFile], MAX_CONFIG_BYTES)).get(
    rules.configFile,
  );
  if (!config && tree.files.includes("atlantis.yml"))
    throw new UserError(`Rename atlantis.yml to ${rules.configFile}.`);
  const repoConfig: RepoConfig = config
    ? track(rules.configFile, () => parseRepoFile(config, rules, { baseBranch: request.baseBranch, layout }))
    : { projects: [] };
  const mode = (rules.autodiscover ?? repoConfig.autodiscover)?.mode ?? settings.autodiscoverMode;
  const listing = {
    layout,
    configured: repoConfig.projects,
    discovers: mode === "enabled" || (mode === "auto" && !repoConfig.listsProjects),
    ignorePaths: rules.autodiscover?.ignorePaths ?? repoConfig.autodiscover?.ignorePaths,
    defaultWorkflow: serverWorkflow(rules),
    defaultProjectSettings: rules.projectSettings,
    workspaceIn: (dir: string) => graph.workspaceIn(dir),
  };
  const catalogue = new Catalogue(listing);
  const loader = await SourceLoader.open(tree, layout, request.hcl, request.sourceCache, track);
  const graph: DependencyGraph = new DependencyGraph(
    loader.sources,
    (dir) => catalogue.inDirectory(dir),
    request.variables,
  );
  const directories = catalogue.discovers ? graph.directories() : [];
  await loader.forEach([...catalogue.listed, ...directories], (project) => graph.readsOf(project));
  await loader.forEach(
    directories,
    ({ dir, workspace }) => graph.isRoot(dir) && graph.readsOf(catalogue.unlisted({ dir, workspace })),
  );
  return {
    ...settings,
    ...request,
    ...listing,
    repoConfig,
    catalogue,
    loader,
    graph,
    changes: new Changes({ layout, changedFiles, formerDirs: await formerDirsOf(request, layout) }),
    replacedDirs: catalogue.discovers ? await replacedDirsOf(request, layout) : [],
    allowedRegexpPrefixes: repoConfig.allowedRegexpPrefixes,
  };
}

/** The same for the target branch. */
export function readBase(request: DiscoveryInput, tree: Tree): Promise<Repository> {
  return readRepository({ ...request, tree, baseTree: undefined });
}

/** Only the target branch can tell whether a path that is gone stood for a whole directory. */
async function formerDirsOf({ changedFiles, baseTree }: DiscoveryInput, layout: Layout): Promise<string[]> {
  const gone = changedFiles.filter(
    (path) => !layout.isFile(path) && !layout.links.targets.has(path) && !layout.submodules.has(path),
  );
  if (gone.length === 0 || !baseTree) return [];
  const base = await layoutOf(await baseTree());
  return gone.filter(
    (path) => base.submodules.has(path) || (base.links.targets.has(path) && base.hasDir(path)),
  );
}

async function replacedDirsOf(request: DiscoveryInput, layout: Layout): Promise<string[]> {
  const { changedFiles, baseTree } = request;
  const changed = new Set(
    changedFiles.filter((path) => layout.links.targets.has(path) || layout.submodules.has(path)),
  );
  if (changed.size === 0 || !baseTree) return [];
  const base = await baseTree();
  const replaced = [...(await layoutOf(base)).projectFiles.keys()].filter(
    (dir) => upFrom(dir).some((path) => changed.has(path)) && !layout.lacksProject(dir),
  );
  if (replaced.length === 0) return [];
  // The pull request may be what repairs the target branch's config.
  const before = await readBase(request, base).catch((error: unknown) => {
    if (!(error instanceof UserError)) throw error;
  });
  return replaced.filter((dir) => before?.graph.isRoot(dir) ?? true);
}
