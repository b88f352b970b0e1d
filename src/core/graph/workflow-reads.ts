import { cliArgsIn, flagName, flagValues } from "../commands/terraform-args.ts";
import { splitGlob } from "../projects/inputs.ts";
import { childOf } from "../projects/links.ts";
import type { Project } from "../projects/project.ts";
import { hasScripts } from "../projects/workflow.ts";
import { shellWords } from "../text/extra-args.ts";
import { type OutsideVariables, variablesFor } from "./environment.ts";
import { addPattern } from "./file-reads.ts";
import { absolute, locate, type Reads } from "./reads.ts";
import { expand, traceCommand } from "./scripts.ts";
import {
  get,
  INVALID,
  isUnknown,
  type Lazy,
  lazy,
  objectOf,
  oneOf,
  UNKNOWN,
  UNKNOWN_PART,
  type Value,
} from "./values.ts";
import { valuesIn } from "./variables.ts";

/** Without a name, or with one that goes on in a variable, it may be any. */
const SETS_VARIABLE = /(?<![\w$]|\$\{)TF_VAR_([\w-]*[$%{]?)/g;
const PASSES_VARIABLES = /\s-?-var\b/;

/** What a workflow gives Terraform. In each list the later objects override the earlier. */
export interface WorkflowValues {
  environment: Lazy[];
  variables: Lazy[];
  backend: Lazy[];
  /** A step may choose another than the project's. */
  workspace: Value;
  /** Those that `-chdir` leads to. */
  otherDirs: string[];
}

/** Adds the files that a project's workflow names to its inputs. What a script does is not read, only its words. */
export function traceWorkflow(
  reads: Reads,
  project: Project,
  dir: string,
  outside: OutsideVariables,
): WorkflowValues {
  const { workflow, workspace } = project;
  const environment: Record<string, string> = {
    ...variablesFor(outside, project),
    WORKSPACE: workspace,
    DIR: absolute(dir),
    PWD: absolute(dir),
    REPO_REL_DIR: project.dir,
    PROJECT_NAME: project.name ?? "",
  };
  const expanded = (text: string): string => expand(text, environment);
  const args: string[] = [];
  for (const step of workflow.plan) {
    if ("extraArgs" in step) args.push(...step.extraArgs.map(expanded));
    if ("command" in step) args.push(...wordsOf(expanded(step.command)));
    if (step.type === "env") environment[step.name] = "value" in step ? step.value : UNKNOWN_PART;
  }
  const policyArgs = workflow.policy_check.flatMap((step) =>
    "extraArgs" in step ? step.extraArgs.map(expanded) : [],
  );
  const all = [...cliArgsIn(environment, "init"), ...cliArgsIn(environment, "plan"), ...args];
  const { variables, backend } = traceArguments(reads, all, dir);
  const { scripts, openScript } = traceCommand(reads, [...all, ...policyArgs], dir, environment);
  reads.stepScript = openScript;
  if (cliArgsIn(environment, "plan").includes(UNKNOWN_PART)) variables.unshift(maybe(() => UNKNOWN));

  const isScripted = !workflow.plan.some(({ type }) => type === "plan");
  if (!isScripted) variables.push(valuesIn(reads, childOf(dir, `env/${workspace}.tfvars`)));
  // The script may pass any of the project's own variable files.
  else if (flagValues("var-file", all).length === 0) variables.push(anyFileOf(reads, dir, "**/*.tfvars*"));
  const files = isScripted ? scripts.flatMap(({ file }) => file ?? []) : [];
  for (const { text } of files.filter((file) => file.mentions(PASSES_VARIABLES)))
    variables.push(...traceArguments(reads, wordsOf(expanded(text)), dir).variables.map(maybe));
  const commands = isScripted ? workflow.plan.flatMap((step) => ("command" in step ? step.command : [])) : [];
  const printed = workflow.plan.flatMap((step) =>
    step.type === "multienv" ? [step.command, ...textsBehind(reads, step.command, dir, environment)] : [],
  );
  const exported = lazy(() => variablesSetBy([...commands, ...files.map(({ text }) => text), ...printed]));
  // Policies that a pull request can name may be anywhere in it.
  if (hasScripts([...workflow.plan, ...workflow.apply, ...workflow.policy_check]) || policyArgs.length > 0)
    reads.runsScripts = true;
  reads.mayGainFiles = hasScripts(workflow.plan);
  const selecting = args.findLastIndex(
    (word, at) => args[at - 1] === "workspace" && /^(select|new)$/.test(word),
  );
  const selected =
    selecting < 0 ? undefined : args.slice(selecting + 1).find((word) => !word.startsWith("-"));
  return {
    environment: [() => variablesIn(objectOf(environment)), maybe(exported)],
    variables,
    backend,
    workspace: environment.TF_WORKSPACE || selected || workspace,
    otherDirs: flagValues("chdir", args).flatMap((given) =>
      isUnknown(given) ? [] : (locate(dir, given) ?? []),
    ),
  };
}

/** The texts of a command's scripts and of the files that they name. Null stands for a program that cannot be seen. */
function textsBehind(
  reads: Reads,
  command: string,
  dir: string,
  environment: Record<string, string>,
): (string | null)[] {
  const { named, scripts } = traceCommand(reads, wordsOf(expand(command, environment)), dir, environment);
  return scripts.length === 0 ? [null] : named.map((path) => reads.sources.at(path)?.file?.text ?? null);
}

/** The variables whose `TF_VAR_` these scripts may set, each with an unknown value. */
function variablesSetBy(scripts: (string | null)[]): Value {
  if (!scripts.every((text) => text !== null)) return UNKNOWN;
  const names = scripts.flatMap((text) => [...text.matchAll(SETS_VARIABLE)].map(([, name = ""]) => name));
  return names.every((name) => /^[\w-]+$/.test(name))
    ? new Map(names.map((name): [string, Lazy] => [name, () => UNKNOWN]))
    : UNKNOWN;
}

/** For values that Terraform may or may not get, so that those they would override count too. */
function maybe(values: Lazy): Lazy {
  return () => (name) => oneOf([get(values(), name), INVALID]);
}

/** The `TF_VAR_`s among an object of environment variables. */
export function variablesIn(environment: Value): Value {
  return environment === null ? new Map() : (name) => get(environment, `TF_VAR_${name}`);
}

/** A script is not parsed, so a quote may be a comment's, or hold a command for another shell. */
function wordsOf(script: string): string[] {
  const plain = script.replace(/[;&|()]/g, " ");
  const split = (text: string): string[] => text.replace(/["']/g, "").split(/\s+/).filter(Boolean);
  return (shellWords(plain) ?? split(plain)).flatMap((word) => (/\s-/.test(word) ? split(word) : word));
}

/** For `-var`, `-var-file` and `-backend-config`. */
export function traceArguments(
  reads: Reads,
  args: string[],
  dir: string,
): Pick<WorkflowValues, "variables" | "backend"> {
  const found = { variables: [] as Lazy[], backend: [] as Lazy[] };
  for (const [index, arg] of args.entries()) {
    const flag = flagName(arg) ?? "";
    if (!["var", "var-file", "backend-config"].includes(flag)) continue;
    const [given = ""] = flagValues(flag, args.slice(index, index + 2));
    const [, name, value = ""] = (flag !== "var-file" && /^([^=]+)=(.*)$/s.exec(given)) || [];
    const values =
      name === undefined ? traceValuesFile(reads, given, dir) : (): Value => objectOf({ [name]: value });
    (flag === "backend-config" ? found.backend : found.variables).push(values);
  }
  return found;
}

function traceValuesFile(reads: Reads, given: string, dir: string): Lazy {
  const context = { reads, dir, provenance: { kind: "variables" as const } };
  if (!isUnknown(given)) {
    reads.add(context.provenance, locate(dir, given));
    return valuesIn(reads, locate(dir, given));
  }
  // The variable may hold an absolute path.
  reads.readsOutside = true;
  if (given === UNKNOWN_PART) return () => UNKNOWN;
  const glob = given.replaceAll(UNKNOWN_PART, "*");
  const pattern = given.startsWith(`${UNKNOWN_PART}/`) ? absolute(`*${glob}`) : glob;
  addPattern(context, ".", pattern);
  return anyFileOf(reads, dir, pattern);
}

function anyFileOf(reads: Reads, dir: string, pattern: string): Lazy {
  const { path: lead, glob } = splitGlob(pattern);
  const path = locate(dir, lead);
  if (path === null) return () => UNKNOWN;
  const { files } = reads.sources;
  return () => {
    const all = files
      .fitting({ path, glob, except: reads.sources.nestedIn(path) })
      .map((file) => valuesIn(reads, file));
    return (name: string): Value => oneOf([...all.map((values) => get(values(), name)), INVALID]);
  };
}
