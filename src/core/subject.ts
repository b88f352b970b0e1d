import type { Requirement } from "./projects/project.ts";
import type { Hooks } from "./projects/workflow.ts";
import { type MergeGroup, type PullRef, type Repo, repoKey } from "./pull.ts";

/** What runs are about. Each subject has one inbox, one state and one outbox. */
export type Subject =
  | PullSubject
  /** A branch, tag or commit that an API run names. It ends with that API run. */
  | { kind: "ref"; repo: Repo; id: string; cloneUrl: string; isDefaultBranch?: boolean }
  /** A repository's drift checks are all one subject, so only one runs at a time. */
  | { kind: "drift"; repo: Repo; cloneUrl: string; isScheduled: boolean; isDefaultBranch: boolean }
  /** It ends once it has its statuses. */
  | ({ kind: "merge-group" } & MergeGroup);

export type PullSubject = { kind: "pull" } & PullRef;

export type ReportDestination =
  "pull-request" | "statuses" | "notifications" | "policy-report" | "drift-report";

export interface SubjectRules {
  /** What to do about a project's lock that another subject holds: wait in its queue, fail, or take no locks. */
  locks: "wait" | "fail" | "none";
  /** The requirements that count as met. All others are judged. */
  skippedRequirements: readonly Requirement[];
  hooks: readonly (keyof Hooks)[];
  /** Where its reports go. One for any other destination is dropped. */
  reportsTo: readonly ReportDestination[];
  /** Whether it may run on a merge with its target branch, as --checkout-strategy asks. */
  mergesTarget: boolean;
  /** Whether --max-projects-per-command applies. */
  limitsProjects: boolean;
  /** Its plans are never applied. They are not stored, take no state lock and wait for no other project. */
  isReadOnly: boolean;
  /** Its runs take only the slots that nothing else wants, and few at a time. */
  isBackground: boolean;
}

const SUBJECT_RULES: Record<Subject["kind"], SubjectRules> = {
  pull: {
    locks: "wait",
    skippedRequirements: [],
    hooks: ["pre", "post"],
    reportsTo: ["pull-request", "statuses", "notifications", "policy-report"],
    mergesTarget: true,
    limitsProjects: true,
    isReadOnly: false,
    isBackground: false,
  },
  ref: {
    locks: "fail",
    // A branch has no reviews. Whoever holds the API's secret answers for it.
    skippedRequirements: ["approved", "mergeable"],
    hooks: ["pre", "post"],
    reportsTo: ["notifications"],
    mergesTarget: false,
    limitsProjects: false,
    isReadOnly: false,
    isBackground: false,
  },
  drift: {
    locks: "none",
    skippedRequirements: ["approved", "mergeable"],
    // Post-workflow hooks usually report to a pull request.
    hooks: ["pre"],
    reportsTo: ["drift-report"],
    mergesTarget: false,
    limitsProjects: false,
    isReadOnly: true,
    isBackground: true,
  },
  "merge-group": {
    locks: "none",
    skippedRequirements: ["approved", "mergeable"],
    // They may write the config that names its projects.
    hooks: ["pre"],
    reportsTo: ["statuses"],
    mergesTarget: false,
    limitsProjects: false,
    isReadOnly: true,
    isBackground: false,
  },
};

/** Enough to name a subject to people and to send it an event. */
export interface SubjectLink {
  subject: Subject;
  url: string;
}

/** Who an API run acts as. No forge's webhook gives a name that starts so. */
export const API_USER = "@api";
/** Who a drift check acts as, whether a schedule or the API started it. */
export const DRIFT_USER = "@drift";
/** Who the check of a merge group acts as. */
export const MERGE_QUEUE_USER = "@merge-queue";

/** Who merged or closed a pull request, if the forge has not said. */
export const UNKNOWN_USER = "@unknown";

export function rulesOf({ kind }: Subject): SubjectRules {
  return SUBJECT_RULES[kind];
}

/** Part of Redis keys and of checkouts' paths, so it must never change. */
export function subjectKey(subject: Subject): string {
  return `${repoKey(subject.repo)}.${idInRepo(subject)}`;
}

/** The `repoKey` in a `subjectKey`. */
export function repoKeyIn(key: string): string {
  return key.slice(0, key.lastIndexOf("."));
}

export function sameSubject(a: Subject, b: Subject): boolean {
  return a.repo.uid === b.repo.uid && a.repo.forge === b.repo.forge && idInRepo(a) === idInRepo(b);
}

function idInRepo(subject: Subject): string | number {
  if (subject.kind === "drift") return "drift";
  if (subject.kind === "merge-group") return `group-${subject.head}`;
  return subject.kind === "pull" ? subject.number : subject.id;
}

/** 0 for a subject that is no pull request, as in Atlantis's variables and JSON. */
export function pullNumber(subject: Subject): number {
  return subject.kind === "pull" ? subject.number : 0;
}

export function subjectLabel(subject: Subject): string {
  return subject.kind === "pull" ? `#${subject.number}` : "a call to the API";
}
