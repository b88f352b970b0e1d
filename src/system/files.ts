import { readFile } from "node:fs/promises";
import { errorCode } from "../core/user-error.ts";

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
