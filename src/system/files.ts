import { chmodSync, lstatSync, readdirSync, rmdirSync, unlinkSync } from "node:fs";
import { readFile, unlink } from "node:fs/promises";
import { setImmediate as letOthersRun } from "node:timers/promises";
import { errorCode } from "../core/user-error.ts";

const ENTRIES_AT_ONCE = 50;
/** Freeing more than this takes long enough to hold up other work. */
const LARGE_FILE_BYTES = 1024 * 1024;
const SLASH = Buffer.from("/");

/** Null where the file is absent. Any other failure is still an error. */
export function ifExists<T>(access: Promise<T>): Promise<T | null> {
  return access.catch((error: unknown) => {
    if (errorCode(error) === "ENOENT" || errorCode(error) === "ENOTDIR") return null;
    throw error;
  });
}

export function readTextIfExists(path: string): Promise<string | null> {
  return ifExists(readFile(path, "utf8"));
}

/**
 * Like `rm -rf`, but it also gets past read-only directories, such as those of Go's module cache. A run leaves
 * many small files, which cost far less without the thread pool. Names stay bytes, since they may not be UTF-8.
 */
export async function removeTree(top: string): Promise<void> {
  let seen = 0;
  async function remove(path: Buffer): Promise<void> {
    if (++seen % ENTRIES_AT_ONCE === 0) await letOthersRun();
    const stats = lstatSync(path, { throwIfNoEntry: false });
    if (!stats) return;
    if (!stats.isDirectory()) return stats.size > LARGE_FILE_BYTES ? unlink(path) : unlinkSync(path);
    if ((stats.mode & 0o700) !== 0o700) chmodSync(path, 0o700);
    for (const name of readdirSync(path, "buffer"))
      await ifExists(remove(Buffer.concat([path, SLASH, name])));
    rmdirSync(path);
  }
  await ifExists(remove(Buffer.from(top)));
}
