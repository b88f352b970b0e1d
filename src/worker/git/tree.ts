import { Layout } from "../../core/projects/layout.ts";
import { UserError } from "../../core/user-error.ts";

/** The files that would be planned, whether they are in git or on disk. */
export interface Tree {
  files: string[];
  /** The directories that are submodules. */
  submodules: string[];
  /** The target of each symbolic link, as it is written. */
  links(): Promise<Map<string, string>>;
  /** Follows links within the tree. A path that is no file is left out. Past either limit it is an error. */
  read(paths: string[], maxBytes: number, maxTotalBytes?: number): Promise<Map<string, Buffer>>;
  /** What tells one content from another, as a blob's id does. A tree on disk has none. */
  idOf?(path: string): string | undefined;
}

export interface TreeEntry {
  blob: string;
  isLink: boolean;
  isSubmodule: boolean;
}

/** The files of a commit by path, in git's order. */
export type Listing = ReadonlyMap<string, TreeEntry>;

export async function layoutOf(tree: Tree): Promise<Layout> {
  return new Layout(tree.files, await tree.links(), tree.submodules);
}

/** `tree.read` for paths that may go through links to directories, by the paths that were given. */
export async function readThroughLinks(
  tree: Tree,
  layout: Layout,
  paths: string[],
  maxBytes: number,
): Promise<Map<string, Buffer>> {
  const { links } = layout;
  const wanted = paths.map((path) => {
    const { real, via } = links.resolve(path);
    const last = via.at(-1);
    if (last === undefined) return { path, real: path };
    if (real === null || !(layout.isFile(real) || layout.hasDir(last)))
      throw strayLink(links.targets.get(last) ?? last);
    return { path, real };
  });
  const contents = await tree.read([...new Set(wanted.map(({ real }) => real))], maxBytes);
  return new Map(
    wanted.flatMap(({ path, real }) => {
      const content = contents.get(real);
      return content ? [[path, content] as const] : [];
    }),
  );
}

export function strayLink(target: string): UserError {
  return new UserError(`A link leads to ${target}, which is not a file of the repository.`);
}

export class TooMuchToRead extends UserError {
  constructor(maxBytes: number) {
    super(`The files or links to read are together larger than the limit of ${maxBytes / 1024 / 1024} MB.`);
  }
}

export class FileTooLarge extends UserError {
  readonly path: string;

  constructor(path: string, maxBytes: number) {
    super(`${path} is larger than the limit of ${maxBytes / 1024 / 1024} MB.`);
    this.path = path;
  }
}
