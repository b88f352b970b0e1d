import { readlink } from "node:fs/promises";
import { dirname, join, relative, resolve } from "node:path";
import { z } from "zod";
import { flagValues } from "../../core/commands/terraform-args.ts";
import { PathIndex } from "../../core/projects/inputs.ts";
import { isInside, type Project } from "../../core/projects/project.ts";
import { boundedJson } from "../../core/text/json.ts";
import { realPathOf } from "../../system/files.ts";
import type { RunFiles } from "../../system/run-files.ts";
import type { Checkout } from "../git/checkout.ts";
import { sourcesIn } from "../terraform/hcl.ts";

const moduleSchema = z.object({ Key: z.string(), Source: z.string(), Dir: z.string() });
const modulesSchema = z.object({ Modules: z.array(moduleSchema).nullable() });

export interface UsedModules {
  /** The project's directory and that of every module it uses. */
  dirs: string[];
  /** The same by the names of the calls that lead to each, such as `network.subnets`. The project's key is empty. */
  dirByKey: Map<string, string>;
  /** The paths by which local modules are called. Unlike their directories, these still have the links in them. */
  paths: string[];
}

/** As `init` recorded them. */
export async function usedModules(
  files: RunFiles,
  projectDir: string,
  dataDir: string,
): Promise<UsedModules> {
  const text = await files.read(join(dataDir, "modules/modules.json"));
  const modules =
    text === null ? [] : (modulesSchema.parse(JSON.parse(boundedJson("modules.json", text))).Modules ?? []);
  const dirByKey = new Map([["", projectDir]]);
  for (const { Key, Dir } of modules) dirByKey.set(Key, resolve(projectDir, Dir));
  const callerOf = (key: string): string => dirByKey.get(key.replace(/\.?[^.]*$/, "")) ?? projectDir;
  return {
    dirs: [...new Set(dirByKey.values())],
    dirByKey,
    paths: modules
      .filter(({ Source }) => /^\.\.?\//.test(Source))
      .map(({ Key, Source }) => resolve(callerOf(Key), Source)),
  };
}

/** What a plan was seen to use and the graph could not know of, such as a variable file that a comment or a script chose. */
export async function findUntracedInputs(
  { inputs = [], dir }: Project,
  { workingDir, modules, args }: { workingDir: string; modules: UsedModules; args: string[] },
  { root, files }: Checkout,
): Promise<string[]> {
  const varFiles = flagValues("var-file", args).map((file) => resolve(workingDir, file));
  const links = [...files].filter(([, { isLink }]) => isLink).map(([path]) => path);
  const used = await withLinkTargets(
    root,
    [resolve(root, dir), ...modules.dirs, ...modules.paths, ...varFiles],
    links,
  );
  const index = new PathIndex(used);
  const traced = new Set(
    inputs.flatMap((input) => index.fitting(input).filter((path) => isInside(input.path, path))),
  );
  return used.filter((path) => !traced.has(path));
}

/** The given absolute paths, whatever links lead to from them, and the links on the way. Relative to the checkout. */
async function withLinkTargets(root: string, paths: string[], links: string[]): Promise<string[]> {
  const found = new Set<string>();
  const passed = new Set<string>();
  const add = (path: string | null): void => {
    if (path !== null && isInside(root, path)) found.add(relative(root, path) || ".");
  };
  const follow = async (link: string, rest = ""): Promise<void> => {
    const target = await readlink(join(root, link)).catch(() => null);
    add(target && resolve(root, dirname(link), target, rest));
  };
  paths.forEach(add);
  // A Set's iteration also visits what is added along the way.
  for (const path of found) {
    const real = realPathOf(join(root, path));
    add(real);
    for (const link of links) {
      if (isInside(path, link)) await follow(link);
      else if (real !== null && isInside(link, path)) {
        passed.add(link);
        await follow(link, relative(link, path));
      }
    }
  }
  return [...new Set([...found, ...passed])];
}

/** Whether a module can put the checkout's own path into a value, where a hash may hide it. */
export async function readsAbsolutePath(files: RunFiles, dirs: string[]): Promise<boolean> {
  for await (const { text } of sourcesIn(files, dirs))
    if (/\babspath\s*\(|\bpath\.cwd\b/.test(text)) return true;
  return false;
}
