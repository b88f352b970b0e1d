import { readdir, readlink, realpath } from "node:fs/promises";
import { dirname, join, relative, resolve } from "node:path";
import { z } from "zod";
import { isInside } from "../../core/project.ts";
import { ifExists, readTextIfExists } from "../../system/files.ts";

const modulesSchema = z.object({ Modules: z.array(z.object({ Dir: z.string() })).nullable() });

/** The project's directory and that of every module it uses, as `init` recorded them. */
export async function moduleDirs(projectDir: string): Promise<string[]> {
  const text = await readTextIfExists(join(projectDir, ".terraform/modules/modules.json"));
  const modules = text === null ? [] : (modulesSchema.parse(JSON.parse(text)).Modules ?? []);
  return [...new Set([projectDir, ...modules.map(({ Dir }) => resolve(projectDir, Dir))])];
}

/** The given absolute paths and whatever links lead to from them, relative to the checkout. */
export async function withLinkTargets(root: string, paths: string[], links: string[]): Promise<string[]> {
  const found = new Set<string>();
  const add = (path: string | null): void => {
    if (path !== null && isInside(root, path)) found.add(relative(root, path) || ".");
  };
  paths.forEach(add);
  // A Set's iteration also visits what is added along the way.
  for (const path of found) {
    add(await ifExists(realpath(join(root, path))));
    for (const link of links.filter((link) => isInside(path, link))) {
      const target = await readlink(join(root, link)).catch(() => null);
      add(target && resolve(root, dirname(link), target));
    }
  }
  return [...found];
}

/** Whether a module can put the checkout's own path into a value, where a hash may hide it. */
export async function readsAbsolutePath(dirs: string[]): Promise<boolean> {
  for (const dir of dirs) {
    const names = (await ifExists(readdir(dir))) ?? [];
    for (const name of names.filter((name) => /\.(tf|tofu)(\.json)?$/.test(name))) {
      if (/\babspath\s*\(|\bpath\.cwd\b/.test((await readTextIfExists(join(dir, name))) ?? "")) return true;
    }
  }
  return false;
}
