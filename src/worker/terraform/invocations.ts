import { lstatSync, mkdirSync, symlinkSync, writeFileSync } from "node:fs";
import { join, resolve } from "node:path";
import { quote } from "shlex";
import { z } from "zod";
import { cliArgsIn, flagValues } from "../../core/commands/terraform-args.ts";
import { DISTRIBUTIONS } from "../../core/projects/project.ts";
import type { Variables } from "../../core/variables.ts";
import { ifExistsSync, namesIn, realPathOf, yielder } from "../../system/files.ts";
import type { LineConnection } from "../../system/line-server.ts";
import { findBash } from "../../system/programs.ts";
import type { RunFiles } from "../../system/run-files.ts";
import { shielded } from "../../system/shielded.ts";
import type { RunContext } from "../context.ts";
import { type Program, TOOL_NAMES, type Tool, versionedName } from "./tool.ts";
import { serveWrappers } from "./wrapped-init.ts";

const COMMANDS = ["init", "plan"] as const;
/** The commands that may lock or write the state. */
const USING_STATE = "plan|apply|destroy|refresh|import|taint|untaint|state";
const BEFORE_APPLY = "before-apply";
const CALLER = "caller";
const OUTPUTS = "outputs";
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
  /** A script's `TF_VAR_`. */
  inputs?: Variables;
  /** The name of a wrapper's record, which starts with the id of the process that called it. */
  record?: string;
  /** The text of a built-in plan's variable files, by their paths. */
  varFiles?: Record<string, string>;
}

/** The Terragrunt that ran a `plan`. */
export interface Caller {
  id: string;
  /** With those that only its script set, and without a unit's inputs and role. */
  variables: Variables;
  /** Empty without `/proc`. */
  argv: string[];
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

  /** Has the wrapper of an `apply` run the bash code of its plan file, and of no other. */
  beforeApply(plans: { planFile: string; code: string }[]): Promise<void> {
    const cases = plans.map(
      ({ planFile, code }) => `if [[ $landfall_plan -ef ${quote(planFile)} ]]; then\n${code}\nreturn\nfi\n`,
    );
    return this.#files.write(join(this.#recordsDir, BEFORE_APPLY), cases.join(""));
  }

  /** Terragrunt is known by asking for the tool's version first. */
  async callerOf({ record }: Invocation): Promise<Caller | null> {
    const [id] = record?.split("-") ?? [];
    const fields = id ? await this.#fields(`${CALLER}.${id}`) : undefined;
    if (!id || !fields) return null;
    const end = fields.indexOf("");
    return { id, variables: variablesIn(fields.slice(0, end)), argv: fields.slice(end + 1) };
  }

  /** Names each answer that `output` has given to this Terragrunt, or to any. */
  outputRecords(caller?: Caller): string[] {
    return namesIn(this.#recordsDir)
      .filter((name) => name.startsWith(caller ? `${OUTPUTS}.${caller.id}.` : `${OUTPUTS}.`))
      .map((name) => join(this.#recordsDir, name));
  }

  /** The text that a plan's variable files had when it started, by their paths. */
  async varFilesOf({ record, dir, varFiles = {} }: Invocation): Promise<Record<string, string>> {
    const fields = (record && (await this.#fields(`${record}.files`))) || [];
    const pairs = fields.flatMap((path, at) => (at % 2 ? [] : [[resolve(dir, path), fields[at + 1] ?? ""]]));
    return { ...varFiles, ...Object.fromEntries(pairs) };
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
      if (!stats?.isFile() || name.includes(".")) continue;
      const invocation = await this.#read(name);
      if (invocation) all.push({ atMs: stats.mtimeMs, invocation });
    }
    // Terraform's relative paths start where the links lead.
    return all
      .sort((a, b) => a.atMs - b.atMs)
      .map(({ invocation: one }) => ({ ...one, dir: realPathOf(one.dir) ?? one.dir }));
  }

  async #fields(name: string): Promise<string[] | undefined> {
    return (await this.#files.read(join(this.#recordsDir, name), MAX_RECORD_BYTES))?.split("\0").slice(0, -1);
  }

  async #read(record: string): Promise<Invocation | null> {
    const { data } = recordSchema.safeParse(await this.#fields(record));
    if (!data) return null;
    const [distribution, command, cwd, ...rest] = data;
    const program = this.#programs.find((one) => one.distribution === distribution);
    const pairs = rest.slice(0, rest.indexOf(""));
    const words = rest.slice(rest.indexOf("") + 1);
    const at = words.indexOf(command);
    const dir = resolve(cwd, ...flagValues("chdir", words.slice(0, at)));
    const variables = variablesIn(pairs.filter((pair) => !pair.startsWith("TF_VAR_")));
    const inputs = variablesIn(pairs.filter((pair) => pair.startsWith("TF_VAR_")));
    const args = words.slice(at + 1);
    return program ? withCliArgs({ program, command, cwd, dir, args, variables, inputs, record }) : null;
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

function variablesIn(pairs: string[]): Variables {
  return Object.fromEntries(pairs.map((pair) => pair.split(/=(.*)/s, 2)));
}

function withCliArgs(invocation: Invocation): Invocation {
  const { command, variables, args } = invocation;
  return { ...invocation, args: [...cliArgsIn(variables, command), ...args] };
}

/** Copies a plan's variable files, which its script may remove. A pipe can be read once, so the tool gets its copy. */
const COPY_VAR_FILES = `landfall_copy() {
      [[ $1 == /* ]] && landfall_path=$1 || landfall_path=$landfall_dir$1
      [[ -r $landfall_path && ! -d $landfall_path ]] || return
      IFS= read -rd '' landfall_text <"$landfall_path"
      if [[ ! -f $landfall_path || $1 == /dev/fd/* || $1 == /dev/stdin || $1 == /proc/* ]]; then
        landfall_file=$landfall_record.\${#landfall_args[@]}.\${1##*/}
        printf %s "$landfall_text" >"$landfall_file"
        set -- "$landfall_file"
      fi
      printf '%s\\0' "$1" "$landfall_text" >>"$landfall_record.files"
    }
    for landfall_file in "$landfall_dir"{terraform,*.auto}.tfvars{,.json} $TF_CLI_ARGS $TF_CLI_ARGS_plan; do
      landfall_file=\${landfall_file#"$landfall_dir"}
      landfall_file=\${landfall_file#-*var-file=}
      [[ -f $landfall_file || -f $landfall_dir$landfall_file ]] && landfall_copy "$landfall_file"
    done
    landfall_args=()
    for landfall_arg; do
      landfall_file=\${landfall_arg#-*=}
      if [[ $landfall_arg =~ ^--?var-file= || $landfall_last =~ ^--?var-file$ ]]; then
        landfall_flag=\${landfall_arg%"$landfall_file"}
        landfall_copy "$landfall_file"
        landfall_arg=$landfall_flag$landfall_file
      fi
      landfall_args+=("$landfall_arg")
      landfall_last=$landfall_arg
    done
    set -- "\${landfall_args[@]}"`;

/** Even without the worker an `init` gets a plugin cache of its own, since two cannot share one at once. */
function wrapperOf(
  { distribution, path }: Program,
  bash: string,
  recordsDir: string,
  askWorker: string,
): string {
  return `#!${bash} -p
for landfall_word; do [[ $landfall_word == -* ]] || break; done
landfall_records=${quote(recordsDir)}
landfall_caller=$landfall_records/${CALLER}.$PPID
[[ $1 == -chdir=* ]] && landfall_dir=\${1#*=}/
if [[ $1 == -version ]]; then
  {
    for landfall_name in $(compgen -e); do printf '%s\\0' "$landfall_name=\${!landfall_name}"; done
    printf '\\0'
    while IFS= read -rd '' landfall_arg; do printf '%s\\0' "$landfall_arg"; done </proc/$PPID/cmdline
  } >"$landfall_caller" 2>/dev/null
elif [[ $1 == output && -e $landfall_caller ]]; then
  set -o pipefail
  ${quote(path)} "$@" | command -p tee "$landfall_records/${OUTPUTS}.$PPID.$$"
  exit
elif [[ $landfall_word == init || $landfall_word == plan ]]; then
  landfall_record=$landfall_records/$PPID-$$-$RANDOM
  if [[ $landfall_word == plan ]]; then
    ${COPY_VAR_FILES}
  fi
  landfall_names=(${INSTALL_VARIABLES.join(" ")})
  [[ $landfall_word == init ]] && landfall_names+=(${HOME_VARIABLES.join(" ")})
  {
    printf '%s\\0' ${distribution} "$landfall_word" "$PWD"
    for landfall_name in "\${!TF_@}" "\${landfall_names[@]}"; do
      [[ $landfall_name != TF_VAR_* && -z \${!landfall_name} ]] || printf '%s\\0' "$landfall_name=\${!landfall_name}"
    done
    printf '%s\\0' '' "$@"
  } >"$landfall_record"
  if [[ $landfall_word == init ]]; then
    ${askWorker}
    export TF_PLUGIN_CACHE_DIR=$landfall_record.cache
    command -p mkdir "$TF_PLUGIN_CACHE_DIR"
  fi
elif [[ $landfall_word == apply && -e $landfall_records/${BEFORE_APPLY} ]]; then
  [[ \${!#} == /* ]] && landfall_plan=\${!#} || landfall_plan=$landfall_dir\${!#}
  source "$landfall_records/${BEFORE_APPLY}"
fi
if [[ -e $landfall_caller && $landfall_word =~ ^(${USING_STATE})$ && $2 != pull ]]; then
  ${shielded(`${quote(path)} "$@"`)}
fi
exec ${quote(path)} "$@"
`;
}
