import type { MergeMethod } from "../types.ts";
import type { WebhookSender } from "../webhook-sender.ts";

export interface Team {
  name: string;
  slug: string;
  parent?: string;
  members: Record<string, "active" | "pending">;
}

/** Whom a token stands for, and what it may do. */
export interface StatusApp {
  id: number;
  slug: string;
  isPrivate?: boolean;
  hasLogo?: boolean;
}

export interface Grant {
  login: string;
  /** Set for an App's token, which reaches only that owner's repositories. */
  installedAt?: string;
  expiresAt?: number;
  readOnly?: boolean;
  /** Set for an App's token and a fine-grained one. */
  permissions?: Permissions;
  /** A classic token's, if they are not the usual ones. */
  scopes?: string[];
}

export type Permissions = Record<string, "read" | "write">;

export interface Hook {
  url: string;
  events: string[];
  active?: boolean;
  secret?: string;
}

export interface Instance {
  /** In place of the hour for which an App's token lasts. */
  tokenLifeMs?: number;
  baseUrl: string;
  dir: string;
  nextId(): number;
  webhookSecret: string;
  repositories: Repository[];
  /** The same in every repository. */
  permissions: Record<string, "admin" | "write" | "read">;
  /** The same in every organization. */
  teams: Team[];
  tokens: Map<string, Grant>;
  canReadPermissions: boolean;
  /** As Enterprise Server 3.10, which has neither rulesets nor merge queues. */
  isOld: boolean;
  /** Requests and webhooks that went against GitHub's published schemas. */
  violations: string[];
  app?: { id: number; slug: string; publicKey: string; permissions: Permissions; hook?: Hook };
  /** The same in every organization. */
  organizationHooks: Hook[];
  /** The App's installation ids by owner. */
  installations: Map<string, number>;
}

/** Classic protection of main. */
export interface Protection {
  checks: { context: string; app_id: number | null }[];
  approvals?: number;
  strict?: boolean;
  resolvedThreads?: boolean;
}

export interface QueueEntry {
  id: number;
  pull: Pull;
  head: string;
  user: string;
  group?: { base: string; head: string; branch: string; tree: string; message: string; at: string };
}

/** The merge queue of main. */
export interface Queue {
  /** Whether classic protection asks for it, in place of a ruleset. */
  isClassic: boolean;
  method: "merge" | "squash";
  entries: QueueEntry[];
  holds: number;
}

export interface Repository {
  id: number;
  owner: string;
  slug: string;
  gitDir: string;
  inTurn<T>(work: () => Promise<T>): Promise<T>;
  webhooks?: WebhookSender;
  origin?: Repository;
  deleted?: boolean;
  pulls: Pull[];
  statuses: {
    sha: string;
    context: string;
    state: string;
    description?: string;
    target_url?: string;
    /** The App that set it. Absent if a person did. */
    app?: StatusApp;
  }[];
  /** Oldest first. */
  checkRuns: { sha: string; name: string; conclusion: string | null; appId: number; suite?: number }[];
  hooks: Hook[];
  protection?: Protection;
  queue?: Queue;
  /** Ruleset rules on main, as the API gives them. */
  rules: { type: string; parameters?: Record<string, unknown> }[];
  methods: MergeMethod[];
  /** Pushes and deleted branches, oldest first. */
  activity: { ref: string; after: string; timestamp: string }[];
}

export interface Comment {
  id: number;
  user: string;
  body: string;
  createdAt: string;
  reactions: { user: string; content: string }[];
}

export interface Pull {
  repository: Repository;
  source: Repository;
  number: number;
  author: string;
  branch: string;
  base: string;
  /** The target's head when the pull request last changed. */
  baseCommit: string;
  head: string;
  open: boolean;
  draft: boolean;
  mergedBy: MergeMethod | null;
  merge?: { commit: string; at: string; user: string };
  labels: string[];
  comments: Comment[];
  reviews: { user: string; state: string; commit: string; at?: string }[];
  threads: { isResolved: boolean }[];
  /** How many more reads find `mergeable` null. */
  unsettledReads: number;
}
