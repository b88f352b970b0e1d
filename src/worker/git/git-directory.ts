import { lstatSync, mkdirSync, readdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { LRUCache } from "lru-cache";
import type { Job } from "../../core/jobs.ts";
import { removeTree } from "../../system/files.ts";
import type { WorkTree } from "./work-tree.ts";

const MAX_CACHED = 16;
const INDEX = ".git/index";

/** A `.git` without its index. Each folder comes before what it holds, and has no content. */
type Clone = { path: string; mode: number; content?: Buffer }[];

/** The remotes and the current branch that scripts find, which are those under Atlantis. */
interface Layout {
  /** The address of the remote `source`, if there is one. */
  source: string | null;
  /** Null for a detached HEAD. */
  branch: { name: string; remote: string } | null;
}

/** Most checkouts of a repository start from the same `.git`, and making it takes git six processes. */
export class CachedClones {
  /** With the refs of a command, whose projects all have the same. */
  readonly withRefs = new LRUCache<string, Clone>({ max: MAX_CACHED });
  readonly #made = new LRUCache<string, Promise<Clone>>({ max: MAX_CACHED });

  /** With the remotes and tags, and no other refs. */
  get(key: string, make: () => Promise<Clone>): Promise<Clone> {
    // The run that began to make it may have been stopped.
    const made = this.#made.get(key)?.catch(make) ?? make();
    this.#made.set(key, made);
    return made;
  }
}

/**
 * Gives the superproject its `.git`, and returns the function that sets its refs. It must come before any code of
 * the pull request. A branch's name is only ever part of a full ref or key.
 */
export async function writeGitDirectory(
  tree: WorkTree,
  job: Job,
  { baseCommit, headUrl }: { baseCommit: string; headUrl: string },
  cache: CachedClones | undefined,
): Promise<() => Promise<void>> {
  const { run, checkoutStrategy } = job;
  const { head, headBranch, baseBranch, fork } = run.revision;
  const isPull = run.subject.kind === "pull";
  const hasSource = isPull && (fork || checkoutStrategy !== "branch");
  const headRemote = hasSource ? "source" : "origin";
  const isOnHead = checkoutStrategy === "branch" && tree.commit === head;
  const branch = isOnHead ? { name: headBranch, remote: headRemote } : { name: baseBranch, remote: "origin" };
  const layout = {
    source: hasSource ? headUrl : null,
    // What an API run or a drift check names may be a tag or a commit.
    branch: isPull ? branch : null,
  };
  const refs = new Map([
    [`refs/remotes/origin/${baseBranch}`, baseCommit],
    [isPull ? `refs/heads/${branch.name}` : "HEAD", tree.commit],
  ]);
  if (isPull) refs.set(`refs/remotes/${headRemote}/${headBranch}`, head);
  const updates = [...refs].map(([ref, commit]) => `update ${ref}\0${commit}\0\0`).join("");

  const key = JSON.stringify([await tree.mirror.remotes.fetchTags(), tree.address, layout]);
  const make = (): Promise<Clone> => makeClone(tree, layout);
  const withRefs = cache?.withRefs.get(key + updates);
  if (withRefs && isIn(tree.dir, withRefs)) await removeTree(join(tree.dir, INDEX));
  else await writeClone(tree.dir, withRefs ?? (await (cache?.get(key, make) ?? make())));
  return async () => {
    if (withRefs) return;
    await tree.git(
      ["-c", "core.logAllRefUpdates=false", "update-ref", "--no-deref", "--stdin", "-z"],
      {},
      updates,
    );
    cache?.withRefs.set(key + updates, readFolder(tree.dir, ".git"));
  };
}

/** Whether the last run has left exactly this, apart from the index. Removing and making its folders is slow. */
function isIn(top: string, clone: Clone): boolean {
  const paths = new Set([INDEX, ...clone.map(({ path }) => path)]);
  return clone.every(({ path, mode, content }) => {
    const stats = lstatSync(join(top, path), { throwIfNoEntry: false });
    if (stats?.mode !== mode) return false;
    if (!content) return readdirSync(join(top, path)).every((name) => paths.has(join(path, name)));
    return (
      stats.nlink === 1 && stats.size === content.length && readFileSync(join(top, path)).equals(content)
    );
  });
}

async function writeClone(top: string, clone: Clone): Promise<void> {
  await removeTree(join(top, ".git"));
  for (const { path, content } of clone) {
    if (content) writeFileSync(join(top, path), content, { flag: "wx" });
    else mkdirSync(join(top, path));
  }
}

async function makeClone(tree: WorkTree, { source, branch }: Layout): Promise<Clone> {
  // Git clones only into an empty directory, which a cached checkout is not.
  const clone = join(tree.target.scratchDir, "clone");
  const settings = source ? [`url=${source}`, "fetch=+refs/heads/*:refs/remotes/source/*"] : [];
  await tree.cloneMirror(
    clone,
    settings.map((setting) => `--config=remote.source.${setting}`),
  );
  if (branch) {
    const ref = `refs/heads/${branch.name}`;
    await tree.git(["-C", clone, "symbolic-ref", "HEAD", ref]);
    await tree.git(["-C", clone, "config", `branch.${branch.name}.remote`, branch.remote]);
    await tree.git(["-C", clone, "config", `branch.${branch.name}.merge`, ref]);
  }
  return readFolder(clone, ".git");
}

function readFolder(top: string, folder: string): Clone {
  const describe = (path: string): Clone[number] => ({ path, mode: lstatSync(join(top, path)).mode });
  const entries = readdirSync(join(top, folder), { withFileTypes: true }).flatMap((entry) => {
    const path = join(folder, entry.name);
    if (entry.isDirectory()) return readFolder(top, path);
    // Git's sample hooks would be most of the files, and the index may be being written.
    return /^\.git\/(hooks\/|index)/.test(path)
      ? []
      : { ...describe(path), content: readFileSync(join(top, path)) };
  });
  return [describe(folder), ...entries];
}
