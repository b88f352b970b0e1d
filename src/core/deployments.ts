import type { Edges, ProjectName } from "./projects/project.ts";
import type { Repo } from "./pull.ts";
import type { AuditedApproval } from "./reports.ts";
import type { SubjectLink } from "./subject.ts";

/** A project's inputs at one commit. */
export interface InputsAt {
  commit: string;
  /** As in `ProjectVersion`. Null stands for no project at all. Absent if the run's discovery gave none. */
  inputs?: string | null;
}

/** An apply that Terraform began. Its `commit` is a pull request's head, or the commit of a branch. */
export interface LastApply extends SubjectLink, InputsAt {
  runId: string;
  user: string;
  /** When it ended. */
  at: number;
  /** `failed` covers one that was interrupted. */
  result: "applied" | "destroyed" | "partial" | "failed";
  isInterrupted?: true;
  /** The target branch, or the ref that an API run named. */
  branch: string;
  /** Its pull request's own branch. */
  headBranch?: string;
  /** Those that stood when it started. Null if the forge would not tell, and absent if it was not asked. */
  approvals?: AuditedApproval[] | null;
  /** What the applied code depends on. Its dependents are not kept, since their code was not applied. */
  upstreams?: ProjectName[];
  /** What has become of its pull request. Null for an API run on a ref. */
  pull: "open" | "merged" | "closed" | null;
}

/** What is deployed of one project, as far as Landfall has seen. */
export interface Deployment {
  repo: Repo;
  project: ProjectName;
  applied: LastApply | null;
  /** Where a whole plan has found nothing to change since that apply. */
  unchanged: InputsAt[];
  /** The project on the default branch, as a close, a merge, a drift check or an API run last found it. */
  defaultBranch: (Required<InputsAt> & { name: string; readAt: number; edges?: Edges }) | null;
  /** When the latest merge that changed it happened, on the forge's clock. */
  lastMergedAt?: number;
  /** The latest pull request that was merged with changes to it that nothing has applied since. */
  unapplied: (SubjectLink & { branch: string; at: number }) | null;
}

/** Why a person should look at a project. */
export type Attention =
  | "apply-failed"
  | "applied-in-part"
  | "closed-with-changes-live"
  | "merged-but-not-applied"
  | "differs-from-default-branch";

export function newDeployment(repo: Repo, project: ProjectName): Deployment {
  return { repo, project, applied: null, unchanged: [], defaultBranch: null, unapplied: null };
}

/** All that the real state is known to match. */
export function liveInputs({ applied, unchanged }: Deployment): InputsAt[] {
  const isWhole = applied?.result === "applied" || applied?.result === "destroyed";
  return [...(isWhole ? [applied] : []), ...unchanged].filter(({ inputs }) => inputs !== undefined);
}

/** Whether what is deployed is what the default branch has. Null if that is unknown. */
export function isOnDefaultBranch(deployment: Deployment): boolean | null {
  const { applied, defaultBranch, unapplied } = deployment;
  if (!applied) return null;
  if (unapplied && unapplied.branch === defaultBranch?.name) return false;
  if (defaultBranch && liveInputs(deployment).some(({ inputs }) => inputs === defaultBranch.inputs))
    return true;
  if (applied.pull === "open" || applied.pull === "closed") return false;
  return defaultBranch && applied.inputs !== undefined ? false : null;
}

export function attentionFor(deployment: Deployment): Attention[] {
  const { applied, unapplied, unchanged } = deployment;
  const isOnDefault = isOnDefaultBranch(deployment);
  const found: Attention[] = [];
  if (applied?.result === "failed" && unchanged.length === 0) found.push("apply-failed");
  if (applied?.result === "partial" && unchanged.length === 0) found.push("applied-in-part");
  if (applied?.pull === "closed" && !isOnDefault) found.push("closed-with-changes-live");
  if (unapplied) found.push("merged-but-not-applied");
  // An open pull request is expected to be ahead of the default branch, and a merge may leave a deleted project standing.
  const isExpected =
    applied?.pull === "open" ||
    (applied?.pull === "merged" &&
      deployment.defaultBranch?.inputs === null &&
      applied.branch === deployment.defaultBranch.name);
  if (found.length === 0 && isOnDefault === false && !isExpected) found.push("differs-from-default-branch");
  return found;
}
