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
  /** 0 for a call. */
  number: number;
  /** Set for an API call on a branch, tag or commit. It lives as a pull request of its own until it ends. */
  call?: { id: string; cloneUrl: string; drift?: DriftOrigin };
}

/** Marks a call as a drift check. */
export interface DriftOrigin {
  isScheduled: boolean;
  isDefaultBranch: boolean;
}

/** A pull request as the forge described it when last asked. */
export interface Pull {
  url: string;
  author: string;
  open: boolean;
  draft: boolean;
  fork: boolean;
  /** Empty on a forge that has none. */
  labels: string[];
  /** Empty for a call, until a worker has looked its branch up. */
  head: string;
  headBranch: string;
  baseBranch: string;
  headRepo: { owner: string; name: string };
}

/** Enough to name a pull request to people and to send it an event. */
export interface PullLink {
  ref: PullRef;
  url: string;
}

/** One person's latest verdict on a pull request. */
export interface Review {
  user: string;
  approves: boolean;
  /** Whether it was given at the present head; null if the forge does not say. */
  atHead: boolean | null;
}

export const MERGE_METHODS = ["merge", "rebase", "squash"] as const;

export interface MergeOrder {
  /** Nothing but this commit may be merged. */
  head: string;
  /** Null leaves it to the repository's settings. */
  method: (typeof MERGE_METHODS)[number] | null;
  deleteBranch: boolean;
}

/** Who an API call acts as. No forge's webhook gives a name that starts so. */
export const API_USER = "@api";
/** Who a drift check acts as, whether a schedule or a call started it. */
export const DRIFT_USER = "@drift";

export function repoKey(repo: Repo): string {
  return `${repo.forge}.${repo.uid}`;
}

export function pullKey(ref: PullRef): string {
  return `${repoKey(ref.repo)}.${ref.call?.id ?? ref.number}`;
}

export function samePull(a: PullRef, b: PullRef): boolean {
  return pullKey(a) === pullKey(b);
}

export function shortCommit(commit: string): string {
  return commit.slice(0, 8);
}

export interface PullStanding {
  approved: boolean;
  mergeable: boolean;
}

export function sameUser(a: string, b: string): boolean {
  return a.toLowerCase() === b.toLowerCase();
}

/** One spelling for a branch, however it was named. Any other ref stays whole. */
export function shortRef(ref: string): string {
  return ref.replace(/^refs\/heads\//, "");
}
