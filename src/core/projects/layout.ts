import { posix } from "node:path";
import { addTo } from "../group-by.ts";
import { dirMatcher, isGlob } from "../text/glob.ts";
import { childOf, Links, StepLimit, upFrom } from "./links.ts";

export const PROJECT_FILE = /(\.tf|\.tofu)(\.json)?$|(^|\/)terragrunt\.hcl$/;
/** Up to a `**`, or braces around a slash, each part of a glob stands for one name. */
const FREE_DEPTH = /\*\*|\{[^}]*$/;

/** The directories of a tree. Its fields hold paths as git has them, and its methods follow links. */
export class Layout {
  readonly dirs: Set<string>;
  /** The Terraform and Terragrunt files of each directory that has any. */
  readonly projectFiles: Map<string, string[]>;
  readonly links: Links;
  readonly submodules: Set<string>;
  readonly #files: string[];
  #fileSet: Set<string> | undefined;
  /** The submodules whose files are not known. */
  readonly #unread: Set<string>;
  /** The directories and links, by their normal form. */
  readonly #spellings: Map<string, string>;
  /** The names of the directories and links in each directory. */
  readonly #children = new Map<string, string[]>();
  readonly #limit = new StepLimit();

  constructor(files: string[], links: ReadonlyMap<string, string> = new Map(), submodules: string[] = []) {
    this.#files = files;
    this.links = new Links(links);
    this.submodules = new Set(submodules);
    this.dirs = dirsOf(files);
    this.#unread = new Set(submodules.filter((dir) => !this.dirs.has(dir)));
    for (const dir of submodules.flatMap(upFrom)) this.dirs.add(dir);
    this.projectFiles = new Map();
    for (const file of files.filter((path) => PROJECT_FILE.test(path)).sort()) {
      if (!this.hasDir(file)) addTo(this.projectFiles, posix.dirname(file), file);
    }
    const paths = [...this.dirs, ...links.keys()].filter((path) => path !== ".");
    this.#spellings = new Map(paths.map((path) => [path.normalize(), path]));
    for (const path of paths) addTo(this.#children, posix.dirname(path), posix.basename(path));
  }

  /** Any directory may be in a submodule whose files are not known. Its plan then tells. */
  hasDir(dir: string): boolean {
    const { real } = this.links.resolve(dir);
    return real !== null && (this.dirs.has(real) || this.#isIn(this.#unread, real));
  }

  isFile(path: string): boolean {
    const { real } = this.links.resolve(path);
    this.#fileSet ??= new Set(this.#files);
    return real !== null && this.#fileSet.has(real) && !this.dirs.has(real);
  }

  /** The directory's Terraform and Terragrunt files, by their paths in git. */
  filesIn(dir: string): string[] {
    const { real } = this.links.resolve(dir);
    return (real !== null && this.projectFiles.get(real)) || [];
  }

  /** Whether the directory is known to have no such files. */
  lacksProject(dir: string): boolean {
    return this.filesIn(dir).length === 0 && !this.#isIn(this.#unread, dir);
  }

  isInSubmodule(dir: string): boolean {
    return this.#isIn(this.submodules, dir);
  }

  /** The directory's name as the tree encodes it, since Unicode has two forms for accents. */
  spell(dir: string): string {
    if (this.hasDir(dir)) return dir;
    const spelled = dir.split("/").reduce((above, name) => {
      const found = this.#spellings.get(childOf(this.links.realPath(above), name).normalize());
      return childOf(above, found === undefined ? name : posix.basename(found));
    }, ".");
    return this.hasDir(spelled) ? spelled : dir;
  }

  /** The directories that a project's `dir` stands for. */
  expand(dir: string): string[] {
    if (!isGlob(dir)) return [this.spell(dir)];
    const matches = dirMatcher(dir);
    return [...this.projectFiles.keys(), ...this.#linkedDirs(dir)].filter(
      (found) => found === dir || matches(found),
    );
  }

  /** The submodules whose files are not known, and in which the glob may fit a directory. */
  unreadFitting(glob: string): string[] {
    const names = glob.split("/");
    const free = names.findIndex((name) => FREE_DEPTH.test(name));
    const fixed = free < 0 ? names : [...names.slice(0, free), "**"];
    return [...this.#unread].filter((dir) =>
      dirMatcher(fixed.slice(0, dir.split("/").length).join("/"))(dir),
    );
  }

  #isIn(dirs: Set<string>, path: string): boolean {
    const real = dirs.size > 0 ? this.links.resolve(path).real : null;
    return real !== null && upFrom(real).some((dir) => dirs.has(dir));
  }

  /** The paths through links that have Terraform files and may fit the glob. */
  #linkedDirs(glob: string): string[] {
    if (this.links.targets.size === 0) return [];
    const names = glob.split("/");
    const free = names.findIndex((name) => FREE_DEPTH.test(name));
    const levels = (free < 0 ? names : names.slice(0, free)).map((name) => ({
      name,
      fits: dirMatcher(name),
    }));
    const found: string[] = [];
    const visit = (path: string, real: string, above: string[]): void => {
      if (path !== real && this.projectFiles.has(real)) found.push(path);
      const level = levels[above.length];
      if (!level && free < 0) return;
      for (const name of this.#children.get(real) ?? []) {
        if (path !== real) this.#limit.take(1 + above.length);
        if (level && name !== level.name && !level.fits(name)) continue;
        const next = this.links.resolve(childOf(real, name)).real;
        if (next === null || !this.dirs.has(next)) continue;
        // As with `find -L`, a `**` does not go round a cycle.
        if (level || (next !== real && !above.includes(next)))
          visit(childOf(path, name), next, [...above, real]);
        else if (this.projectFiles.has(next)) found.push(childOf(path, name));
      }
    };
    visit(".", ".", []);
    return found.sort();
  }
}

/** Every directory on the way to one of the files, and the root. */
export function dirsOf(files: Iterable<string>): Set<string> {
  const dirs = new Set(["."]);
  let last = "";
  for (const file of files) {
    // Most files are in the directory of the one before.
    if (file.lastIndexOf("/") + 1 === last.length && file.startsWith(last)) continue;
    last = file.slice(0, file.lastIndexOf("/") + 1);
    for (let dir = posix.dirname(file); !dirs.has(dir); dir = posix.dirname(dir)) dirs.add(dir);
  }
  return dirs;
}

/** Tells whether a directory's Terraform files are among the changed, or a link or submodule on the way to it. */
export function touchedBy(layout: Layout, changed: Set<string>): (dir: string) => boolean {
  const edited = new Set([...changed].filter((file) => PROJECT_FILE.test(file)).map(posix.dirname));
  return (dir) => {
    const { real, via } = layout.links.resolve(dir);
    return edited.has(real ?? dir) || [...via, ...upFrom(real ?? dir)].some((path) => changed.has(path));
  };
}
