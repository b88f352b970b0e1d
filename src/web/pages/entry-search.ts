import { z } from "zod";
import type { EntryFilter } from "../../store/records/entry-filter.ts";
import { HttpError } from "../http.ts";
import { listQuery } from "../page.ts";
import { type Html, html, type Insertion } from "../view/html.ts";
import { noMatch, projectText, searchForm } from "../view/parts.ts";

const PROJECT_FIELDS = ["repository", "dir", "workspace"] as const;

/** The parameters that the runs and the audit trail share. The last three name exactly one project. */
export const entryQuery = z.object({
  q: listQuery.q,
  repository: z.string().optional(),
  dir: z.string().optional(),
  workspace: z.string().optional(),
});

type EntryQuery = z.infer<typeof entryQuery>;

export function entryFilterOf({ q, repository, dir, workspace }: EntryQuery): EntryFilter {
  if (repository && dir && workspace) return { q, project: { repository, dir, workspace } };
  if (repository || dir || workspace)
    throw new HttpError(
      400,
      "To name one project, give all of repository, dir and workspace. To search, use q.",
    );
  return { q };
}

export function entrySearchForm(url: string, query: EntryQuery, choices: Insertion): Html {
  const { q, project } = entryFilterOf(query);
  const kept = PROJECT_FIELDS.map((name) =>
    project ? html`<input type="hidden" name="${name}" value="${project[name]}">` : "",
  );
  const scope = project
    ? html`<p class="banner plain">Only ${projectText({ ...project, name: null })} of ${project.repository}. <a href="${url}">Show all projects</a></p>`
    : "";
  return html`${scope}${searchForm(url, q, [kept, choices], "Name, branch, commit or #12")}`;
}

export function noEntryMatches(url: string): Html {
  return noMatch(
    url,
    "Every word must be part of a project, directory, workspace, repository, branch or user, the start of a commit, or a number such as #12.",
  );
}
