import { z } from "zod";
import type { RunRecord } from "../../store/records/history.ts";
import { cursor, definePage, listQuery, type View } from "../page.ts";
import { ago, capitalised, changesText, duration, KINDS, resultBadge } from "../view/format.ts";
import { type Html, html } from "../view/html.ts";
import {
  aside,
  choice,
  cursorPager,
  empty,
  href,
  live,
  noMatch,
  projectText,
  pullAndUser,
  runHref,
  searchForm,
  table,
} from "../view/parts.ts";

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
];

/** A run as the pages and their JSON show it. Its subject is internal. */
export function runInfo({ subject: _subject, ...run }: RunRecord): Omit<RunRecord, "subject"> {
  return run;
}

export const runsPage = definePage({
  path: "/runs",
  api: "/runs",
  tab: "Runs",
  query: z.object({
    ...listQuery,
    before: cursor,
    kind: z.enum(Object.keys(KINDS)).optional(),
    state: z.enum(STATES).optional(),
  }),
  async load({ history }, query) {
    const { entries, next } = await history.search(query);
    return { runs: entries.map(runInfo), next };
  },
  render({ runs, next }, view, query) {
    const { q, kind, state, before } = query;
    const url = href(view, "/runs");
    const nothing =
      q || kind || state || before
        ? noMatch(url)
        : empty(
            "Nothing has run yet",
            html`Open a pull request that changes Terraform files, or comment <code>plan</code> on one. Its runs appear here at once.`,
          );
    const states = Object.fromEntries(STATES.map((name) => [name, capitalised(name)]));
    return {
      title: "Runs",
      content: html`<div class="title"><h1>Runs</h1></div>
${searchForm(url, q, [choice("kind", "Any kind", KINDS, kind), choice("state", "Any state", states, state)])}
${live("runs", [runs.length > 0 ? runTable(runs, view) : nothing, cursorPager(view, "/runs", query, next)])}`,
    };
  },
});

export function runTable(runs: ReturnType<typeof runInfo>[], view: View): Html {
  return table(runs, {
    Run: ({ id, kind, project, repository }) =>
      html`<a class="name" href="${runHref(view, id)}"><span class="kind">${KINDS[kind]}</span> ${project ? projectText(project) : ""}</a>${aside(repository ?? "")}`,
    State: (run) => resultBadge(run.state),
    Changes: ({ changes }) => changesText(changes),
    "Pull request": (run) => [pullAndUser(run), aside(run.branch)],
    Queued: ({ at }) => ago(at, view.now),
    Took: ({ start, endedAt }) =>
      start ? html`<span class="whole">${duration((endedAt ?? view.now) - start.at)}</span>` : "",
  });
}
