import type { TaskQueue } from "../../../../scripts/lib/one-at-a-time.ts";
import type { MergeMethod, Role } from "../types.ts";
import type { WebhookSender } from "../webhook-sender.ts";

export const access = { reporter: 20, developer: 30, maintainer: 40, owner: 50 };

export interface Instance {
  /** With the path prefix. */
  baseUrl: string;
  dir: string;
  users: Record<Role | "bot", User>;
  token: string;
  /** Null for an OAuth token, which cannot ask for its own. */
  scopes: string[] | null;
  mayReadPermissions: boolean;
  /** The Community Edition has no routes for groups' webhooks or for merge trains. */
  isEnterprise: boolean;
  webhookSecret: string;
  groups: Group[];
  projects: Project[];
  /** Each line of the bot's that ran as a quick action. */
  quickActions: string[];
  nextId(): number;
  /** Never the same instant twice. */
  now(): string;
}

export interface User {
  id: number;
  username: string;
  state: "active" | "blocked";
}

export interface Group {
  id: number;
  full_path: string;
  members: Map<User, number>;
  hooks: Hook[];
  /** Hidden from those who are no members of it, or of a group above it. */
  isPrivate?: boolean;
}

export interface Hook {
  url: string;
  note_events: boolean;
  merge_requests_events: boolean;
  alert_status: "executable" | "temporarily_disabled" | "disabled";
  /** These two are given from GitLab 19.0. */
  token_present?: boolean;
  signing_token_present?: boolean;
}

export interface Project {
  id: number;
  fullPath: string;
  gitDir: string;
  /** Direct members. Those of the groups above it count too. */
  members: Map<User, number>;
  webhooks?: WebhookSender;
  hooks: Hook[];
  /** Who may merge into `main`: a role, and single accounts. Only a Maintainer may push to it. */
  mayMerge: { level: number; users: User[] };
  /** A branch rule for `main`, which overrides the project's option. */
  squashRule?: "never" | "always";
  /** As on older versions, where each status makes its branch pipeline the head pipeline. */
  statusMovesHeadPipeline: boolean;
  /** As on versions older still, whose statuses have no `pipeline_id`. */
  hidesPipelineIds?: boolean;
  settings: {
    only_allow_merge_if_pipeline_succeeds: boolean;
    archived?: boolean;
    merge_requests_enabled?: boolean;
    allow_merge_on_skipped_pipeline?: boolean;
    automatic_rebase_enabled?: boolean;
    merge_trains_enabled?: boolean;
    merge_train_enforcement?: "allow_bypass" | "enforce_for_all_users";
    merge_method: "merge" | "rebase_merge" | "ff";
    squash_option: "never" | "always" | "default_off";
  };
  /** False if the token is this project's own access token. */
  takesBotForPerson: boolean;
  /** The jobs with which a push starts a pipeline. */
  ciJobs: string[];
  requests: MergeRequest[];
  pipelines: Pipeline[];
  inTurn: TaskQueue;
}

export interface MergeRequest {
  iid: number;
  project: Project;
  source: Project;
  sourceBranch: string;
  targetBranch: string;
  sha: string;
  author: User;
  state: "opened" | "closed" | "locked" | "merged";
  draft: boolean;
  labels: string[];
  notes: Note[];
  versions: { id: number; head_commit_sha: string; start_commit_sha: string; created_at: string }[];
  approvals: { user: User; approved_at?: string }[];
  approvalsRequired: number;
  reviewers: Map<User, "approved" | "requested_changes">;
  /** Newest first. */
  pipelines: Pipeline[];
  /** It may be of an earlier commit. */
  headPipeline?: Pipeline;
  /** The author's two tick boxes. */
  squash: boolean;
  removeSourceBranch: boolean;
  /** Set on a merge train too. */
  autoMerge?: { sha: string; user: User };
  /** Its place on a merge train. */
  car?: { id: number; status: "idle" | "fresh" | "merged"; pipeline?: Pipeline };
  /** Forces `detailed_merge_status`, one value for each read. */
  nextMergeStatuses: string[];
  mergedBy: MergeMethod | null;
  /** The fields that the API gives once it is merged. */
  merge?: {
    merge_commit_sha: string | null;
    squash_commit_sha: string | null;
    merged_at: string;
    merge_user: User;
  };
}

export interface Note {
  id: number;
  body: string;
  author: User;
  system: boolean;
  created_at: string;
  awards: string[];
}

export interface Pipeline {
  id: number;
  project_id: number;
  sha: string;
  ref: string;
  /** The head that a merged results pipeline tests. */
  sourceSha?: string;
  source: "push" | "merge_request_event" | "external";
  user?: User;
  /** Its status until a job is added: `[skip ci]` skips it, and it fails if it cannot be built. */
  statusWithoutJobs?: "skipped" | "failed";
  /** Too old to take a status. */
  isArchived?: boolean;
  /** Without those that were retried. */
  jobs: Job[];
}

export interface Job {
  id: number;
  name: string;
  status: string;
  author: User;
  /** Posted through the API, into the stage `external`. */
  isExternal?: boolean;
  allow_failure?: boolean;
  description?: string;
  target_url?: string;
}
