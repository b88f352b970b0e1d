import { z } from "zod";
import type { LastApply } from "../../core/deployments.ts";
import { holderStates, searchableLock } from "../locks.ts";
import { definePage, listQuery, offset, type View } from "../page.ts";
import { type DeploymentStatus, listProjects, type ProjectInfo, searchableProject } from "../projects.ts";
import { searchFor } from "../search.ts";
import { sortedBy } from "../sort.ts";
import { ago } from "../view/format.ts";
import { type Html, html, type Insertion } from "../view/html.ts";
import {
  aside,
  badge,
  choice,
  commitText,
  count,
  empty,
  href,
  live,
  noMatch,
  offsetPager,
  projectHref,
  projectLink,
  pullAndUser,
  pullLink,
  runHref,
  searchForm,
  table,
} from "../view/parts.ts";
import { verdictBadge } from "./drift.ts";
import { lockHref } from "./locks.ts";

const PATH = "/projects";

const RESULTS: Record<LastApply["result"], string> = {
  applied: "Applied",
  destroyed: "Destroyed",
  partial: "Applied in part",
  failed: "Failed",
};

const ATTENTION: Record<ProjectInfo["attention"][number], string> = {
  "rescued-state": "A rescued state is waiting",
  "apply-failed": "The last apply failed",
  "applied-in-part": "Applied only in part",
  "closed-with-changes-live": "Closed with changes live",
  "merged-but-not-applied": "Merged but not applied",
  "differs-from-default-branch": "Differs from the default branch",
  drifted: "Drifted",
  "drift-check-failed": "The last drift check failed",
};

export const projectsPage = definePage({
  path: PATH,
  api: PATH,
  tab: "Projects",
  query: z.object({ ...listQuery, offset, attention: z.literal("true").optional() }),
  async load(store, { q, attention, offset, limit }) {
    const all = await listProjects(store);
    const matches = searchFor(q);
    const stateOf = await holderStates(store, matches ? all.flatMap(({ lock }) => lock ?? []) : []);
    const found = all
      .filter((one) => {
        const { lock } = one;
        return (
          matches?.([searchableProject(one), ...(lock ? [searchableLock(lock, stateOf(lock))] : [])]) ?? true
        );
      })
      .map(({ info }) => info);
    const needing = found.filter(needsAttention);
    const listed = sortedBy(attention ? needing : found, (one) => [
      needsAttention(one) ? "0" : "1",
      one.repository,
      one.dir,
      one.workspace,
      one.name ?? "",
    ]);
    return {
      total: listed.length,
      needingAttention: needing.length,
      projects: listed.slice(offset, offset + limit),
    };
  },
  render({ projects, total, needingAttention }, view, query) {
    const { q, attention } = query;
    const url = href(view, PATH);
    const list = html`<p class="muted">${count(total, "project")}, ${needingAttention.toLocaleString("en")} needing attention</p>
<div class="projects">${table(projects, {
      Project: (one) => [
        projectLink(view, one),
        one.name && one.name !== one.dir ? aside(one.dir) : "",
        aside(one.repository),
      ],
      Attention: (one) => attentionText(one, view),
      Deployed: (one) => deployedCell(one, view),
      "On default branch": (one) => defaultBranchText(one, view),
      Lock: (one) => lockCell(one, view),
      Drift: (one) => driftCell(one, view),
    })}</div>
${offsetPager(view, PATH, query, total)}`;
    const filter = choice("attention", "All projects", { true: "Needing attention" }, attention);
    return {
      title: "Projects",
      content: html`<div class="title"><h1>Projects</h1></div>
${searchForm(url, q, filter, "Name, repository, branch or commit")}
${live("projects", projects.length > 0 ? list : nothing(url, query))}`,
    };
  },
});

function needsAttention({ attention }: ProjectInfo): boolean {
  return attention.length > 0;
}

function nothing(
  url: string,
  { q, attention, offset }: { q?: string | undefined; attention?: string | undefined; offset: number },
): Html {
  if (q || offset > 0)
    return noMatch(url, "Search by name, directory, repository, workspace, branch, commit or #12.");
  if (attention) return empty("No project needs attention", html`<a href="${url}">Show everything</a>`);
  return empty(
    "No project is known yet",
    "A project is listed once a pull request locks or applies it, or a drift check plans it.",
  );
}

export function attentionText(
  { attention, applied, unapplied, rescuedState }: ProjectInfo,
  view: View,
): Insertion {
  return attention.map((reason) => {
    const text =
      reason === "apply-failed" && applied?.interrupted
        ? "The last apply was interrupted"
        : ATTENTION[reason];
    if (reason === "rescued-state" && rescuedState)
      return html`<a class="attention" href="${runHref(view, rescuedState.runId)}">${text}</a>`;
    const which =
      reason === "merged-but-not-applied" && unapplied
        ? aside(html`${pullLink(unapplied.pull)} into ${unapplied.branch}`)
        : "";
    return html`<div class="attention">${text}</div>${which}`;
  });
}

export function resultText({ result, interrupted }: NonNullable<ProjectInfo["applied"]>): string {
  return interrupted ? "Interrupted" : RESULTS[result];
}

function deployedCell({ applied }: ProjectInfo, view: View): Insertion {
  if (!applied) return html`<span class="muted">Unknown</span>${aside("Landfall has seen no apply")}`;
  const { commit, pull, runId, at, user } = applied;
  const run = html`<a href="${runHref(view, runId)}">${resultText(applied)} ${ago(at, view.now)}</a>`;
  return html`${commitText(commit)} ${pullLink(pull)}${aside(html`${run} by ${user}`)}`;
}

export function defaultBranchText(project: ProjectInfo, view: View): Insertion {
  const { applied, onDefaultBranch, defaultBranch } = project;
  if (!applied) return badge("plain", "Unknown");
  const verdict =
    onDefaultBranch === null
      ? badge("plain", "Unknown")
      : onDefaultBranch
        ? badge("good", "Yes")
        : badge(project.status === "not-merged" ? "busy" : "warn", "No");
  const asOf = defaultBranch
    ? html`As of ${ago(defaultBranch.readAt, view.now)}, at ${commitText(defaultBranch.commit)}`
    : "The default branch has not been read";
  return html`${verdict} ${statusText(project)}${aside(asOf)}`;
}

export function statusText({ status, defaultBranch, applied }: ProjectInfo): string {
  if (!applied) return "Unknown";
  const { pull, branch } = applied;
  const name = defaultBranch?.name;
  const origin = pull ? `Merged into ${branch}` : `Applied from ${branch}`;
  const remains = defaultBranch?.hasProject ? `but ${name} still has it` : `and ${name} does not have it`;
  const words: Record<DeploymentStatus, string> = {
    unknown: origin,
    matches: `Matches ${name}`,
    destroyed: defaultBranch ? `Destroyed, ${remains}` : "Destroyed",
    "not-merged": "Not merged yet",
    closed: "Closed without merging",
    "other-branch": `${origin}, and differs from ${name}`,
    removed: `Removed from ${name}, and not destroyed`,
    behind: `${name} has changes that are not applied`,
    incomplete: `${name} is not applied in full`,
    differs: `${name} has other inputs`,
  };
  return words[status];
}

function lockCell({ lock }: ProjectInfo, view: View): Insertion {
  if (!lock) return "";
  const since = html`<a href="${lockHref(view, lock)}">Locked ${ago(lock.since, view.now)}</a>`;
  return [pullAndUser(lock), aside(since), lock.waiting > 0 ? aside(`${lock.waiting} waiting`) : ""];
}

function driftCell(project: ProjectInfo, view: View): Insertion {
  if (!project.drift) return "";
  const { runId, checkedAt } = project.drift;
  const url = runId ? runHref(view, runId) : projectHref(view, project);
  return [driftVerdict(project), aside(html`<a href="${url}">Checked ${ago(checkedAt, view.now)}</a>`)];
}

/** As on the Drift page, a result is out of date after an apply, or after a check that failed as a whole. */
export function driftVerdict({ drift, applied }: ProjectInfo): Insertion {
  if (!drift) return "";
  const { verdict, checkedAt, error } = drift;
  if (applied && applied.at > checkedAt)
    return [verdictBadge(verdict, false), aside("Before the last apply")];
  return verdictBadge(verdict, verdict === "error" || error === null);
}
