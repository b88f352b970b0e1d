import { join } from "node:path";
import type { Logger } from "pino";
import { DEFAULT_WORKSPACE } from "../../core/projects/project.ts";
import type { ProjectRun } from "../../core/runs.ts";
import type { Variables } from "../../core/variables.ts";
import type { HttpClient } from "../../system/http-client.ts";
import type { RunFiles } from "../../system/run-files.ts";
import type { Command, Commands } from "../executor/commands.ts";
import type { Transcript } from "../executor/transcript.ts";
import { tfDataDir } from "../files.ts";
import type { Parser } from "../parser/parser.ts";
import type { Invocation, Invocations } from "../terraform/invocations.ts";
import type { PluginCache } from "../terraform/plugin-cache.ts";
import type { ProviderStore } from "../terraform/provider-store.ts";
import { TOOL_NAMES, type Tool } from "../terraform/tool.ts";
import type { StepVariables } from "./variables.ts";

/** What the steps of one project run with. */
export interface ProjectContext {
  run: ProjectRun;
  tool: Tool;
  /** The checkout. */
  root: string;
  /** The project's directory in the checkout. */
  dir: string;
  /** Terragrunt's copy of it, once an `init` step has prepared that. */
  initialisedCopy?: string;
  /** Whether the built-in steps go through Terragrunt. An apply follows its plan in that. */
  usesTerragrunt: boolean;
  planFile: string;
  showFile: string;
  policyFile: string;
  /** Set at apply: the workspace in which the plan was made. */
  plannedWorkspace: string | undefined;
  /** Where a comment's `-var-file` may be. */
  varFileDirs: string[];
  variables: StepVariables;
  holdsToken(text: string): boolean;
  invocations: Invocations;
  /** A file that is newer was written by a step. */
  openedAtMs: number;
  /** Whether the commit has the file at this absolute path. */
  isCommitted(file: string): Promise<boolean>;
  commands: Commands;
  files: RunFiles;
  transcript: Transcript;
  signal: AbortSignal;
  providers: ProviderStore;
  openPluginCache(init: Invocation): Promise<PluginCache>;
  parser: Parser;
  http: Pick<HttpClient, "request">;
  log: Logger;
}

/** A command of the project's Terraform or OpenTofu. */
export function terraform(
  { tool, dir, variables }: ProjectContext,
  args: string[],
  more: Partial<Command> = {},
): Command {
  // TF_CLI_ARGS is added to every command, and `show` refuses flags such as -input. OpenTofu's may need a -var from it.
  const cleared = args[0] === "show" && tool.distribution === "terraform" && { TF_CLI_ARGS: "" };
  return {
    title: `${TOOL_NAMES[tool.distribution].program} ${args[0]}`,
    argv: [tool.path, ...args],
    cwd: dir,
    ...more,
    env: { ...variables.environment, ...more.env, ...cleared },
  };
}

/** The workspace that Terraform would use in `dir`. */
export async function selectedWorkspace(files: RunFiles, dir: string, env: Variables): Promise<string> {
  const selected = await files.read(join(tfDataDir(dir, env), "environment"));
  return env.TF_WORKSPACE || selected?.trim() || DEFAULT_WORKSPACE;
}
