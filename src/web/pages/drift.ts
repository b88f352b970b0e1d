import { z } from "zod";
import { type DriftRecord, type Obsolete, type ProjectDrift, tally } from "../../core/drift.ts";
import type { Store } from "../../store/store.ts";
import { definePage, listQuery, offset, type View } from "../page.ts";
import { rangeText, showAll } from "../view/excerpts.ts";
import { ago, changesText, timestamp } from "../view/format.ts";
import { type Html, html, type Insertion } from "../view/html.ts";
import {
  aside,
  badge,
  commitText,
  count,
  empty,
  href,
  live,
  noMatch,
  offsetPager,
  projectText,
  prose,
  runHref,
  searchForm,
  table,
} from "../view/parts.ts";

const PATH = "/drift";
const RESULTS_A_PAGE = 10;
/** Of each result, until it is opened by itself. */
const SHOWN_PROJECTS = 5;
const SHOWN_RESOURCES = 5;

const VERDICTS = {
  drifted: { rank: 0, label: badge("warn", "Drifted"), outdated: badge("plain", "Was drifted") },
  error: { rank: 1, label: badge("bad", "Error"), outdated: badge("plain", "Had an error") },
  clean: { rank: 2, label: badge("good", "Clean"), outdated: badge("plain", "Was clean") },
};

const OBSOLETE: Record<Obsolete, string> = {
  "repository-gone":
    "The forge no longer shows this repository. It was deleted, or Landfall has lost access to it.",
  "not-served": "This repository is no longer in --repo-allowlist, or its forge is no longer configured.",
  "ref-gone": "The repository no longer has this branch or tag.",
  "former-default-branch": "This is no longer the default branch.",
};

/** With `repo` and `ref`, `offset` counts the projects of that result. Otherwise it counts results. */
const querySchema = z.object({
  ...listQuery,
  repo: z.string().max(1_000).optional(),
  ref: z.string().max(1_000).optional(),
  offset,
});

type Query = z.output<typeof querySchema>;
type Schedule = Awaited<ReturnType<Store["driftSchedules"]["list"]>>[number];

export const driftPage = definePage({
  path: PATH,
  api: PATH,
  tab: "Drift",
  query: querySchema,
  async load(store, query) {
    const [all, schedules] = await Promise.all([store.drift.listWithObsolete(), store.driftSchedules.list()]);
    const results = all
      .flatMap((record) => matching(record, query))
      .sort(
        (a, b) => rankOf(a) - rankOf(b) || a.repo.id.localeCompare(b.repo.id) || a.ref.localeCompare(b.ref),
      );
    return { results, schedules: schedules.sort((a, b) => a.entry.localeCompare(b.entry)) };
  },
  render({ results, schedules }, view, query) {
    const isOne = query.repo !== undefined && query.ref !== undefined && results.length === 1;
    const range = { offset: query.offset, limit: RESULTS_A_PAGE };
    const section = (record: DriftRecord): Insertion => [
      heading(record, schedules, view),
      (isOne ? allProjects : firstProjects)(record, view, query),
    ];
    const list = isOne
      ? [html`<p><a href="${href(view, PATH)}">All results</a></p>`, results.map(section)]
      : [
          results.length > 1 ? overview(results) : "",
          rangeText("Results", range, results.length),
          results.slice(range.offset, range.offset + range.limit).map(section),
          offsetPager(view, PATH, { ...query, ...range }, results.length),
        ];
    return {
      title: "Drift",
      content: html`<div class="title"><h1>Drift</h1></div>
${searchForm(href(view, PATH), query.q, "", "Project, repository or branch")}
${live("drift", [
  results.length > 0 ? list : nothing(schedules, view, query),
  schedules.length > 0 && !isOne ? html`<h2>Schedules</h2>${scheduleTable(schedules)}` : "",
])}`,
    };
  },
});

/** The record with only the projects that the search finds, those that are not clean first. */
function matching(record: DriftRecord, { q = "", repo, ref }: Query): DriftRecord[] {
  if ((repo ?? record.repo.id) !== record.repo.id || (ref ?? record.ref) !== record.ref) return [];
  const where = `${record.repo.id} ${record.ref}`.toLowerCase();
  const words = q
    .toLowerCase()
    .split(/\s+/)
    .filter((word) => !where.includes(word));
  const projects = record.projects
    .filter(({ project: { name, dir, workspace } }) =>
      words.every((word) => `${name ?? ""} ${dir} ${workspace}`.toLowerCase().includes(word)),
    )
    .sort((a, b) => VERDICTS[a.verdict].rank - VERDICTS[b.verdict].rank);
  return projects.length > 0 || words.length === 0 ? [{ ...record, projects }] : [];
}

function isCurrent({ obsolete, error, missed }: DriftRecord): boolean {
  return !obsolete && error === null && !missed;
}

/** What needs attention comes first, and what is obsolete last. */
function rankOf(record: DriftRecord): number {
  if (record.obsolete) return 3;
  if (!isCurrent(record)) return 0;
  return record.projects.every(({ verdict }) => verdict === "clean") ? 2 : 1;
}

function nothing(schedules: Schedule[], view: View, { q, repo, ref }: Query): Html {
  if (q ?? repo ?? ref)
    return noMatch(href(view, PATH), "Search looks in projects, repositories and branches.");
  return empty(
    "No drift check has ended yet",
    schedules.length > 0
      ? "Results appear here after a schedule has run."
      : html`To check every morning, add <code>drift: {schedule: "0 6 * * *"}</code> to an entry of repos.yaml.`,
  );
}

function tallyText(projects: ProjectDrift[]): string {
  const { drifted, error, clean } = tally(projects.filter(({ appliedAt }) => !appliedAt));
  const applied = projects.length - drifted - error - clean;
  const parts = Object.entries({
    drifted,
    failed: error,
    clean,
    ...(applied > 0 && { "applied since": applied }),
  }).map(([word, amount]) => `${amount.toLocaleString("en")} ${word}`);
  return `${count(projects.length, "project")}: ${parts.join(", ")}.`;
}

function overview(results: DriftRecord[]): Html {
  const current = results.filter(isCurrent);
  const others = results.length - current.length;
  if (current.length === 0) return html`<p>None of these results is current.</p>`;
  const note =
    others > 0
      ? ` This leaves out ${count(others, "result")} that ${others === 1 ? "is" : "are"} out of date.`
      : "";
  return html`<p>${tallyText(current.flatMap(({ projects }) => projects))}${note}</p>`;
}

function heading(record: DriftRecord, schedules: Schedule[], view: View): Html {
  const { repo, ref, isDefaultBranch, checkedAt, obsolete, error, missed, projects } = record;
  const title = html`<h2>${repo.id} <span class="tag">${ref}</span></h2>`;
  if (obsolete)
    return html`${title}<div class="banner plain"><p><strong>Out of date.</strong> ${prose(OBSOLETE[obsolete])}</p></div>`;
  const schedule = isDefaultBranch !== false && schedules.find(({ repos }) => repos.includes(repo.id));
  const next = schedule
    ? schedule.nextAt && html`Next check ${timestamp(schedule.nextAt)}.`
    : "No schedule renews this result.";
  const earlier = projects.length > 0 ? "The results below are from earlier checks." : "";
  const failure = html`<strong>The last check failed, ${ago(checkedAt, view.now)}.</strong> <span class="reason">${error ?? ""}</span>`;
  const banners = [missed, error && failure].map((text) =>
    text ? html`<div class="banner warn"><p>${text}</p></div>` : "",
  );
  return html`${title}${banners}<p class="muted">${isCurrent(record) ? tallyText(projects) : earlier} ${next || ""}</p>`;
}

function firstProjects(record: DriftRecord, view: View, { q }: Query): Insertion {
  const { repo, ref, projects } = record;
  const shown = projects.slice(0, SHOWN_PROJECTS);
  const all = href(view, PATH, { repo: repo.id, ref, q });
  return [projectTable(record, shown, view), showAll(shown.length, projects.length, all)];
}

function allProjects(record: DriftRecord, view: View, query: Query): Insertion {
  const { projects } = record;
  return [
    rangeText("Projects", query, projects.length),
    projectTable(record, projects.slice(query.offset, query.offset + query.limit), view),
    offsetPager(view, PATH, query, projects.length),
  ];
}

function projectTable(record: DriftRecord, projects: ProjectDrift[], view: View): Insertion {
  if (projects.length === 0) return "";
  return table(projects, {
    Project: ({ project, runId }) =>
      runId
        ? html`<a href="${runHref(view, runId)}">${projectText(project)}</a>`
        : [projectText(project), aside("No log is kept")],
    Result: ({ verdict, appliedAt }) => [
      verdictBadge(verdict, isCurrent(record) && !appliedAt),
      appliedAt ? aside(html`Applied ${ago(appliedAt, view.now)}`) : "",
    ],
    Details: driftDetails,
    Commit: ({ commit }) => commitText(commit),
    Checked: (one) => ago(one.checkedAt, view.now),
  });
}

export function verdictBadge(verdict: ProjectDrift["verdict"], isUpToDate: boolean): Html {
  return VERDICTS[verdict][isUpToDate ? "label" : "outdated"];
}

export function driftDetails(one: ProjectDrift): Insertion {
  if (one.verdict !== "drifted") return one.verdict === "error" ? [one.error, causeText(one.cause)] : "";
  const shown = one.resources?.listed.slice(0, SHOWN_RESOURCES) ?? [];
  const more = (one.resources?.total ?? 0) - shown.length;
  return [
    changesText(one.changes),
    shown.map(({ action, address }) => aside(html`${action} <code>${address}</code>`)),
    more > 0 ? aside(`and ${more} more`) : "",
  ];
}

function causeText(cause: string | undefined): Insertion {
  return cause ? aside(html`<code class="reason">${cause}</code>`) : "";
}

function scheduleTable(schedules: Schedule[]): Html {
  return table(schedules, {
    Entry: ({ entry }) => html`<strong>${entry}</strong>`,
    Schedule: ({ cron, timezone }) => html`<code>${cron}</code>${aside(timezone)}`,
    Next: ({ nextAt }) => (nextAt ? timestamp(nextAt) : ""),
    Repositories: ({ repos, problems }) => [
      repos.length > 0
        ? repos.length
        : html`${badge("warn", "No repository yet")}${aside("A webhook or an API call makes one known.")}`,
      problems.map((problem) => html`<div class="red">${problem}</div>`),
    ],
  });
}
