import { LRUCache } from "lru-cache";
import { GitError } from "simple-git";
import { UserError } from "../../core/user-error.ts";
import type { GitContext } from "./git.ts";
import { readObjects } from "./objects.ts";

const ENTRIES_KEPT = 100_000;
/** Folders that repeat each other can make a few kilobytes stand for any number of files. */
const MAX_ENTRIES = 2_000_000;
const MAX_OBJECT_BYTES = 64 * 1024 * 1024;
const KINDS = { mask: 0o170000, folder: 0o040000, link: 0o120000, submodule: 0o160000 };

export interface TreeEntry {
  blob: string;
  isLink: boolean;
  isSubmodule: boolean;
}

/** The files of a commit by path, in git's order. */
export type Listing = ReadonlyMap<string, TreeEntry>;

interface Child extends TreeEntry {
  name: string;
  isFolder: boolean;
}

/** Lists commits. It remembers each folder by its hash, so the next commit costs as much as it changes. */
export class Lister {
  readonly #known = new LRUCache<string, Child[]>({
    maxSize: ENTRIES_KEPT,
    sizeCalculation: (children) => children.length + 1,
  });

  async list(gitDir: string, context: GitContext, commit: string): Promise<Listing> {
    const read = (ids: string[]): Promise<Buffer[]> =>
      readObjects(
        gitDir,
        context,
        ids.map((blob) => ({ blob, at: `the git object ${blob}` })),
        MAX_OBJECT_BYTES,
      );
    const [header = ""] = await read([commit]);
    const root = /^tree (\w+)/.exec(header.toString())?.[1];
    if (root === undefined) throw new GitError(undefined, `${commit} is no commit.`);
    const folders = new Map<string, Child[]>();
    for (let level = [root]; level.length > 0; ) {
      const unknown: string[] = [];
      for (const id of level) {
        const children = this.#known.get(id);
        if (children) folders.set(id, children);
        else unknown.push(id);
      }
      const contents = await read(unknown);
      for (const [index, id] of unknown.entries()) {
        folders.set(id, parseFolder(id, contents[index] as Buffer));
        this.#known.set(id, folders.get(id));
      }
      const below = level.flatMap((id) => folders.get(id)?.filter(({ isFolder }) => isFolder) ?? []);
      level = [...new Set(below.map(({ blob }) => blob))].filter((id) => !folders.has(id));
    }
    return flatten(root, folders);
  }
}

function flatten(root: string, folders: Map<string, Child[]>): Listing {
  const files = new Map<string, TreeEntry>();
  let count = 0;
  const add = (id: string, prefix: string): void => {
    for (const child of folders.get(id) ?? []) {
      if (++count > MAX_ENTRIES)
        throw new UserError(`The repository has more than ${MAX_ENTRIES} files and folders.`);
      if (child.isFolder) add(child.blob, `${prefix}${child.name}/`);
      else files.set(prefix + child.name, child);
    }
  };
  add(root, "");
  return files;
}

/** Each entry is the mode in octal, a space, the name, a NUL, and the hash in bytes. */
function parseFolder(id: string, content: Buffer): Child[] {
  const children: Child[] = [];
  for (let at = 0; at < content.length; ) {
    const space = content.indexOf(" ", at);
    const nul = content.indexOf(0, at);
    const end = nul + 1 + id.length / 2;
    if (space < 0 || nul <= space || end > content.length) throw new GitError(undefined, `${id} is no tree.`);
    const kind = Number.parseInt(content.toString("latin1", at, space), 8) & KINDS.mask;
    children.push({
      name: content.toString("utf8", space + 1, nul),
      blob: content.toString("hex", nul + 1, end),
      isFolder: kind === KINDS.folder,
      isLink: kind === KINDS.link,
      isSubmodule: kind === KINDS.submodule,
    });
    at = end;
  }
  return children;
}
