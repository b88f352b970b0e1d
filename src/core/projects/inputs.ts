import { groupBy } from "../group-by.ts";
import { memoize } from "../memoize.ts";
import { globMatcher } from "../text/glob.ts";
import { fileMatcher } from "./file-patterns.ts";
import { upFrom } from "./links.ts";

/** The plainest first. */
export const INPUT_KINDS = ["directory", "variables", "file", "module", "script", "unknown"] as const;

/** A file of the repository that a project's plan may read, or a directory with all that is below it. */
export interface Input {
  /**
   * `module` is whatever it reaches through a module, and `script` what lies beside one of its scripts.
   * An `unknown` one could not be resolved, so its path is the root.
   */
  kind: (typeof INPUT_KINDS)[number];
  /** It need not exist. */
  path: string;
  /** Only the files below `path` that fit this. */
  glob?: string;
  /** Directories below `path` that are other projects or modules. */
  except?: string[];
  /** The module or script that reads it, or the file and line of what is unknown. */
  origin?: string;
}

/** Within one tree, a path always has the same directories to leave out. */
export function keyOf({ path, glob = "", except }: Omit<Input, "kind">): string {
  return `${path}\0${glob}\0${except !== undefined}`;
}

/** Why a change affects a project: one changed file, and the input or pattern that it fits. */
export interface Reason {
  kind: Input["kind"] | "when_modified";
  file: string;
  origin?: string;
}

/** Finds the paths that are at or below an input, without looking at the others. */
export class PathIndex {
  /** Each path as it is spelled, by its normal form, since Unicode has two for accents. */
  readonly #spellings: Map<string, string[]>;
  readonly #sorted: string[];
  readonly #matchers = new Map<string, (path: string) => boolean>();
  readonly #fitting = new Map<string, string[]>();

  constructor(paths: readonly string[]) {
    this.#spellings = groupBy(paths, (path) => path.normalize());
    this.#sorted = [...this.#spellings.keys()].sort();
  }

  below(dir: string): string[] {
    const prefix = dir.normalize();
    // In the order of characters, 0 follows the slash.
    const range = dir === "." ? [] : [this.#firstFrom(`${prefix}/`), this.#firstFrom(`${prefix}0`)];
    const found: string[] = [];
    for (const path of this.#sorted.slice(...range))
      if (path !== ".") found.push(...(this.#spellings.get(path) ?? []));
    return found;
  }

  /** A path above the input counts too, since it may be a link or a submodule that holds it. */
  fitting(input: Omit<Input, "kind">): string[] {
    if (this.#sorted.length === 0) return [];
    return memoize(this.#fitting, keyOf(input), () => {
      const { path, glob, except } = input;
      const excepted = new Set(except);
      const depth = path === "." ? 0 : path.split("/").length;
      const fits = (file: string): boolean =>
        glob === undefined ||
        memoize(this.#matchers, glob, () => globMatcher(`${glob}/**`))(
          file.split("/").slice(depth).join("/"),
        );
      return [
        ...upFrom(path.normalize()).flatMap((above) => this.#spellings.get(above) ?? []),
        ...this.below(path).filter(
          (file) =>
            fits(file) &&
            !(
              excepted.size > 0 &&
              upFrom(file)
                .slice(1)
                .some((dir) => excepted.has(dir))
            ),
        ),
      ];
    });
  }

  #firstFrom(path: string): number {
    let [low, high] = [0, this.#sorted.length];
    while (low < high) {
      const middle = (low + high) >> 1;
      if ((this.#sorted[middle] ?? "") < path) low = middle + 1;
      else high = middle;
    }
    return low;
  }
}

/** Those of the files that a project's plan may have been made from. */
export function amongInputs(
  files: PathIndex,
  inputs: Omit<Input, "kind">[],
  whenModified: string[],
): string[] {
  const watched = whenModified.length > 0 ? files.below(".").filter(fileMatcher(whenModified)) : [];
  return [...new Set([...inputs.flatMap((input) => files.fitting(input)), ...watched])].sort();
}

/** A pattern's leading directories, and the rest if it has any. */
export function splitGlob(pattern: string): Pick<Input, "path" | "glob"> {
  const names = pattern.split("/");
  const first = names.findIndex((name) => /[\\*?[{]/.test(name));
  if (first < 0) return { path: pattern };
  return { path: names.slice(0, first).join("/") || ".", glob: names.slice(first).join("/") };
}
