import { cliArgsIn, flagName, flagValues } from "../commands/terraform-args.ts";
import { splitGlob } from "../projects/inputs.ts";
import { childOf } from "../projects/links.ts";
import type { Project } from "../projects/project.ts";
import { hasScripts } from "../projects/workflow.ts";
import { shellWords } from "../text/extra-args.ts";
import { addPattern } from "./file-reads.ts";
import { absolute, locate, mayBePath, type Reads } from "./reads.ts";
import {
  get,
  INVALID,
  isUnknown,
  type Lazy,
  objectOf,
  oneOf,
  UNKNOWN,
  UNKNOWN_PART,
  type Value,
} from "./values.ts";
import { valuesIn } from "./variables.ts";

const VARIABLE = /\$(?:(\w+)|\{([^}]*)\}|\([^)]*\))/g;

/** What a workflow gives Terraform. In each list the later objects override the earlier. */
export interface WorkflowValues {
  environment: Lazy;
  variables: Lazy[];
  backend: Lazy[];
  /** A step may choose another than the project's. */
  workspace: Value;
  /** Those that `-chdir` leads to. */
  otherDirs: string[];
}

/** Adds the files that a project's workflow names to its inputs. What a script does is not read, only its words. */
export function traceWorkflow(reads: Reads, project: Project, dir: string): WorkflowValues {
  const { workflow, workspace } = project;
  const environment: Record<string, string> = {
    WORKSPACE: workspace,
    DIR: absolute(dir),
    PWD: absolute(dir),
    REPO_REL_DIR: project.dir,
    PROJECT_NAME: project.name ?? "",
  };
  const expand = (text: string): string =>
    text.replace(VARIABLE, (_all, bare?: string, braced?: string) => {
      const name = bare ?? braced ?? "";
      return (Object.hasOwn(environment, name) ? environment[name] : undefined) ?? UNKNOWN_PART;
    });
  const args: string[] = [];
  for (const step of workflow.plan) {
    if ("extraArgs" in step) args.push(...step.extraArgs.map(expand));
    if ("command" in step) args.push(...wordsOf(expand(step.command)));
    if (step.type === "env") environment[step.name] = "value" in step ? step.value : UNKNOWN_PART;
  }
  const policyArgs = workflow.policy_check.flatMap((step) =>
    "extraArgs" in step ? step.extraArgs.map(expand) : [],
  );
  const all = [...cliArgsIn(environment, "init"), ...cliArgsIn(environment, "plan"), ...args];
  const { variables, backend } = traceArguments(reads, all, dir);
  addNamedFiles(reads, [...all, ...policyArgs], dir);

  if (workflow.plan.some(({ type }) => type === "plan"))
    variables.push(valuesIn(reads, childOf(dir, `env/${workspace}.tfvars`)));
  // The script may pass any of the project's own variable files.
  else if (flagValues("var-file", all).length === 0) variables.push(anyFileOf(reads, dir, "**/*.tfvars*"));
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
    environment: () => variablesIn(objectOf(environment)),
    variables,
    backend,
    workspace: environment.TF_WORKSPACE || selected || workspace,
    otherDirs: flagValues("chdir", args).flatMap((given) =>
      isUnknown(given) ? [] : (locate(dir, given) ?? []),
    ),
  };
}

/** For the words of a command that happen to be the paths of files. */
export function addNamedFiles(reads: Reads, words: string[], dir: string): void {
  for (const word of words.filter(mayBePath)) {
    const path = locate(dir, word.replace(/^[\w-]+=/, ""));
    if (path !== null && reads.sources.layout.isFile(path)) reads.add({ kind: "file" }, path);
  }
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
