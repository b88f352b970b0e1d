import { createHash } from "node:crypto";
import { type Dirent, readdirSync } from "node:fs";
import { join, resolve } from "node:path";
import type { Variables } from "../core/variables.ts";
import { ifExistsSync, yielder } from "../system/files.ts";

export const TERRAGRUNT_CACHE = ".terragrunt-cache";

/** Where Terraform keeps its providers, modules and backend settings when it runs in `dir`. */
export function tfDataDir(dir: string, { TF_DATA_DIR }: Variables): string {
  return resolve(dir, TF_DATA_DIR || ".terraform");
}

/** A file name that stands for any text, the same on every worker. */
export function digest(...parts: string[]): string {
  return createHash("sha256").update(JSON.stringify(parts)).digest("hex").slice(0, 20);
}

/** Lists a directory's entries, and then those of the subdirectories that `isEntered` accepts. It follows no link. */
export async function* walk(
  dir: string,
  isEntered: (name: string) => boolean,
  letOthersRun = yielder(),
): AsyncGenerator<{ path: string; entry: Dirent }> {
  const entries = ifExistsSync(() => readdirSync(dir, { withFileTypes: true })) ?? [];
  for (const entry of entries) {
    await letOthersRun();
    yield { path: join(dir, entry.name), entry };
  }
  for (const entry of entries)
    if (entry.isDirectory() && isEntered(entry.name))
      yield* walk(join(dir, entry.name), isEntered, letOthersRun);
}
