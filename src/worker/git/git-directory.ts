import { mkdirSync, readdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { LRUCache } from "lru-cache";
import { headRepositoryUrl } from "../../core/git-address.ts";
import type { Job } from "../../core/jobs.ts";
import { allEnded } from "../../system/waiting.ts";
import type { WorkTree } from "./work-tree.ts";

const MAX_REMEMBERED = 16;

/** A `.git` without an index. Each folder comes before what it holds, and has no content. */
type GitDirectory = { path: string; content?: Buffer }[];

/** The plans of one command get the same `.git`, and making it takes git eight processes. */
export class GitDirectories {
  readonly #made = new LRUCache<string, Promise<GitDirectory>>({ max: MAX_REMEMBERED });

  get(key: string, make: () => Promise<GitDirectory>): Promise<GitDirectory> {
    // The run that began to make it may have been stopped.
    const made = this.#made.get(key)?.catch(make) ?? make();
    this.#made.set(key, made);
    return made;
  }
}

/** Gives the superproject its `.git`, with the commit as its HEAD. It must come before any code of the pull request. */
export async function writeGitDirectory(
  tree: WorkTree,
  job: Job,
  baseCommit: string,
  cache: GitDirectories | undefined,
): Promise<void> {
  const { run } = job;
  const make = (): Promise<GitDirectory> => makeGitDirectory(tree, job, baseCommit);
  // Another command may have other tags.
  const command = run.kind === "plan" ? run.discoveryId : undefined;
  const key = JSON.stringify([command, tree.commit, baseCommit, run.revision]);
  const entries = await (cache && command ? cache.get(key, make) : make());
  // These few small files cost far less without the thread pool.
  for (const { path, content } of entries) {
    if (content) writeFileSync(join(tree.dir, path), content, { flag: "wx" });
    else mkdirSync(join(tree.dir, path));
  }
}

/** Scripts find the branches and remotes as they do under Atlantis. A branch's name is only ever part of a full ref. */
async function makeGitDirectory(tree: WorkTree, job: Job, baseCommit: string): Promise<GitDirectory> {
  const { commit, target } = tree;
  const { run, checkoutStrategy } = job;
  const { head, headBranch, baseBranch, fork } = run.revision;
  const isPull = run.subject.kind === "pull";
  const hasSource = isPull && (fork || checkoutStrategy !== "branch");
  const headUrl = headRepositoryUrl(job.git, run.subject.repo, run.revision);
  const source = [`url=${headUrl}`, "fetch=+refs/heads/*:refs/remotes/source/*"];

  // Git clones only into an empty directory, which a cached checkout is not.
  const clone = join(target.scratchDir, "clone");
  const git = (...args: string[]): Promise<string> => tree.git(["-C", clone, ...args]);
  await tree.mirror.remotes.fetchTags();
  await tree.cloneMirror(
    clone,
    hasSource ? source.map((setting) => `--config=remote.source.${setting}`) : [],
  );

  const baseRef = `refs/remotes/origin/${baseBranch}`;
  const headRef = `refs/remotes/${hasSource ? "source" : "origin"}/${headBranch}`;
  const setBase = git("update-ref", baseRef, baseCommit);
  if (isPull) {
    const isOnHead = checkoutStrategy === "branch" && commit === head;
    const [branch, upstream] = isOnHead ? [headBranch, headRef] : [baseBranch, baseRef];
    const ref = `refs/heads/${branch}`;
    await allEnded([
      // The branch must exist first, or git takes a tag named HEAD for it. Not at once: both may lock HEAD.
      git("update-ref", ref, commit).then(() => git("symbolic-ref", "HEAD", ref)),
      setBase.then(() => git("update-ref", headRef, head)),
    ]);
    await git("branch", "--quiet", `--set-upstream-to=${upstream}`);
  } else {
    // What an API run or a drift check names may be a tag or a commit.
    await allEnded([setBase, git("update-ref", "--no-deref", "HEAD", commit)]);
  }
  return readFolder(clone, ".git");
}

function readFolder(top: string, folder: string): GitDirectory {
  const entries = readdirSync(join(top, folder), { withFileTypes: true }).flatMap((entry) => {
    const path = join(folder, entry.name);
    if (entry.isDirectory()) return readFolder(top, path);
    // Git's sample hooks would be most of the files.
    return folder === ".git/hooks" ? [] : { path, content: readFileSync(join(top, path)) };
  });
  return [{ path: folder }, ...entries];
}
