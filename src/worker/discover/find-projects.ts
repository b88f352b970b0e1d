import { NO_DELETIONS, withDeletions, withoutDeletions } from "../../core/projects/deletions.ts";
import type { Discovery } from "../../core/runs.ts";
import { choose } from "./choose.ts";
import { findDeletions, type History } from "./deletions.ts";
import { type DiscoveryInput, readRepository } from "./repository.ts";

export type ProjectQuery = DiscoveryInput &
  Omit<History, "hooksWroteFiles"> & { hasHookFiles: boolean; findsDeletions: boolean };

/** The part of a discovery that reads the repository's files: the projects to run, and those that are deleted. */
export async function findProjects(
  query: ProjectQuery,
): Promise<Pick<Discovery, "choice" | "deletions" | "parallelism" | "regexpPrefixes" | "automerge">> {
  const repository = await readRepository(query);
  const history = { ...query, hooksWroteFiles: query.hasHookFiles };
  const deletions = query.findsDeletions ? await findDeletions(repository, history) : NO_DELETIONS;
  const { choice, ...options } = await choose({
    ...repository,
    selection: withoutDeletions(query.selection, deletions),
  });
  return { choice: withDeletions(choice, deletions, query), deletions, ...options };
}
