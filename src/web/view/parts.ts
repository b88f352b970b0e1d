import { DEFAULT_WORKSPACE, type ProjectName } from "../../core/projects/project.ts";
import { shortCommit } from "../../core/pull.ts";
import { DRIFT_USER, MERGE_QUEUE_USER } from "../../core/subject.ts";
import type { EntryContext } from "../../store/records/journal.ts";
import type { View } from "../page.ts";
import { type Html, html, type Insertion } from "./html.ts";

type Parameters = Record<string, string | number | null | undefined>;

export type Tone = "good" | "bad" | "warn" | "busy" | "plain";

const AUTOMATIC_WORK: ReadonlyMap<string | undefined, string> = new Map([
  [DRIFT_USER, "Drift check"],
  [MERGE_QUEUE_USER, "Merge group"],
]);

export function href({ base }: Pick<View, "base">, path: string, parameters: Parameters = {}): string {
  const given = Object.entries(parameters).flatMap(([name, value]): [string, string][] =>
    value === undefined || value === null ? [] : [[name, String(value)]],
  );
  return base + path + (given.length > 0 ? `?${new URLSearchParams(given)}` : "");
}

export function runHref(
  view: Pick<View, "base">,
  id: string,
  more = "",
  parameters: Parameters = {},
): string {
  return href(view, `/jobs/${encodeURIComponent(id)}${more}`, parameters);
}

type ProjectAddress = ProjectName & { repository: string };

export function projectHref(
  view: Pick<View, "base">,
  { repository, dir, workspace, name }: ProjectAddress,
  parameters: Parameters = {},
): string {
  return href(view, "/project", { repository, dir, workspace, name, ...parameters });
}

/** On a phone each row becomes a card, whose cells carry their headings. */
export function table<Row>(rows: readonly Row[], columns: Record<string, (row: Row) => Insertion>): Html {
  const cells = Object.entries(columns);
  return html`<table><thead><tr>${cells.map(([name]) => html`<th scope="col">${name}</th>`)}</tr></thead>
<tbody>${rows.map((row) => html`<tr>${cells.map(([name, cell]) => html`<td data-label="${name}"><div>${cell(row)}</div></td>`)}</tr>\n`)}</tbody></table>`;
}

export function facts(pairs: Record<string, Insertion | null>): Html {
  return html`<dl class="facts">${Object.entries(pairs).map(([name, value]) =>
    value === null ? "" : html`<div><dt>${name}</dt><dd>${value}</dd></div>`,
  )}</dl>`;
}

/** A part of the page that the script keeps up to date. */
export function live(id: string, content: Insertion): Html {
  return html`<div id="${id}" data-live>${content}</div>`;
}

export function empty(heading: string, advice: Insertion): Html {
  return html`<div class="empty"><h2>${heading}</h2><p>${advice}</p></div>`;
}

export function badge(tone: Tone, text: string): Html {
  return html`<span class="badge ${tone}">${text}</span>`;
}

export function aside(text: Insertion): Html {
  return html`<small>${text}</small>`;
}

/** Sets the flags that a sentence names as code, so that none is broken at a hyphen. */
export function prose(text: string): Insertion {
  return text
    .split(/(--[a-z-]+)/)
    .map((part, at) => (at % 2 ? html`<code class="whole">${part}</code>` : part));
}

export function count(amount: number, noun: string, plural = `${noun}s`): string {
  return `${amount.toLocaleString("en")} ${amount === 1 ? noun : plural}`;
}

export function pullLink(pull: EntryContext["pull"], user?: string): Insertion {
  if (!pull) return AUTOMATIC_WORK.get(user) ?? "API call";
  return /^https?:\/\//i.test(pull.url) ? html`<a href="${pull.url}">#${pull.number}</a>` : `#${pull.number}`;
}

export function pullAndUser({ pull, user }: Pick<EntryContext, "pull" | "user">): Insertion {
  return AUTOMATIC_WORK.has(user) ? pullLink(pull, user) : html`${pullLink(pull)} ${user}`;
}

export function projectText({ name, dir, workspace }: ProjectName): Html {
  const note = workspace === DEFAULT_WORKSPACE ? "" : html` <span class="tag">${workspace}</span>`;
  return html`<strong>${name ?? dir}</strong>${note}`;
}

export function projectLink(view: View, project: ProjectAddress): Html {
  return html`<a class="name" href="${projectHref(view, project)}">${projectText(project)}</a>`;
}

export function commitText(commit: string | null): Insertion {
  return commit ? html`<code title="${commit}">${shortCommit(commit)}</code>` : "";
}

/** A form that changes something. */
export function action(view: View, url: string, fields: Insertion): Html {
  return html`<form method="post" action="${url}"><input type="hidden" name="token" value="${view.user.formToken}">${fields}</form>`;
}

/** A button that asks for confirmation. */
export function confirmButton(label: string, question: Html): Html {
  return html`<details class="ask"><summary class="button">${label}</summary><div class="card">${question}</div></details>`;
}

export function searchForm(
  url: string,
  q: string | undefined,
  choices: Insertion = "",
  placeholder = "Repository, project, user or #12",
): Html {
  return html`<form class="filters" role="search" action="${url}">
<input type="search" name="q" value="${q ?? ""}" placeholder="${placeholder}" aria-label="Search" maxlength="300">
${choices}<button>Search</button></form>`;
}

/** `options` maps values to labels. */
export function choice(name: string, any: string, options: Record<string, string>, chosen?: string): Html {
  return html`<select name="${name}" aria-label="${name}"><option value="">${any}</option>${Object.entries(
    options,
  ).map(
    ([value, text]) => html`<option value="${value}"${value === chosen ? " selected" : ""}>${text}</option>`,
  )}</select>`;
}

/** Links for a list that is paged by a cursor, newest first. */
export function cursorPager(view: View, path: string, query: Parameters, next: string | null): Insertion {
  const { before, ...filter } = query;
  return pager({
    Newest: before ? href(view, path, filter) : null,
    Older: next && href(view, path, { ...filter, before: next }),
  });
}

/** Links for a list that is paged by an offset. */
export function offsetPager(
  view: View,
  path: string,
  query: Parameters & { offset: number; limit: number },
  total: number,
): Insertion {
  const { offset, limit } = query;
  const from = (start: number): string => href(view, path, { ...query, offset: start });
  return pager({
    Previous: offset > 0 ? from(Math.max(0, offset - limit)) : null,
    Next: offset + limit < total ? from(offset + limit) : null,
  });
}

export function noMatch(url: string, advice: string): Html {
  return empty("Nothing matches", html`${advice} <a href="${url}">Show everything</a>`);
}

/** `links` maps labels to URLs; null leaves one out. */
function pager(links: Record<string, string | null>): Insertion {
  const shown = Object.entries(links).flatMap(([text, url]) =>
    url ? [html`<a class="button" href="${url}">${text}</a>`] : [],
  );
  return shown.length > 0 ? html`<nav class="pager" aria-label="Pages">${shown}</nav>` : "";
}
