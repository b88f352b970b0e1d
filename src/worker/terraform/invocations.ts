import { lstatSync, mkdirSync, symlinkSync, writeFileSync } from "node:fs";
import { join, resolve } from "node:path";
import { quote } from "shlex";
import { z } from "zod";
import { cliArgsIn, flagValues } from "../../core/commands/terraform-args.ts";
import { DISTRIBUTIONS } from "../../core/projects/project.ts";
import { ifExistsSync, namesIn, realPathOf, yielder } from "../../system/files.ts";
import type { LineConnection } from "../../system/line-server.ts";
import { findBash } from "../../system/programs.ts";
import type { RunFiles } from "../../system/run-files.ts";
import type { RunContext } from "../context.ts";
import { type Program, TOOL_NAMES, type Tool, versionedName } from "./tool.ts";
import { serveWrappers } from "./wrapped-init.ts";

const COMMANDS = ["init", "plan"] as const;
const APPLY_FLAGS = "apply-flags";
const CALLER_VARIABLES = "caller-variables";
const MAX_RECORD_BYTES = 4 * 1024 * 1024;
export const CLI_CONFIG_VARIABLES = ["TF_CLI_CONFIG_FILE", "TERRAFORM_CONFIG"];
/** With the tokens, the variables that decide how `init` gets a provider. */
const INSTALL_VARIABLES = [
  ...CLI_CONFIG_VARIABLES,
  "NETRC",
  "SSL_CERT_FILE",
  "SSL_CERT_DIR",
  ...["HTTPS_PROXY", "HTTP_PROXY", "NO_PROXY"].flatMap((name) => [name, name.toLowerCase()]),
];
/** Where `init` looks for config files and local mirrors. */
const HOME_VARIABLES = ["HOME", "XDG_CONFIG_HOME", "XDG_DATA_HOME", "XDG_DATA_DIRS"];

/** Its fields end in NULs, and an empty one stands between the variables and the arguments. */
const recordSchema = z.tuple([z.enum(DISTRIBUTIONS), z.enum(COMMANDS), z.string()], z.string());

/** One `init` or `plan`, as a step or a script ran it. */
export interface Invocation {
  program: Program;
  command: (typeof COMMANDS)[number];
  /** Where it was started. */
  cwd: string;
  /** Where it ran, after any `-chdir`. */
  dir: string;
  /** With those from `TF_CLI_ARGS` first. */
  args: string[];
  /** Of a script's, only those that Terraform itself reads, and no `TF_VAR_`. */
  variables: Record<string, string>;
}

/** Tells the wrapper of an `init` what to run. It must not reject. */
export type InitHandler = (
  readInit: () => Promise<Invocation | null>,
  connection: LineConnection,
) => Promise<void>;

/**
 * Puts `terraform` and `tofu` on the PATH of a project's scripts, as wrappers that record each `init` and `plan`.
 * So a plan is known by how it was made, whatever script or Terragrunt stood in between.
 */
export class Invocations {
  readonly binDir: string;
  /** False without bash, when they are only links. */
  readonly hasWrappers: boolean;
  readonly #recordsDir: string;
  readonly #files: RunFiles;
  readonly #programs: Program[];
  readonly #builtIn: { atMs: number; invocation: Invocation }[] = [];

  static async open(
    { scratchDir, executor, environment, ended }: RunContext,
    tool: Tool,
    others: Program[],
    handleInit: InitHandler,
  ): Promise<Invocations> {
    const programs = [tool, ...others];
    const named = programs.map((one): [string, Program] => [TOOL_NAMES[one.distribution].program, one]);
    const bash = findBash(environment.PATH);
    const invocations = new Invocations(scratchDir, executor.files, programs, bash !== null);
    const askWorker = await serveWrappers(
      (name, connection) => handleInit(() => invocations.#read(name), connection),
      ended,
    );
    invocations.#writeWrappers([...named, [versionedName(tool), tool]], bash, askWorker);
    return invocations;
  }

  private constructor(scratchDir: string, files: RunFiles, programs: Program[], hasWrappers: boolean) {
    this.hasWrappers = hasWrappers;
    this.binDir = join(scratchDir, "bin");
    this.#recordsDir = join(scratchDir, "invocations");
    this.#files = files;
    this.#programs = programs;
  }

  /** For a built-in step that runs without a wrapper. Returns it as it is recorded. */
  add(given: Invocation): Invocation {
    const invocation = withCliArgs(given);
    this.#builtIn.push({ atMs: Date.now(), invocation });
    return invocation;
  }

  /** Gives these flags to a script's `apply` of this plan, and to no other. */
  passToApply(planFile: string, flags: string): Promise<void> {
    return this.#files.write(join(this.#recordsDir, APPLY_FLAGS), `${planFile}\0${flags}\0`);
  }

  /**
   * All the variables of the Terragrunt that last ran a `plan`, with those that only its script set. They are
   * taken when it asks for the tool's version, which is before it adds a unit's inputs and role.
   */
  async terragruntVariables(): Promise<Record<string, string> | null> {
    const text = await this.#files.read(join(this.#recordsDir, CALLER_VARIABLES), MAX_RECORD_BYTES);
    const pairs = text?.split("\0").slice(0, -1);
    return pairs ? Object.fromEntries(pairs.map((pair) => pair.split(/=(.*)/s, 2))) : null;
  }

  /** The wrapper that scripts get for this program. */
  wrapperFor({ distribution }: Program): string {
    return join(this.binDir, TOOL_NAMES[distribution].program);
  }

  /** Oldest first. A script that calls a tool by its own path is not seen. */
  async list(): Promise<Invocation[]> {
    const all = [...this.#builtIn];
    const letOthersRun = yielder();
    for (const name of namesIn(this.#recordsDir)) {
      await letOthersRun();
      const stats = ifExistsSync(() => lstatSync(join(this.#recordsDir, name)));
      if (!stats?.isFile()) continue;
      const invocation = await this.#read(name);
      if (invocation) all.push({ atMs: stats.mtimeMs, invocation });
    }
    // Terraform's relative paths start where the links lead.
    return all
      .sort((a, b) => a.atMs - b.atMs)
      .map(({ invocation: one }) => ({ ...one, dir: realPathOf(one.dir) ?? one.dir }));
  }

  async #read(name: string): Promise<Invocation | null> {
    const text = await this.#files.read(join(this.#recordsDir, name), MAX_RECORD_BYTES);
    const { data } = recordSchema.safeParse(text?.split("\0").slice(0, -1));
    if (!data) return null;
    const [distribution, command, cwd, ...rest] = data;
    const program = this.#programs.find((one) => one.distribution === distribution);
    const pairs = rest.slice(0, rest.indexOf("")).map((pair) => pair.split(/=(.*)/s, 2));
    const words = rest.slice(rest.indexOf("") + 1);
    const at = words.indexOf(command);
    const dir = resolve(cwd, ...flagValues("chdir", words.slice(0, at)));
    const variables = Object.fromEntries(pairs);
    return program ? withCliArgs({ program, command, cwd, dir, args: words.slice(at + 1), variables }) : null;
  }

  #writeWrappers(named: [string, Program][], bash: string | null, askWorker: string): void {
    // Neither may exist yet, since a shim that was probed could have left a link there.
    for (const dir of [this.binDir, this.#recordsDir]) mkdirSync(dir, { mode: 0o700 });
    for (const [name, program] of named) {
      const file = join(this.binDir, name);
      // Another shell would drop a variable such as TF_VAR_my-name.
      if (bash)
        writeFileSync(file, wrapperOf(program, bash, this.#recordsDir, askWorker), {
          mode: 0o700,
          flag: "wx",
        });
      else symlinkSync(program.path, file);
    }
  }
}

export function isInstallVariable(name: string): boolean {
  return name.startsWith("TF_TOKEN_") || INSTALL_VARIABLES.includes(name);
}

/** Where a `plan` saved itself, if it did. */
export function savedAt({ command, dir, args }: Invocation): string | undefined {
  const out = command === "plan" ? flagValues("out", args).at(-1) : undefined;
  return out && resolve(dir, out);
}

function withCliArgs(invocation: Invocation): Invocation {
  const { command, variables, args } = invocation;
  return { ...invocation, args: [...cliArgsIn(variables, command), ...args] };
}

/** Even without the worker an `init` gets a plugin cache of its own, since two cannot share one at once. */
function wrapperOf(
  { distribution, path }: Program,
  bash: string,
  recordsDir: string,
  askWorker: string,
): string {
  return `#!${bash} -p
for landfall_word; do [[ $landfall_word == -* ]] || break; done
landfall_caller=${quote(join(recordsDir, CALLER_VARIABLES))}
if [[ $1 == -version ]]; then
  for landfall_name in $(compgen -e); do printf '%s\\0' "$landfall_name=\${!landfall_name}"; done >"$landfall_caller.$PPID"
elif [[ $landfall_word == init || $landfall_word == plan ]]; then
  landfall_record=${quote(recordsDir)}/$$-$RANDOM
  landfall_names=(${INSTALL_VARIABLES.join(" ")})
  [[ $landfall_word == init ]] && landfall_names+=(${HOME_VARIABLES.join(" ")})
  {
    printf '%s\\0' ${distribution} "$landfall_word" "$PWD"
    for landfall_name in "\${!TF_@}" "\${landfall_names[@]}"; do
      [[ $landfall_name == TF_VAR_* || -z \${!landfall_name} ]] || printf '%s\\0' "$landfall_name=\${!landfall_name}"
    done
    printf '%s\\0' '' "$@"
  } >"$landfall_record"
  if [[ $landfall_word == init ]]; then
    ${askWorker}
    export TF_PLUGIN_CACHE_DIR=$landfall_record.cache
    command -p mkdir "$TF_PLUGIN_CACHE_DIR"
  elif [[ -e $landfall_caller.$PPID ]]; then
    command -p ln -f "$landfall_caller.$PPID" "$landfall_caller" 2>/dev/null
  fi
elif [[ $landfall_word == apply && -e ${quote(join(recordsDir, APPLY_FLAGS))} ]]; then
  { IFS= read -rd '' landfall_plan; IFS= read -rd '' landfall_flags; } <${quote(join(recordsDir, APPLY_FLAGS))}
  [[ $1 == -chdir=* && \${!#} != /* ]] && landfall_dir=\${1#*=}/
  [[ $landfall_dir\${!#} -ef $landfall_plan ]] && export TF_CLI_ARGS_apply="$landfall_flags $TF_CLI_ARGS_apply"
fi
exec ${quote(path)} "$@"
`;
}
