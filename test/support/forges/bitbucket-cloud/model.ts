import type { WebhookSender } from "../webhook-sender.ts";

export interface User {
  type: "user" | "app_user";
  account_id: string;
  uuid: string;
  nickname: string;
}

export interface Instance {
  /** Serves web pages and git. The API is under `/2.0` of the same address. */
  baseUrl: string;
  dir: string;
  bot: User;
  token: string;
  tokenKind: "api" | "access";
  mayReadPermissions: boolean;
  slowMerges: boolean;
  /** The scopes that the token lacks. */
  lacksScopes: ("pullrequest" | "webhook")[];
  ownsWorkspace: boolean;
  workspaceHooks: Hook[];
  webhookSecret: string;
  repositories: Repository[];
  nextId(): number;
}

/** A webhook as the settings show it. */
export interface Hook {
  url: string;
  active: boolean;
  events: string[];
  secret_set: boolean;
}

export interface Repository {
  uuid: string;
  fullName: string;
  gitDir: string;
  permissions: Map<User, "read" | "write" | "admin">;
  pulls: Pull[];
  builds: Build[];
  /** The merge check on main; null if it has none. */
  minimumBuilds: number | null;
  hasMergeQueue?: boolean;
  hooks?: Hook[];
  webhooks: WebhookSender;
  inTurn<T>(work: () => Promise<T>): Promise<T>;
}

export interface Pull {
  id: number;
  author: User;
  state: "OPEN" | "MERGED" | "DECLINED";
  draft: boolean;
  queued?: boolean;
  updatedOn: number;
  source: Repository;
  branch: string;
  /** Every head that it has had, the present one first. */
  heads: [string, ...string[]];
  target: Repository;
  base: string;
  comments: Comment[];
  verdicts: Map<User, "approved" | "changes_requested">;
  strategy: Strategy | null;
  merge?: { commit: string; before: string; user: User };
  /** As the API gives it, oldest first. */
  activity: object[];
}

export const strategies = { merge_commit: "merge", squash: "squash", rebase_fast_forward: "rebase" } as const;
export type Strategy = keyof typeof strategies;

export interface Comment {
  id: number;
  user: User;
  raw: string;
  createdOn: number;
}

export interface Build {
  commit: string;
  key: string;
  name?: string;
  state: "INPROGRESS" | "SUCCESSFUL" | "FAILED" | "STOPPED";
  description?: string;
  url: string;
  refname?: string;
}
