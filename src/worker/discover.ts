import { fileMatcher } from "../core/file-patterns.ts";
import type { Job } from "../core/jobs.ts";
import { isInside, type Project } from "../core/project.ts";
import type { DiscoverRun, RunResult } from "../core/runs.ts";
import { choose, type Tree } from "./choose.ts";
import type { Site } from "./site.ts";

/** Chooses the projects of a command, against the target branch as it is now. */
export async function discover(
  site: Site,
  asked: Job,
  run: DiscoverRun,
  signal: AbortSignal,
): Promise<RunResult> {
  const { mirror, tips } = await site.mirrors.fetch(asked, { path: site.environment.PATH, signal });
  // A call names a branch, and learns its commit here.
  const head = run.pull.head || tips.head;
  const job = { ...asked, run: { ...run, pull: { ...run.pull, head } } };
  if (tips.head !== head) await mirror.require([head]);
  const [files, changedFiles] = await Promise.all([
    mirror.commitToRun(job, tips.base).then((commit) => mirror.listFiles(commit)),
    mirror.changesOf(head, tips.base),
  ]);
  const tree: Tree = {
    files: [...files.keys()],
    async read(paths, maxBytes) {
      const contents = new Map<string, Buffer>();
      for (const path of paths) {
        const content = await mirror.readFile(files, path, maxBytes);
        if (content) contents.set(path, content);
      }
      return contents;
    },
  };
  const { choice, ...conduct } = await choose({
    ...run,
    tree,
    changedFiles,
    baseBranch: run.pull.baseBranch,
    settings: job,
    rules: job.rules,
    hcl: site.toolbox.hcl,
  });
  // A merged tree has all of the target branch, so only the head alone can lack something.
  const missing = job.checkoutStrategy === "branch" ? await mirror.changesOf(tips.base, head) : [];
  const selected = choice.selected.map((project) =>
    isAffectedBy(missing, project) ? { ...project, isBehind: true as const } : project,
  );
  return { outcome: "discovered", head, baseCommit: tips.base, choice: { ...choice, selected }, ...conduct };
}

function isAffectedBy(files: string[], { dir, whenModified }: Project): boolean {
  return (
    files.length > 0 && (files.some((file) => isInside(dir, file)) || files.some(fileMatcher(whenModified)))
  );
}
