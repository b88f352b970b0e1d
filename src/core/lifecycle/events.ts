import type { Request } from "../commands/request.ts";
import type { Deployment } from "../deployments.ts";
import type { LockTarget } from "../projects/project.ts";
import type { Selection } from "../projects/selection.ts";
import type { Hooks } from "../projects/workflow.ts";
import type { Pull, QueuedPull, RequirementStatus, Revision } from "../pull.ts";
import type { AuditedAction, Reply, Report } from "../reports.ts";
import type { Approval, HeadInputs } from "../requirements/approvals.ts";
import type { FindingsUpdate } from "../requirements/findings.ts";
import type { PolicyRules } from "../requirements/policies.ts";
import type { RescuedState } from "../rescued-states.ts";
import type { Run, RunOrigin, RunResult, RunStart, RunStop, UnstartedOutcome } from "../runs.ts";
import type { Subject, SubjectLink } from "../subject.ts";
import type { Message } from "../text/message.ts";
import type { WebhookOutcome } from "../webhooks.ts";
import type { ApiRun, SubjectState } from "./state.ts";

/** `webhookId` names it in the list of webhooks. */
export type WebhookEvent = (ChangeEvent | CommandEvent | MergeGroupEvent) & { webhookId?: string };

/** A hint that the pull request opened, moved or closed. The forge is asked which. */
interface ChangeEvent {
  type: "changed";
  user: string;
  closed: boolean;
}

/** The merge queue asks for a group's statuses, or no longer does. */
interface MergeGroupEvent {
  type: "merge-group";
  isDestroyed: boolean;
}

export type SubjectEvent =
  | WebhookEvent
  /** An API run asks for a plan, and later sends itself the apply. */
  | ({ type: "api-run"; kind: "plan" | "apply"; apiRun: ApiRun } & RefRequest)
  | ({ type: "drift-check"; id: string } & RefRequest)
  /** An operator frees one lock, or cancels one run, on the dashboard. */
  | { type: "release"; user: string; target: LockTarget }
  /** With `commandId`, all of the run's command is cancelled. */
  | { type: "cancel-run"; user: string; runId: string; commandId?: string }
  /** A worker has taken a run, and asks for permission to start it. */
  | { type: "start-requested"; runId: string }
  | {
      type: "run-ended";
      runId: string;
      result: RunResult;
      /** Set if it stands in for a result that was set aside. */
      isSubstitute?: true;
      /** Only in format 1, where the history learnt of the run's end from this event. */
      start?: RunStart | null;
    }
  /** A run's state files have reached the store after its end. */
  | { type: "state-rescued"; runId: string }
  | { type: "lock-granted" }
  /** Another subject has joined or left the queue of one of its locks. */
  | { type: "queue-changed" }
  /**
   * Looks for a deadlock. Each subject of `path` waits on the next, and the last waits on this one.
   * If it `fansOut`, each waiter that it reaches sends out a probe of its own.
   */
  | { type: "probe"; id: string; path: SubjectLink[]; fansOut: boolean }
  | { type: "deadlock"; cycle: SubjectLink[] };

/** A comment that is addressed to Landfall. */
export interface CommandEvent {
  type: "command";
  user: string;
  commentId: string;
  request: Request;
  /** On the forge's clock. */
  writtenAt: number;
  /** Set on a `cancel` that was allowed, and stopped its runs, while it waited in the inbox. */
  isAllowed?: true;
}

/** Which projects to plan, and at which ref. */
export interface RefRequest {
  selection: Selection;
  ref: string;
  baseBranch: string;
}

export type ForgeAnswer =
  /** A time on the forge's clock plus `clockOffset` is an upper bound for that moment on the store's clock. */
  | { status: "found"; pull: Pull; forgeTime: number | null; clockOffset: number | null }
  | { status: "unavailable"; reason: string };

export type PullInGroup = QueuedPull & { state: SubjectState | null };

/** A group that has left the queue has no pull requests. */
export type MergeQueueAnswer =
  { status: "found"; pulls: PullInGroup[] } | { status: "unavailable"; reason: string };

/** Everything that a decision needs from outside. */
export interface Facts {
  /** Unique to this event, and the same when it is handled again after a crash. */
  eventId: string;
  /** When the event was stored, on the store's clock. */
  receivedAt: number;
  /** Null if the forge was not asked. */
  forge: ForgeAnswer | null;
  /** For a merge group, as its check begins and as its discovery ends. */
  mergeQueue?: MergeQueueAnswer;
  /** Why the event's user may not have what it asks for, or null if they may. At a start, that is the run's user. */
  forbidden: Message | null;
  /** What is unmet at each gate that `gatesInvolved` names, by `gateKey`. */
  gates: Record<string, Message[]>;
  /** The pull request's approvals, if the forge was asked for them. */
  approvals?: Approval[];
  /** The same at the start of a change of state, judged for its project. */
  approvalsAtStart?: AuditedAction["approvals"];
  /** The repository's, if the forge was asked. */
  defaultBranch?: string;
  /** At the start of a run that has scripts, what they are told. */
  requirementStatus?: RequirementStatus;
  /** For `approve_policies`: the owning teams that its user is in, and why others could not be looked up. */
  ownership?: { teams: string[]; lookupError: Message | null };
  /** Those of the subject's repository. */
  rescuedStates: RescuedState[];
  /** By id, for each project that `deploymentsInvolved` names. Null if it has no record. */
  deployments: Record<string, Deployment | null>;
  settings: Settings;
}

/** The server's settings and rules that decisions follow, for one repository. */
export interface Settings {
  disableAutoplan: boolean;
  allowForkPrs: boolean;
  allowDraftPrs: boolean;
  silenceForkPrErrors: boolean;
  disableAutoplanLabel?: string;
  disableUnlockLabel?: string;
  emojiReaction?: string;
  discardApprovalOnPlan: boolean;
  parallelPoolSize: number;
  maxProjectsPerCommand: number;
  maxCommandsPerMinute: number;
  silenceNoProjects: boolean;
  silenceVcsStatusNoPlans: boolean;
  silenceVcsStatusNoProjects: boolean;
  /** Whether anyone is notified of applies. */
  notifies: boolean;
  allowCommands: readonly string[];
  appliesOnMerge: boolean;
  servesBranch(branch: string): boolean;
  hooks: Hooks;
  policyRules: PolicyRules;
}

export type Effect =
  /** Queues a run for its pool. It starts only after `allow-start`. */
  | { type: "dispatch-run"; run: Run; origin?: RunOrigin }
  | { type: "allow-start"; runId: string; approvals?: AuditedAction["approvals"] }
  | { type: "refuse-start"; runId: string; reasons: Message[] }
  | ({ type: "stop-run"; runId: string } & RunStop)
  /** For the history: `intended` would have carried out a task that has ended without one. */
  | {
      type: "unstarted-run";
      intended: Run;
      origin: RunOrigin;
      result: UnstartedOutcome;
      stop: RunStop | null;
    }
  /** For the history: a plan failed only because the projects labelled `on` are not applied yet. */
  | { type: "deferred-run"; runId: string; on: string[] }
  | { type: "drop-plan"; planId: string }
  | { type: "findings"; update: FindingsUpdate }
  | { type: "deployment"; deployment: Deployment }
  | { type: "head-inputs"; revision: Revision; inputs: HeadInputs }
  /** `to` is another subject, whose outbox takes it. */
  | { type: "report"; report: Report; to?: Subject }
  | { type: "webhook-outcome"; webhookId: string; outcome: WebhookOutcome }
  /** `url` is the subject's page. */
  | { type: "audit"; url: string; branch?: string; entry: AuditedAction }
  | { type: "reply"; apiRunId: string; reply: Reply }
  | { type: "send"; subject: Subject; event: SubjectEvent };

export function isFromWebhook(event: SubjectEvent): event is WebhookEvent {
  return event.type === "changed" || event.type === "command" || event.type === "merge-group";
}

export function isCancel(event: SubjectEvent): event is CommandEvent & { request: { kind: "cancel" } } {
  return event.type === "command" && event.request.kind === "cancel";
}

/** These come for each project, so they must cost little however many projects there are. */
export function isOfRun({ type }: SubjectEvent): boolean {
  return type === "start-requested" || type === "run-ended";
}
