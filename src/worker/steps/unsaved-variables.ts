import { existsSync } from "node:fs";
import { basename, join, resolve } from "node:path";
import semver from "semver";
import { join as joinWords, quote } from "shlex";
import { z } from "zod";
import { inheritedSecrets } from "../../core/text/secret-variables.ts";
import type { Variables } from "../../core/variables.ts";
import { namesIn } from "../../system/files.ts";
import { literally, type Move, moved, type RunFiles } from "../../system/run-files.ts";
import { type HclReader, sourcesIn } from "../terraform/hcl.ts";
import { type Invocation, type Invocations, savedAt } from "../terraform/invocations.ts";
import { RootModule } from "../terraform/root-module.ts";
import type { Tool } from "../terraform/tool.ts";

export const VARIABLE_FLAG = /^--?(var|var-file)(?:=(.*))?$/s;
export const VAR = "-var=";
const VAR_FILE = "-var-file=";
const AUTO_FILE = /(^terraform|\.auto)\.tfvars(\.json)?$/;
const MAX_COPY_BYTES = 1024 * 1024;
/** It matches whatever follows, so that no text is searched twice. */
const KEY_PROVIDER = /key_provider[^{]*(\{[^}]*)?/g;
/** Before it, OpenTofu could refuse any variable's flag beside a saved plan. */
const TOFU_TAKES_FLAGS = ">=1.9.0-0";

const planSchema = z.object({
  planFile: z.string().default(""),
  ephemeral: z.array(z.string()).default([]),
  /** Every `-var` and `-var-file` in order, since Terraform compares what it is given with the plan. */
  flags: z.array(z.string()).default([]),
  /** The files that Terraform loaded unasked, in its order. */
  autoFiles: z.array(z.string()).default([]),
  /** Of those and the flags' files, since a workflow may remove or overwrite one that it decrypted. */
  copies: z
    .array(z.object({ path: z.string(), text: z.string(), overwrittenWith: z.string().optional() }))
    .default([]),
  /** The ephemeral `TF_VAR_` that a script or Terragrunt set for the command. */
  fromScript: z.record(z.string(), z.string()).default({}),
  /** The ephemeral `TF_VAR_` that only the worker or a credential set gave. Their values are not stored. */
  fromWorker: z.array(z.string()).default([]),
});

/** How a plan got the variables that its file does not keep, or that OpenTofu needs to decrypt it. */
export const unsavedVariablesSchema = planSchema.extend({
  /** The `TF_VAR_` that steps set. */
  fromSteps: z.record(z.string(), z.string()).default({}),
  decrypts: z.boolean().default(false),
  /** For the stage's other plan files. */
  others: z.array(planSchema).default([]),
});

export type UnsavedOfPlan = z.output<typeof planSchema>;
export type UnsavedVariables = z.output<typeof unsavedVariablesSchema>;

interface PlanStage {
  files: RunFiles;
  parser: HclReader;
  invocations: Invocations;
  variables: { environment: Variables; setBySteps: Variables };
}

interface MadePlan {
  tool: Tool;
  /** Each directory in which a plan was made. */
  dirs: string[];
  /** Unset if there were several, or none was seen. */
  invocation: Invocation | undefined;
  invocations: Invocation[];
  planFile: string;
  environment: Variables;
}

export async function findUnsavedVariables(
  project: PlanStage,
  { tool, dirs, invocation, invocations, planFile, environment }: MadePlan,
): Promise<UnsavedVariables> {
  const { files, parser, variables } = project;
  const saved = new Map(invocations.map((one) => [savedAt(one) ?? "", one]));
  const otherPlans = [...saved].filter(([file]) => file !== planFile && existsSync(file));
  const ephemeralIn = new Map<string, string[]>();
  for (const dir of new Set([...dirs, ...otherPlans.map(([, { dir }]) => dir)]))
    ephemeralIn.set(dir, [
      ...(await new RootModule(dir, tool.distribution, files, parser).ephemeralVariables()),
    ]);
  const ephemeral = [...new Set(dirs.flatMap((dir) => ephemeralIn.get(dir) ?? []))];
  const isTofu = tool.distribution === "opentofu";
  let decrypts = isTofu && hasKeyFromVariable(environment.TF_ENCRYPTION ?? "");
  for await (const { text } of sourcesIn(files, isTofu ? dirs : [])) decrypts ||= hasKeyFromVariable(text);
  const isNeeded = ([name]: [string, string]): boolean =>
    name.startsWith("TF_VAR_") && (decrypts || ephemeral.includes(name.slice("TF_VAR_".length)));
  const own = invocation ?? saved.get(planFile);
  const ofOwn = (own && ephemeralIn.get(own.dir)) ?? [];
  const needsFlags = ofOwn.length > 0 || (decrypts && semver.satisfies(tool.version, TOFU_TAKES_FLAGS));
  const others: UnsavedOfPlan[] = [];
  for (const [file, other] of otherPlans) {
    const names = ephemeralIn.get(other.dir) ?? [];
    if (names.length > 0) others.push(await unsavedOf(project, other, file, names));
  }
  return {
    ...(needsFlags && own
      ? await unsavedOf(project, own, planFile, ofOwn)
      : planSchema.parse({ planFile, ephemeral })),
    fromSteps: Object.fromEntries(Object.entries(variables.setBySteps).filter(isNeeded)),
    decrypts,
    others,
  };
}

async function unsavedOf(
  { files, invocations, variables }: PlanStage,
  invocation: Invocation,
  planFile: string,
  ephemeral: string[],
): Promise<UnsavedOfPlan> {
  const flags = flagsOf(invocation);
  if (ephemeral.length === 0) return planSchema.parse({ planFile, flags });
  const [before, now] = [await invocations.varFilesOf(invocation), await readVarFiles(files, invocation)];
  const autoFiles = autoFilesAmong(
    invocation.dir,
    Object.keys(before).map((path) => basename(path)),
  );
  const copies = Object.entries({ ...now, ...before })
    .filter(
      ([path, text]) => text.length <= MAX_COPY_BYTES && [...autoFiles, ...filesIn(flags)].includes(path),
    )
    .map(([path, text]) => ({ path, text, overwrittenWith: now[path] === text ? undefined : now[path] }));
  const given = Object.entries(invocation.inputs ?? invocation.variables).filter(([name]) =>
    ephemeral.some((one) => name === `TF_VAR_${one}`),
  );
  const fromScript = Object.fromEntries(
    given.filter(([name, value]) => value !== variables.environment[name]),
  );
  const isOverridden = (name: string): boolean =>
    flags.some((flag) => flag.startsWith(`${VAR}${name}=`)) ||
    copies.some(({ text }) =>
      new RegExp(`^[ \\t]*${literally(name)} *=|"${literally(name)}" *:`, "m").test(text),
    );
  const fromWorker = given
    .map(([name]) => name)
    .filter((name) => !(name in fromScript || name in variables.setBySteps))
    .filter((name) => !isOverridden(name.slice("TF_VAR_".length)));
  return {
    planFile,
    ephemeral,
    flags,
    autoFiles: autoFiles.filter((path) => path in before),
    copies,
    fromScript,
    fromWorker,
  };
}

/** The text that a plan's variable files have now, by their paths. */
export async function readVarFiles(
  files: RunFiles,
  plan: Pick<Invocation, "args" | "dir">,
): Promise<Record<string, string>> {
  const texts: Record<string, string> = {};
  for (const path of [...autoFilesAmong(plan.dir, namesIn(plan.dir)), ...filesIn(flagsOf(plan))]) {
    // The plan itself says why it cannot read one.
    const text = await files.read(path, MAX_COPY_BYTES).catch(() => null);
    if (text !== null) texts[path] = text;
  }
  return texts;
}

function autoFilesAmong(dir: string, names: string[]): string[] {
  const found = [...new Set(names)].filter((name) => AUTO_FILE.test(name)).sort();
  const isLater = (name: string): number => Number(name.includes(".auto."));
  return found.sort((a, b) => isLater(a) - isLater(b)).map((name) => join(dir, name));
}

/** Whether an `encryption` block's key is made from a variable. */
function hasKeyFromVariable(text: string): boolean {
  for (const [, body = ""] of text.matchAll(KEY_PROVIDER)) if (/\b(var|local)\./.test(body)) return true;
  return false;
}

export function plansOf(unsaved: UnsavedVariables | undefined): UnsavedOfPlan[] {
  return unsaved ? [unsaved, ...unsaved.others] : [];
}

export function filesOf(unsaved: UnsavedVariables): string[] {
  return plansOf(unsaved).flatMap(({ flags }) => filesIn(flags));
}

export function filesIn(flags: string[]): string[] {
  return flags.flatMap((flag) => (flag.startsWith(VAR_FILE) ? flag.slice(VAR_FILE.length) : []));
}

/** Terraform's debug log prints the flags. */
export function secretsOf(unsaved: UnsavedVariables): string[] {
  return plansOf(unsaved).flatMap(({ flags, fromScript }) => [
    ...flags.flatMap((flag) => (flag.startsWith(VAR) ? [flag, quote(flag)] : [])),
    ...inheritedSecrets(fromScript),
  ]);
}

export function movedTo(unsaved: UnsavedVariables, moves: Move[]): UnsavedVariables {
  const move = (plan: UnsavedOfPlan): UnsavedOfPlan => ({
    ...plan,
    planFile: moved(plan.planFile, moves),
    flags: plan.flags.map((flag) => (flag.startsWith(VAR_FILE) ? moved(flag, moves) : flag)),
    autoFiles: plan.autoFiles.map((path) => moved(path, moves)),
    copies: plan.copies.map((copy) => ({ ...copy, path: moved(copy.path, moves) })),
  });
  return { ...unsaved, ...move(unsaved), others: unsaved.others.map(move) };
}

/**
 * The flags as `TF_CLI_ARGS` takes them. `own` are the variables that the apply gives itself, which win, and
 * `replaced` has the files that others stand in for. A missing file takes with it the flags that it overrode.
 */
export function flagsNow(
  { flags, autoFiles, ephemeral }: UnsavedOfPlan,
  own: Variables = {},
  replaced: Record<string, string> = {},
): string {
  // A flag beats every automatic file, so they keep their order only if all become flags.
  const automatic = autoFiles.some((path) => path in replaced)
    ? autoFiles.map((path) => VAR_FILE + path)
    : [];
  const all = [...automatic, ...flags].map((flag) => {
    const [file] = filesIn([flag]);
    return file === undefined ? flag : VAR_FILE + (replaced[file] ?? file);
  });
  const usable = all.slice(
    all.findLastIndex((flag) => filesIn([flag]).some((file) => !existsSync(file))) + 1,
  );
  const overrides = ephemeral.flatMap((name) => {
    const value = own[`TF_VAR_${name}`];
    return value === undefined ? [] : `${VAR}${name}=${value}`;
  });
  return usable.length === 0 ? "" : joinWords([...usable, ...overrides]);
}

/** Each as one word, with an absolute path. */
function flagsOf({ args, dir }: Pick<Invocation, "args" | "dir">): string[] {
  return args.flatMap((arg, index) => {
    const [, flag, value = args[index + 1] ?? ""] = VARIABLE_FLAG.exec(arg) ?? [];
    if (flag !== "var-file") return flag ? VAR + value : [];
    // A shell's pipe, such as /dev/fd/63, can be read only once. It counts as a missing file.
    return VAR_FILE + (/^\/(dev\/(fd\/|stdin)|proc\/)/.test(value) ? "" : resolve(dir, value));
  });
}
