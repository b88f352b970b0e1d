import { posix } from "node:path";
import { splitGlob } from "../projects/inputs.ts";
import { childOf } from "../projects/links.ts";
import { isInside } from "../projects/project.ts";
import { isHousekeeping } from "../projects/script-inputs.ts";
import { addPattern } from "./file-reads.ts";
import { absolute, locate, mayBePath, type Reads } from "./reads.ts";
import type { Source } from "./sources.ts";
import { isUnknown, UNKNOWN_PART } from "./values.ts";

const SCRIPT_NAME = /\.(sh|bash|zsh|py|rb|pl|[cm]?[jt]s|ps1|mk|env)$|(^|\/)Makefile$/;
const HAS_EXTENSION = /\.[^/]*$/;
const SHEBANG = /^#!/;
const SHELL_NAME = /\.(sh|bash|zsh|mk|env)$|(^|\/)Makefile$/;
const SHELL_SHEBANG = /^#!.*sh\b/;
/** The signs that a script finds another directory than the one that it runs in. An ellipsis is none. */
const WAY_OUT =
  /(?<!\.)\.\.(?!\.)|\b(cd|pushd|git|make|npm|npx|yarn|go run)\s|["']git["']|chdir|dirname|__dir|__file__|\.parent|pardir|import\.meta|BASH_SOURCE|MAKEFILE_LIST|\$\{?0|\$[{(]?\w*(PWD|DIR|ROOT|pwd|dir|root|Root)/;
const ONLY_PRINTS_ROOT = /^(--terragrunt-\S+ )*git rev-parse --show-toplevel$/;
const VARIABLE = /\$(?:(\w+)|\{([^}]*)\}|\([^)]*\))/g;
/** What is left of `$ROOT/a` or `$(dirname "$0")/a`. */
const UNKNOWN_START = new RegExp(`^(${UNKNOWN_PART})?/`);
const NAMED = { kind: "file" } as const;

/** As a shell would. A variable that is not given is unknown, and so is a command's output. */
export function expand(text: string, environment: Record<string, string>): string {
  return text.replace(VARIABLE, (_all, bare?: string, braced?: string) => {
    const name = bare ?? braced ?? "";
    return (Object.hasOwn(environment, name) ? environment[name] : undefined) ?? UNKNOWN_PART;
  });
}

export interface TracedCommand {
  /** The repository's files that it names, or that its scripts do. */
  named: string[];
  /** The scripts among them. */
  scripts: Source[];
  /** The first of those that may read a file elsewhere without naming it. */
  openScript: string | undefined;
  /** Whether a script or the words themselves may. */
  mayReadMore: boolean;
}

/**
 * Adds the files that a command's words name. For a script among them, it also adds those that its text names
 * and those beside it that it may find. None is parsed or run, so they may read more.
 */
export function traceCommand(
  reads: Reads,
  words: string[],
  dir: string,
  environment: Record<string, string> = {},
): TracedCommand {
  const named = new Set<string>();
  const scripts = new Map<string, Source>();
  /** Whether the word names a script. */
  const follow = (word: string, otherDirs: string[]): boolean => {
    const paths = mayBePath(word) ? addNamed(reads, word, dir, otherDirs) : [];
    const found = paths.flatMap((path) => scriptAt(reads, path) ?? []);
    for (const path of paths) named.add(path);
    for (const script of found) scripts.set(script.path, script);
    return found.length > 0;
  };
  const hasMakefile = reads.sources.layout.isFile(childOf(dir, "Makefile"));
  const rest = words.filter((word) =>
    word === "make"
      ? !follow("Makefile", hasMakefile ? [] : ["."])
      : !follow(word.replace(/^[\w-]+=/, ""), ["."]),
  );
  // A word may be a whole command line, as after `sh -c`.
  for (const line of rest.filter((word) => /\s/.test(word)))
    for (const word of expand(line, environment).split(/[\s;&|<>()"'=]+/))
      if (/[./]/.test(word)) follow(word, []);
  // The scripts that these name join the map while it is gone through.
  for (const { path, file } of scripts.values())
    for (const word of file?.pathWords() ?? []) follow(expand(word, environment), [posix.dirname(path), "."]);

  const open = [...scripts.values()].filter((script) => mayLeaveDirectory(reads, script));
  for (const script of scripts.values())
    if (open.includes(script) || mayImport(script)) addNeighbours(reads, script.path);
  return {
    named: [...named],
    scripts: [...scripts.values()],
    openScript: open[0]?.path,
    mayReadMore: open.length > 0 || rest.some(isUnknown) || leadsElsewhere(rest),
  };
}

/** Whether these arguments show a program the way out of the directory that it runs in. */
export function leadsElsewhere(words: string[]): boolean {
  const line = words.join(" ");
  return line.includes(absolute(".")) || (WAY_OUT.test(line) && !ONLY_PRINTS_ROOT.test(line));
}

/** Other languages than the shell's load the files beside a script by their bare names. */
function mayImport({ path, file }: Source): boolean {
  return !SHELL_NAME.test(path) && !file?.mentions(SHELL_SHEBANG);
}

function mayLeaveDirectory({ sources }: Reads, script: Source): boolean {
  const extension = posix.extname(script.path);
  const beside = extension && mayImport(script) ? sources.filesIn(posix.dirname(script.path)) : [];
  const imported = beside.flatMap((path) => (path.endsWith(extension) && sources.at(path)) || []);
  return [script, ...imported].some(({ file }) => file?.mentions(WAY_OUT) !== false);
}

/** A command runs in `dir`, and may change to one of `otherDirs`. Returns the files that the word names. */
function addNamed(reads: Reads, word: string, dir: string, otherDirs: string[]): string[] {
  const { layout } = reads.sources;
  const isAnchored = UNKNOWN_START.test(word) && !word.startsWith(absolute("."));
  const given = (isAnchored ? word.replace(UNKNOWN_START, "./") : word).replaceAll(UNKNOWN_PART, "*");
  const { path: lead, glob } = given.includes("*") ? splitGlob(given) : { path: given, glob: undefined };
  const bases = [...new Set([dir, ...otherDirs])];
  return bases.flatMap((base) => {
    const path = locate(base, lead);
    if (path === null || (isHousekeeping(given) && (base !== dir || glob))) return [];
    if (!glob && layout.isFile(path)) {
      reads.add(NAMED, path);
      return path;
    }
    if (!word.includes("/")) return [];
    // `cd ..` reads nothing, and `envs/prod` may only be compared with the project's path.
    const isAround = bases.some((one) => isInside(path, one));
    const isMeant = base === dir || isAnchored;
    if (glob) {
      if (isMeant && layout.hasDir(path) && (!isAround || /\w[^/]*$/.test(glob)))
        addPattern({ reads, dir: base, provenance: NAMED }, ".", given);
    } else if (layout.hasDir(path)) {
      if (isMeant && !isAround) reads.addDirectory(NAMED, path);
    } else if (posix.normalize(given).includes("/") && layout.hasDir(posix.dirname(path))) {
      // The pull request may have deleted it.
      reads.add(NAMED, path);
    }
    return [];
  });
}

function scriptAt({ sources }: Reads, path: string): Source | undefined {
  if (SCRIPT_NAME.test(path)) return sources.at(path);
  const source = HAS_EXTENSION.test(path) ? undefined : sources.at(path);
  return source?.file?.mentions(SHEBANG) ? source : undefined;
}

/** The whole folder of a script. Above projects, as in the repository's root, only the files right beside it. */
function addNeighbours(reads: Reads, script: string): void {
  const { sources } = reads;
  const dir = posix.dirname(sources.layout.links.realPath(script));
  const provenance = { kind: "script", origin: script } as const;
  if (sources.layout.projectFiles.has(dir)) return;
  if (dir !== "." && sources.nestedIn(dir).length === 0) reads.addDirectory(provenance, dir);
  else for (const path of sources.filesIn(dir)) if (!isHousekeeping(path)) reads.add(provenance, path);
}
