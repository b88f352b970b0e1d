import { split } from "shlex";
import type { Action } from "./action.ts";
import { comment, listOf, type Message, say } from "./message.ts";
import { DEFAULT_WORKSPACE, isValidWorkspace, normaliseDir, WORKSPACE_RULE } from "./project.ts";
import { MERGE_METHODS, type MergeOrder } from "./pull.ts";
import type { Selection } from "./selection.ts";
import { nearMiss } from "./spelling.ts";
import { refuseArgs } from "./terraform-args.ts";

/** A command that acts on projects. */
export interface Order {
  kind: Action;
  selection: Selection;
  /** What follows `--`. */
  args: string[];
  /** The address and id of an `import`, or the addresses of a `state rm`. */
  operands?: string[];
  /** Whether the comment is to show the whole log. */
  verbose?: true;
  merge?: MergeWish;
}

export type Request = Order | { kind: "unlock" | "cancel" | "help" } | { kind: "refused"; reason: Message };

/** What an `apply` says of automerge. */
export interface MergeWish {
  disabled: boolean;
  method: MergeOrder["method"];
}

export interface Grammar {
  executableName: string;
  bareCommands: boolean;
  blockedArgs: readonly string[];
}

export const DEFAULT_EXECUTABLE_NAME = "atlantis";
const MAX_COMMAND_LENGTH = 8192;
const COMMANDS = ["plan", "apply", "unlock", "cancel", "help"];
const FLAGS = {
  dir: ["-d", "--dir"],
  workspace: ["-w", "--workspace"],
  project: ["-p", "--project"],
} as const;
type FlagName = keyof typeof FLAGS;
const FENCE_WITH_LANGUAGE = /^```\w+\r?\n(.+)\r?\n```$/;
/** Quoted and escaped text is matched too, so that a `#` inside it starts no remark. */
const QUOTED_OR_REMARK = /\\.|'[^']*'|"(?:[^"\\]|\\.)*"|(?<=^|\s)(#.*)/g;

/** The word that must precede a command, or "" where a bare command works. */
export function requiredWakeWord(grammar: Grammar): string {
  const bare = grammar.bareCommands && grammar.executableName === DEFAULT_EXECUTABLE_NAME;
  return bare ? "" : grammar.executableName;
}

/** What a comment asks for, or null if it is not addressed to us. */
export function parseComment(text: string, grammar: Grammar, botUser: string): Request | null {
  const line = unwrap(text);
  // Landfall's own comments always span lines, so it can never command itself.
  if (/[\r\n]/.test(line)) return null;
  const first = line.split(/\s/, 1)[0] ?? "";
  const word = first.toLowerCase();
  const rest = line.slice(first.length).trim();
  const isDefault = grammar.executableName === DEFAULT_EXECUTABLE_NAME;
  const names = isDefault ? [DEFAULT_EXECUTABLE_NAME, "landfall"] : [grammar.executableName.toLowerCase()];
  // Bitbucket quotes a mention of a name that holds special characters.
  const mentions = [`@${botUser}`, `@"${botUser}"`].map((mention) => mention.toLowerCase());

  if (names.includes(word) || mentions.includes(word)) return parseCommand(rest, grammar);
  // "run" and the bare commands also open ordinary sentences, which get no reply.
  if (word === "run") return looksLikeCommand(rest) ? parseCommand(rest, grammar) : null;
  if (requiredWakeWord(grammar) === "" && looksLikeCommand(line)) return parseCommand(line, grammar);
  if (isDefault && looksLikeCommand(rest) && (word === "terraform" || nearMiss(word, names))) {
    return refused(say`${first} is not a name that Landfall answers to. Did you mean ${comment(rest)}?`);
  }
  return null;
}

function unwrap(text: string): string {
  // Rich-text editors and web pages put no-break spaces between pasted words.
  const trimmed = text.replaceAll("\u00a0", " ").trim().replace(FENCE_WITH_LANGUAGE, "$1");
  let start = 0;
  let end = trimmed.length;
  while (trimmed[start] === "`") start++;
  while (end > start && trimmed[end - 1] === "`") end--;
  return trimmed.slice(start, end).trim();
}

/** A command word that stands alone or is followed by a flag; "plan - looks good" is neither. */
function looksLikeCommand(line: string): boolean {
  const [command = "", next, third] = line.split(/\s+/, 3);
  const flagFollows = next === "--" ? third?.startsWith("-") !== false : /^--?\w/.test(next ?? "");
  return COMMANDS.includes(command.toLowerCase()) && (next === undefined || flagFollows);
}

function parseCommand(line: string, grammar: Grammar): Request {
  if (line.length > MAX_COMMAND_LENGTH) {
    return refused(say`A command may be at most ${MAX_COMMAND_LENGTH} characters long.`);
  }
  const words = splitWords(line);
  if (!words) return refused(say`The command has a quote that is never closed, or ends in a backslash.`);
  if (words.some((word) => word.includes("\0"))) return refused(say`The command holds a NUL character.`);
  const [typed = "help", ...rest] = words;
  const command = typed.toLowerCase();
  const separator = rest.includes("--") ? rest.indexOf("--") : rest.length;
  const flags = rest.slice(0, separator);
  if (command === "help" || [command, ...flags].some((word) => word === "-h" || word === "--help")) {
    return { kind: "help" };
  }
  if (command === "unlock" || command === "cancel") {
    if (rest.length === 0) return { kind: command };
    return refused(say`${command} acts on the whole pull request and takes no arguments.`);
  }
  if (command !== "plan" && command !== "apply") {
    return refused(say`There is no command ${typed}. ${suggest(command, COMMANDS)}`);
  }
  const wish = command === "apply" ? takeMergeWish(flags) : { others: flags };
  if (Array.isArray(wish)) return refused(wish);
  const { others, ...merge } = wish;
  const selection = parseSelection(others);
  if (Array.isArray(selection)) return refused(selection);
  const args = rest.slice(separator + 1);
  const reason = refuseArgs(command, args, grammar.blockedArgs);
  return reason ? refused(reason) : { kind: command, selection, args, ...merge };
}

function splitWords(line: string): string[] | null {
  try {
    return split(line.replace(QUOTED_OR_REMARK, (text, remark) => (remark ? "" : text)));
  } catch {
    return null;
  }
}

function takeMergeWish(flags: string[]): { others: string[]; merge?: MergeWish } | Message {
  const others: string[] = [];
  const merge: MergeWish = { disabled: false, method: null };
  for (let index = 0; index < flags.length; index++) {
    const word = flags[index] ?? "";
    const [flag, inline] = word.split("=");
    if (word === "--auto-merge-disabled") merge.disabled = true;
    else if (flag !== "--auto-merge-method") others.push(word);
    else {
      const value = inline ?? flags[++index];
      merge.method = MERGE_METHODS.find((method) => method === value) ?? null;
      if (!merge.method) return say`${flag} takes ${listOf([...MERGE_METHODS])}.`;
    }
  }
  if (merge.disabled && merge.method)
    return say`${"--auto-merge-disabled"} cannot be combined with a merge method.`;
  return others.length === flags.length ? { others } : { others, merge };
}

function parseSelection(words: string[]): Selection | Message {
  const values: Partial<Record<FlagName, string>> = {};
  for (let index = 0; index < words.length; index++) {
    const word = words[index] ?? "";
    if (!word.startsWith("-")) {
      return say`${word} was not expected. Name a directory with ${"-d"}, or put Terraform's arguments after ${"--"}.`;
    }
    const [flag = "", ...inline] = word.split("=");
    const name = flagNamed(flag);
    if (!name) {
      return say`There is no flag ${flag}. The flags are ${"-d"}, ${"-w"} and ${"-p"}; Terraform's own go after ${"--"}.`;
    }
    const value = inline.length > 0 ? inline.join("=") : words[++index];
    if (!value || flagNamed(value)) return say`${flag} needs a value.`;
    if (values[name] !== undefined) return say`${flag} was given twice. One command takes one ${flag}.`;
    values[name] = value;
  }
  return toSelection(values);
}

function flagNamed(word: string): FlagName | undefined {
  return (Object.keys(FLAGS) as FlagName[]).find((name) => FLAGS[name].some((flag) => flag === word));
}

function toSelection({ dir, workspace, project }: Partial<Record<FlagName, string>>): Selection | Message {
  if (dir === undefined && workspace === undefined) {
    return project === undefined ? { by: "changes" } : { by: "name", name: project };
  }
  if (project !== undefined) return say`${"-p"} cannot be combined with ${"-d"} or ${"-w"}.`;
  const normal = normaliseDir(dir ?? ".");
  if (normal === null) return say`${dir ?? ""} is not a directory inside the repository.`;
  if (workspace !== undefined && !isValidWorkspace(workspace)) {
    return say`${workspace} is not a valid workspace: ${[WORKSPACE_RULE]}.`;
  }
  return { by: "place", dir: normal, workspace: workspace ?? DEFAULT_WORKSPACE };
}

function suggest(word: string, candidates: string[]): Message {
  const miss = nearMiss(word, candidates);
  return miss ? say`Did you mean ${comment(miss)}?` : say`Comment ${comment("help")} for the list.`;
}

function refused(reason: Message): Request {
  return { kind: "refused", reason };
}
