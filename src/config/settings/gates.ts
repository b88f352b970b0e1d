import { z } from "zod";
import { MERGE_METHODS } from "../../core/pull.ts";
import { commaList, optionalText, type SettingsTable, teamRules, toggle, wholeNumber } from "./setting.ts";

/** Permissions, requirements, policies, locks and automerge. */
export const GATE_SETTINGS = {
  anyoneMayComment: toggle(
    false,
    "Take commands from anyone who can comment, as Atlantis does, and not only from writers",
  ),
  trustedUsers: {
    help: "Users who count as having write access without the forge being asked, comma-separated",
    schema: commaList.default([]),
  },
  teamAllowlist: {
    help: "`team:command` rules, comma-separated, for a forge that has no list of its own",
    schema: teamRules,
  },

  acceptStaleApprovals: toggle(
    false,
    "Count an approval even if the project has changed since, as Atlantis does",
  ),
  requireApprovalAtHead: toggle(false, "Count an approval only if it was given at the present head"),
  discardApprovalOnPlan: toggle(false, "Withdraw the approvals when a comment asks for a plan"),
  ignoreVcsStatusNames: {
    help: "Other servers' status prefixes that `mergeable` leaves out, comma-separated",
    schema: commaList.default([]),
  },
  enablePolicyChecks: {
    ...toggle(false, "Check each plan against the policy sets of repos.yaml"),
    inJob: true,
  },

  disableRepoLocking: {
    ...toggle(false, "Take no locks. Two applies of one project still never overlap"),
    inJob: true,
  },
  disableUnlockLabel: { help: "A label that stops `unlock`", schema: optionalText },
  lockSweepInterval: {
    help: "Seconds between checks for closed pull requests, and for deleted repositories and branches; 0 for none",
    schema: wholeNumber(0, 30 * 24 * 60 * 60),
    default: "900",
  },
  disableGlobalApplyLock: toggle(false, "Do not offer the lock that stops all applies"),

  automerge: { ...toggle(false, "Merge once every changed project is applied"), inJob: true },
  automergeMethod: {
    help: "merge, rebase or squash; the repository's own choice if unset",
    schema: z.enum(MERGE_METHODS, "must be merge, rebase or squash.").optional(),
  },
  disableAutomergeLabel: { help: "A label that stops automerge", schema: optionalText },
} as const satisfies SettingsTable;
