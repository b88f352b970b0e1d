import type { TaskQueue } from "../../../../scripts/lib/one-at-a-time.ts";
import type { MergeMethod } from "../types.ts";
import type { WebhookSender } from "../webhook-sender.ts";

export type Permission = "REPO_READ" | "REPO_WRITE" | "REPO_ADMIN";

export interface Instance {
  /** With the context path. */
  baseUrl: string;
  dir: string;
  users: User[];
  repositories: Repository[];
  /** Whether it lists a pull request's builds for its own pages, which no release promises. */
  listsPullBuilds: boolean;
  nextId(): number;
}

export interface User {
  id: number;
  name: string;
  displayName: string;
  token: string;
  groups?: string[];
  /** Such an account may not look at other users. */
  unlicensed?: boolean;
  /** Such an account is refused everything. */
  hasNoAccess?: boolean;
}

export interface Project {
  id: number;
  key: string;
  name: string;
  /** Set on a personal project. */
  owner?: User;
  hooks?: Hook[];
}

/** A webhook as the settings show it. Only a repository's `webhook` is sent. */
export interface Hook {
  url: string;
  active: boolean;
  events: string[];
  configuration: { secret?: string };
}

export interface Repository {
  id: number;
  slug: string;
  project: Project;
  origin?: Repository;
  gitDir: string;
  permissions: Map<User, Permission>;
  webhook?: { webhooks: WebhookSender; secret: string };
  hooks?: Hook[];
  lacksDefaultBranch?: boolean;
  isArchived?: boolean;
  /** The slug that it had before it was renamed. */
  formerSlug?: string;
  /** The pull requests that target this repository. */
  pulls: Pull[];
  builds: Build[];
  checks: MergeChecks;
  /** Orders changes that read and then write refs. A fork shares its origin's. */
  inTurn: TaskQueue;
}

export interface MergeChecks {
  /** `branch` may be a pattern. */
  requiredBuilds: { branch: string; keys: string[]; forMergeQueueOnly?: boolean }[];
  minimumBuilds: number;
  /** The summary of both checks of builds. */
  buildsSummary: string;
  /** Those whom the branch permissions do not let merge. */
  mayNotMerge: string[];
  hasMergeQueue: boolean;
  /** Those of other checks. Each is a summary, or has its detail too. */
  otherVetoes: (string | [summary: string, detail: string])[];
}

export interface Ref {
  repository: Repository;
  branch: string;
  commit: string;
}

export interface Pull {
  id: number;
  version: number;
  title: string;
  state: "OPEN" | "DECLINED" | "MERGED";
  draft: boolean;
  deleted: boolean;
  author: User;
  from: Ref;
  to: Ref;
  createdDate: number;
  updatedDate: number;
  closedDate?: number;
  isQueued?: boolean;
  mergeCommit?: string;
  mergedBy?: MergeMethod;
  reviews: Map<User, { status: "APPROVED" | "NEEDS_WORK"; lastReviewedCommit: string }>;
  /** Oldest first, replies included. */
  comments: Comment[];
  /** Oldest first. */
  activities: Activity[];
}

export interface Comment {
  id: number;
  version: number;
  text: string;
  author: User;
  parent?: Comment;
  reactions: { user: User; emoticon: string }[];
  createdDate: number;
  updatedDate: number;
}

export interface Activity {
  id: number;
  createdDate: number;
  user: User;
  action:
    | "OPENED"
    | "COMMENTED"
    | "RESCOPED"
    | "UPDATED"
    | "DECLINED"
    | "REOPENED"
    | "MERGED"
    | "APPROVED"
    | "REVIEWED";
  comment?: Comment;
  /** The fields that only this action has. */
  details?: object;
}

export interface Build {
  commit: string;
  dateAdded: number;
  key: string;
  state: "INPROGRESS" | "SUCCESSFUL" | "FAILED" | "CANCELLED" | "UNKNOWN";
  url: string;
  name?: string | null;
  description?: string | null;
  parent?: string | null;
  ref?: string | null;
}
