import { existsSync } from "node:fs";
import { resolve } from "node:path";
import semver from "semver";
import { join as joinWords, quote } from "shlex";
import { z } from "zod";
import type { Variables } from "../../core/variables.ts";
import { type Move, moved, type RunFiles } from "../../system/run-files.ts";
import { type HclReader, sourcesIn } from "../terraform/hcl.ts";
import type { Invocation } from "../terraform/invocations.ts";
import { RootModule } from "../terraform/root-module.ts";
import type { Tool } from "../terraform/tool.ts";

const VARIABLE_FLAG = /^--?(var|var-file)(?:=(.*))?$/s;
const VAR = "-var=";
const VAR_FILE = "-var-file=";
/** It matches whatever follows, so that no text is searched twice. */
const KEY_PROVIDER = /key_provider[^{]*(\{[^}]*)?/g;
/** Before it, OpenTofu could refuse any variable's flag beside a saved plan. */
const TOFU_TAKES_FLAGS = ">=1.9.0-0";

/** How a plan got the variables that its file does not keep, or that OpenTofu needs to decrypt it. */
export const unsavedVariablesSchema = z.object({
  ephemeral: z.array(z.string()).default([]),
  /** Every `-var` and `-var-file` in order, since Terraform compares what it is given with the plan. */
  flags: z.array(z.string()).default([]),
  /** The plan that the flags belong to. */
  planFile: z.string().default(""),
  /** The `TF_VAR_` that steps set. */
  fromSteps: z.record(z.string(), z.string()).default({}),
  decrypts: z.boolean().default(false),
});

export type UnsavedVariables = z.output<typeof unsavedVariablesSchema>;

interface MadePlan {
  tool: Tool;
  /** Each directory in which a plan was made. */
  dirs: string[];
  /** Unset if there were several, or none was seen. */
  invocation: Invocation | undefined;
  planFile: string;
  environment: Variables;
  setBySteps: Variables;
}

export async function findUnsavedVariables(
  { tool, dirs, invocation, planFile, environment, setBySteps }: MadePlan,
  files: RunFiles,
  hcl: HclReader,
): Promise<UnsavedVariables> {
  const ephemeral = new Set<string>();
  for (const dir of dirs)
    for (const name of await new RootModule(dir, tool.distribution, files, hcl).ephemeralVariables())
      ephemeral.add(name);
  const isTofu = tool.distribution === "opentofu";
  let decrypts = isTofu && hasKeyFromVariable(environment.TF_ENCRYPTION ?? "");
  for await (const { text } of sourcesIn(files, isTofu ? dirs : [])) decrypts ||= hasKeyFromVariable(text);
  const needsFlags = ephemeral.size > 0 || (decrypts && semver.satisfies(tool.version, TOFU_TAKES_FLAGS));
  const isNeeded = ([name]: [string, string]): boolean =>
    name.startsWith("TF_VAR_") && (decrypts || ephemeral.has(name.slice("TF_VAR_".length)));
  return {
    ephemeral: [...ephemeral],
    flags: needsFlags && invocation ? flagsOf(invocation) : [],
    planFile,
    fromSteps: Object.fromEntries(Object.entries(setBySteps).filter(isNeeded)),
    decrypts,
  };
}

/** Whether an `encryption` block's key is made from a variable. */
function hasKeyFromVariable(text: string): boolean {
  for (const [, body = ""] of text.matchAll(KEY_PROVIDER)) if (/\b(var|local)\./.test(body)) return true;
  return false;
}

export function filesOf({ flags }: UnsavedVariables): string[] {
  return flags.flatMap((flag) => (flag.startsWith(VAR_FILE) ? flag.slice(VAR_FILE.length) : []));
}

/** Terraform's debug log prints the flags. */
export function secretsOf({ flags }: UnsavedVariables): string[] {
  return flags.flatMap((flag) => (flag.startsWith(VAR) ? [flag, quote(flag)] : []));
}

export function movedTo(unsaved: UnsavedVariables, moves: Move[]): UnsavedVariables {
  const flags = unsaved.flags.map((flag) => (flag.startsWith(VAR_FILE) ? moved(flag, moves) : flag));
  return { ...unsaved, flags, planFile: moved(unsaved.planFile, moves) };
}

/**
 * The flags as `TF_CLI_ARGS` takes them. A workflow may have removed a decrypted file, and then the flags
 * that it overrode go too. `own` are the variables that the apply gives itself, which win.
 */
export function flagsNow({ flags, ephemeral }: UnsavedVariables, own: Variables = {}): string {
  const isMissing = (flag: string): boolean =>
    flag.startsWith(VAR_FILE) && !existsSync(flag.slice(VAR_FILE.length));
  const usable = flags.slice(flags.findLastIndex(isMissing) + 1);
  const overrides = ephemeral.flatMap((name) => {
    const value = own[`TF_VAR_${name}`];
    return value === undefined ? [] : `${VAR}${name}=${value}`;
  });
  return usable.length === 0 ? "" : joinWords([...usable, ...overrides]);
}

/** Each as one word, with an absolute path. */
function flagsOf({ args, dir }: Invocation): string[] {
  return args.flatMap((arg, index) => {
    const [, flag, value = args[index + 1] ?? ""] = VARIABLE_FLAG.exec(arg) ?? [];
    if (flag !== "var-file") return flag ? VAR + value : [];
    // A shell's pipe, such as /dev/fd/63, can be read only once. It counts as a missing file.
    return VAR_FILE + (/^\/(dev|proc)\//.test(value) ? "" : resolve(dir, value));
  });
}
