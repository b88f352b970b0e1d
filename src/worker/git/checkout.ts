import { cpSync, mkdirSync, renameSync, statfsSync, statSync } from "node:fs";
import { basename, dirname, join, posix, relative } from "node:path";
import { headRepositoryUrl } from "../../core/git-address.ts";
import type { Job } from "../../core/jobs.ts";
import { isInside } from "../../core/projects/project.ts";
import { ifExistsSync, realPathOf } from "../../system/files.ts";
import { allEnded } from "../../system/waiting.ts";
import { digest } from "../files.ts";
import { type CachedCheckouts, indexCopyOf, removeCheckout } from "./cached-checkouts.ts";
import { objectFormatOf, splitAtNul } from "./git.ts";
import { writeGitDirectory } from "./git-directory.ts";
import { checkOutLfsFiles, type LfsSource } from "./lfs.ts";
import { listArguments, MAX_ENTRIES, parseListing, tooManyEntries } from "./listing.ts";
import type { Mirror } from "./mirror.ts";
import {
  cannotFetch,
  MAX_SUBMODULES,
  type Submodule,
  submodulesOf,
  tooManySubmodules,
} from "./submodules.ts";
import { type CleanState, describeDirs, findTouched } from "./touched.ts";
import type { Listing } from "./tree.ts";
import { type CheckoutTarget, type Differences, explainFetch, WorkTree } from "./work-tree.ts";

/** There a write through `mmap` leaves a file's times as they were, so the cache could not tell that it has changed. */
const TMPFS = 0x01021994;

/** Looking at this many files costs about as much as starting git. */
const FEW_FILES = 1_000;

export interface Checkout {
  root: string;
  commit: string;
  /** With those of its submodules. */
  files: Listing;
  differences(): Promise<Differences>;
  /** The new files that .gitignore does not cover. */
  untracked(): Promise<string[]>;
  /** Whether the commit has the file at this absolute path. */
  tracks(file: string): Promise<boolean>;
  /** Moves the files into the cache that `checkOut` was given. Nothing may be running in them. Absent if they cannot be cached. */
  moveToCache?(): void;
}

/** What `git clone --recurse-submodules` gives. Its `.git` borrows the mirror's objects, and shares nothing else with it. */
export async function checkOut(
  mirror: Mirror,
  job: Job,
  baseCommit: string,
  target: CheckoutTarget,
  cache?: CachedCheckouts,
): Promise<Checkout> {
  const { root } = target;
  const index = join(root, ".git/index");
  const keptIndex = indexCopyOf(root);
  await removeCheckout(root);
  mkdirSync(root, { recursive: true });
  const { commit, files: ownFiles, unreadSubmodules } = await mirror.superproject(job, baseCommit);
  const key = cacheKey(mirror, commit, ownFiles);
  const hasSubmodules = unreadSubmodules.length > 0;
  // This replaces the directory, so it comes before the sandbox starts.
  const cached = hasSubmodules ? null : await cache?.take(key, root);
  const asWanted = cached?.commit === commit ? cached : null;
  target.executor.prepare();

  const { base, authorization } = job.git;
  const headUrl = headRepositoryUrl(job.git, job.run.subject.repo, job.run.revision);
  const top = new WorkTree({ path: "", address: base.url, commit }, mirror, target);
  top.files = ownFiles;
  const setRefs = await writeGitDirectory(top, job, { baseCommit, headUrl }, cache?.clones);
  ifExistsSync(() => renameSync(keptIndex, index));
  await allEnded([setRefs(), !asWanted && top.git(["read-tree", "--reset", "-u", commit])]);
  // What a fork's pull request adds to LFS is stored with the fork.
  await checkOutLfsFiles(
    top,
    [...new Set([base.url, headUrl])].map((url) => ({ url, authorization })),
  );
  const trees = [top];
  await checkOutSubmodules(top, trees);
  const files = hasSubmodules ? filesOf(trees) : ownFiles;

  cpSync(index, keptIndex, { preserveTimestamps: true });
  await allEnded(trees.map((tree) => tree.rememberIndex()));
  // Only git's own files are known to be right when the tree is used again.
  const isCacheable = !hasSubmodules && !top.hasLfsFiles && statfsSync(root).type !== TMPFS;
  const dirs = isCacheable && (asWanted?.dirs ?? (await describeDirs(root, files)));
  const state = dirs && { commit, files, dirs, writtenAtMs: statSync(keptIndex).ctimeMs };
  return {
    root,
    commit,
    files,
    async differences() {
      const written = state && files.size <= FEW_FILES && (await onlyAdded(root, state));
      if (written) return { written, deleted: [] };
      const all: Differences[] = [];
      const isGone = ({ path }: WorkTree): boolean =>
        all.some(({ deleted }) => deleted.some((dir) => isInside(dir, path)));
      for (const tree of trees) if (!isGone(tree)) all.push(await tree.differences());
      return {
        written: all.flatMap(({ written }) => written),
        deleted: all.flatMap(({ deleted }) => deleted),
      };
    },
    async untracked() {
      const all: string[][] = [];
      for (const tree of trees) all.push(await tree.untracked());
      return all.flat();
    },
    async tracks(file) {
      const dir = realPathOf(dirname(file));
      return dir !== null && files.has(relative(root, join(dir, basename(file))));
    },
    ...(cache && state && { moveToCache: () => cache.keep(key, root, state) }),
  };
}

/** What a run has added, if it touched none of git's files, as most do not. Otherwise git must compare them. */
async function onlyAdded(root: string, state: CleanState): Promise<string[] | null> {
  const found = await findTouched(root, state).catch(() => null);
  return found?.isComplete ? found.touched.filter((path) => basename(path) !== ".git").sort() : null;
}

/** Adds each to `trees`, nested ones too. */
async function checkOutSubmodules(parent: WorkTree, trees: WorkTree[]): Promise<void> {
  const submodules = await submodulesOf(parent, parent.git);
  if (submodules.length === 0) return;
  const inParent = ({ path }: Submodule): string => posix.relative(`/${parent.path}`, `/${path}`);
  for (const submodule of submodules.filter(({ isSkipped }) => !isSkipped)) {
    if (trees.length > MAX_SUBMODULES) throw tooManySubmodules();
    const { tree, lfsSource } = await cloneSubmodule(submodule, parent);
    trees.push(tree);
    await tree.git(["checkout", "--quiet", "--force", "--detach", tree.commit]);
    tree.files = parseListing(splitAtNul(await tree.git(listArguments(tree.commit))));
    if (trees.reduce((count, { files }) => count + files.size, 0) > MAX_ENTRIES) throw tooManyEntries();
    await checkOutLfsFiles(tree, lfsSource);
    await checkOutSubmodules(tree, trees);
  }
  // Git registers them and moves each `.git` into the parent's, so `git submodule update` finds nothing to do.
  const paths = submodules.filter(({ address }) => address !== null).map(inParent);
  if (paths.length > 0)
    await parent.git(["submodule", "--quiet", "init", "--", ...paths], { GIT_LITERAL_PATHSPECS: "1" });
  await parent.git(["submodule", "--quiet", "absorbgitdirs"]);
  await parent.leaveOut(submodules.filter(({ isSkipped }) => isSkipped).map(inParent));
}

/** Gives the submodule's directory a repository that has its commit. */
async function cloneSubmodule(
  submodule: Submodule,
  { mirror, target }: WorkTree,
): Promise<{ tree: WorkTree; lfsSource: LfsSource }> {
  const { path, address, commit } = submodule;
  if (address === null)
    throw cannotFetch(
      submodule,
      `It has no address in .gitmodules, or git cannot read that file. Add one, or remove the submodule with git rm --cached.`,
    );
  const tree = new WorkTree({ path, address, commit }, mirror, target);
  const access = await mirror.fetchSubmodule({ ...submodule, address });
  if (access.outcome === "allowed") {
    // The mirror's tags are the superproject's.
    await tree.cloneMirror(".", ["--no-tags"]);
    return { tree, lfsSource: [access] };
  }
  try {
    await tree.gitAsStep(address, ["clone", "--no-checkout", "--origin=origin", "--", address, "."]);
    await tree
      .git(["cat-file", "-e", commit])
      .catch(() => tree.gitAsStep(address, ["fetch", "--quiet", "origin", commit]));
  } catch (error) {
    throw cannotFetch(submodule, explainFetch(error, access.reason));
  }
  return { tree, lfsSource: access };
}

function filesOf(trees: WorkTree[]): Listing {
  return new Map(
    trees.flatMap(({ path, files }) =>
      [...files].map(([name, entry]) => [posix.join(path, name), entry] as const),
    ),
  );
}

/** Attributes say how a file is written out, and git does not write an unchanged file again when they change. */
function cacheKey(mirror: Mirror, commit: string, files: Listing): string {
  const attributes: string[] = [];
  for (const [path, { blob, isLink }] of files)
    if (path.endsWith(".gitattributes")) attributes.push(`${path} ${blob} ${isLink}`);
  return digest(mirror.dir, objectFormatOf(commit), JSON.stringify(attributes));
}
