import { lstatSync, readdirSync } from "node:fs";
import { dirsOf } from "../../core/projects/layout.ts";
import { yielder } from "../../system/files.ts";
import type { Listing } from "./tree.ts";

/** A working tree as git left it. */
export interface CleanState {
  commit: string;
  files: Listing;
  dirMode: number;
  /** A time after git wrote the files and before the run began, by the file system's clock. */
  writtenAtMs: number;
}

/**
 * All in a working tree but the files that nothing has touched since git wrote them, and whether those are all
 * that it wrote. A directory is listed as a whole, with a slash. Unlike git, this passes over nothing: not a `.git`
 * in a tracked directory, what is in a submodule, pipes or permissions.
 */
export async function findTouched(
  root: string,
  { files, dirMode, writtenAtMs }: CleanState,
): Promise<{ touched: string[]; isComplete: boolean }> {
  const dirs = dirsOf(files.keys());
  const letOthersRun = yielder();
  const touched: string[] = [];
  let untouched = 0;
  async function visit(dir: string): Promise<void> {
    for (const name of readdirSync(`${root}/${dir}`)) {
      await letOthersRun();
      const path = dir === "." ? name : `${dir}/${name}`;
      const stats = lstatSync(`${root}/${path}`);
      // A program can set a file's mtime back, but not its ctime.
      if (!stats.isDirectory() && files.has(path) && stats.ctimeMs < writtenAtMs) untouched++;
      else if (stats.mode === dirMode && dirs.has(path)) await visit(path);
      else touched.push(stats.isDirectory() ? `${path}/` : path);
    }
  }

  if (!lstatSync(root).isDirectory()) throw new Error(`${root} is no longer a directory.`);
  await visit(".");
  return { touched, isComplete: untouched === files.size };
}
