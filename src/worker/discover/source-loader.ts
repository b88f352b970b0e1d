import { LRUCache } from "lru-cache";
import { SourceFile, Sources, type Track } from "../../core/graph/sources.ts";
import { type Layout, PROJECT_FILE } from "../../core/projects/layout.ts";
import { FileTooLarge, type Tree } from "../git/tree.ts";
import { MAX_SOURCE_BYTES } from "../terraform/hcl.ts";
import type { HclParser } from "../terraform/hcl-parser.ts";

const FILES_AT_ONCE = 2_000;
/** A file can name another, which names a third. What is still missing after this many rounds is unknown. */
const MAX_ROUNDS = 12;
const MAX_CACHED_CHARACTERS = 16 * 1024 * 1024;
/** What a small file costs beside its text. */
const CHARACTERS_PER_FILE = 128;

/** Parsed files by their blob's id. Most of a commit's are those of the commit before. */
export type SourceCache = LRUCache<string, SourceFile>;

export function newSourceCache(): SourceCache {
  return new LRUCache({
    maxSize: MAX_CACHED_CHARACTERS,
    sizeCalculation: ({ text }) => text.length + CHARACTERS_PER_FILE,
  });
}

/** Loads the files that a tree's dependency graph asks for. */
export class SourceLoader {
  readonly sources: Sources;
  readonly #tree: Tree;
  readonly #cache: SourceCache | undefined;

  /** It starts with the Terraform and Terragrunt files, since nearly all of them are needed. */
  static async open(
    tree: Tree,
    layout: Layout,
    hcl: HclParser,
    cache?: SourceCache,
    track?: Track,
  ): Promise<SourceLoader> {
    const loader = new SourceLoader(new Sources(layout, tree.files, await hcl.parser(), track), tree, cache);
    const isSource = (path: string): boolean => PROJECT_FILE.test(path) || /(?<!\.lock)\.hcl$/.test(path);
    await loader.forEach(tree.files.filter(isSource), (path) => loader.sources.at(path));
    return loader;
  }

  private constructor(sources: Sources, tree: Tree, cache: SourceCache | undefined) {
    this.sources = sources;
    this.#tree = tree;
    this.#cache = cache;
  }

  /** Does the work for each item, and again for those that needed a file which was not loaded yet. */
  async forEach<Item>(items: Item[], work: (item: Item) => unknown): Promise<void> {
    let left = items;
    for (let round = 1; left.length > 0 && round <= MAX_ROUNDS; round++) {
      const incomplete: Item[] = [];
      for (const item of left) {
        const { misses } = this.sources;
        work(item);
        if (this.sources.misses > misses) incomplete.push(item);
      }
      await this.#loadWanted();
      left = incomplete;
    }
  }

  async #loadWanted(): Promise<void> {
    const unread: string[] = [];
    for (const path of this.sources.wanted) {
      const cached = this.#cache?.get(this.#tree.idOf?.(path) ?? "");
      if (cached) this.sources.add(path, cached);
      else unread.push(path);
    }
    for (let start = 0; start < unread.length; start += FILES_AT_ONCE)
      await this.#read(unread.slice(start, start + FILES_AT_ONCE));
  }

  /** A file that is too large fails its whole batch, and must cost only the projects that read it. */
  async #read(paths: string[]): Promise<void> {
    const contents = await this.#tree.read(paths, MAX_SOURCE_BYTES).catch((error: unknown) => {
      if (!(error instanceof FileTooLarge) || !paths.includes(error.path)) throw error;
      this.sources.add(error.path, null);
      return this.#read(paths.filter((path) => path !== error.path));
    });
    if (!contents) return;
    const decoder = new TextDecoder();
    for (const path of paths) {
      const [id, content] = [this.#tree.idOf?.(path), contents.get(path)];
      const file =
        this.#cache?.get(id ?? "") ??
        (content && new SourceFile(decoder.decode(content), this.sources.parse));
      if (file && id) this.#cache?.set(id, file);
      this.sources.add(path, file ?? null);
    }
  }
}
