import { z } from "zod";
import { shortCommit } from "../../core/pull.ts";
import type { AuditEntry, AuditFilter } from "../../store/records/audit-trail.ts";
import { cursor, definePage, listQuery, type View } from "../page.ts";
import { changesText, resultBadge, timestamp } from "../view/format.ts";
import { type Html, html } from "../view/html.ts";
import {
  aside,
  choice,
  commitText,
  cursorPager,
  empty,
  href,
  live,
  projectText,
  pullLink,
  runHref,
  table,
} from "../view/parts.ts";
import { entryFilterOf, entryQuery, entrySearchForm, noEntryMatches } from "./entry-search.ts";
import { plannedNote } from "./runs.ts";

const DAY_MS = 24 * 60 * 60 * 1000;

const ACTIONS: Record<AuditEntry["action"], string> = {
  plan: "Plan",
  apply: "Apply",
  destroy: "Destroy",
  approve: "Approve",
  approve_policies: "Approve policies",
  import: "Import",
  state_rm: "State rm",
  state_push: "State push",
  state_unlock: "State unlock",
  version: "Version",
  unlock: "Unlock",
  cancel: "Cancel",
  merge: "Merge",
  close: "Close",
  set_aside: "Event set aside",
  rescue_state: "State rescued",
  download_state: "Download state",
  dismiss_state: "Dismiss state",
  forget_state: "Forget state",
  lock_applies: "Stop applies",
  unlock_applies: "Allow applies",
};

const COMMIT_NOTES: Record<NonNullable<AuditEntry["commitSource"]>, string> = {
  forge: "",
  inferred: "Worked out from the review's time",
  unknown: "The forge does not say",
  assumed: "Assumed: this is the commit and time of the apply",
};

export function approvalsText(approvals: NonNullable<AuditEntry["approvals"]> | null): string {
  if (approvals === null) return "Its approvals could not be read";
  const names = approvals.map(
    ({ user, commit, counts }) =>
      `${user}${commit ? ` at ${shortCommit(commit)}` : ""}${counts ? "" : " (does not count)"}`,
  );
  return names.length > 0 ? `Approved by ${names.join(", ")}` : "No reviewer had approved";
}

const day = z.iso.date("Write a date such as 2026-01-31").optional();

/** `from` and `to` are days in UTC, and both are included. */
const auditQuery = entryQuery
  .extend({
    action: z.enum(Object.keys(ACTIONS)).optional(),
    from: day,
    to: day,
    drift: z.enum(["true", "false"]).optional(),
  })
  .refine(({ from, to }) => !from || !to || from <= to, {
    path: ["to"],
    error: "The last day is before the first",
  });

function filterOf(query: z.infer<typeof auditQuery>): AuditFilter {
  const { action, from, to, drift } = query;
  return {
    ...entryFilterOf(query),
    action,
    since: from ? Date.parse(from) : undefined,
    until: to ? Date.parse(to) + DAY_MS : undefined,
    withoutDrift: drift === "false",
  };
}

/** Reads the query string of the export. */
export const auditFilter = auditQuery.transform(filterOf);

export const auditPage = definePage({
  path: "/audit",
  api: "/audit",
  tab: "Audit trail",
  query: auditQuery.safeExtend({ limit: listQuery.limit, before: cursor }),
  load: ({ audit }, query) => audit.search({ ...query, ...filterOf(query) }),
  render({ entries, next }, view, query) {
    const { limit: _limit, before, ...filter } = query;
    const url = href(view, "/audit");
    const nothing =
      before || Object.values(filter).some(Boolean)
        ? noEntryMatches(url)
        : empty(
            "Nothing has been done yet",
            html`Every plan, apply, approval, refusal and merge is recorded here. Comment <code>plan</code> on a pull request to make the first entry.`,
          );
    const choices = [
      choice("action", "Any action", ACTIONS, filter.action),
      choice("drift", "With drift", { false: "Without drift" }, filter.drift),
      html`<div class="tools"><label>From <input type="date" name="from" value="${filter.from ?? ""}"></label>
<label>To <input type="date" name="to" value="${filter.to ?? ""}"></label></div>`,
    ];
    return {
      title: "Audit trail",
      content: html`<div class="title"><h1>Audit trail</h1><a class="button" href="${href(view, "/audit.jsonl", filter)}">Export JSON Lines</a></div>
${entrySearchForm(url, query, choices)}
${live("audit", [entries.length > 0 ? auditTable(entries, view) : nothing, cursorPager(view, "/audit", query, next)])}`,
    };
  },
});

export function auditTable(entries: AuditEntry[], view: View): Html {
  return table(entries, {
    When: ({ at }) => timestamp(at),
    Who: ({ user }) => user,
    Action: ({ action, runId }) =>
      runId ? html`<a href="${runHref(view, runId)}">${ACTIONS[action]}</a>` : ACTIONS[action],
    What: ({ project, repository, pull, user, branch }) =>
      repository
        ? html`${project ? projectText(project) : "All projects"}${aside(html`${repository} ${pullLink(pull, user)}`)}${branch ? aside(branch) : ""}`
        : "All repositories",
    Commit: ({ commit, commitSource = "forge" }) => [
      commitText(commit),
      COMMIT_NOTES[commitSource] && aside(COMMIT_NOTES[commitSource]),
    ],
    Result: ({ action, result, detail, changes, approvals }) => [
      resultBadge(result),
      changes ? aside(changesText(changes)) : "",
      changes?.any && (action === "apply" || action === "destroy") ? plannedNote(result) : "",
      detail && aside(detail),
      approvals === undefined ? "" : aside(approvalsText(approvals)),
    ],
  });
}
