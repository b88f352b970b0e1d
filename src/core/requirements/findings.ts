import type { ProjectName } from "../projects/project.ts";

export interface Finding {
  /** Such as `main.deny_public_bucket`. */
  rule: string;
  message: string;
}

/** What one policy set made of one plan. Its text is masked and bounded. */
export type PolicySetVerdict = {
  set: string;
  /** As it was then, for the report. The gate goes by the present rules. */
  mode: "audit" | "enforce";
  warnings?: Finding[];
} & (
  | { result: "passed" }
  | {
      result: "failed";
      /** The first of `count`. */
      findings: Finding[];
      count: number;
      /** Digests of all that an approval would accept, shown or not. */
      items: string[];
    }
  /** The set could not judge the plan. */
  | { result: "broken"; reason: string }
);

/** An approval that covers a plan's findings. Whether it counts depends on the present rules. */
export interface CoveringApproval {
  set: string;
  user: string;
  teams: string[];
  /** Whether it was given for another plan, and so counts only with `sticky_policy_approvals`. */
  needsSticky: boolean;
}

/** A project in the policy report, with the verdicts on its latest plan. */
export interface CheckedProject {
  /** Null stands for those of a pull request's projects that no plan has chosen yet. */
  project: ProjectName | null;
  commit: string;
  /** On the store's clock. */
  checkedAt: number;
  verdicts: PolicySetVerdict[];
  /** Why it has no plan at that commit. */
  noPlan?: "not-planned" | "plan-failed" | "waiting";
  runId?: string;
  /** Its own `policy_check`. */
  policyCheck?: boolean;
  approvals?: CoveringApproval[];
  /** What an earlier release kept in place of `approvals`: the failed sets that owners had let through. */
  approved?: string[];
}

/** An update of the policy report, of a pull request or, from a drift run, of its repository's default branch. */
export interface FindingsUpdate {
  origin: "pull" | "drift";
  /** Of the pull request; empty for drift. */
  url: string;
  /** Of the pull request, as is `baseBranch`. */
  author?: string;
  baseBranch?: string;
  /** On the store's clock. */
  at: number;
  projects: CheckedProject[];
  /** Projects whose plan an apply has used up. They keep the verdicts that the report has of it. */
  applied?: CheckedProject[];
  /** Projects to forget. */
  dropped?: CheckedProject["project"][];
  /** Whether the origin's other projects are forgotten. */
  isWhole: boolean;
}

/** For a reader that takes plain text. */
export function verdictText(verdict: PolicySetVerdict): string {
  if (verdict.result === "broken") return verdict.reason;
  const lines = (level: string, findings: Finding[] = []): string[] =>
    findings.map(({ rule, message }) => `${level} - ${rule} - ${message}`);
  const failures = verdict.result === "failed" ? lines("FAIL", verdict.findings) : [];
  return [...failures, ...lines("WARN", verdict.warnings)].join("\n");
}
