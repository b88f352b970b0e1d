import { z } from "zod";
import { groupBy } from "../../core/group-by.ts";
import { ATTENTION_KINDS, type AttentionItem, type AttentionKind, findAttention } from "../attention.ts";
import { definePage, listQuery, offset, type View } from "../page.ts";
import type { ProjectInfo } from "../projects.ts";
import { ago } from "../view/format.ts";
import { type Html, html, type Insertion } from "../view/html.ts";
import {
  count,
  href,
  live,
  offsetPager,
  projectHref,
  projectLink,
  pullLink,
  runHref,
  type Tone,
} from "../view/parts.ts";
import { statusText } from "./projects.ts";

const PATH = "/attention";
/** The first page shows about this many items in all, so that the locks stay in view. */
const SUMMARY_ITEMS = 6;

const KINDS: Record<AttentionKind, [tone: Tone, one: string, many: string]> = {
  "rescued-state": ["bad", "rescued state", "rescued states"],
  "interrupted-apply": ["bad", "interrupted apply", "interrupted applies"],
  "no-worker": ["bad", "pool with no worker", "pools with no worker"],
  "failed-apply": ["warn", "failed or partial apply", "failed or partial applies"],
  differs: [
    "warn",
    "project that differs from the default branch",
    "projects that differ from the default branch",
  ],
  drift: ["warn", "project with drift or a failed check", "projects with drift or a failed check"],
};

const ALL_WELL = html`<p class="card all-well">Nothing needs attention.</p>`;

export const attentionPage = definePage({
  path: PATH,
  api: PATH,
  tab: "Overview",
  query: z.object({ kind: z.enum(ATTENTION_KINDS).optional(), limit: listQuery.limit, offset }),
  async load(store, { kind, offset, limit }, { rulesFor }) {
    const byKind = groupBy(await findAttention(store, rulesFor.pools), (item) => item.kind);
    const items = kind ? (byKind.get(kind) ?? []) : [...byKind.values()].flat();
    return {
      total: items.length,
      counts: Object.fromEntries(ATTENTION_KINDS.map((one) => [one, byKind.get(one)?.length ?? 0])),
      items: items.slice(offset, offset + limit),
    };
  },
  render({ total, counts, items }, view, query) {
    const groups = [...groupBy(items, ({ kind }) => kind)].map(([kind, own]) =>
      group(kind, counts[kind] ?? 0, own, view),
    );
    const isFiltered = query.kind !== undefined || query.offset > 0;
    const nothing = isFiltered
      ? html`<p class="card">Nothing is left here. <a href="${href(view, PATH)}">Show everything</a></p>`
      : ALL_WELL;
    return {
      title: "Needs attention",
      content: html`<div class="title"><h1>Needs attention</h1></div>
${live("attention", [items.length > 0 ? html`<div class="card groups">${groups}</div>` : nothing, offsetPager(view, PATH, query, total)])}`,
    };
  },
});

/** The newest few of each kind. */
export function attentionSummary(items: AttentionItem[], view: View): Html {
  if (items.length === 0) return ALL_WELL;
  const byKind = groupBy(items, ({ kind }) => kind);
  const shown = Math.ceil(SUMMARY_ITEMS / byKind.size);
  const groups = [...byKind].map(([kind, own]) => {
    const all = own.length > shown ? html`<a href="${href(view, PATH, { kind })}">Show all</a>` : "";
    return group(kind, own.length, own.slice(0, shown), view, all);
  });
  return html`<div class="card groups">${groups}</div>`;
}

function group(
  kind: AttentionKind,
  total: number,
  items: AttentionItem[],
  view: View,
  more: Insertion = "",
): Html {
  const [tone, one, many] = KINDS[kind];
  const rows = items.map((item) => {
    const [subject, text] = describe(item, view);
    return html`<li><div>${subject}</div><div>${text}</div></li>`;
  });
  return html`<section id="${kind}" class="group ${tone}"><div><h3>${count(total, one, many)}</h3>${more}</div><ul>${rows}</ul></section>`;
}

/** What it is about, and a sentence or two on what happened and where to act. */
function describe(item: AttentionItem, view: View): [Insertion, Insertion] {
  const when = item.at === null ? "" : ago(item.at, view.now);
  const about = (project: Parameters<typeof projectLink>[1]): Html =>
    html`${projectLink(view, project)}<small>${project.repository}</small>`;
  if (item.kind === "no-worker") {
    const waiting =
      item.queued > 0
        ? html`${count(item.queued, "run is", "runs are")} waiting, ${item.queued > 1 ? "the first " : ""}queued ${when}.`
        : "No run is waiting yet.";
    return [
      html`<a class="name" href="${href(view, "/workers")}">${item.pool}</a>`,
      html`${waiting} Start <code>landfall worker</code> for this pool.`,
    ];
  }
  if (item.kind === "rescued-state") {
    const { project, runId, isLocal } = item;
    return [
      about(project),
      html`${isLocal ? "A run left a state that has no backend" : "The backend did not take a run's state"} ${when}. <a href="${runHref(view, runId)}">Push or dismiss it</a> before anything more is applied.`,
    ];
  }
  const tell = item.kind === "drift" ? driftText : item.kind === "differs" ? differenceText : applyText;
  return [about(item.project), tell(item.project, when, view)];
}

function applyText({ applied }: ProjectInfo, when: Insertion, view: View): Insertion {
  if (!applied) return "";
  const { runId, result, interrupted, user, pull } = applied;
  const what = result === "partial" ? "was of a partial plan" : interrupted ? "was interrupted" : "failed";
  const where = pull && pull.state !== "closed" ? html` on ${pullLink(pull)}` : "";
  return html`An apply by ${user} <a href="${runHref(view, runId)}">${what}</a> ${when}, so the project may be half changed. Plan and apply again${where}.`;
}

function differenceText(project: ProjectInfo, when: Insertion): Insertion {
  const { unapplied, applied, attention } = project;
  if (unapplied)
    return html`${pullLink(unapplied.pull)} was merged into ${unapplied.branch} ${when}, and not applied. Comment <code>plan</code> there, then <code>apply</code>.`;
  if (attention.includes("closed-with-changes-live"))
    return html`${pullLink(applied?.pull ?? null)} was applied ${when}, then closed. Reopen and merge it, or apply from another pull request.`;
  return html`${statusText(project)}. The last apply was ${when}. Plan it in a pull request to see the difference.`;
}

function driftText(project: ProjectInfo, when: Insertion, view: View): Insertion {
  const { drift, applied } = project;
  if (!drift) return "";
  const details = `${projectHref(view, project)}#drift`;
  if (drift.error !== null) return html`The last drift check failed. <a href="${details}">See why</a>.`;
  const url = drift.runId ? runHref(view, drift.runId) : details;
  const isOlder = applied && applied.at > drift.checkedAt;
  return html`A check found drift ${when}${isOlder ? ", before the last apply" : ""}. <a href="${url}">See what it found</a>.`;
}
