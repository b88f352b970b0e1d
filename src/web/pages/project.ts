import { z } from "zod";
import type { ProjectDrift } from "../../core/drift.ts";
import { DEFAULT_WORKSPACE, projectLabel } from "../../core/projects/project.ts";
import { type Dependencies, type Dependency, dependenciesOf } from "../dependencies.ts";
import { type LockDetails, lockDescriber } from "../locks.ts";
import { definePage, type View } from "../page.ts";
import { findProject, type ProjectInfo } from "../projects.ts";
import { ago } from "../view/format.ts";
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
import { driftDetails } from "./drift.ts";
import { holderText, lockButton, waitersText } from "./locks.ts";
import { attentionText, defaultBranchText, driftVerdict, resultText } from "./projects.ts";
import { runInfo, runTable } from "./runs.ts";

const HISTORY_SHOWN = 10;
const DEPENDENCIES_SHOWN = 8;

const PULL_STATES = { open: "Open against", merged: "Merged into", closed: "Closed, not merged into" };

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
    Commit: [commitText(commit), aside(headBranch ?? (pull ? "" : branch))],
    "Pull request": pull
      ? [pullLink(pull), aside(`${PULL_STATES[pull.state]} ${branch}`)]
      : "None: an API call",
    "Applied by": user,
    "Approved by": pull && approversText(applied),
    "On default branch": defaultBranchText(project, view),
  });
}

function approversText({ approvals }: NonNullable<ProjectInfo["applied"]>): Insertion {
  if (approvals === null) return html`<span class="muted">Not recorded</span>`;
  if (approvals.length === 0) return "No reviewer";
  return approvals.map(
    ({ user, commit, counts }) =>
      html`<div>${user}${commit ? html` at ${commitText(commit)}` : ""}${counts ? "" : " (did not count)"}</div>`,
  );
}

function lockPanel(lock: LockDetails | null, view: View): Html {
  if (!lock) return none("Not locked.");
  return facts({
    "Held by": holderText(lock),
    Since: ago(lock.holder.since, view.now),
    Waiting: lock.line.length > 0 ? waitersText(lock) : "Nobody",
    Action: lockButton(lock, view),
  });
}

function driftPanel(project: ProjectInfo, drift: ProjectDrift | null, view: View): Html {
  if (!project.drift || !drift) return none("No check of the default branch has covered this project.");
  const { verdict, runId, checkedAt, commit, error } = project.drift;
  const when = ago(checkedAt, view.now);
  return facts({
    Result: driftVerdict(project),
    Checked: html`${runId ? html`<a href="${runHref(view, runId)}">${when}</a>` : when} at ${commitText(commit)}`,
    Changes: verdict === "drifted" ? driftDetails(drift) : null,
    "The last check failed": verdict === "error" ? driftDetails(drift) : error,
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
