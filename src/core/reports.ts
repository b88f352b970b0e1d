import type { Action } from "./commands/action.ts";
import type { LockTarget, ProjectName } from "./projects/project.ts";
import type { MergeParams, Revision } from "./pull.ts";
import type { Approval } from "./requirements/approvals.ts";
import type { PolicyStatus } from "./requirements/policies.ts";
import type { RescueSummary } from "./rescued-states.ts";
import type { Changes, Outcome } from "./runs.ts";
import type { ReportDestination, SubjectLink } from "./subject.ts";
import type { Message } from "./text/message.ts";

export interface LockWait {
  holder: SubjectLink;
  /** In the lock's queue, from 1. */
  position: number;
}

export type TaskOutcome =
  | Exclude<Outcome, { outcome: "discovered" }>
  | ({ outcome: "waiting" } & LockWait)
  /** Not run, because of how a project before it ended. */
  | { outcome: "skipped"; because: Message }
  /** Its plan failed, and is made again once the projects labelled `on` have been applied. */
  | { outcome: "deferred"; on: string[]; reason: string }
  /** An apply made a plan that nobody has reviewed, and stopped to show it. */
  | { outcome: "replanned"; changes: Changes | null; isFirst: boolean };

/** Whether its run's output is a new plan. */
export function showsPlan(result: TaskOutcome | null): boolean {
  return result?.outcome === "planned" || result?.outcome === "replanned";
}

export function succeeded(result: TaskOutcome | null): boolean {
  return result?.outcome === "planned" || result?.outcome === "applied" || result?.outcome === "done";
}

export interface Row {
  project: ProjectName;
  runId: string | null;
  /** Null until the project's work has ended. */
  result: TaskOutcome | null;
  /** Why Landfall stopped it, if it did. */
  stopped: Message | null;
  changes: Changes | null;
  partial: boolean;
  appliable: boolean;
  /** Whether it had no run, since a push left its plan or its apply as it was. */
  isKept?: true;
  /** Whether its run is the plan that an apply makes again, and so changes nothing. */
  isReplanning?: true;
  /** Who freed its lock, and so discarded its plan, after the comment was posted. */
  discardedBy?: string;
  /** The rescued state that keeps its directory and workspace from being changed. */
  rescued?: RescueSummary;
  /** Whether the project is deleted, so that its plan is a destroy. */
  destroys?: true;
  /** Absent unless it has a plan that policies judge. */
  policies?: PolicyStatus[];
  /** From 1. A project follows those of earlier stages. */
  stage: number;
}

export interface CommandAnswer {
  type: Action;
  head: string;
  startedAt: number;
  done: boolean;
  /** Whether it covers the whole pull request, and so outdates every earlier plan. */
  whole: boolean;
  notes: Message[];
  /** Why no project could be chosen. */
  error: string | null;
  rows: Row[];
}

export type CommentContent = CommandAnswer | { type: "notice"; message: Message } | { type: "help" };

export interface CommitStatus {
  commit: string;
  branch: string;
  /** The status's name without the configured prefix: `plan`, or `plan: dir/workspace`. */
  name: string;
  state: "pending" | "success" | "failure";
  description: string;
  runId: string | null;
}

export type StatusValue = Pick<CommitStatus, "state" | "description">;

/** A later report with the same `reportKey` replaces an earlier one. */
export type Report =
  | { kind: "comment"; id: string; answer: CommentContent }
  /** A command has moved on, and has not ended. Its comment is made from the state when an edit is due. */
  | { kind: "progress"; id: string; startedAt: number }
  | { kind: "status"; status: CommitStatus }
  | { kind: "reaction"; id: string; emoji: string }
  | { kind: "merge"; id: string; baseBranch: string; order: MergeParams }
  | { kind: "discard-approvals"; id: string }
  /** The comments that show these plans must stop offering them. */
  | { kind: "discard-plans"; id: string; planIds: string[]; user: string }
  /** The comments on this directory and workspace must stop advising a plan or an apply. */
  | { kind: "rescued-state"; id: string; project: LockTarget; rescued: RescueSummary }
  /** The comments that say which locks it waits for must name these holders and positions. */
  | { kind: "lock-positions"; id: string; waits: (LockTarget & LockWait)[] }
  | {
      kind: "mismatch";
      id: string;
      reason: "closed-with-changes-live" | "merged-but-not-applied";
      revision: Revision;
      user: string;
      projects: ProjectName[];
    }
  | { kind: "drift"; id: string; ref: string; baseBranch: string; answer: CommandAnswer }
  | {
      kind: "notification";
      id: string;
      apply: { revision: Revision; user: string; project: ProjectName; succeeded: boolean };
    };

/** What an API run gets back: the answer to its plan and then to its apply, or why nothing was run. */
export interface Reply {
  answers: CommandAnswer[];
  refusal: Message | null;
}

export function reportKey(report: Report): string {
  if (report.kind === "status") return `status ${report.status.commit} ${report.status.name}`;
  return `${report.kind === "progress" ? "comment" : report.kind} ${report.id}`;
}

export interface AuditedApproval extends Omit<Approval, "baseBranch"> {
  /** Whether it meets `approved` for this project, required or not. */
  counts: boolean;
}

/** Who did what, for the audit trail. The store adds when, and on which subject. */
export interface AuditedAction {
  user: string;
  action:
    | Action
    | "destroy"
    | "approve"
    | "approve_policies"
    | "unlock"
    | "cancel"
    | "merge"
    | "close"
    | "set_aside";
  /** When it happened, if the forge says so. Otherwise it is the time of recording. */
  at?: number;
  commit: string | null;
  /** For `approve`: how its commit is known. An `assumed` one is the head that an earlier release then applied. */
  commitSource?: "forge" | "inferred" | "unknown" | "assumed";
  /** What its plan would change. */
  changes?: Changes;
  /** The approvals that stood when a change of state started. Null if the forge would not tell. */
  approvals?: AuditedApproval[] | null;
  /** Null for the whole pull request. */
  project: (LockTarget & { name: string | null }) | null;
  /** An outcome such as `applied` or `blocked`, or `done`. */
  result: string;
  detail: string;
  runId: string | null;
}

export function destinationOf({ kind }: Report): ReportDestination {
  if (kind === "notification" || kind === "mismatch") return "notifications";
  if (kind === "status") return "statuses";
  return kind === "drift" ? "drift-report" : "pull-request";
}
