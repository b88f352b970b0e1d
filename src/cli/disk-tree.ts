import { readdirSync, readFileSync, statSync } from "node:fs";
import { join } from "node:path";
import { errorMessage, UserError } from "../core/user-error.ts";
import type { Tree } from "../worker/choose.ts";

/** What tools leave in a working copy, and a commit would not have. */
const NOT_COMMITTED = [".git", ".terraform", ".terragrunt-cache", "node_modules"];

export function diskTree(root: string): Tree {
  const walk = (dir: string): string[] =>
    reading(join(root, dir), (path) => readdirSync(path, { withFileTypes: true }))
      .filter(({ name }) => !NOT_COMMITTED.includes(name))
      .flatMap((entry) => (entry.isDirectory() ? walk(`${dir}${entry.name}/`) : dir + entry.name));
  return {
    files: walk(""),
    async read(paths, maxBytes) {
      const contents = new Map<string, Buffer>();
      for (const path of paths) {
        const content = readFileUpTo(join(root, path), maxBytes);
        if (content) contents.set(path, content);
      }
      return contents;
    },
  };
}

/** Undefined unless it is an ordinary file. */
export function readFileUpTo(file: string, maxBytes: number): Buffer | undefined {
  const stats = reading(file, (path) => statSync(path, { throwIfNoEntry: false }));
  if (!stats?.isFile()) return undefined;
  if (stats.size > maxBytes)
    throw new UserError(`${file} is larger than the limit of ${maxBytes / 2 ** 20} MB.`);
  return reading(file, (path) => readFileSync(path));
}

function reading<T>(path: string, read: (path: string) => T): T {
  try {
    return read(path);
  } catch (error) {
    throw new UserError(`${path} cannot be read (${errorMessage(error)}).`);
  }
}
