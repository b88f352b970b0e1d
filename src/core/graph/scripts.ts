import { posix } from "node:path";
import { splitGlob } from "../projects/inputs.ts";
import { isInside } from "../projects/project.ts";
import { isHousekeeping } from "../projects/script-inputs.ts";
import { addPattern } from "./file-reads.ts";
import { absolute, locate, mayBePath, type Reads } from "./reads.ts";
import type { Source } from "./sources.ts";
import { UNKNOWN_PART } from "./values.ts";

const SCRIPT_NAME = /\.(sh|bash|zsh|py|rb|pl|[cm]?[jt]s|ps1|mk|env)$|(^|\/)Makefile$/;
const HAS_EXTENSION = /\.[^/]*$/;
const SHEBANG = /^#!/;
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

/**
 * Adds the files that a command's words name. For a script among them, it also adds those that its text names
 * and those beside it. Returns these scripts. None is parsed or run, so they may read more.
 */
export function traceCommand(
  reads: Reads,
  words: string[],
  dir: string,
  environment: Record<string, string> = {},
): Source[] {
  const scripts = new Map<string, Source>();
  const follow = (names: string[], otherDirs: string[]): void => {
    for (const path of names.filter(mayBePath).flatMap((name) => addNamed(reads, name, dir, otherDirs))) {
      const script = scriptAt(reads, path);
      if (script) scripts.set(path, script);
    }
  };
  follow(
    words.map((word) => (word === "make" ? "Makefile" : word.replace(/^[\w-]+=/, ""))),
    ["."],
  );
  // The scripts that these name join the map while it is gone through.
  for (const { path, file } of scripts.values()) {
    const names = (file?.pathWords() ?? []).map((word) => expand(word, environment));
    follow(names, [posix.dirname(path), "."]);
  }
  for (const path of scripts.keys()) addNeighbours(reads, path);
  return [...scripts.values()];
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
