import type { Allowed } from "./gates.ts";

export interface Policies {
  conftestVersion?: string;
  sets: PolicySet[];
}

/** With everything that it inherits from the top of `policies` filled in. */
export interface PolicySet {
  name: string;
  path: string;
  /** An `audit` set reports its failures and blocks nothing. */
  mode: "audit" | "enforce";
  /** In lower case, since they match in any. */
  owners: Allowed;
  approveCount: number;
  preventSelfApprove: boolean;
  /** Whether approvals survive a new plan that adds no items. */
  stickyApprovals: boolean;
  /** Finds those items in the output. In Go's syntax. */
  itemRegex: string;
}
