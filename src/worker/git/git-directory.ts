import { mkdirSync, readdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { LRUCache } from "lru-cache";
import type { Job } from "../../core/jobs.ts";
import type { WorkTree } from "./work-tree.ts";

const MAX_CACHED = 16;

/** A `.git` without its index. Each folder comes before what it holds, and has no content. */
type Clone = { path: string; content?: Buffer }[];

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
  for (const { path, content } of withRefs ?? (await (cache?.get(key, make) ?? make()))) {
    if (content) writeFileSync(join(tree.dir, path), content, { flag: "wx" });
    else mkdirSync(join(tree.dir, path));
  }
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
  const entries = readdirSync(join(top, folder), { withFileTypes: true }).flatMap((entry) => {
    const path = join(folder, entry.name);
    if (entry.isDirectory()) return readFolder(top, path);
    // Git's sample hooks would be most of the files, and the index may be being written.
    return /^\.git\/(hooks\/|index)/.test(path) ? [] : { path, content: readFileSync(join(top, path)) };
  });
  return [{ path: folder }, ...entries];
}
