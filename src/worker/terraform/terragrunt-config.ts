import { randomUUID } from "node:crypto";
import { existsSync } from "node:fs";
import { basename, join, resolve } from "node:path";
import { z } from "zod";
import { DISTRIBUTIONS, type Distribution, isInside } from "../../core/projects/project.ts";
import { boundedJson, parseJsonOrNull } from "../../core/text/json.ts";
import { UserError } from "../../core/user-error.ts";
import { findProgram } from "../../system/programs.ts";
import type { RunFiles } from "../../system/run-files.ts";
import type { RunContext } from "../context.ts";
import type { Commands } from "../executor/commands.ts";
import { type ParsedFiles, parsedFiles, SPAN_START } from "./terragrunt-trace.ts";
import { TOOL_NAMES } from "./tool.ts";

const MAX_CONFIG_BYTES = 64 * 1024 * 1024;

/** No prompts, and messages without colours or prefixes. */
export const UNATTENDED_VARIABLES = {
  TG_NON_INTERACTIVE: "true",
  TG_NO_COLOR: "true",
  TG_NO_TIPS: "true",
  TG_LOG_CUSTOM_FORMAT: "%msg",
};

const dependencySchema = z.object({
  config_path: z.string().nullish(),
  enabled: z.boolean().nullish(),
  skip: z.boolean().nullish(),
  mock_outputs: z.record(z.string(), z.unknown()).nullish(),
  mock_outputs_allowed_terraform_commands: z.array(z.string()).nullish(),
  mock_outputs_merge_with_state: z.boolean().nullish(),
  mock_outputs_merge_strategy_with_state: z.string().nullish(),
});

const configSchema = z.object({
  dependency: z.record(z.string(), dependencySchema).nullish(),
  inputs: z.record(z.string(), z.unknown()).nullish(),
  terraform: z.object({ source: z.string().nullish() }).nullish(),
  terraform_binary: z.string().nullish(),
  terraform_version_constraint: z.string().nullish(),
});

export type Dependency = z.output<typeof dependencySchema>;

/** A unit's configuration with its includes merged, and Terragrunt's warnings. `config` is null if it could not say. */
export interface Rendered {
  config: z.output<typeof configSchema> | null;
  log: string;
  /** Null unless it was traced. */
  parsed: ParsedFiles | null;
}

interface Runner {
  commands: Commands;
  files: RunFiles;
}

export async function findTerragrunt({ PATH }: Record<string, string>): Promise<string> {
  const path = findProgram(["terragrunt"], PATH);
  if (path) return path;
  throw new UserError(
    "This project uses Terragrunt, and the worker has no terragrunt on PATH. Install it there: https://docs.terragrunt.com/getting-started/install",
  );
}

/** Has Terragrunt evaluate the unit in `dir`, or another file as if it were run there. The answer is never logged. */
export function render(
  runner: Runner,
  dir: string,
  env: Record<string, string>,
  configFile = resolve(dir, env.TG_CONFIG || "terragrunt.hcl"),
): Promise<Rendered> {
  return evaluate(runner, dir, env, ["render", "--json", "--working-dir", dir, "--config", configFile]);
}

/**
 * Gives the `dependency` blocks of a file, as the unit in `dir` reads it during this command. `render` shows only
 * the unit's own, and as they are for the command `render`. The tool itself is not run.
 */
export async function renderRead(
  runner: Runner,
  dir: string,
  env: Record<string, string>,
  file: string,
  command: string[],
): Promise<Rendered> {
  const text = `inputs = {
  printed = run_cmd("printf", "\\n%s\\n", jsonencode({
    dependency = {
      for name, block in lookup(read_terragrunt_config(${hclString(file)}), "dependency", {}) :
      name => merge(block, { outputs = null, inputs = null })
    }
  }))
}
generate "code" {
  path      = "landfall.tf"
  if_exists = "skip"
  contents  = "# Terragrunt asks for code before it looks at exclude."
}
exclude {
  if      = true
  no_run  = true
  actions = ["all"]
}
`;
  // It is beside the unit's own file, so that functions such as `get_original_terragrunt_dir` give the same.
  const config = join(dir, `.landfall-${randomUUID()}.hcl`);
  await runner.files.write(config, text);
  // Terragrunt copies the directory first, which must not replace the unit's own copy.
  const flags = ["--working-dir", dir, "--download-dir", runner.commands.newDir(), "--config", config];
  return evaluate(runner, dir, env, ["run", ...flags, "--", ...command]).finally(() =>
    runner.files.remove(config),
  );
}

function hclString(text: string): string {
  return JSON.stringify(text).replace(/([$%])\{/g, "$1$1{");
}

async function evaluate(
  { commands, files }: Runner,
  dir: string,
  env: Record<string, string>,
  args: string[],
): Promise<Rendered> {
  const stdoutFile = commands.newFile();
  const { code, output } = await commands.execute({
    title: "terragrunt render",
    heading: ["terragrunt", ...args.slice(0, args.indexOf("--config") + 2)].join(" "),
    argv: [await findTerragrunt(env), ...args],
    cwd: dir,
    env: {
      ...env,
      ...UNATTENDED_VARIABLES,
      TG_LOG_LEVEL: "warn",
      TG_LOG_DISABLE: "false",
      TG_BACKEND_BOOTSTRAP: "false",
    },
    stdoutFile,
  });
  const printed = code === 0 ? await files.read(stdoutFile, MAX_CONFIG_BYTES) : null;
  await files.remove(stdoutFile);
  const lines = printed?.split("\n") ?? [];
  // What `run_cmd` and hooks print comes first.
  const json = lines.findLast((line) => line.trim() !== "" && !SPAN_START.test(line)) ?? "";
  return {
    config:
      configSchema.safeParse(parseJsonOrNull(boundedJson("The unit's configuration", json))).data ?? null,
    log: output,
    parsed: parsedFiles(lines),
  };
}

/** What a unit says about its tool, and where its local source is. Null if that cannot be known before any step. */
export async function toolWantedBy(
  dir: string,
  { root, commands, executor: { files }, environment, transcript }: RunContext,
): Promise<{ distribution?: Distribution; constraints: string[]; sourceDir?: string } | null> {
  // A step may yet install it.
  if (!findProgram(["terragrunt"], environment.PATH)) return null;
  // No tool is chosen yet, so no dependency's outputs can be read.
  const { config } = await render({ commands, files }, dir, { ...environment, TG_TF_PATH: "false" });
  transcript.log(
    config
      ? "That only asked which tool the unit wants, so it read no dependency's outputs."
      : "The unit cannot be evaluated before the steps, so it has no say in the choice of the tool.",
  );
  if (!config) return null;
  const { terraform, terraform_binary: binary, terraform_version_constraint: constraint } = config;
  const sourceDir = resolve(dir, terraform?.source ?? ".");
  return {
    distribution: DISTRIBUTIONS.find((one) => basename(binary ?? "").startsWith(TOOL_NAMES[one].program)),
    constraints: constraint ? [constraint] : [],
    sourceDir:
      sourceDir !== dir && isInside(root, sourceDir) && existsSync(sourceDir) ? sourceDir : undefined,
  };
}
