import { basename, dirname, join, relative, resolve } from "node:path";
import { text } from "node:stream/consumers";
import type { Outline } from "../config/atlantis-yaml/outline.ts";
import type { SettingSources } from "../config/settings/sources.ts";
import { inOrder } from "../core/lifecycle/ordering.ts";
import type { ProjectChoice } from "../core/projects/choice.ts";
import { normaliseDir, projectId } from "../core/projects/project.ts";
import { UserError } from "../core/user-error.ts";
import type { Parser } from "../worker/parser/parser.ts";
import { loadRules } from "./server-settings.ts";
import { chooseInWorkingCopy, describeRemoved, readConfigFile, readServerRules } from "./working-copy.ts";

export interface ValidateOptions {
  root?: string;
  repoId?: string;
  baseBranch: string;
  changed?: string[];
}

export async function validate(
  given: string | undefined,
  options: ValidateOptions,
  sources: SettingSources,
  parser: Parser,
): Promise<void> {
  const server = readServerRules(sources, options.repoId);
  if (server.name) console.log(`${server.name} is valid.`);

  const file = given ?? join(options.root ?? ".", server.rules.configFile);
  const config = await readConfigFile(file, parser);
  if (!config && (given || !(server.name || options.changed)))
    throw new UserError(`There is no file ${file}.`);
  if (!config && !options.changed) return;
  if (isServerFile(file, config?.outline)) {
    if (options.changed) throw new UserError(`To use --changed, give ${file} as --repo-config.`);
    loadRules({ repoConfig: file });
    console.log(`${file} is valid.`);
    return;
  }

  const { baseBranch } = options;
  const root = options.root ?? rootOf(file, server.rules.configFile);
  const copy = {
    root,
    configPath: relative(root, file),
    config,
    baseBranch,
    changedFiles: await changedFiles(options.changed ?? []),
    automatic: false,
  };
  const { choice, warnings } = await chooseInWorkingCopy(copy, server, sources, parser);
  for (const warning of warnings) console.warn(`${file}: ${warning}`);
  if (config)
    console.log(
      `${file} is valid${server.name ? ` for ${options.repoId}` : ", if the server allows what it asks for"}.`,
    );
  if (!options.changed) return;
  console.log(
    server.servesBranch(baseBranch) ? describe(choice) : `The server ignores pull requests to ${baseBranch}.`,
  );
}

function isServerFile(file: string, outline: Outline | undefined): boolean {
  return !outline?.hasVersion && (outline?.hasRepos || basename(file).startsWith("repos"));
}

/** `repo_config_file` may put the file in a folder. */
function rootOf(file: string, configFile: string): string {
  const path = resolve(file);
  return path.endsWith(`/${configFile}`) ? path.slice(0, -configFile.length) : dirname(file);
}

/** Standard input has a path a line, or the output of `git diff --name-only -z`. */
async function changedFiles(given: string[]): Promise<string[]> {
  const piped = given.includes("-") ? (await text(process.stdin)).split(/[\0\r\n]/) : [];
  return [...given.filter((path) => path !== "-"), ...piped.filter(Boolean)].map((path) => {
    if (/^".*\\.*"$/.test(path))
      throw new UserError(`git has quoted the path ${path}. Run git diff with -z.`);
    const normal = path.startsWith("/") ? null : normaliseDir(path);
    if (normal === null)
      throw new UserError(`--changed takes paths from the repository's root, not ${path}.`);
    return normal;
  });
}

function describe({ selected, required, removed }: ProjectChoice): string {
  const automatic = new Set(required);
  const lines = inOrder(selected.map((project) => ({ project }))).map(({ project }) => {
    const { name, dir, workspace } = project;
    const note = automatic.has(projectId(project)) ? "" : " (only when a comment asks)";
    return `  ${name === null ? "" : `project: ${name}  `}dir: ${dir}  workspace: ${workspace}${note}`;
  });
  const nothing = `This change plans no project${removed.length === 0 ? "" : " that stays"}.`;
  const heading = lines.length === 0 ? nothing : "This change plans:";
  return [heading, ...lines, ...describeRemoved(removed)].join("\n");
}
