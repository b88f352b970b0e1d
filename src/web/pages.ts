import type { Claimant, Lock } from "../core/lifecycle/state.ts";
import { type Html, html } from "./html.ts";

export const STYLESHEET = `
:root { color-scheme: light dark; font: 16px/1.5 system-ui, sans-serif; }
body { max-width: 70rem; margin: 2rem auto; padding: 0 1rem; }
table { border-collapse: collapse; width: 100%; }
th, td { text-align: left; padding: 0.5rem 1rem 0.5rem 0; border-bottom: 1px solid #8886; }
pre { overflow-x: auto; padding: 1rem; background: #8882; border-radius: 6px; font-size: 14px; }
`;

/** Links are relative to `root`, so that the pages work behind a proxy that adds a path. */
function page(title: string, root: string, content: Html, reloads = false): string {
  return html`<!doctype html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
${reloads ? html`<meta http-equiv="refresh" content="3">` : ""}
<title>${title} · Landfall</title>
<link rel="stylesheet" href="${root}static/landfall.css">
</head>
<body>
<nav><a href="${root}">Landfall</a></nav>
<main><h1>${title}</h1>${content}</main>
</body>
</html>`.text;
}

export function locksPage(locks: Lock[]): string {
  if (locks.length === 0)
    return page("Locks", "./", html`<p>No project is locked. A pull request takes a lock when it plans.</p>`);
  const sortKey = ({ holder, dir, workspace }: Lock): string => `${holder.ref.repo.id} ${dir} ${workspace}`;
  const rows = locks
    .toSorted((a, b) => sortKey(a).localeCompare(sortKey(b)))
    .map(
      ({ holder, dir, workspace, line }) => html`
<tr>
<td>${holder.ref.repo.id}</td><td>${dir}</td><td>${workspace}</td><td>${pullLink(holder)} by ${holder.user}</td>
<td>${new Date(holder.since).toISOString().slice(0, 16).replace("T", " ")} UTC</td>
<td>${line.map((claimant) => html`${pullLink(claimant)} `)}</td>
</tr>`,
    );
  const headings = ["Repository", "Directory", "Workspace", "Held by", "Since", "Waiting"].map(
    (name) => html`<th>${name}</th>`,
  );
  return page("Locks", "./", html`<table><thead><tr>${headings}</tr></thead><tbody>${rows}</tbody></table>`);
}

function pullLink({ url, ref }: Claimant): Html {
  return html`<a href="${url}">#${ref.number}</a>`;
}

export function logPage(log: string | null, unfinished: boolean): string {
  const nothing = unfinished
    ? "This run has printed nothing yet."
    : "There is no log here. Old logs are dropped to make room.";
  return page(
    unfinished ? "Run in progress" : "Run",
    "../",
    log === null ? html`<p>${nothing}</p>` : html`<pre>${log}</pre>`,
    unfinished,
  );
}
