import type { Action } from "./commands/action.ts";
import type { ProjectChoice } from "./projects/choice.ts";
import type { Deletions } from "./projects/deletions.ts";
import type { Project, ProjectName } from "./projects/project.ts";
import type { Selection } from "./projects/selection.ts";
import type { Merge, Revision } from "./pull.ts";
import type { PolicySetVerdict } from "./requirements/findings.ts";
import type { Subject } from "./subject.ts";
import { type Message, plainText } from "./text/message.ts";

interface RunBase {
  id: string;
  subject: Subject;
  revision: Revision;
  user: string;
  /** Set once its pull request is merged or closed. `revision` then names a commit of the target branch. */
  isOnTarget?: true;
}

/** The command that a run is for, as its hooks are told. */
interface CommandDetails {
  action: Action;
  selection: Selection;
  args: string[];
}

/** Runs the pre-workflow hooks and chooses the projects. */
export interface DiscoverRun extends RunBase, CommandDetails {
  kind: "discover";
  automatic: boolean;
  applied: ProjectName[];
  /** Of a merged pull request, with its last head. */
  merge?: Merge & { head: string };
}

/** The hooks before an apply, which chooses no projects, or those after any command. */
export interface HooksRun extends RunBase, CommandDetails {
  kind: "hooks";
  phase: "pre" | "post";
  /** Null if the command never got as far as a tree. */
  baseCommit: string | null;
  hookFilesId?: string;
  /** The plans whose files the hooks find in their checkout. */
  planIds: string[];
  hasErrors: boolean;
}

interface StageRunBase extends RunBase {
  project: Project;
  baseCommit: string;
  args: string[];
  /** The stored files that the pre-workflow hooks wrote. It is read as a plan is. */
  hookFilesId?: string;
  verbose?: true;
}

/** `discoveryId` is the run that chose its project, unless an apply is repeating the plan. */
export type PlanRun = StageRunBase & { kind: "plan"; discoveryId?: string; isPartOfApply?: true };
/** `hasLocalState` says that its plan showed no backend outside the checkout. `keptAt` is as in `Plan`. */
export type ApplyRun = StageRunBase & {
  kind: "apply";
  planId: string;
  hasLocalState?: true;
  keptAt?: string;
  /** Set if it is an apply on merge. */
  followsMerge?: true;
};
/** `askedAt` is when its comment arrived. */
export type PlanlessRun = StageRunBase & {
  kind: Exclude<Action, "plan" | "apply">;
  operands: string[];
  askedAt?: number;
};
export type ProjectRun = PlanRun | ApplyRun | PlanlessRun;

/** One piece of work for a worker. Each is started at most once; a retry is a new run. */
export type Run = DiscoverRun | HooksRun | ProjectRun;

export interface Changes {
  add: number;
  change: number;
  destroy: number;
  import: number;
  forget: number;
  /** Absent from a plan that an earlier release counted. */
  move?: number;
  /** False only when applying would alter nothing, outputs and moved resources included. */
  any: boolean;
}

/** What the history says of a run, and its worker need not know. */
export interface RunOrigin {
  /** Of an apply. */
  plan?: { changes: Changes | null; partial: boolean };
  /** The run that it tries again. */
  retryOf?: string | undefined;
}

/** Whether a command's projects run at once or one by one. */
export interface Parallelism {
  parallelPlan: boolean;
  parallelApply: boolean;
  /** Whether a failure skips the later groups. If unset, it does for applies and not for plans. */
  abortOnFailure?: boolean;
}

export interface Discovery {
  outcome: "discovered";
  head: string;
  baseCommit: string;
  /** The commit whose files were read: the head, or its merge into the target branch. */
  commit?: string;
  /** For each file that the pull request changes, its modes and ids before and after. Absent if there are very many. */
  diff?: Record<string, string>;
  choice: ProjectChoice;
  /** Only a plan command looks for deleted projects. */
  deletions?: Deletions;
  parallelism: Parallelism;
  regexpPrefixes?: string[];
  automerge?: { deleteBranch: boolean };
  /** Whether the run stored files that its hooks wrote, under its own id. */
  hasHookFiles?: boolean;
}

export interface HookResult {
  /** Its status's name without the prefix, such as `pre_workflow_hook: Generate`. */
  name: string;
  succeeded: boolean;
  description: string;
}

/** Which state a file holds, and which version of it. */
export interface StateVersion {
  lineage: string;
  serial: number;
}

/** What a plan's error shows that it lacks. A service is whatever a provider cannot reach or find. */
export interface Missing {
  what: "state" | "output" | "service";
  /** The name of the `terraform_remote_state` or `dependency` block that reads it. */
  block?: string;
  /** The directory of that dependency. */
  dir?: string;
  output?: string;
}

/** However a run ended, it may have run hooks, or left state files on its worker's disk. Only that worker knows. */
export type RunResult = Outcome & { hooks?: HookResult[]; leftState?: boolean };

export type Outcome =
  | Discovery
  /**
   * `changes` is null when a custom workflow left no plan that Terraform can read.
   * Two plans have one `fingerprint` only if they would make the very same changes.
   * `changedOutputs` names the outputs that it adds, changes or removes.
   * `partial` says that Terraform left part of the configuration out, whatever told it to.
   * `hasUntracedInputs` says that it used a file which its project's inputs lack, or other rules than its digest's.
   * `verdicts` has one for each policy set, if policies are checked.
   * `localState` and `startsEmpty` are as in `PlannedFrom`.
   */
  | {
      outcome: "planned";
      changes: Changes | null;
      fingerprint?: string;
      changedOutputs?: string[];
      verdicts?: PolicySetVerdict[];
      partial?: true;
      hasUntracedInputs?: true;
      localState?: StateVersion | "empty";
      startsEmpty?: true;
    }
  | { outcome: "applied" }
  /** Of any other run that did its work. */
  | { outcome: "done" }
  /** The server did not let it start. No worker can report this. */
  | { outcome: "blocked"; reasons: Message[] }
  /** A change of state that ended before its claim. `stale` says that the plan can never be applied. */
  | { outcome: "refused"; reason: string; stale: boolean }
  /** `missing` is set if every error of a plan is about something that another project could make. */
  | { outcome: "failed"; reason: string; missing?: Missing[] }
  /** Stopped on request. For an apply, this means before it claimed its plan. */
  | { outcome: "cancelled" }
  /** Cut short: its worker died or shut down, or an apply was stopped midway. */
  | { outcome: "interrupted"; reason: string };

/** How a project's part of a command can end before it has a run. */
export type UnstartedOutcome =
  Extract<Outcome, { outcome: "blocked" | "cancelled" }> | { outcome: "skipped"; because: Message };

/** When a run was taken, on the store's clock, and by which host. */
export interface RunStart {
  at: number;
  worker: string;
}

/** What a plan can do to a resource, the most destructive first. */
export const RESOURCE_ACTIONS = [
  "destroy",
  "replace",
  "forget",
  "update",
  "create",
  "import",
  "move",
  "read",
] as const;

export interface ResourceChange {
  action: (typeof RESOURCE_ACTIONS)[number];
  address: string;
}

/** What a run leaves for its comment. It is too large to travel in the pull request's state. */
export interface RunOutput {
  text: string;
  destroyed: string[];
  replaced: string[];
  /** The first of a plan's changes, the most destructive first, and how many there are. */
  resources?: { listed: ResourceChange[]; total: number };
  /** Two plans have the same one only if they would change the same things in the same way. */
  diffDigest?: string;
  /** Advice from Landfall, one line each. */
  notes: Message[];
}

/** `interrupt` stops any run. `withdraw` lets an apply finish if it has already claimed its plan. */
export type StopMode = "interrupt" | "withdraw";

export interface RunStop {
  mode: StopMode;
  /** Ends the sentence "Stopped because". */
  reason: Message;
  /** Set if a person asked for just this, and not for something that makes the run pointless. */
  cancelledBy?: string;
}

/** Why a run did not succeed, if its result says. */
export function reasonOf(result: Outcome): string | null {
  if (result.outcome === "blocked") return result.reasons.map(plainText).join("; ");
  return "reason" in result ? result.reason : null;
}
