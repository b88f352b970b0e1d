import { namesOneProject } from "../projects/deletions.ts";
import { DEFAULT_WORKSPACE, isValidWorkspace, normaliseDir, WORKSPACE_RULE } from "../projects/project.ts";
import { type Selection, selectionProblem } from "../projects/selection.ts";
import { MERGE_METHODS } from "../pull.ts";
import { shellWords } from "../text/extra-args.ts";
import { isGlob } from "../text/glob.ts";
import { comment, listOf, type Message, say } from "../text/message.ts";
import { nearMiss } from "../text/spelling.ts";
import type { Action } from "./action.ts";
import {
  COMMAND_NAMES,
  type CommandName,
  type CommandSettings,
  type ProjectCommand,
  type Request,
  refused,
} from "./request.ts";
import { refuseArgs } from "./terraform-args.ts";

/** Quoted or escaped text. A pattern that starts with this alternative skips over such text. */
export const QUOTED = /\\.|'[^']*'|"(?:[^"\\]|\\.)*"/.source;
const QUOTED_OR_SHELL_COMMENT = new RegExp(`${QUOTED}|(?<=^|\\s)(#.*)`, "g");

/** The commands that take `-d`, `-w` and `-p`. */
type Name = Exclude<CommandName, "cancel">;
type Kind = Action | "approve_policies" | "unlock";

const STATE_ACTIONS = new Map<string, Action>([
  ["rm", "state_rm"],
  ["push", "state_push"],
  ["unlock", "state_unlock"],
]);

const SHORT_FLAGS = new Map([
  ["d", "dir"],
  ["w", "workspace"],
  ["p", "project"],
]);
const COMMON_FLAGS = ["dir", "workspace", "project", "verbose"] as const;
const COMMAND_FLAGS = {
  apply: ["auto-merge-disabled", "auto-merge-method", "destroy"],
  approve_policies: ["policy-set", "clear-policy-approval"],
} as const;
const SWITCHES = ["verbose", "auto-merge-disabled", "clear-policy-approval", "destroy"];

type FlagName = (typeof COMMON_FLAGS)[number] | (typeof COMMAND_FLAGS)[keyof typeof COMMAND_FLAGS][number];

/** A switch that is on has the value "true", and one that is off has none. */
type Flags = Partial<Record<FlagName, string>>;

/** Parses a command: the comment without its leading `atlantis`. */
export function parseCommand(line: string, settings: CommandSettings): Request {
  const words = splitWords(line);
  if (!words) return refused(say`The command has a quote that is never closed, or ends in a backslash.`);
  if (words.some((word) => word.includes("\0"))) return refused(say`The command holds a NUL character.`);
  const [typed = "help", ...rest] = words;
  const separator = rest.includes("--") ? rest.indexOf("--") : rest.length;
  const own = rest.slice(0, separator);
  const args = rest.slice(separator + 1);
  if (/^help$/i.test(typed) || [typed, ...own].some((word) => /^--?h(elp)?$/i.test(word))) {
    return { kind: "help" };
  }
  const command = COMMAND_NAMES.find((name) => name === typed.toLowerCase());
  if (!command) return refused(say`There is no command ${typed}. ${suggest(typed, settings)}`);
  if (!settings.allowCommands.includes(command)) {
    return refused(say`${command} is turned off: it is not in this server's ${"--allow-commands"}.`);
  }
  if (command === "cancel") {
    if (rest.length === 0) return { kind: command };
    return refused(say`${command} acts on the whole pull request and takes no arguments.`);
  }
  const request = parseProjectCommand(command, own, args, settings);
  return Array.isArray(request) ? refused(request) : request;
}

function parseProjectCommand(
  name: Name,
  own: string[],
  args: string[],
  settings: CommandSettings,
): Request | Message {
  const read = readFlags(name, own);
  if (Array.isArray(read)) return read;
  const { flags } = read;
  const operands = [...read.operands];
  const kind = name === "state" ? STATE_ACTIONS.get(operands.shift()?.toLowerCase() ?? "") : name;
  if (!kind) return say`${"state"} takes ${"rm"}, ${"push"} or ${"unlock"}.`;
  const wrongOperands = operandsProblem(kind, operands);
  if (wrongOperands) return wrongOperands;
  const selection = toSelection(flags, settings.enableRegexpCmd);
  if (Array.isArray(selection)) return selection;
  const problem = selectionProblem(selection);
  // The problem quotes the user's pattern, so it is inserted as code.
  if (problem !== undefined) return say`Nothing was run: ${problem}`;
  if (kind === "approve_policies" || kind === "unlock") {
    if (args.length > 0) return say`${kind} runs no Terraform, so it takes nothing after ${"--"}.`;
    if (kind === "unlock") return { kind, ...(selection.by !== "changes" && { only: selection }) };
    const policySet = flags["policy-set"];
    return { kind, selection, ...(policySet && { policySet }), clear: "clear-policy-approval" in flags };
  }
  if (kind === "apply" && settings.disableApplyAll && selection.by === "changes") {
    return say`This server does not apply everything at once. Name a project with ${"-d"}, ${"-w"} or ${"-p"}.`;
  }
  if (flags.destroy && !(namesOneProject(selection) && (flags.project ?? flags.dir))) {
    return say`${"--destroy"} needs one deleted project, named with ${"-p"} or ${"-d"} and no pattern.`;
  }
  const mergeOptions = readMergeOptions(flags);
  if (Array.isArray(mergeOptions)) return mergeOptions;
  return (
    refuseArgs(kind, args, settings.blockedExtraArgs) ?? {
      kind,
      selection,
      args,
      ...(operands.length > 0 && { operands }),
      ...(flags.verbose !== undefined && { verbose: true }),
      ...(flags.destroy !== undefined && { destroy: true }),
      ...mergeOptions,
    }
  );
}

function operandsProblem(kind: Kind, operands: string[]): Message | null {
  const [first] = operands;
  const allGiven = operands.every((operand) => operand.trim() !== "");
  if (kind === "import") {
    if (operands.length === 2 && allGiven) return null;
    return say`${kind} takes an address and an id, as in ${comment(`import 'random_id.key["a"]' p-9hUg`)}.`;
  }
  if (kind === "state_rm") {
    if (operands.length > 0 && allGiven) return null;
    return say`${"state"} takes ${"rm"} and one or more addresses, as in ${comment("state rm random_id.key")}.`;
  }
  if (kind === "state_unlock") {
    if (operands.length === 1 && allGiven) return null;
    return say`${"state unlock"} takes one lock's ID, which is under "Lock Info" in Terraform's error.`;
  }
  if (first === undefined) return null;
  if (kind === "state_push" || kind === "unlock")
    return say`${first} was not expected. Name a project with ${"-d"}, ${"-w"} or ${"-p"}.`;
  return say`${first} was not expected. Name a directory with ${"-d"}, or put Terraform's arguments after ${"--"}.`;
}

function readMergeOptions(flags: Flags): Pick<ProjectCommand, "merge"> | Message {
  const disabled = "auto-merge-disabled" in flags;
  const named = flags["auto-merge-method"];
  if (named === undefined) return disabled ? { merge: { disabled, method: null } } : {};
  const method = MERGE_METHODS.find((one) => one === named.toLowerCase());
  if (!method) return say`${"--auto-merge-method"} takes ${listOf([...MERGE_METHODS])}.`;
  if (disabled) return say`${"--auto-merge-disabled"} cannot be combined with a merge method.`;
  return { merge: { disabled, method } };
}

function suggest(word: string, { allowCommands }: CommandSettings): Message {
  const offered = COMMAND_NAMES.filter((name) => allowCommands.includes(name));
  const miss = nearMiss(word.toLowerCase(), [...offered, "help"]);
  return miss ? say`Did you mean ${comment(miss)}?` : say`Comment ${comment("help")} for the list.`;
}

/** A dot alone does not make a name a regex, so that `apply -p a.b` never applies `a-b` too. */
const REGEX_SYNTAX = /[\\^$*+?()[\]{}|]/;

/** The projects that `-d`, `-w` and `-p` name. */
function toSelection({ dir, workspace, project }: Flags, allowsRegex: boolean): Selection | Message {
  if (dir === undefined && workspace === undefined) {
    if (project === undefined) return { by: "changes" };
    return allowsRegex && REGEX_SYNTAX.test(project)
      ? { by: "pattern", pattern: project }
      : { by: "name", name: project };
  }
  if (project !== undefined) return say`${"-p"} cannot be combined with ${"-d"} or ${"-w"}.`;
  const normal = normaliseDir(dir ?? ".");
  if (normal === null) return say`${dir ?? ""} is not a directory inside the repository.`;
  if (workspace !== undefined && !isValidWorkspace(workspace)) {
    return say`${workspace} is not a valid workspace: ${[WORKSPACE_RULE]}.`;
  }
  const where = { workspace: workspace ?? DEFAULT_WORKSPACE };
  return isGlob(normal) ? { by: "glob", glob: normal, ...where } : { by: "dir", dir: normal, ...where };
}

/** Sorts the words before `--` into the command's flags and its operands. */
function readFlags(command: string, words: string[]): { flags: Flags; operands: string[] } | Message {
  const own = Object.entries(COMMAND_FLAGS).flatMap(([owner, names]) => (owner === command ? names : []));
  const known: FlagName[] = [...COMMON_FLAGS, ...own];
  const flags: Flags = {};
  const operands: string[] = [];
  for (let index = 0; index < words.length; index++) {
    const word = words[index] ?? "";
    if (!word.startsWith("-")) {
      operands.push(word);
      continue;
    }
    const [flag = "", ...afterEquals] = word.split("=");
    const inline = afterEquals.length > 0 ? afterEquals.join("=") : undefined;
    const name = flagNamed(flag, known);
    if (!name) {
      const offered = listOf(["-d", "-w", "-p", "--verbose", ...own.map((one) => `--${one}`)]);
      return say`There is no flag ${flag}. The flags are ${offered}; Terraform's own go after ${"--"}.`;
    }
    if (SWITCHES.includes(name)) {
      if (/^(true|t|1)$/i.test(inline ?? "true")) flags[name] = "true";
      else if (!/^(false|f|0)$/i.test(inline ?? "")) return say`${flag} takes no value, or true or false.`;
      continue;
    }
    const value = inline ?? words[++index];
    if (!value || flagNamed(value, known)) return say`${flag} needs a value.`;
    if (flags[name] !== undefined) return say`${flag} was given twice. One command takes one ${flag}.`;
    flags[name] = value;
  }
  return { flags, operands };
}

/** Accepts one dash or two, since a phone keyboard turns either into a long dash. */
function flagNamed(word: string, known: FlagName[]): FlagName | undefined {
  const name = /^--?(.+)/.exec(word)?.[1]?.toLowerCase() ?? "";
  return known.find((one) => one === (SHORT_FLAGS.get(name) ?? name));
}

/** Splits as a shell does, and expands nothing. Null if a quote is left open. */
export function splitWords(line: string): string[] | null {
  return shellWords(
    line.replace(QUOTED_OR_SHELL_COMMENT, (text, shellComment) => (shellComment ? "" : text)),
  );
}
