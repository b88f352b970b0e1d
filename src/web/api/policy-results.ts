import { verdictText } from "../../core/findings.ts";
import { plainText } from "../../core/message.ts";
import { blocks, objection } from "../../core/policies.ts";
import { commandFor } from "../../core/project.ts";
import type { Row } from "../../core/reports.ts";

export function policyCheckResults(
  { policies = [], project }: Row,
  serverUrl: string,
  executableName: string,
): object | null {
  if (policies.length === 0) return null;
  return {
    PreConftestOutput: "",
    PostConftestOutput: "",
    PolicySetResults: policies.map(({ set, verdict, approvers }) => ({
      PolicySetName: set.name,
      PolicyOutput: verdict ? verdictText(verdict) : "",
      Passed: verdict?.result === "passed",
      ReqApprovals: set.approveCount,
      CurApprovals: approvers.length,
      Mode: set.mode,
    })),
    LockURL: `${serverUrl}/`,
    RePlanCmd: `${executableName} ${commandFor("plan", project)}`,
    ApplyCmd: `${executableName} ${commandFor("apply", project)}`,
    ApprovePoliciesCmd: `${executableName} ${commandFor("approve_policies", project)}`,
  };
}

/** Why a new plan cannot be applied; empty if it can. */
export function policyFailure({ policies = [], result }: Row): string {
  return result?.outcome === "planned"
    ? policies.filter(blocks).map(objection).map(plainText).join("; ")
    : "";
}
