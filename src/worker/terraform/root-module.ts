import { join } from "node:path";
import type { Distribution } from "../../core/projects/project.ts";
import { namesIn } from "../../system/files.ts";
import type { RunFiles } from "../../system/run-files.ts";
import { type Block, type HclReader, readSource } from "./hcl.ts";

const OVERRIDE_FILE = /(^|_)override\.(tf|tofu)(\.json)?$/;
const TOFU_FILE = /\.tofu(\.json)?$/;

export interface RequiredVersions {
  /** Each `required_version`, as Terraform and OpenTofu before 1.12 read them. */
  constraints: string[];
  /** What OpenTofu reads since 1.12: `language` blocks, and `required_version` in `.tofu` files alone. */
  tofu?: { constraints: string[]; hasLanguageBlock: boolean };
}

/** What Landfall must know of a project's own Terraform files and cannot ask Terraform. */
export class RootModule {
  readonly #dir: string;
  readonly #distribution: Distribution;
  readonly #files: RunFiles;
  readonly #hcl: HclReader;

  constructor(dir: string, distribution: Distribution, files: RunFiles, hcl: HclReader) {
    this.#files = files;
    this.#dir = dir;
    this.#distribution = distribution;
    this.#hcl = hcl;
  }

  async requiredVersions(): Promise<RequiredVersions> {
    const isTofu = this.#distribution === "opentofu";
    let constraints: string[] = [];
    const tofu = { constraints: [] as string[], hasLanguageBlock: false };
    const words = isTofu ? /required_version|language/ : /required_version/;
    for await (const { name, blocks, overrides } of this.#filesMentioning(words, ["terraform", "language"])) {
      const found = valuesIn(blocks, "terraform", "required_version");
      constraints = overrides && found.length > 0 ? found : [...constraints, ...found];
      // OpenTofu 1.12 checks each file by itself, so an override file lifts nothing.
      if (TOFU_FILE.test(name)) tofu.constraints.push(...found);
      for (const language of blocks.filter(({ type }) => type === "language")) {
        tofu.hasLanguageBlock = true;
        tofu.constraints.push(...valuesIn(language.blocks, "compatible_with", "opentofu"));
      }
    }
    return isTofu ? { constraints, tofu } : { constraints };
  }

  async ephemeralVariables(): Promise<Set<string>> {
    const names = new Set<string>();
    for await (const { blocks } of this.#filesMentioning(/ephemeral/, ["variable"])) {
      for (const { labels, attributes } of blocks) {
        const [name = ""] = labels;
        const [value] = attributes.get("ephemeral") ?? [];
        if (value === "true") names.add(name);
        if (value === "false") names.delete(name);
      }
    }
    return names;
  }

  /** In the order in which Terraform merges them. Files without the words are never parsed. */
  async *#filesMentioning(
    words: RegExp,
    types: string[],
  ): AsyncIterable<{ name: string; blocks: Block[]; overrides: boolean }> {
    const all = namesIn(this.#dir)
      .filter((name) => !name.startsWith("."))
      .sort();
    const names = all.filter((name) =>
      this.#distribution === "opentofu"
        ? TOFU_FILE.test(name) || !all.includes(name.replace(/\.tf(?=(\.json)?$)/, ".tofu"))
        : /\.tf(\.json)?$/.test(name),
    );
    for (const overrides of [false, true]) {
      for (const name of names.filter((name) => OVERRIDE_FILE.test(name) === overrides)) {
        const source = await readSource(this.#files, join(this.#dir, name));
        if (words.test(source))
          yield { name, blocks: await this.#hcl.blocksOfFile(name, source, types), overrides };
      }
    }
  }
}

function valuesIn(blocks: Block[], blockType: string, attribute: string): string[] {
  return blocks
    .filter(({ type }) => type === blockType)
    .flatMap(({ attributes }) => attributes.get(attribute) ?? []);
}
