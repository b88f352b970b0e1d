import { z } from "zod";
import type { ProjectDrift } from "../../core/drift.ts";
import { DEFAULT_WORKSPACE, projectLabel } from "../../core/projects/project.ts";
import { type Dependencies, type Dependency, dependenciesOf } from "../dependencies.ts";
import { type LockDetails, lockDescriber } from "../locks.ts";
import { definePage, type View } from "../page.ts";
import { findProject, type ProjectInfo } from "../projects.ts";
import { ago, changesText } from "../view/format.ts";
import { type Html, html, type Insertion } from "../view/html.ts";
import {
  aside,
  commitText,
  facts,
  href,
  live,
  projectHref,
  projectText,
  pullLink,
  runHref,
} from "../view/parts.ts";
import { auditTable } from "./audit.ts";
import { VERDICTS } from "./drift.ts";
import { holderText, lockHref, waitersText } from "./locks.ts";
import { attentionText, defaultBranchText, resultText } from "./projects.ts";
import { runInfo, runTable } from "./runs.ts";

const HISTORY_SHOWN = 10;
const DEPENDENCIES_SHOWN = 8;
const RESOURCES_SHOWN = 5;

export const projectPage = definePage({
  path: "/project",
  api: "/project",
  tab: "Projects",
  query: z.object({
    repository: z.string(),
    dir: z.string(),
    workspace: z.string().default(DEFAULT_WORKSPACE),
    name: z.string().optional(),
    graph: z.literal("all").optional(),
  }),
  async load(store, query) {
    const { found, records } = await findProject(store, query);
    const { info, deployment, lock, drift } = found;
    const { repository, dir, workspace } = info;
    const filter = { project: { repository, dir, workspace }, limit: HISTORY_SHOWN };
    const [runs, audit, details] = await Promise.all([
      store.history.search(filter),
      store.audit.search(filter),
      lock && lockDescriber(store, [lock]).then((describe) => describe(lock)),
    ]);
    return {
      project: info,
      lock: details,
      drift,
      dependencies: dependenciesOf(deployment, records),
      runs: runs.entries.map(runInfo),
      audit: audit.entries,
    };
  },
  render({ project, lock, drift, dependencies, runs, audit }, view, { graph }) {
    const { repository, dir, workspace, attention } = project;
    const title = projectLabel(project);
    const history = (heading: string, path: string, link: string): Html =>
      html`<div class="title section-title"><h2>${heading}</h2><a href="${href(view, path, { repository, dir, workspace })}">${link}</a></div>`;
    return {
      title,
      content: html`<div class="title"><div><h1>${title}</h1>
<p class="muted place">${repository}${project.name === null ? "" : ` · ${dir}`} · workspace ${workspace}</p></div></div>
${live("problems", attention.length > 0 ? html`<div class="banner warn"><div>${attentionText(project, view)}</div></div>` : "")}
<h2>Deployed</h2>${live("deployed", deployedPanel(project, view))}
<div class="halves">
<section><h2>Lock</h2>${live("lock", lockPanel(lock, view))}</section>
<section><h2>Drift</h2>${live("drift", driftPanel(project, drift, view))}</section>
</div>
<h2>Dependencies</h2>${live("dependencies", dependencyPanel(project, dependencies, graph === "all", view))}
${history("Latest runs", "/runs", "All runs")}
${live("runs", runs.length > 0 ? runTable(runs, view) : none("No run is on record."))}
${history("Latest audit entries", "/audit", "All audit entries")}
${live("audit", audit.length > 0 ? auditTable(audit, view) : none("No entry is on record."))}`,
    };
  },
});

function none(text: string): Html {
  return html`<p class="card muted">${text}</p>`;
}

function deployedPanel(project: ProjectInfo, view: View): Html {
  const { applied } = project;
  if (!applied) return none("Unknown. Landfall has seen no apply of this project.");
  const { commit, headBranch, branch, pull, user, runId, at } = applied;
  return facts({
    "Last apply": html`<a href="${runHref(view, runId)}">${resultText(applied)} ${ago(at, view.now)}</a>`,
    Commit: [commitText(commit), aside(headBranch ?? branch)],
    "Pull request": pull ? [pullLink(pull), aside(`${pull.state}, for ${branch}`)] : "None: an API call",
    "Applied by": user,
    "Approved by": pull && approversText(applied),
    "On default branch": defaultBranchText(project, view),
  });
}

function approversText({ approvals }: NonNullable<ProjectInfo["applied"]>): Insertion {
  if (approvals === null) return html`<span class="muted">Not recorded</span>`;
  if (approvals.length === 0) return "Nobody";
  return approvals.map(
    ({ user, commit, counts }) =>
      html`<div>${user}${commit ? html` at ${commitText(commit)}` : ""}${counts ? "" : " (did not count)"}</div>`,
  );
}

function lockPanel(lock: LockDetails | null, view: View): Html {
  if (!lock) return none("Not locked.");
  const label = view.user.role === "operator" ? "Unlock…" : "Open the lock";
  return facts({
    "Held by": holderText(lock),
    Since: [ago(lock.holder.since, view.now), aside(html`<a href="${lockHref(view, lock)}">${label}</a>`)],
    Waiting: lock.line.length > 0 ? waitersText(lock) : "Nobody",
  });
}

function driftPanel({ drift: info, applied }: ProjectInfo, drift: ProjectDrift | null, view: View): Html {
  if (!info || !drift) return none("No check of the default branch has covered this project.");
  const { verdict, runId, checkedAt, commit, error } = info;
  const when = ago(checkedAt, view.now);
  const resources = drift.verdict === "drifted" ? drift.resources : null;
  const shown = resources?.listed.slice(0, RESOURCES_SHOWN) ?? [];
  const more = (resources?.total ?? 0) - shown.length;
  return facts({
    Result: VERDICTS[verdict].label,
    Checked: [
      runId ? html`<a href="${runHref(view, runId)}">${when}</a>` : when,
      html` at ${commitText(commit)}`,
      applied && applied.at > checkedAt ? aside("Before the last apply") : "",
    ],
    Changes:
      drift.verdict === "drifted"
        ? [
            changesText(drift.changes),
            shown.map(({ action, address }) => aside(html`${action} <code>${address}</code>`)),
            more > 0 ? aside(`and ${more} more`) : "",
          ]
        : null,
    "The last check failed": error,
  });
}

/** Three columns of lists, which the style sheet joins with lines. */
function dependencyPanel(project: ProjectInfo, found: Dependencies, showsAll: boolean, view: View): Html {
  const { upstreams, dependents, asOf, hasUnknownUpstream, hasUnknownDependent } = found;
  const node = (one: Dependency): Html =>
    html`<li><a class="node" href="${projectHref(view, { ...one, repository: project.repository })}">${projectText(one)}${
      one.source === "apply" ? html` ${aside("Known only from an apply")}` : ""
    }</a></li>`;
  const column = (id: string, heading: string, all: Dependency[], mayLack: boolean): Html => {
    const shown = showsAll ? all : all.slice(0, DEPENDENCIES_SHOWN);
    const url = `${projectHref(view, project, { graph: "all" })}#dependencies`;
    const more =
      all.length > shown.length
        ? html`<li class="more"><a class="node" href="${url}">Show all ${all.length}</a></li>`
        : "";
    const list =
      all.length > 0
        ? html`<ul>${shown.map(node)}${more}</ul>`
        : html`<p class="muted">${asOf && !mayLack ? "None" : "Unknown"}</p>`;
    return html`<section id="${id}" class="${id}"><h3>${heading}</h3>${list}</section>`;
  };
  const notes = [
    asOf
      ? html`As of ${asOf.branch} at ${commitText(asOf.commit)}, read ${ago(asOf.readAt, view.now)}.`
      : "Landfall has not read this project's dependencies on the default branch, so these lists may be incomplete. It reads them when a change to the project is merged, and at each drift check.",
    hasUnknownUpstream
      ? " This project reads a state that Landfall cannot identify, so it may have other upstreams."
      : "",
    hasUnknownDependent
      ? " Another project reads a state that Landfall cannot identify, and may depend on this one."
      : "",
  ];
  return html`<div class="card"><div class="graph">
${column("upstreams", "Upstreams: it depends on these", upstreams, hasUnknownUpstream)}
<p class="self">${projectText(project)}</p>
${column("dependents", "Dependents: these depend on it", dependents, hasUnknownDependent)}
</div>${aside(notes)}</div>`;
}
