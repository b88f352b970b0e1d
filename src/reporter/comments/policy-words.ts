import { quote } from "shlex";
import { type Row, showsPlan } from "../../core/reports.ts";
import type { Finding } from "../../core/requirements/findings.ts";
import { blocks, isApproved, ownersOf, type PolicyStatus } from "../../core/requirements/policies.ts";
import { listOf, type Message, say } from "../../core/text/message.ts";
import { fitParagraphs } from "./fit.ts";
import { renderMessage, type Style } from "./markdown.ts";
import { commandsFor, labelsOf } from "./project-lists.ts";
import { groupsOf } from "./sharing.ts";

/** What the policies make of a comment's plans. Whatever blocks comes first, and so is cut last. */
export function policyParagraphs(rows: Row[], style: Style, room: number): string[] {
  const cases = rows.flatMap((row) =>
    (row.policies ?? [])
      .filter((status) => showsPlan(row.result) || (row.result?.outcome === "blocked" && blocks(status)))
      .map((status) => ({ row, status })),
  );
  const hasPassed = ({ status }: (typeof cases)[number]): boolean => status.verdict?.result === "passed";
  const notable = cases
    .filter((one) => !hasPassed(one) || (!style.quietPolicyChecks && one.status.verdict?.warnings?.length))
    .toSorted((a, b) => Number(blocks(b.status)) - Number(blocks(a.status)));
  const described = groupsOf(notable, ({ status }) => status).map((group) =>
    describe(
      group.map(({ row }) => row),
      group[0].status,
      style,
    ),
  );
  const passed = [...new Set(cases.map(({ status }) => status.set.name))].filter((name) =>
    cases.every((one) => one.status.set.name !== name || hasPassed(one)),
  );
  const passes =
    passed.length > 0 && !style.quietPolicyChecks ? [say`Policies passed: ${listOf(passed)}.`] : [];
  return fitParagraphs(
    [...described, ...passes].map((message) => renderMessage(message, style, room / 2)),
    room,
    (count) => `Policy results that do not fit here: ${count}. Each run's log has them.`,
  );
}

/** The next step comes before the findings, which may be cut. */
function describe(rows: Row[], status: PolicyStatus, style: Style): Message {
  const { set, verdict, approvers } = status;
  const subject = say`${set.name} on ${labelsOf(rows, style)}`;
  const planAgain = commandsFor("plan", rows, style);
  const effect =
    set.mode === "audit" ? say`The set only audits, so it blocks nothing.` : say`This blocks the apply.`;
  if (!verdict) return say`**Policy not checked:** ${subject}. ${effect} Comment ${planAgain} to check it.`;
  if (verdict.result === "broken")
    return say`**Policy broken:** ${subject}. ${effect} Once it is mended, comment ${planAgain}.\n\n- ${verdict.reason}`;
  const warnings = listed(verdict.warnings ?? [], "warning ");
  if (verdict.result === "passed") return say`**Policy warnings:** ${subject}.\n${warnings}`;

  const approve = commandsFor("approve_policies", rows, style, ` --policy-set ${quote(set.name)}`);
  const mayApprove =
    style.allowCommands.includes("approve_policies") && set.owners.users.length + set.owners.teams.length > 0;
  const nextStep = mayApprove
    ? say` Push a fix, or have an owner comment ${approve} (${approvers.length} of ${set.approveCount} approvals). ${ownersOf(set)}.`
    : say` Push a fix.`;
  const consequence = isApproved(status)
    ? say`It is approved by ${listOf(approvers)}.`
    : say`${effect}${blocks(status) ? nextStep : []}`;
  const unlisted = verdict.count - verdict.findings.length;
  const more = unlisted > 0 ? say`\n- and ${unlisted} more, in the run's log` : [];
  return say`**Policy failed:** ${subject}. ${consequence}\n${listed(verdict.findings, "")}${more}${warnings}`;
}

function listed(findings: Finding[], label: string): Message {
  return findings.flatMap(({ rule, message }) => say`\n- ${[label]}${rule}: ${message}`);
}
