// A plan makes about a hundred small calls to the file system. Handing one to Node's thread pool costs several
// times the call, so they are synchronous, and a loop of them lets other work run as it goes.
import { chmodSync, lstatSync, readdirSync, realpathSync, rmdirSync, unlinkSync } from "node:fs";
import { readFile, unlink } from "node:fs/promises";
import { setImmediate } from "node:timers/promises";
import { errorCode } from "../core/user-error.ts";

const ENTRIES_AT_ONCE = 25;
/** Freeing more than this takes long enough to hold up other work. */
const LARGE_FILE_BYTES = 1024 * 1024;
const SLASH = Buffer.from("/");

/** Null where the file is absent. Any other failure is still an error. */
export function ifExists<T>(access: Promise<T>): Promise<T | null> {
  return access.catch(nullIfAbsent);
}

export function ifExistsSync<T>(access: () => T): T | null {
  try {
    return access();
  } catch (error) {
    return nullIfAbsent(error);
  }
}

/** Null after any failure. */
export function tryOrNull<T>(call: () => T): T | null {
  try {
    return call();
  } catch {
    return null;
  }
}

function nullIfAbsent(error: unknown): null {
  if (errorCode(error) === "ENOENT" || errorCode(error) === "ENOTDIR") return null;
  throw error;
}

export function readTextIfExists(path: string): Promise<string | null> {
  return ifExists(readFile(path, "utf8"));
}

/** Null if the path leads nowhere. */
export function realPathOf(path: string): string | null {
  return ifExistsSync(() => realpathSync.native(path));
}

/** None if the directory is absent. */
export function namesIn(dir: string): string[] {
  return ifExistsSync(() => readdirSync(dir)) ?? [];
}

/** Returns the function that a loop awaits for each entry. */
export function yielder(): () => Promise<void> | undefined {
  let seen = 0;
  return () => (++seen % ENTRIES_AT_ONCE === 0 ? setImmediate() : undefined);
}

/**
 * Like `rm -rf`, but it also gets past read-only directories, such as those of Go's module cache. Names stay bytes,
 * since they may not be UTF-8.
 */
export async function removeTree(top: string): Promise<void> {
  const letOthersRun = yielder();
  async function remove(path: Buffer): Promise<void> {
    await letOthersRun();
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
