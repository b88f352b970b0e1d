import { readdir, realpath } from "node:fs/promises";
import { join, relative } from "node:path";
import { ifExists } from "../../system/files.ts";
import { type Block, type HclReader, readSource } from "./hcl.ts";

/** Their first label names a provider, before any underscore. */
const NAMES_A_PROVIDER = ["provider", "resource", "data", "ephemeral", "action"];
const OF_NO_CONCERN = ["variable", "locals", "output", "moved"];
const CONFIG_FILE = /\.(tf|tofu)(\.json)?$/;
/** `init` would take these up, move them to the backend, or install what they call. */
const READ_BY_INIT = /^(terraform\.(d|tfstate.*)|tests|.*\.(tftest|tofutest|tfquery)\..*)$/;
const LOCAL_SOURCE = /^\.\.?\/[^$]*$/;

/**
 * All that `init` reads in the modules of these directories, as text. Null if that does not settle what it
 * would do: a module that is downloaded may have moved, and a variable may have another value.
 */
export async function initInputs(dirs: string[], hcl: HclReader): Promise<string | null> {
  const inputs: string[][] = [];
  for (const dir of dirs) {
    const names = (await ifExists(readdir(dir)))?.sort();
    if (!names || names.some((name) => READ_BY_INIT.test(name))) return null;
    const found = new Set<string>();
    for (const name of names.filter((name) => CONFIG_FILE.test(name))) {
      if (name.endsWith(".json")) return null;
      for (const block of await hcl.blocks(await readSource(join(dir, name)))) {
        const input = block.type === "module" ? await callOf(dir, block) : inputOf(block);
        if (input === null) return null;
        if (input !== "") found.add(`${name} ${input}`);
      }
    }
    inputs.push([...found]);
  }
  return JSON.stringify(inputs);
}

function inputOf({ type, labels: [label = ""], text }: Block): string | null {
  if (OF_NO_CONCERN.includes(type)) return "";
  if (NAMES_A_PROVIDER.includes(type))
    return `${label.split("_")[0]} ${/\bprovider\s*=\s*([\w-]+)/.exec(text)?.[1] ?? ""}`;
  if (type === "terraform" && /\b(var|local|path|terraform)\.\w|\w\(/.test(text.replace(/"[^"$\n]*"/g, "")))
    return null;
  return text;
}

/** `init` records where the links on the way to a module lead, and `plan` does not follow them again. */
async function callOf(dir: string, { labels: [label], attributes }: Block): Promise<string | null> {
  const [source = ""] = attributes.get("source") ?? [];
  if (!LOCAL_SOURCE.test(source)) return null;
  const target = await realpath(join(dir, source)).catch(() => null);
  return target && `module ${label} ${source} ${relative(dir, target)}`;
}
