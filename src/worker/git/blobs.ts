import { posix } from "node:path";
import { LRUCache } from "lru-cache";
import { GitError, type SimpleGit } from "simple-git";
import { asLines, type GitOptions, gitIn, unlessTooMuch } from "./git.ts";
import { FileTooLarge, type Listing, strayLink, TooMuchToRead } from "./tree.ts";

const MAX_LINK_DEPTH = 8;
const MAX_LINK_BYTES = 1024 * 1024;
const MAX_BYTES_OF_ALL_LINKS = 32 * 1024 * 1024;
const MAX_CACHED_BYTES = 4 * 1024 * 1024;
/** More at once are a first read of a repository's sources, which are cached once they are parsed. */
const FEW_BLOBS = 500;
/** What a small blob costs beside its content. */
const BYTES_PER_BLOB = 256;

interface BlobAt {
  at: string;
  blob: string;
}

type BlobCache = LRUCache<string, Uint8Array>;

/** For small files that are read often, such as config files and links. */
export function newBlobCache(): BlobCache {
  return new LRUCache({
    maxSize: MAX_CACHED_BYTES,
    sizeCalculation: ({ length }) => length + BYTES_PER_BLOB,
  });
}

/** Reads the contents of files from a mirror, within limits. */
export class Blobs {
  readonly #dir: string;
  readonly #options: GitOptions;
  readonly #cache: BlobCache | undefined;

  constructor(dir: string, options: GitOptions, cache: BlobCache | undefined) {
    this.#dir = dir;
    this.#options = options;
    this.#cache = cache;
  }

  async readLinks(files: Listing): Promise<Map<string, string>> {
    const links = [...files].flatMap(([at, { isLink, blob }]) => (isLink ? { at, blob } : []));
    const targets = await this.#readBlobs(links, MAX_LINK_BYTES, MAX_BYTES_OF_ALL_LINKS);
    return new Map(links.map(({ at }, index) => [at, String(targets[index])]));
  }

  async readFiles(
    files: Listing,
    paths: string[],
    maxBytes: number,
    maxTotal: number,
  ): Promise<Map<string, Buffer>> {
    const contents = new Map<string, Buffer>();
    let wanted = paths
      .filter((path) => files.get(path)?.isSubmodule === false)
      .map((path) => ({ path, at: path }));
    for (let depth = 0; wanted.length > 0; depth++) {
      const entries = wanted.map(({ path, at }) => {
        const entry = files.get(at);
        if (!entry || entry.isSubmodule || depth > MAX_LINK_DEPTH) throw strayLink(at);
        return { path, at, ...entry };
      });
      const blobs = await this.#readBlobs(entries, maxBytes, maxTotal);
      wanted = [];
      for (const [index, { path, at, isLink }] of entries.entries()) {
        const content = blobs[index] as Buffer;
        if (isLink) wanted.push({ path, at: posix.join(posix.dirname(at), content.toString()) });
        else contents.set(path, content);
      }
    }
    return contents;
  }

  async #readBlobs(files: BlobAt[], maxBytes: number, maxTotal: number): Promise<Buffer[]> {
    const keyOf = ({ blob }: BlobAt): string => `${this.#dir} ${blob}`;
    const cached = files.map((file) => this.#cache?.get(keyOf(file)));
    const unread = files.filter((_file, index) => !cached[index]);
    const batch = unread.length === 0 ? Buffer.alloc(0) : await this.#catFiles(unread, maxBytes, maxTotal);
    let next = 0;
    let total = 0;
    return files.map((file, index) => {
      const known = cached[index];
      let content: Buffer | undefined = known && Buffer.from(known);
      if (!content) {
        // Each starts with a line of its id, type and size.
        const start = batch.indexOf("\n", next) + 1;
        const size = Number(batch.toString("latin1", next, start).split(" ")[2]);
        if (Number.isNaN(size)) throw new GitError(undefined, `The mirror lacks the content of ${file.at}.`);
        next = start + size + 1;
        content = batch.subarray(start, start + size);
        if (files.length <= FEW_BLOBS) this.#cache?.set(keyOf(file), new Uint8Array(content));
      }
      if (content.length > maxBytes) throw new FileTooLarge(file.at, maxBytes);
      total += content.length;
      if (total > maxTotal) throw new TooMuchToRead(maxTotal);
      return content;
    });
  }

  /** If all together are past the limit, their sizes are asked for first. So a file past it is never loaded. */
  async #catFiles(files: BlobAt[], maxBytes: number, maxTotal: number): Promise<Buffer> {
    const input = asLines(files.map(({ blob }) => blob));
    const read = (options = {}): Promise<Buffer> =>
      this.#git({ input, ...options }).binaryCatFile(["--batch"]);
    let bytes = 0;
    const isPastLimit = (chunk: Buffer): boolean => {
      bytes += chunk.length;
      return bytes > Math.min(maxBytes, maxTotal);
    };
    const batch = await unlessTooMuch(this.#options, isPastLimit, read);
    if (batch) return batch;
    const sizes = (await this.#git({ input }).catFile(["--batch-check=%(objectsize)"])).split("\n");
    const large = files.find((_file, index) => Number(sizes[index]) > maxBytes);
    if (large) throw new FileTooLarge(large.at, maxBytes);
    if (sizes.reduce((sum, size) => sum + (Number(size) || 0), 0) > maxTotal)
      throw new TooMuchToRead(maxTotal);
    return read();
  }

  #git(more: Partial<GitOptions>): SimpleGit {
    return gitIn(this.#dir, { ...this.#options, ...more });
  }
}
