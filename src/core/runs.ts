import type { Message } from "./message.ts";
import type { Project, ProjectName, Selection } from "./project.ts";
import type { ProjectChoice } from "./project-choice.ts";
import type { Pull, PullRef } from "./pull.ts";

interface RunBase {
  id: string;
  ref: PullRef;
  pull: Pull;
  user: string;
}

export interface DiscoverRun extends RunBase {
  kind: "discover";
  selection: Selection;
  automatic: boolean;
  applied: ProjectName[];
}

export interface StageRunBase extends RunBase {
  project: Project;
  baseCommit: string;
  args: string[];
}

export type PlanRun = StageRunBase & { kind: "plan" };
export type ApplyRun = StageRunBase & { kind: "apply"; planId: string };

/** One piece of work for a worker. Each is started at most once; a retry is a new run. */
export type Run = DiscoverRun | PlanRun | ApplyRun;

export interface Changes {
  add: number;
  change: number;
  destroy: number;
  import: number;
  forget: number;
  /** False only when applying would alter nothing, outputs and moved resources included. */
  any: boolean;
}

export type RunResult =
  | {
      outcome: "discovered";
      baseCommit: string;
      choice: ProjectChoice;
      automerge?: { deleteBranch: boolean };
    }
  /** `changes` is null when a custom workflow left no plan that Terraform can read. */
  | { outcome: "planned"; changes: Changes | null }
  | { outcome: "applied" }
  /** An apply that ended before it claimed its plan. `stale` says that the plan can never be applied. */
  | { outcome: "refused"; reason: string; stale: boolean }
  | { outcome: "failed"; reason: string }
  /** Stopped on request. For an apply, this means before it claimed its plan. */
  | { outcome: "cancelled" }
  /** Cut short: its worker died or shut down, or an apply was stopped midway. */
  | { outcome: "interrupted"; reason: string };

/** What a run leaves for its comment. It is too large to travel in the pull request's state. */
export interface RunOutput {
  text: string;
  destroyed: string[];
  replaced: string[];
  /** Advice from Landfall, one line each. */
  notes: Message[];
}

/** `withdraw` spares an apply that has already claimed its plan. */
export type StopMode = "interrupt" | "withdraw";
