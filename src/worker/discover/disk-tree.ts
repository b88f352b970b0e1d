import { readFile, readlink, realpath, stat } from "node:fs/promises";
import { dirname, join, relative } from "node:path";
import { upFrom } from "../../core/projects/links.ts";
import { isInside } from "../../core/projects/project.ts";
import { TERRAGRUNT_CACHE, walk } from "../files.ts";
import { FileTooLarge, strayLink, TooMuchToRead, type Tree } from "../git/tree.ts";

/** What is in these was downloaded, and is no project of the repository. */
const TOOL_FOLDERS = [".git", ".terraform", TERRAGRUNT_CACHE];

const READS_AT_ONCE = 16;

interface Options {
  /** If they are not known, they are the directories that have a `.git` of their own. */
  submodules?: string[];
  /** The names of more folders to leave out. */
  skipped?: string[];
  /** The paths of files and folders to leave out. */
  ignored?: string[];
}

/** The files of a checkout or a working copy. */
export async function treeOnDisk(
  dir: string,
  { submodules, skipped = [], ignored = [] }: Options = {},
): Promise<Tree> {
  const root = await realpath(dir);
  const files = new Set<string>();
  const links = new Map<string, string>();
  const repositories: string[] = [];
  const isIgnored = new Set(ignored);
  const left = [...TOOL_FOLDERS, ...skipped];
  for await (const { path, entry } of walk(root, (name) => !left.includes(name))) {
    if (isIgnored.size > 0 && upFrom(relative(root, path)).some((one) => isIgnored.has(one))) continue;
    if (entry.name === ".git") repositories.push(relative(root, dirname(path)));
    else if (entry.isFile() || entry.isSymbolicLink()) files.add(relative(root, path));
    if (entry.isSymbolicLink()) links.set(relative(root, path), await readlink(path));
  }
  const sizeOf = async (path: string): Promise<number> => {
    const real = await realpath(join(root, path)).catch(() => null);
    const stats = real !== null && isInside(root, real) ? await stat(real) : null;
    if (!stats?.isFile()) throw strayLink(await readlink(join(root, path)));
    return stats.size;
  };
  return {
    files: [...files].sort(),
    submodules: submodules ?? repositories.filter(Boolean),
    links: async () => links,
    async read(paths, maxBytes, maxTotal = Infinity) {
      let total = 0;
      const contents = new Map<string, Buffer>();
      const waiting = paths.filter((path) => files.has(path)).values();
      const readRest = async (): Promise<void> => {
        for (const path of waiting) {
          const size = await sizeOf(path);
          if (size > maxBytes) throw new FileTooLarge(path, maxBytes);
          total += size;
          if (total > maxTotal) throw new TooMuchToRead(maxTotal);
          contents.set(path, await readFile(join(root, path)));
        }
      };
      await Promise.all(Array.from({ length: READS_AT_ONCE }, readRest));
      return contents;
    },
  };
}
