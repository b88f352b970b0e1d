import { LRUCache } from "lru-cache";
import type { SimpleGit } from "simple-git";
import type { GitLogin, Job, RepositoryAccess } from "../../core/jobs.ts";
import { isInside } from "../../core/projects/project.ts";
import { COMMIT_HASH, type Revision, shortCommit } from "../../core/pull.ts";
import { UserError } from "../../core/user-error.ts";
import { Blobs, newBlobCache } from "./blobs.ts";
import { asLines, GitFailed, type GitOptions, gitIn, splitAtNul, unlessTooMuch } from "./git.ts";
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
import type { Listing, Tree } from "./tree.ts";

const MAX_CACHED_FILES = 100_000;

/** The commit that Terraform runs on, with its files. */
export interface Snapshot {
  commit: string;
  files: Listing;
  /** The submodules whose files only a checkout can show, such as those on another host. */
  unreadSubmodules: string[];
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
  readonly blobs = newBlobCache();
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
      `The forge no longer has ${commits.map(shortCommit).join(" or ")} on its branch. It was probably force-pushed. If not, the forge is behind: try again.`,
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
    const blobs = new Blobs(this.dir, this.options, this.#cache?.blobs);
    return {
      files: [...files.keys()],
      submodules: gitlinksIn(files),
      links: () => blobs.readLinks(files),
      read: (paths, maxBytes, maxTotal = Infinity) => blobs.readFiles(files, paths, maxBytes, maxTotal),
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
    const output = await unlessTooMuch(this.options, isTooMany, (options) => this.#git(options).raw(args));
    if (output === null) throw tooManyEntries();
    return splitAtNul(output);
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
