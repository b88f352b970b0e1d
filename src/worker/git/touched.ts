import { lstatSync, readdirSync } from "node:fs";
import { dirsOf } from "../../core/projects/layout.ts";
import { yielder } from "../../system/files.ts";
import type { Listing } from "./tree.ts";

/** A working tree as git left it. */
export interface CleanState {
  commit: string;
  files: Listing;
  /** Each directory's inode and mode. Moving a directory changes no time of its files. */
  dirs: Map<string, string>;
  /** A time after git wrote the files and before the run began, by the file system's clock. */
  writtenAtMs: number;
}

export async function describeDirs(root: string, files: Listing): Promise<CleanState["dirs"]> {
  const letOthersRun = yielder();
  const dirs = new Map<string, string>();
  for (const dir of [".", ...dirsOf(files.keys())]) {
    await letOthersRun();
    dirs.set(dir, describeDir(dir === "." ? root : `${root}/${dir}`));
  }
  return dirs;
}

function describeDir(path: string): string {
  const stats = lstatSync(path, { bigint: true, throwIfNoEntry: false });
  return `${stats?.ino} ${stats?.mode}`;
}

/**
 * All in a working tree but the files that nothing has touched since git wrote them, and whether those are all
 * that it wrote. A directory is listed as a whole, with a slash. Unlike git, this passes over nothing: not a `.git`
 * in a tracked directory, what is in a submodule, pipes or permissions. Throws if it cannot tell.
 */
export async function findTouched(
  root: string,
  { files, dirs, writtenAtMs }: CleanState,
): Promise<{ touched: string[]; isComplete: boolean }> {
  const letOthersRun = yielder();
  const touched: string[] = [];
  let untouched = 0;
  async function visit(dir: string): Promise<void> {
    for (const name of readdirSync(`${root}/${dir}`)) {
      await letOthersRun();
      // Node reads a name that is not UTF-8 as that of another file.
      if (name.includes("\ufffd")) throw new Error(`A name in ${root}/${dir} is not UTF-8.`);
      const path = dir === "." ? name : `${dir}/${name}`;
      const stats = lstatSync(`${root}/${path}`);
      // A program can set a file's mtime back, but not its ctime.
      if (!stats.isDirectory() && files.has(path) && stats.ctimeMs < writtenAtMs) untouched++;
      else if (dirs.get(path) === describeDir(`${root}/${path}`)) await visit(path);
      else touched.push(stats.isDirectory() ? `${path}/` : path);
    }
  }

  if (dirs.get(".") !== describeDir(root)) throw new Error(`${root} is not the directory that it was.`);
  await visit(".");
  return { touched, isComplete: untouched === files.size };
}
