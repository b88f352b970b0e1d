import { type Action, changesState } from "../commands/action.ts";
import type { ProjectCommand } from "../commands/request.ts";
import type { LockTarget, OrderedProject, Project, ProjectName } from "../projects/project.ts";
import type { QueuedPull, RequirementStatus, Revision } from "../pull.ts";
import type { AuditedAction, CommandAnswer, CommitStatus, StatusValue, TaskOutcome } from "../reports.ts";
import type { SeenHead } from "../requirements/approvals.ts";
import type { PolicySetVerdict } from "../requirements/findings.ts";
import type { PlannedFrom } from "../rescued-states.ts";
import type { Changes, Parallelism, Run, RunStop } from "../runs.ts";
import type { Subject, SubjectLink } from "../subject.ts";
import type { Message } from "../text/message.ts";

/** All that Landfall remembers of one subject. */
export interface SubjectState {
  subject: Subject;
  /** Null while the subject is unknown, closed or ended. A merged pull request keeps its own. */
  revision: Revision | null;
  /** The heads that the forge has named, to tell what an approval was given for. */
  heads?: SeenHead[];
  /** Those that have an entry in the audit trail. */
  auditedApprovals?: string[];
  /** The projects that it has begun to apply. An unlock does not change that. */
  applied?: ProjectName[];
  /** Set once its merge has been handled: the latest time that it can have been, on the store's clock. */
  mergedAt?: number;
  /** What a merged pull request changes and is not known to be deployed. */
  unapplied?: OrderedProject[];
  /** Set once that list is known to be whole. */
  isCompared?: true;
  /** What it takes to start its apply on merge again. A comment, or any change of state, ends that chance. */
  mergeRetry?: Comparison;
  /** Set if a webhook said that it had ended, and the forge would not say how. */
  mayBeMerged?: true;
  /** The repository's, as the forge last named it. */
  defaultBranch?: string;
  /** When the head or the target branch was last seen to change. */
  movedAt?: number;
  /** Whether the present head and target branch have had their automatic plan. */
  autoplanned: boolean;
  /** Ids of the projects to apply at this head and target branch; null until they are known. */
  required: string[] | null;
  /** Set if that is known of this head and target branch. */
  changesNoProject?: boolean;
  /** Set while automerge is on for this head and target branch. `affected` holds project ids. */
  automerge: { deleteBranch: boolean; affected: string[]; deletesProjects: boolean } | null;
  /** Why the last attempt to plan the whole pull request chose nothing, or why its plans are gone. */
  planError: string | null;
  /** As atlantis.yaml had it when projects were last chosen. */
  parallelism: Parallelism;
  regexpPrefixes?: string[];
  projects: ProjectState[];
  /** Ids of the projects that a destroy has left partly standing. A new plan or an unlock does not change that. */
  unfinishedDestroys?: string[];
  /** Commands that have not been answered in full, oldest first. */
  commands: Command[];
  /** Post-workflow hooks that are running, with the stored files that they read. */
  postHooks: { runId: string; revision: Revision; reads: string[] }[];
  /** The combined statuses as last reported, and those that passed on earlier heads. */
  statuses: CommitStatus[];
  /** Keys of the locks that it holds or is queued for. */
  locks: string[];
  /** The comment that says who waits for its locks, and its own waits as they were last reported. */
  waitersComment?: { id: string; text: string };
  reportedWaits?: string;
  /** When `cancel` last arrived. An API run that is between its plan and its apply has no command to stop. */
  cancelledAt?: number;
  /** The run whose whole command was last cancelled on the dashboard, kept for the same reason. */
  cancelledRunId?: string;
  /** When the commands of the last minute arrived. */
  recentCommands?: number[];
  /** Recent deadlock probes and reported cycles, so that neither is handled twice. */
  seenProbes: string[];
}

export type ProjectPhase =
  | { phase: "waiting" | "plan-failed" | "apply-failed" }
  /** An operator freed its lock before it was applied. */
  | { phase: "discarded" }
  /** It needs a plan that cannot be made until what is upstream has been applied. */
  | { phase: "deferred" }
  | { phase: "stale"; reason: Message; keepable?: Keepable }
  | { phase: "planning"; taskId: string }
  | { phase: "planned"; plan: Plan }
  | { phase: "applying"; taskId: string }
  | { phase: "applied"; partial: boolean };

/** How a project stood at an earlier head. It counts for nothing until the push is known to have left it alone. */
export interface Keepable {
  head: string;
  phase: { phase: "planned"; plan: Plan } | { phase: "applied"; partial: boolean };
}

export interface ProjectState {
  project: Project;
  current: ProjectPhase;
  /** Who last asked for a plan, and how; that plan is repeated when its lock is granted. */
  user: string;
  args: string[];
  /** Whether a change of state was ever allowed to start. If so the real state may be ahead of the base branch. */
  applyStarted: boolean;
  /** The tree of that plan, in which an apply can repeat it. */
  baseCommit: string;
  hookFilesId?: string;
  /** Whether a project upstream has changed since its plan began. */
  upstreamChanged?: boolean;
  approvals?: PolicyApproval[];
  /** The operator who freed its lock. */
  unlockedBy?: string;
  /** Set once it has let a waiting pull request have its lock, since its plan has no changes. */
  hasYielded?: true;
  /** When the command that chose it began. Its tree has what the target branch had by then. */
  chosenAt?: number;
}

/** One owner's latest approval of a set's findings. */
export interface PolicyApproval {
  set: string;
  user: string;
  /** The owning teams that the user was in. */
  teams: string[];
  /** Null once someone has asked for a newer plan. */
  plan: Pick<Plan, "id" | "fingerprint"> | null;
  items: string[];
}

export interface Plan extends PlannedFrom {
  /** The id of the run that made it. */
  id: string;
  /** When its run asked to start, so no later than it read the state. Format 1 did not keep it. */
  startedAt?: number;
  finishedAt: number;
  partial: boolean;
  /** Set for a plan made with `-destroy`. */
  destroys?: "all" | "some";
  changes: Changes | null;
  fingerprint?: string;
  changedOutputs?: string[];
  /** Set once it has been kept after a push: the commit that has the same inputs, and that its apply checks out. */
  keptAt?: string;
  verdicts?: PolicySetVerdict[];
}

/** A piece of a command that needs a run, and more than one if a worker is lost. */
export interface Work {
  /** `running` begins when its run is dispatched. */
  status: "queued" | "running" | "done";
  runId: string | null;
  attempts: number;
  stop: RunStop | null;
  /** The run that its present or next run tries again. */
  retryOf?: string;
}

export interface Task extends Work {
  id: string;
  kind: Action;
  project: Project;
  baseCommit: string;
  /** The plan that an apply task uses. Null for a deferred project, which is planned and then left for review. */
  plan: Plan | null;
  /** Set if it needed no run, since its project is as it was at this earlier head. */
  keptFrom?: string;
  /** Set while an apply task's run is a plan. */
  isReplanning?: boolean;
  /** When its latest run asked to start. */
  startedAt?: number;
  /** As they stood when its change of state started. */
  approvals?: AuditedAction["approvals"];
  result: TaskOutcome | null;
}

/** An API run that waits for a command's end. */
export interface ApiRun {
  id: string;
  thenApply: boolean;
  /** The answers of its earlier commands. */
  answers: CommandAnswer[];
}

export interface Command extends ProjectCommand {
  id: string;
  /** A `close` only compares the target branch with what is deployed. A `merge` does so too, and then applies. */
  trigger: "comment" | "push" | "lock-granted" | "api" | "drift" | "close" | "merge" | "merge-group";
  user: string;
  apiRun?: ApiRun;
  /** The webhook that asked for it. */
  webhookId?: string;
  group?: GroupCheck;
  /** The id of the drift check that it is. */
  checkId?: string;
  /** For such a comparison: the projects that the pull request had, the ids of those that were known to be up to date or not to be, and by id the reviewed plans. */
  compared?: ProjectName[];
  upToDate?: string[];
  outOfDate?: string[];
  reviewed?: Record<string, Plan>;
  /** As it was when the command began. */
  revision: Revision;
  startedAt: number;
  /** The pre-workflow hooks, and choosing the projects. An apply uses the plans on record, so it may have none. */
  discovery: Work | null;
  hookFilesId?: string;
  baseCommit?: string;
  /** What a plan's scripts are told. The forge is asked once, when the first of them starts. */
  requirementStatus?: RequirementStatus;
  error: string | null;
  notes: Message[];
  tasks: Task[];
}

/** The check of a merge group. */
export interface GroupCheck {
  /** Its own is the last. */
  pulls: QueuedPull[];
  /** The projects that those have begun to apply. */
  applied: ProjectName[];
  hasPolicyStatus: boolean;
  verdict?: GroupVerdict;
}

export interface GroupVerdict extends StatusValue {
  /** What its pull request is told. */
  explanation?: Message;
  /** Set if it has no project, and its pull requests have no statuses. */
  isEmpty?: true;
}

export type Comparison = Pick<
  Command,
  "revision" | "user" | "trigger" | "compared" | "upToDate" | "outOfDate" | "reviewed"
>;

export interface LockOwner extends SubjectLink {
  user: string;
  /** The name of the project that it first wanted the lock for. */
  project: string | null;
  since: number;
  /** If it is to be applied on merge: when it was merged, on the forge's clock, and when Landfall heard of that. */
  merge?: { at: number; seenAt: number };
}

export interface Lock extends LockTarget {
  holder: LockOwner;
  queue: LockOwner[];
}

/** Some of a repository's locks by key. Null means that the lock was read and is free. */
export type Locks = Record<string, Lock | null>;

export function newSubjectState(subject: Subject): SubjectState {
  return {
    subject,
    revision: null,
    autoplanned: false,
    required: null,
    automerge: null,
    planError: null,
    parallelism: { parallelPlan: true, parallelApply: false },
    projects: [],
    commands: [],
    postHooks: [],
    statuses: [],
    locks: [],
    seenProbes: [],
  };
}

/** What is remembered of a closed pull request in case it is opened again, or null if nothing need be. */
export function stateAfterClose({
  subject,
  heads = [],
  auditedApprovals,
  mayBeMerged,
  applied,
}: SubjectState): SubjectState | null {
  const isNeeded = heads.length > 1 || auditedApprovals || mayBeMerged;
  return isNeeded
    ? { ...newSubjectState(subject), heads, auditedApprovals, ...(mayBeMerged && { mayBeMerged, applied }) }
    : null;
}

export function newWork(): Work {
  return { status: "queued", runId: null, attempts: 0, stop: null };
}

export function newTask(
  id: string,
  kind: Action,
  { project, baseCommit }: Pick<Task, "project" | "baseCommit">,
  plan: Plan | null = null,
): Task {
  return { ...newWork(), id, kind, project, baseCommit, plan, result: null };
}

export function isInRun(work: Work | null, runId: string): boolean {
  return work?.status === "running" && work.runId === runId;
}

export function isDiscovering(command: Command): boolean {
  return command.discovery !== null && command.discovery.status !== "done";
}

export function isChoosingPlans(command: Command): boolean {
  return command.kind === "plan" && command.trigger !== "close" && isDiscovering(command);
}

/** The apply on merge that waits for its locks, or is choosing its projects. */
export function pendingMerge({ commands }: SubjectState): Command | undefined {
  return commands.find(
    (command) => command.trigger === "merge" && command.compared && isDiscovering(command),
  );
}

/** Once a pull request has ended, its runs are on `commit` of the target branch. An empty one stands for its head. */
export function revisionOfRun(
  { revision, compared }: Command,
  commit: string,
): Pick<Run, "revision" | "isOnTarget"> {
  if (!revision.merged && !compared) return { revision };
  return {
    revision: { ...revision, head: commit, headBranch: revision.baseBranch, fork: false },
    isOnTarget: true,
  };
}

/** The commit that a command is about: the head, or after a merge the target branch's once that is known. */
export function commitOf({ revision }: Command, baseCommit: string | undefined): string {
  return (revision.merged && baseCommit) || revision.head;
}

/** Whether an `apply` takes the project up, if only to plan it. */
export function isAppliable({ current }: ProjectState): boolean {
  return current.phase === "planned" || current.phase === "deferred";
}

/** Whether the project's real state is known to match this head. */
export function isUpToDate({ current, upstreamChanged }: ProjectState): boolean {
  if (upstreamChanged) return false;
  if (current.phase === "applied") return !current.partial;
  return current.phase === "planned" && !current.plan.partial && current.plan.changes?.any === false;
}

export function isDone(command: Command): boolean {
  return !isDiscovering(command) && command.tasks.every(({ status }) => status === "done");
}

/** Every event asks for these several times, and `flatMap` is much slower than `concat`. */
export function allTasks(state: SubjectState): Task[] {
  return ([] as Task[]).concat(...state.commands.map(({ tasks }) => tasks));
}

export function unfinishedTasks(state: SubjectState): Task[] {
  return allTasks(state).filter(({ status }) => status !== "done");
}

/** Whether a task's result still decides its project's phase, or something newer has taken over. */
export function isOwnedBy(entry: ProjectState, task: Task): boolean {
  return "taskId" in entry.current && entry.current.taskId === task.id;
}

export function taskOfRun(state: SubjectState, runId: string): { command: Command; task: Task } | undefined {
  for (const command of state.commands) {
    const task = command.tasks.find((one) => isInRun(one, runId));
    if (task) return { command, task };
  }
  return undefined;
}

/** The command that a run is or was for, until that command has ended. */
export function commandOfRun({ commands }: SubjectState, runId: string): Command | undefined {
  return commands.find(({ discovery, tasks }) =>
    [discovery, ...tasks].some((work) => hasHadRun(work, runId)),
  );
}

/** A task that ended without a run is in the history under its own id. */
export function hasHadRun(work: Work | Task | null, runId: string): boolean {
  return work !== null && [work.runId, work.retryOf, "id" in work && work.id].includes(runId);
}

/** The ids of the runs that commands wait for. */
export function runsOfCommands({ commands }: Pick<SubjectState, "commands">): string[] {
  return commands
    .flatMap(({ discovery, tasks }) => [discovery, ...tasks])
    .flatMap((work) => (work?.status === "running" && work.runId ? [work.runId] : []));
}

/** False for a task that ended before its claim. */
export function mayHaveChangedState({ kind, isReplanning }: Task, { outcome }: TaskOutcome): boolean {
  if (kind === "state_unlock") return false;
  return (
    changesState(kind) && !isReplanning && !["refused", "cancelled", "blocked", "skipped"].includes(outcome)
  );
}
