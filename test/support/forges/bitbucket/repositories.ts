import { appendFile } from "node:fs/promises";
import { join } from "node:path";
import { execa } from "execa";
import { git, gitEnvironment } from "../../../../scripts/lib/git.ts";
import { oneAtATime } from "../../../../scripts/lib/one-at-a-time.ts";
import { mergeCommits } from "../common/merge-commits.ts";
import { newBranchName } from "../names.ts";
import type { MergeMethod } from "../types.ts";
import type { Instance, Ref, Repository } from "./model.ts";

type NewRepository = Pick<Repository, "slug" | "project" | "permissions" | "origin" | "webhook">;

// Collection would remove a fork's commits, which no ref of the target holds.
const noHousekeeping = "[gc]\n\tauto = 0\n[receive]\n\tautogc = false\n";

export async function createRepository(instance: Instance, fields: NewRepository): Promise<Repository> {
  const { origin } = fields;
  const id = instance.nextId();
  const gitDir = join(instance.dir, `${id}.git`);
  if (origin) await git(instance.dir, "clone", "--quiet", "--bare", "--no-local", origin.gitDir, gitDir);
  else await git(instance.dir, "init", "--quiet", "--bare", "--initial-branch=main", gitDir);
  await appendFile(join(gitDir, "config"), noHousekeeping);

  const checks = {
    requiredBuilds: [],
    minimumBuilds: 0,
    buildsSummary: "Not all required builds are successful yet",
    mayNotMerge: [],
    hasMergeQueue: false,
    otherVetoes: [],
  };
  const repository = {
    ...fields,
    id,
    checks,
    gitDir,
    pulls: [],
    builds: [],
    inTurn: origin?.inTurn ?? oneAtATime(),
  };
  instance.repositories.push(repository);
  return repository;
}

export async function readRef(repository: Repository, branch: string): Promise<Ref> {
  const commit = await git(repository.gitDir, "rev-parse", "--verify", `refs/heads/${branch}`);
  return { repository, branch, commit };
}

/** A new branch for each change, one commit ahead of `start`. */
export async function createBranches(start: Ref, changes: Record<string, string>[]): Promise<Ref[]> {
  const { repository } = start;
  const prefix = newBranchName();
  const data = (text: string) => `data ${Buffer.byteLength(text)}\n${text}\n`;
  const commits = changes.flatMap((files, index) => [
    `commit refs/heads/${prefix}-${index}\nmark :${index + 1}\n`,
    `committer developer <developer@example.test> now\n${data(`${prefix}-${index}`)}from ${start.commit}\n`,
    ...Object.entries(files).map(([path, text]) => `M 644 inline ${path}\n${data(text)}`),
    `\nget-mark :${index + 1}\n`,
  ]);
  const options = { cwd: repository.gitDir, env: gitEnvironment, extendEnv: false, input: commits.join("") };
  const { stdout } = await execa("git", ["fast-import", "--quiet", "--date-format=now"], options);
  return stdout.split("\n").map((commit, index) => ({ repository, branch: `${prefix}-${index}`, commit }));
}

export async function hasBranch(repository: Repository, branch: string): Promise<boolean> {
  return (await readRef(repository, branch).catch(() => null)) !== null;
}

export async function conflicts(to: Ref, from: Ref): Promise<boolean> {
  return (
    (await git(to.repository.gitDir, "merge-tree", "--write-tree", to.commit, from.commit).catch(
      () => null,
    )) === null
  );
}

export async function hasCommit(repository: Repository, sha: string): Promise<boolean> {
  if (!/^[0-9a-f]{40}$/.test(sha)) return false;
  return (await git(repository.gitDir, "cat-file", "-t", sha).catch(() => "missing")) === "commit";
}

/** Lets the target know a fork's commits, without giving clients a ref to fetch. */
export async function copyCommits(from: Ref, target: Repository): Promise<void> {
  if (from.repository === target) return;
  await git(target.gitDir, "fetch", "--quiet", "--no-tags", from.repository.gitDir, from.commit);
}

/** Returns the branch's new head. Throws on a conflict. */
export async function mergeInto(to: Ref, from: Ref, message: string, method: MergeMethod): Promise<string> {
  const { gitDir } = to.repository;
  const commit = await mergeCommits(gitDir, { target: to.commit, head: from.commit }, method, message);
  await git(gitDir, "update-ref", `refs/heads/${to.branch}`, commit, to.commit);
  return commit;
}

export async function deleteBranch({ gitDir }: Pick<Repository, "gitDir">, branch: string): Promise<void> {
  await git(gitDir, "update-ref", "-d", `refs/heads/${branch}`);
}
