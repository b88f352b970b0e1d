import { posix } from "node:path";
import { LRUCache } from "lru-cache";
import { GitError, type SimpleGit } from "simple-git";
import type { GitLogin, Job, RepositoryAccess } from "../../core/jobs.ts";
import { isInside } from "../../core/projects/project.ts";
import { COMMIT_HASH, type Revision, shortCommit } from "../../core/pull.ts";
import { UserError } from "../../core/user-error.ts";
import { GitFailed, type GitOptions, gitIn, splitAtNul } from "./git.ts";
import type { LfsObject } from "./lfs-store.ts";
import { gitlinksIn, listArguments, MAX_ENTRIES, MODES, parseListing, tooManyEntries } from "./listing.ts";
import {
  cannotFetch,
  GITMODULES,
  MAX_SUBMODULES,
  type Submodule,
  submodulesOf,
  tooManySubmodules,
} from "./submodules.ts";
import { FileTooLarge, type Listing, strayLink, TooMuchToRead, type Tree } from "./tree.ts";

const MAX_LINK_DEPTH = 8;
const MAX_LINK_BYTES = 1024 * 1024;
const MAX_CACHED_FILES = 100_000;
const MAX_CACHED_BLOB_BYTES = 4 * 1024 * 1024;
/** More at once are a first read of a repository's sources, which are cached once they are parsed. */
const FEW_BLOBS = 500;
/** What a small blob costs beside its content. */
const BYTES_PER_BLOB = 256;
const MAX_BYTES_OF_ALL_LINKS = 32 * 1024 * 1024;

/** The commit that Terraform runs on, with its files. */
export interface Snapshot {
  commit: string;
  files: Listing;
  /** The submodules whose files only a checkout can show, such as those on another host. */
  unreadSubmodules: string[];
}

interface BlobAt {
  at: string;
  blob: string;
}

export interface Diff {
  paths: string[];
  /** A path's modes and ids on both sides. */
  entries: Map<string, string>;
}

/** What one run may bring from its forge into the mirror, beside its two branches. */
export interface Remotes {
  /** The repository's own address. */
  url: string;
  lookUp(address: string): Promise<RepositoryAccess>;
  /**
   * Fetches the repository's tags, unless the mirror's are known to be as new as the run's command.
   * Returns a name for the mirror's tags as they are now, which is never given to other tags or to another mirror.
   */
  fetchTags(): Promise<string>;
  fetchCommit(from: GitLogin, commit: string): Promise<void>;
  /** Returns why, by object id, for each that could not be fetched. */
  fetchLfsObjects(from: GitLogin, objects: LfsObject[]): Promise<Map<string, string>>;
}

/** What git need not be asked again. Each key starts with its mirror's directory. */
export class MirrorCache {
  /** To be cleared whenever a mirror may lose objects, since each stands for a merge commit. */
  readonly snapshots = new LRUCache<string, Snapshot>({
    max: 100,
    maxSize: MAX_CACHED_FILES,
    sizeCalculation: ({ files }) => files.size + 1,
  });
  /** Of commits such as a target branch's, which a push leaves as it was. */
  readonly listings = new LRUCache<string, Listing>({
    max: 100,
    maxSize: MAX_CACHED_FILES,
    sizeCalculation: ({ size }) => size + 1,
  });
  /** Such as config files and links. */
  readonly blobs = new LRUCache<string, Uint8Array>({
    maxSize: MAX_CACHED_BLOB_BYTES,
    sizeCalculation: ({ length }) => length + BYTES_PER_BLOB,
  });
}

/** Reads one repository's mirror. Its lists of files reach into the submodules that the run may fetch with the token. */
export class Mirror {
  readonly dir: string;
  readonly options: GitOptions;
  readonly remotes: Remotes;
  readonly #cache: MirrorCache | undefined;

  constructor(dir: string, options: GitOptions, remotes: Remotes, cache?: MirrorCache) {
    this.dir = dir;
    this.options = options;
    this.remotes = remotes;
    this.#cache = cache;
  }

  async has(commits: string[]): Promise<boolean> {
    const types = await this.#git({ input: asLines(commits) }).catFile(["--batch-check=%(objecttype)"]);
    return types === asLines(commits.map(() => "commit"));
  }

  async require(commits: string[]): Promise<void> {
    if (await this.has(commits)) return;
    throw new UserError(
      `The forge no longer has ${commits.map(shortCommit).join(" or ")} on its branch. It was probably force-pushed.`,
    );
  }

  /** Fails if a submodule on the forge cannot be fetched. What the allowlist says of each is asked every time. */
  async snapshot(job: Job, base: string): Promise<Snapshot> {
    const own = await this.superproject(job, base);
    if (own.unreadSubmodules.length === 0) return own;
    return { commit: own.commit, ...(await this.#expand(own.files, { mustFetch: true })) };
  }

  /**
   * The snapshot without what is in its submodules. Any worker gets the same one from the same two commits.
   * A command's runs share it, so it is remembered.
   */
  async superproject(job: Job, base: string): Promise<Snapshot> {
    const key = this.#snapshotKey(job, base);
    const snapshot = this.#cache?.snapshots.get(key) ?? (await this.#makeSnapshot(job, base));
    this.#cache?.snapshots.set(key, snapshot);
    return snapshot;
  }

  hasSnapshot(job: Job, base: string): boolean {
    return this.#cache?.snapshots.has(this.#snapshotKey(job, base)) ?? false;
  }

  /** What `head` changes since it left `base`. A move counts under both of its paths. */
  async changesOf(head: string, base: string): Promise<string[]> {
    return (await this.diffOf(head, base)).paths;
  }

  /** The same, with what git has before and after for each path outside the submodules. */
  async diffOf(head: string, base: string): Promise<Diff> {
    const { paths, entries, touchesSubmodules } = await this.#diff([`${base}...${head}`]);
    if (!touchesSubmodules) return { paths, entries };
    const from = await this.#git().cmd`merge-base ${base} ${head}`;
    const inside = await this.#changesWithSubmodules(from.trim(), head);
    return { paths: [...new Set([...paths, ...inside])], entries };
  }

  async isAncestor(commit: string, of: string): Promise<boolean> {
    return (await this.has([commit])) && (await this.#git().cmd`rev-list -1 ${`${of}..${commit}`}`) === "";
  }

  async changesBetween(from: string, to: string): Promise<string[]> {
    const { paths, touchesSubmodules } = await this.#diff([from, to]);
    return touchesSubmodules
      ? [...new Set([...paths, ...(await this.#changesWithSubmodules(from, to))])]
      : paths;
  }

  /** The files that git sees `head` as having moved since it left `base`. */
  async movesOf(head: string, base: string): Promise<{ from: string; to: string }[]> {
    const fields = splitAtNul(
      await this.#git()
        .cmd`diff --name-status --find-renames -l0 --diff-filter=R -z ${`${base}...${head}`} --`,
    );
    return fields.flatMap((from, index) => (index % 3 === 1 ? [{ from, to: fields[index + 1] ?? "" }] : []));
  }

  async tree(commit: string): Promise<Tree> {
    return this.treeOf(await this.listFiles(commit));
  }

  treeOf(files: Listing): Tree {
    return {
      files: [...files.keys()],
      submodules: gitlinksIn(files),
      links: () => this.#readLinks(files),
      read: (paths, maxBytes, maxTotal = Infinity) => this.#readFiles(files, paths, maxBytes, maxTotal),
      idOf(path) {
        const entry = files.get(path);
        return entry?.isLink ? `link ${entry.blob}` : entry?.blob;
      },
    };
  }

  async listFiles(commitOrTree: string): Promise<Listing> {
    const key = `${this.dir} ${commitOrTree}`;
    const own = this.#cache?.listings.get(key) ?? (await this.#listOwnFiles(commitOrTree));
    if (COMMIT_HASH.test(commitOrTree)) this.#cache?.listings.set(key, own);
    return (await this.#expand(own)).files;
  }

  /** Fetches a submodule's commit into the mirror, if the run may use the forge's token for its address. */
  async fetchSubmodule(
    submodule: Submodule & { address: string },
  ): Promise<Exclude<RepositoryAccess, { outcome: "unknown" }>> {
    const access = await this.remotes.lookUp(submodule.address);
    if (access.outcome === "unknown")
      throw cannotFetch(submodule, `Landfall could not tell whether it is allowed: ${access.reason}`);
    if (access.outcome === "allowed")
      await this.remotes.fetchCommit(access, submodule.commit).catch((error: unknown) => {
        throw error instanceof UserError ? cannotFetch(submodule, error.message, error.cause) : error;
      });
    return access;
  }

  async #listOwnFiles(commitOrTree: string): Promise<Listing> {
    return parseListing(await this.#list(listArguments(commitOrTree)));
  }

  /** Adds the files of the submodules. One that cannot be fetched is an error, or else counts as unread. */
  async #expand(own: Listing, { mustFetch = false } = {}): Promise<Omit<Snapshot, "commit">> {
    if (gitlinksIn(own).length === 0) return { files: own, unreadSubmodules: [] };
    const files = new Map(own);
    const unreadSubmodules: string[] = [];
    const git = (args: string[]): Promise<string> => this.#git().raw(args);
    const isInMirror = (submodule: Submodule & { address: string }): Promise<boolean> =>
      this.fetchSubmodule(submodule).then(
        ({ outcome }) => outcome === "allowed",
        (error: unknown) => {
          if (mustFetch || !(error instanceof UserError) || this.options.signal?.aborted) throw error;
          return false;
        },
      );
    const submodules = await submodulesOf({ path: "", address: this.remotes.url, files: own }, git);
    // Nested submodules join the list while it is gone through.
    for (const submodule of submodules) {
      if (submodules.length > MAX_SUBMODULES) throw tooManySubmodules();
      const { path, address, commit, isSkipped } = submodule;
      if (isSkipped) continue;
      if (address === null || !(await isInMirror({ ...submodule, address }))) {
        unreadSubmodules.push(path);
        continue;
      }
      const inner = await this.#listOwnFiles(commit);
      for (const [name, entry] of inner) files.set(`${path}/${name}`, entry);
      if (files.size > MAX_ENTRIES) throw tooManyEntries();
      submodules.push(...(await submodulesOf({ path, address, files: inner }, git)));
    }
    return { files, unreadSubmodules };
  }

  /** If a submodule's old commit cannot be read, all its files count as changed. If the new one, only its own path. */
  async #changesWithSubmodules(from: string, to: string): Promise<string[]> {
    const before = await this.listFiles(from);
    const { files: after, unreadSubmodules } = await this.#expand(await this.#listOwnFiles(to));
    const isKnown = (path: string): boolean => !unreadSubmodules.some((dir) => isInside(dir, path));
    return [
      ...[...after.keys()].filter((path) => before.get(path)?.blob !== after.get(path)?.blob),
      ...[...before.keys()].filter((path) => !after.has(path) && isKnown(path)),
    ];
  }

  #git(more: Partial<GitOptions> = {}): SimpleGit {
    return gitIn(this.dir, { ...this.options, ...more });
  }

  #snapshotKey(job: Job, base: string): string {
    return `${this.dir} ${base} ${job.run.revision.head} ${unmergedCommit(job, base)}`;
  }

  async #makeSnapshot(job: Job, base: string): Promise<Snapshot> {
    const unmerged = unmergedCommit(job, base);
    if (unmerged) return snapshotOf(unmerged, await this.#listOwnFiles(unmerged));
    const tree = await this.#mergeTrees(base, job.run.revision);
    const parents = [...new Set([base, job.run.revision.head])].flatMap((parent) => ["-p", parent]);
    const [commit, files] = await Promise.all([
      this.#git().raw(["commit-tree", "-m", "Merge", ...parents, tree]),
      this.#listOwnFiles(tree),
    ]);
    return snapshotOf(commit.trim(), files);
  }

  async #mergeTrees(base: string, { head, baseBranch }: Revision): Promise<string> {
    try {
      return (await this.#git().cmd`merge-tree --write-tree --name-only ${base} ${head}`).trim();
    } catch (error) {
      // A merge with conflicts exits with 1, and still prints its tree.
      if (!(error instanceof GitFailed && error.exitCode === 1 && error.stdout !== "")) throw error;
      const conflicts = error.stdout.match(/^CONFLICT.*/gm) ?? [];
      throw new UserError(`The pull request cannot be merged into ${baseBranch}:\n${conflicts.join("\n")}`);
    }
  }

  /** Git prints two fields for each path: both modes with both ids, and then the path. */
  async #diff(revisions: string[]): Promise<Diff & { touchesSubmodules: boolean }> {
    const args = [
      "diff",
      "--raw",
      "--no-abbrev",
      "--no-renames",
      "--ignore-submodules=none",
      "-z",
      ...revisions,
      "--",
    ];
    const fields = await this.#list(args);
    const paths = fields.filter((_field, index) => index % 2 === 1);
    const modes = fields.flatMap((field, index) => (index % 2 === 0 ? field.slice(1).split(" ", 2) : []));
    const entries = new Map(paths.map((path, index) => [path, fields[index * 2] ?? ""]));
    return {
      paths,
      entries,
      touchesSubmodules: modes.includes(MODES.submodule) || paths.includes(GITMODULES),
    };
  }

  /** The entries that a command prints, each ended by a NUL. Git is stopped when there are too many. */
  async #list(args: string[]): Promise<string[]> {
    let count = 0;
    const isTooMany = (chunk: Buffer): boolean => {
      for (let at = chunk.indexOf(0); at >= 0; at = chunk.indexOf(0, at + 1)) count++;
      return count > MAX_ENTRIES;
    };
    const output = await this.#unless(isTooMany, (options) => this.#git(options).raw(args));
    if (output === null) throw tooManyEntries();
    return splitAtNul(output);
  }

  /** Stops git, and gives null, once it has printed too much. */
  async #unless<T>(
    isTooMuch: (chunk: Buffer) => boolean,
    run: (options: Partial<GitOptions>) => Promise<T>,
  ): Promise<T | null> {
    const tooMuch = new AbortController();
    const signal = AbortSignal.any([tooMuch.signal, ...(this.options.signal ? [this.options.signal] : [])]);
    try {
      const output = await run({ signal, onOutput: (chunk) => isTooMuch(chunk) && tooMuch.abort() });
      return tooMuch.signal.aborted ? null : output;
    } catch (error) {
      if (tooMuch.signal.aborted) return null;
      throw error;
    }
  }

  async #readLinks(files: Listing): Promise<Map<string, string>> {
    const links = [...files].flatMap(([at, { isLink, blob }]) => (isLink ? { at, blob } : []));
    const targets = await this.#readBlobs(links, MAX_LINK_BYTES, MAX_BYTES_OF_ALL_LINKS);
    return new Map(links.map(({ at }, index) => [at, String(targets[index])]));
  }

  async #readFiles(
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
    const keyOf = ({ blob }: BlobAt): string => `${this.dir} ${blob}`;
    const cached = files.map((file) => this.#cache?.blobs.get(keyOf(file)));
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
        if (files.length <= FEW_BLOBS) this.#cache?.blobs.set(keyOf(file), new Uint8Array(content));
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
    const batch = await this.#unless(isPastLimit, read);
    if (batch) return batch;
    const sizes = (await this.#git({ input }).catFile(["--batch-check=%(objectsize)"])).split("\n");
    const large = files.find((_file, index) => Number(sizes[index]) > maxBytes);
    if (large) throw new FileTooLarge(large.at, maxBytes);
    if (sizes.reduce((sum, size) => sum + (Number(size) || 0), 0) > maxTotal)
      throw new TooMuchToRead(maxTotal);
    return read();
  }
}

function snapshotOf(commit: string, ownFiles: Listing): Snapshot {
  return { commit, files: ownFiles, unreadSubmodules: gitlinksIn(ownFiles) };
}

/** The commit to run on, unless that is the merge of the head into the base. */
function unmergedCommit({ run, checkoutStrategy }: Job, base: string): string | null {
  if ("project" in run && run.project.deletion) return base;
  return checkoutStrategy === "branch" ? run.revision.head : null;
}

function asLines(items: string[]): string {
  return items.map((item) => `${item}\n`).join("");
}
