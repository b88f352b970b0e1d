import { posix } from "node:path";
import { type Input, keyOf, PathIndex } from "../projects/inputs.ts";
import { isInside } from "../projects/project.ts";
import { MAX_PARSED_LENGTH, type Source, type Sources } from "./sources.ts";
import { type ParsedFile, type Syntax, syntaxOf } from "./syntax.ts";

/** Stands for the checkout's absolute path, which only a run knows. */
const ROOT = "/landfall-checkout";
const MAX_PATH_LENGTH = 1_024;
/** Past this many, those that others cover are worth finding. */
const MANY_INPUTS = 50;
const MAX_STEPS = 300_000;

export function absolute(path: string): string {
  return path === "." ? ROOT : `${ROOT}/${path}`;
}

/** For a text that may be anything, such as a script. */
export function mayBePath(text: string): boolean {
  return text !== "" && text.length < MAX_PATH_LENGTH / 2 && !/\p{Cc}/u.test(text);
}

/** The repository's path for one that is given in `dir`. Null if it is outside. */
export function locate(dir: string, given: string): string | null {
  const path = posix.resolve(absolute(dir), given);
  if (path.length > MAX_PATH_LENGTH) throw new RangeError("Too long a path");
  if (given.startsWith("~") || !isInside(ROOT, path)) return null;
  return path.slice(ROOT.length + 1) || ".";
}

/** Tells one state from another. Whatever is null is not known, and may be anything. */
export interface StateName {
  type: string | null;
  /** The setting that is most particular to it, such as its key, with its workspace. */
  name: string | null;
  /** The others, such as its bucket. */
  container: (string | null)[];
}

/** A `terraform_remote_state`, or one of Terragrunt's dependencies. */
export interface UpstreamRead {
  block?: string;
  /** Null if it may read any. */
  outputs: string[] | null;
  /** Null if it cannot be resolved. */
  target: { dir: string } | { state: StateName } | null;
}

/** Through which part of a project a file is read. */
export type Provenance = Pick<Input, "kind" | "origin">;

/** All that one project reads, as it is found. */
export class Reads {
  readonly sources: Sources;
  readonly upstreams: UpstreamRead[] = [];
  /** The directories of its local modules, with whether Terragrunt runs it. */
  readonly modules = new Map<string, boolean>();
  /** The paths by which they are called, which may go through links. */
  readonly modulePaths = new Set<string>();
  /** The files that it includes as Terragrunt does. */
  readonly includes = new Set<string>();
  /** Each names a file that does not parse, and its line. */
  readonly syntaxErrors = new Set<string>();
  /** Whether its plan may change while the repository does not, as with a module's branch. */
  readsOutside = false;
  /** Whether it runs a script, which may read any file. */
  runsScripts = false;
  hasRunCmd = false;
  /** Its first `external` data source or `run_cmd` that may read a file elsewhere without naming it. */
  dataScript: string | undefined;
  /** The first such script of the repository that its plan steps or Terragrunt's hooks run. */
  stepScript: string | undefined;
  /** Whether a script may write files before they are read. */
  mayGainFiles = false;
  readonly #inputs = new Map<string, Input>();
  #listed: Input[] | undefined;
  #steps = 0;

  constructor(sources: Sources) {
    this.sources = sources;
  }

  /** For when all have been found. */
  get inputs(): Input[] {
    this.#listed ??= this.#withoutCovered();
    return this.#listed;
  }

  /** A project may read each of a directory's thousands of files, and its inputs travel with every run. */
  #withoutCovered(): Input[] {
    const all = [...this.#inputs.values()];
    if (all.length <= MANY_INPUTS) return all;
    const files = all.filter(({ path, glob }) => !glob && this.sources.layout.isFile(path));
    const index = new PathIndex(files.map(({ path }) => path));
    const wide = all.filter(({ kind, path }) => kind !== "unknown" && this.sources.layout.dirs.has(path));
    const coveredBy = (inputs: Input[]): Set<string> =>
      new Set(inputs.flatMap((input) => index.fitting(input)));
    const [byAny, byOwn] = [coveredBy(wide), coveredBy(wide.filter(({ kind }) => kind !== "module"))];
    return all.filter(({ kind, path }) => !(kind === "module" ? byAny : byOwn).has(path));
  }

  readonly takeSteps = (steps: number): void => {
    this.#steps += steps;
    if (this.#steps > MAX_STEPS) throw new RangeError("Too many steps");
  };

  /** One is enough to make any change count. */
  addUnknown(origin: string): void {
    if (!this.#inputs.has("")) this.#inputs.set("", { kind: "unknown", path: ".", origin });
  }

  /** A file, or a directory with all that is in it or fits the glob. Null is a path outside the repository. */
  add(provenance: Provenance, path: string | null, glob?: string): void {
    this.#add(provenance, path, { glob });
  }

  /** The same, without the projects and modules that lie in it. */
  addDirectory(provenance: Provenance, path: string | null): void {
    this.#add(provenance, path, { isOwnOnly: true });
  }

  /** Undefined if the file cannot be read, which makes the project's inputs unknown. */
  parse({ path, file }: Source, syntax: Syntax = syntaxOf(path)): ParsedFile | undefined {
    if (!file || file.text.length > MAX_PARSED_LENGTH) {
      this.addUnknown(`${path} is too large to be read`);
      return undefined;
    }
    const parsed = this.sources.track(path, () => file.parsed(syntax));
    if (parsed.errorLine !== undefined) {
      // A template is parsed from its second line.
      const error = `${path}:${Math.max(1, parsed.errorLine - Number(syntax === "template"))} does not parse`;
      this.syntaxErrors.add(error);
      this.#inputs.set("", { kind: "unknown", path: ".", origin: error });
    }
    return parsed;
  }

  /** Only the files that have the words are parsed. */
  parseMentioning(words: RegExp, sources: Source[]): ParsedFile[] {
    return sources.flatMap((source) =>
      source.file?.mentions(words) === false ? [] : (this.parse(source) ?? []),
    );
  }

  /** Follows the links on the way to the path, and those below it. */
  #add(provenance: Provenance, path: string | null, how: { glob?: string; isOwnOnly?: boolean }): void {
    const { layout, links } = this.sources;
    const { real, via } = path === null ? { real: null, via: [] } : layout.links.resolve(path);
    for (const link of via) this.#set({ ...provenance, path: link });
    if (real === null) {
      this.readsOutside = true;
      return;
    }
    const nested = how.isOwnOnly && layout.dirs.has(real) ? this.sources.nestedIn(real) : [];
    const except = nested.length > 0 ? nested : undefined;
    const input = { kind: provenance.kind, origin: provenance.origin, path: real, glob: how.glob, except };
    if (!this.#set(input) || !layout.dirs.has(real)) return;
    const mayGoDeep = how.glob !== undefined && /\/|\*\*/.test(how.glob);
    for (const link of mayGoDeep ? links.below(real) : links.fitting(input)) {
      const target = layout.links.resolve(link).real;
      const isDir = target !== null && layout.dirs.has(target);
      // Through a link up the tree, every file around a project would be its own.
      const isSkipped =
        isDir && (isInside(target, link) || (how.isOwnOnly && layout.projectFiles.has(target)));
      if (!isSkipped) this.#add(provenance, link, { isOwnOnly: how.isOwnOnly });
    }
  }

  #set(input: Input): boolean {
    const key = keyOf(input);
    // The flags for modules must not hide what the project also reads by itself.
    const known = this.#inputs.get(key);
    if (known && (known.kind !== "module" || input.kind === "module")) return false;
    this.takeSteps(1);
    this.#inputs.set(key, input);
    return true;
  }
}
