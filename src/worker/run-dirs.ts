import { realpathSync } from "node:fs";
import { join } from "node:path";
import { z } from "zod";
import { DEFAULT_WORKSPACE, isInside, projectId } from "../core/projects/project.ts";
import type { Run } from "../core/runs.ts";
import { pullNumber, subjectKey } from "../core/subject.ts";
import type { Move } from "../system/run-files.ts";
import { digest } from "./files.ts";

/** The directories that go when a run ends: `checkout`, `scratch`, and in the sandbox `HOME` and `TMPDIR`. */
export type RunDirs = Record<string, string>;

/** A run's directories by name, as a bundle records them. One that is behind a link has two entries. */
export const recordedDirsSchema = z.array(z.tuple([z.string(), z.string()]));
export type RecordedDirs = z.output<typeof recordedDirsSchema>;

/** The folder that holds a run's checkout. A plan and its apply get the same. Stored plans depend on it. */
export function checkoutFolder(dataDir: string, run: Run): string {
  const name = "project" in run ? digest(subjectKey(run.subject), projectId(run.project)) : digest(run.id);
  return join(dataDir, "checkouts", name);
}

/** The checkout's path in that folder. It ends as in Atlantis, since state keys are built from such names. */
export function checkoutName(run: Run): string {
  const [, ...fullName] = run.subject.repo.id.split("/");
  // Bitbucket's project names are free text, and scripts seldom quote a path.
  const names = fullName.map((name) => name.replace(/^\.*$|[^\p{L}\p{N}._~-]/gu, "_"));
  const workspace = "project" in run ? run.project.workspace : DEFAULT_WORKSPACE;
  return join("repos", ...names, String(pullNumber(run.subject)), workspace);
}

export function recordDirs(dirs: RunDirs): RecordedDirs {
  const recorded: RecordedDirs = [];
  for (const [name, dir] of Object.entries(dirs))
    for (const path of new Set([dir, realpathSync.native(dir)])) recorded.push([name, path]);
  return recorded;
}

/** The name of the directory that holds this path, if one does. */
export function dirHolding(dirs: RecordedDirs, path: string): string | undefined {
  return dirs.find(([, dir]) => isInside(dir, path))?.[0];
}

/** From each directory of an earlier run to this run's of that name. Without one, it goes into the scratch directory. */
export function movesBetween(earlier: RecordedDirs, dirs: RunDirs): Move[] {
  return earlier.map(([name, from]) => ({ from, to: dirs[name] ?? join(dirs.scratch ?? "", name) }));
}
