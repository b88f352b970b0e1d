import { z } from "zod";
import { shortCommit } from "../../core/pull.ts";
import type { AuditEntry } from "../../store/records/audit-trail.ts";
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
  noMatch,
  projectText,
  pullLink,
  runHref,
  searchForm,
  table,
} from "../view/parts.ts";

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

function approvalsText(approvals: NonNullable<AuditEntry["approvals"]> | null): string {
  if (approvals === null) return "Its approvals could not be read";
  const names = approvals.map(
    ({ user, commit, counts }) =>
      `${user}${commit ? ` at ${shortCommit(commit)}` : ""}${counts ? "" : " (does not count)"}`,
  );
  return names.length > 0 ? `Approved by ${names.join(", ")}` : "Not approved";
}

export const auditFilter = z.object({ q: listQuery.q, action: z.enum(Object.keys(ACTIONS)).optional() });

export const auditPage = definePage({
  path: "/audit",
  api: "/audit",
  tab: "Audit trail",
  query: auditFilter.extend({ limit: listQuery.limit, before: cursor }),
  load: ({ audit }, query) => audit.search(query),
  render({ entries, next }, view, query) {
    const { q, action, before } = query;
    const url = href(view, "/audit");
    const nothing =
      q || action || before
        ? noMatch(url)
        : empty(
            "Nothing has been done yet",
            html`Every plan, apply, approval, refusal and merge is recorded here. Comment <code>plan</code> on a pull request to make the first entry.`,
          );
    return {
      title: "Audit trail",
      content: html`<div class="title"><h1>Audit trail</h1><a class="button" href="${href(view, "/audit.jsonl", { q, action })}">Export JSON Lines</a></div>
${searchForm(url, q, choice("action", "Any action", ACTIONS, action))}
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
    What: ({ project, repository, pull, user }) =>
      repository
        ? html`${project ? projectText(project) : "All projects"}${aside(html`${repository} ${pullLink(pull, user)}`)}`
        : "All repositories",
    Commit: ({ commit, commitSource = "forge" }) => [
      commitText(commit),
      COMMIT_NOTES[commitSource] && aside(COMMIT_NOTES[commitSource]),
    ],
    Result: ({ result, detail, changes, approvals }) => [
      resultBadge(result),
      changes ? aside(changesText(changes)) : "",
      detail && aside(detail),
      approvals === undefined ? "" : aside(approvalsText(approvals)),
    ],
  });
}
