import { appendFile, mkdir, rm, writeFile } from "node:fs/promises";
import { basename, dirname, join } from "node:path";
import type { Job } from "../../core/jobs.ts";
import { gitIn, splitAtNul } from "./git.ts";
import type { Mirror } from "./mirror.ts";

export interface Checkout {
  root: string;
  commit: string;
  /** What differs from the commit, ignored files included. A new directory is listed as a whole. */
  differences(): Promise<{ written: string[]; deleted: string[] }>;
  /** The new files that .gitignore does not cover. */
  untracked(): Promise<string[]>;
  /** Whether git tracks the file at this absolute path. */
  tracks(file: string): Promise<boolean>;
}

/** A fresh working tree that borrows the mirror's objects and shares nothing else with it. */
export async function checkOut(
  mirror: Mirror,
  job: Job,
  baseCommit: string,
  root: string,
): Promise<Checkout> {
  const commit = await mirror.commitToRun(job, baseCommit);
  await rm(root, { recursive: true, force: true });
  await mkdir(root, { recursive: true });
  const git = gitIn(root, mirror.context);
  await git.cmd`init --object-format=${commit.length === 64 ? "sha256" : "sha1"}`;
  await writeFile(join(root, ".git/objects/info/alternates"), `${join(mirror.dir, "objects")}\n`);
  // Scripts in workflows look for the remote, and for the target branch under it.
  await appendFile(
    join(root, ".git/config"),
    `[remote "origin"]\n\turl = ${JSON.stringify(job.git.base.url)}\n`,
  );
  await writeFile(
    join(root, ".git/packed-refs"),
    `${baseCommit} refs/remotes/origin/${job.run.pull.baseBranch}\n`,
  );
  await git.cmd`checkout --detach ${commit}`;
  return {
    root,
    commit,
    async differences() {
      // ls-files compares with the index, which a step may have changed.
      await git.cmd`read-tree --reset ${commit}`;
      const lines = splitAtNul(await git.cmd`ls-files -t -z --others --directory --modified --deleted`);
      const tagged = (...tags: string[]): string[] =>
        lines.filter((line) => tags.includes(line.charAt(0))).map((line) => line.slice(2));
      const deleted = tagged("R");
      return { written: tagged("?", "C").filter((path) => !deleted.includes(path)), deleted };
    },
    untracked: async () => splitAtNul(await git.cmd`ls-files -z --others --exclude-standard`),
    // Asking from the file's own directory resolves the links on the way to it.
    tracks: async (file) =>
      (await gitIn(dirname(file), mirror.context).cmd`ls-files -- ${basename(file)}`) !== "",
  };
}
