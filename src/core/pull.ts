export interface Repo {
  /** Which configured forge hosts it. */
  forge: string;
  /** The forge's own identifier, which survives a rename. */
  uid: string;
  /** What allowlists and repos.yaml match, such as `git.intra/tf/rancher`. */
  id: string;
  /** The two path segments that the forge's API and git URLs take. */
  owner: string;
  name: string;
}

export interface PullRef {
  repo: Repo;
  number: number;
}

/** The code that a subject's runs work on. */
export interface Revision {
  /** Empty for a ref, until a worker has looked it up. */
  head: string;
  /** A pull request's branch, or the ref as it was named. */
  headBranch: string;
  baseBranch: string;
  headRepo: { owner: string; name: string };
  fork: boolean;
  author: string;
  /** Empty if it has no page on the forge. */
  url: string;
  /** Set once a pull request has been merged. `head` stays its last head. */
  merged?: Merge;
}

export interface Merge {
  /** The target branch's head right after the merge, by whatever method. */
  commit: string;
  /** A commit of the target branch that has none of the pull request's commits: the latest that the forge names. */
  before: string | null;
  /** On the forge's clock. */
  at: number | null;
  user: string | null;
}

/** A pull request as the forge described it when last asked. */
export interface Pull extends Revision {
  open: boolean;
  draft: boolean;
  /** Empty on a forge that has none. */
  labels: string[];
}

/** A commit that a merge queue has made of the target branch, a pull request and those ahead of it. */
export interface MergeGroup {
  repo: Repo;
  head: string;
  /** The queue's own branch for that commit. Both branches are without `refs/heads/`. */
  headBranch: string;
  baseBranch: string;
}

export interface QueuedPull {
  number: number;
  /** The head that it has in the queue. */
  head: string;
  author: string;
  url: string;
}

/** One person's latest verdict on a pull request. */
export interface Review {
  user: string;
  approves: boolean;
  /** The head that was reviewed, perhaps abbreviated. Null if that is not certain. */
  commit: string | null;
  /** Set if the forge names no commit, so that `commit` was worked out from times. */
  isInferred?: true;
  /** When it was given, on the forge's clock. Null if the forge does not say. */
  at: number | null;
  /** Set if the forge may have recorded it this much later than it was given. */
  maxLagMs?: number;
}

/** Whether a pull request meets the two requirements that scripts are told about. */
export interface RequirementStatus {
  approved: boolean;
  mergeable: boolean;
}

export const MERGE_METHODS = ["merge", "rebase", "squash"] as const;

export interface MergeParams {
  /** Nothing but this commit may be merged. */
  head: string;
  /** Null leaves it to the repository's settings. */
  method: (typeof MERGE_METHODS)[number] | null;
  deleteBranch: boolean;
}

export function repoKey(repo: Repo): string {
  return `${repo.forge}.${repo.uid}`;
}

/** A whole hash, of SHA-1 or SHA-256. */
export const COMMIT_HASH = /^([0-9a-f]{40}|[0-9a-f]{64})$/;

export function shortCommit(commit: string): string {
  return commit.slice(0, 8);
}

export function sameUser(a: string, b: string): boolean {
  return a.toLowerCase() === b.toLowerCase();
}

/** One spelling for a branch, however it was named. Any other ref stays whole. */
export function shortRef(ref: string): string {
  return ref.replace(/^refs\/heads\//, "");
}
