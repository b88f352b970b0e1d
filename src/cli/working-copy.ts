import { readFileSync, statSync } from "node:fs";
import type { Outline } from "../config/atlantis-yaml/outline.ts";
import { OVERRIDES } from "../config/common/keys.ts";
import { DEFAULT_WORKFLOW } from "../config/common/workflows.ts";
import { MAX_CONFIG_BYTES } from "../config/common/yaml-file.ts";
import type { Setting } from "../config/settings/setting.ts";
import { JOB_SETTINGS, SETTINGS } from "../config/settings/settings.ts";
import type { SettingSources } from "../config/settings/sources.ts";
import { type GrantedVariables, grantedVariables } from "../core/graph/environment.ts";
import type { RepoRules } from "../core/jobs.ts";
import type { ProjectChoice } from "../core/projects/choice.ts";
import { errorMessage, UserError } from "../core/user-error.ts";
import { treeOnDisk } from "../worker/discover/disk-tree.ts";
import type { Tree } from "../worker/git/tree.ts";
import { Parser, Parsers } from "../worker/parser/parser.ts";
import { serveTrees } from "../worker/parser/remote-tree.ts";
import { loadRules } from "./server-settings.ts";

const RULES_SETTINGS = { repoConfig: SETTINGS.repoConfig, repoConfigJson: SETTINGS.repoConfigJson };
const PARSE_SETTINGS = { parseTimeout: SETTINGS.parseTimeout, maxParseMemory: SETTINGS.maxParseMemory };

/** The server's settings that `validate --help` and `affected --help` list. */
export const CHOICE_SETTINGS: Setting[] = [
  ...Object.values(RULES_SETTINGS),
  JOB_SETTINGS.autodiscoverMode,
  JOB_SETTINGS.autoplanFileList,
  JOB_SETTINGS.autoplanModules,
  JOB_SETTINGS.autoplanModulesFromProjects,
  ...Object.values(PARSE_SETTINGS),
];

export interface ServerRules {
  /** The file or flag that gave them, if any did. */
  name: string | undefined;
  repoId: string | undefined;
  rules: RepoRules;
  granted: GrantedVariables;
  servesBranch(branch: string): boolean;
}

export interface ConfigFile {
  content: Buffer;
  outline: Outline;
}

export interface WorkingCopy {
  root: string;
  /** From the root, though it may be outside. */
  configPath: string;
  config: ConfigFile | undefined;
  baseBranch: string;
  changedFiles: string[];
  /** Paths that are no part of it. */
  ignored?: string[];
  /** Whether to choose as a push does, or as a `plan` comment. */
  automatic: boolean;
}

export function readServerRules(sources: SettingSources, repoId: string | undefined): ServerRules {
  const given = sources.read(RULES_SETTINGS);
  const { server, ...rules } = loadRules(given)(repoId ?? "");
  const name = given.repoConfig ?? (given.repoConfigJson && "--repo-config-json");
  return { name, repoId, rules, granted: grantedVariables(server.access), servesBranch: server.servesBranch };
}

/** Files are read as a worker reads them, under the same limits. */
export async function withParser(
  sources: SettingSources,
  work: (parser: Parser) => Promise<void>,
): Promise<void> {
  const parsers = new Parsers(sources.read(PARSE_SETTINGS));
  await work(new Parser(parsers)).finally(() => parsers.stop());
}

/** Undefined unless it is an ordinary file. */
export async function readConfigFile(file: string, parser: Parser): Promise<ConfigFile | undefined> {
  const stats = reading(file, (path) => statSync(path, { throwIfNoEntry: false }));
  if (!stats?.isFile()) return undefined;
  if (stats.size > MAX_CONFIG_BYTES)
    throw new UserError(`${file} is larger than the limit of ${MAX_CONFIG_BYTES / 2 ** 20} MB.`);
  const content = reading(file, (path) => readFileSync(path));
  return { content, outline: await parser.run(file, "outline", { name: file, content }) };
}

/** Chooses projects as the server would, but from files on disk and with no hooks. */
export async function chooseInWorkingCopy(
  copy: WorkingCopy,
  server: ServerRules,
  sources: SettingSources,
  parser: Parser,
): Promise<{ choice: ProjectChoice; syntaxErrors: string[]; warnings: string[] }> {
  if (Boolean(server.name) !== Boolean(server.repoId)) {
    throw new UserError(
      "To check a repository against the server's rules, give both --repo-config and --repo-id.",
    );
  }
  const { configPath: configFile, config, baseBranch, changedFiles, automatic } = copy;
  const rules = server.name ? server.rules : allowingAll(server.rules, config?.outline.workflows ?? []);
  const tree = await treeOf(copy);
  return parser.run(
    "the repository",
    "chooseInWorkingCopy",
    {
      rules: { ...rules, configFile },
      variables: { granted: server.granted },
      settings: sources.read(JOB_SETTINGS),
      baseBranch,
      changedFiles,
      selection: { by: "changes" },
      automatic,
      applied: [],
    },
    serveTrees(() => tree),
  );
}

/** Whether a destroy is offered depends on the target branch's files, which a working copy does not have. */
export function describeRemoved(dirs: string[]): string[] {
  if (dirs.length === 0) return [];
  return [
    ...dirs.map((dir) => `No Terraform files are left in ${dir}.`),
    "The server plans to destroy a deleted project, from the target branch's files, or says why it does not, as for a move.",
    "Only `apply --destroy` with -p or -d runs that plan. Merging without it leaves the resources as they are.",
  ];
}

function allowingAll(rules: RepoRules, names: string[]): RepoRules {
  const workflows = Object.fromEntries(names.map((name) => [name, DEFAULT_WORKFLOW]));
  return { ...rules, workflows, allowedOverrides: OVERRIDES, allowCustomWorkflows: true };
}

async function treeOf({ root, configPath, config, ignored }: WorkingCopy): Promise<Tree> {
  const tree = await treeOnDisk(root, { skipped: ["node_modules"], ignored }).catch((error: unknown) => {
    throw unreadable(root, error);
  });
  return {
    ...tree,
    async read(paths, ...limits) {
      const contents = await tree.read(paths, ...limits);
      return config && paths.includes(configPath) ? contents.set(configPath, config.content) : contents;
    },
  };
}

function reading<T>(path: string, read: (path: string) => T): T {
  try {
    return read(path);
  } catch (error) {
    throw unreadable(path, error);
  }
}

function unreadable(path: string, error: unknown): UserError {
  return new UserError(`${path} cannot be read (${errorMessage(error)}).`);
}
