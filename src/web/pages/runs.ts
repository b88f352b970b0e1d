import { z } from "zod";
import type { RunRecord } from "../../store/records/history.ts";
import { cursor, definePage, listQuery, type View } from "../page.ts";
import { ago, capitalised, changesText, duration, KINDS, resultBadge } from "../view/format.ts";
import { type Html, html, type Insertion } from "../view/html.ts";
import {
  aside,
  badge,
  choice,
  cursorPager,
  empty,
  href,
  live,
  projectText,
  pullAndUser,
  runHref,
  table,
} from "../view/parts.ts";
import { entryFilterOf, entryQuery, entrySearchForm, noEntryMatches } from "./entry-search.ts";

const REASON_LENGTH = 60;

const STATES = [
  "queued",
  "running",
  "finished",
  "planned",
  "applied",
  "failed",
  "interrupted",
  "refused",
  "cancelled",
  "skipped",
  "deferred",
];

export type RunInfo = Omit<RunRecord, "subject">;

/** A run as the pages and their JSON show it. Its subject is internal. */
export function runInfo({ subject: _subject, ...run }: RunRecord): RunInfo {
  return run;
}

export const runsPage = definePage({
  path: "/runs",
  api: "/runs",
  tab: "Runs",
  query: entryQuery.extend({
    limit: listQuery.limit,
    before: cursor,
    kind: z.enum(Object.keys(KINDS)).optional(),
    state: z.enum(STATES).optional(),
  }),
  async load({ history }, query) {
    const { entries, next } = await history.search({ ...query, ...entryFilterOf(query) });
    return { runs: entries.map(runInfo), next };
  },
  render({ runs, next }, view, query) {
    const { q, dir, kind, state, before } = query;
    const url = href(view, "/runs");
    const nothing =
      q || dir || kind || state || before
        ? noEntryMatches(url)
        : empty(
            "Nothing has run yet",
            html`Open a pull request that changes Terraform files, or comment <code>plan</code> on one. Its runs appear here at once.`,
          );
    const states = Object.fromEntries(STATES.map((name) => [name, capitalised(name)]));
    return {
      title: "Runs",
      content: html`<div class="title"><h1>Runs</h1></div>
${entrySearchForm(url, query, [choice("kind", "Any kind", KINDS, kind), choice("state", "Any state", states, state)])}
${live("runs", [runs.length > 0 ? runTable(runs, view) : nothing, cursorPager(view, "/runs", query, next)])}`,
    };
  },
});

export function runTable(runs: RunInfo[], view: View): Html {
  return table(runs, {
    Run: ({ id, kind, project, repository }) =>
      html`<a class="name" href="${runHref(view, id)}"><span class="kind">${KINDS[kind]}</span> ${project ? projectText(project) : ""}</a>${aside(repository ?? "")}`,
    State: (run) => [stateBadge(run), stateNote(run)],
    Changes: runChanges,
    "Pull request": (run) => [pullAndUser(run), aside(run.branch)],
    Queued: ({ at }) => ago(at, view.now),
    Took: ({ start, endedAt }) =>
      start ? html`<span class="whole">${duration((endedAt ?? view.now) - start.at)}</span>` : "",
  });
}

export function stateBadge({ state, endedAt, cancelledBy }: RunInfo): Html {
  return endedAt === null && cancelledBy ? badge("warn", "Cancelling") : resultBadge(state);
}

function stateNote({ state, endedAt, cancelledBy, reason }: RunInfo): Insertion {
  if (cancelledBy && (endedAt === null || state === "cancelled")) return aside(`By ${cancelledBy}`);
  if (cancelledBy && state === "interrupted") return aside(`Cancelled by ${cancelledBy}`);
  // A failure's reason is only an exit code.
  if (!reason || state === "failed") return "";
  return aside(reason.length > REASON_LENGTH ? `${reason.slice(0, REASON_LENGTH)}…` : reason);
}

/** How much of its plan an apply has carried out. Null for any other run. */
export function appliedShare({
  kind,
  state,
  endedAt,
}: RunInfo): "all" | "none" | "unknown" | "pending" | null {
  if (kind !== "apply") return null;
  return endedAt === null ? "pending" : shareOf(state);
}

function shareOf(state: string): "all" | "none" | "unknown" {
  if (state === "applied") return "all";
  return state === "failed" || state === "interrupted" ? "unknown" : "none";
}

/** Goes below the counts of an apply that has ended, so that they are not read as done. */
export function plannedNote(state: string): Insertion {
  const share = shareOf(state);
  return share === "all" ? "" : aside(share === "none" ? "Planned, not applied" : "Perhaps applied in part");
}

export function runChanges(run: RunInfo): Insertion {
  return [
    changesText(run.changes),
    run.partial ? aside("Partial plan") : "",
    run.changes?.any && run.kind === "apply" && run.endedAt !== null ? plannedNote(run.state) : "",
  ];
}
