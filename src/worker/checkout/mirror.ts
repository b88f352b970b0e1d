import { posix } from "node:path";
import { GitError, type SimpleGit } from "simple-git";
import type { Job } from "../../core/jobs.ts";
import { shortCommit } from "../../core/pull.ts";
import { errorMessage, UserError } from "../../core/user-error.ts";
import { type GitContext, gitIn, splitAtNul } from "./git.ts";

const MAX_LINK_DEPTH = 8;

export interface TreeEntry {
  blob: string;
  isLink: boolean;
  isSubmodule: boolean;
}

/** Questions to one repository's mirror. */
export class Mirror {
  readonly dir: string;
  readonly context: GitContext;

  constructor(dir: string, context: GitContext) {
    this.dir = dir;
    this.context = context;
  }

  get #git(): SimpleGit {
    return gitIn(this.dir, this.context);
  }

  has(commits: string[]): Promise<boolean> {
    return this.#git.cmd`rev-list --no-walk ${commits} --`.then(
      () => true,
      () => false,
    );
  }

  async require(commits: string[]): Promise<void> {
    if (await this.has(commits)) return;
    throw new UserError(
      `The forge no longer has ${commits.map(shortCommit).join(" or ")} on its branch. It was probably force-pushed.`,
    );
  }

  /** The commit that Terraform runs on. Any worker gets the same one from the same two commits. */
  async commitToRun({ run, checkoutStrategy }: Job, base: string): Promise<string> {
    const { pull } = run;
    if ("project" in run && run.project.deletion) return base;
    if (checkoutStrategy === "branch") return pull.head;
    const tree = await this.#git.cmd`merge-tree --write-tree --name-only ${base} ${pull.head}`.catch(
      (error: unknown) => {
        const conflicts = errorMessage(error)
          .match(/^CONFLICT.*/gm)
          ?.join("\n");
        if (conflicts === undefined) throw error;
        throw new UserError(`The pull request cannot be merged into ${pull.baseBranch}:\n${conflicts}`);
      },
    );
    return (await this.#git.cmd`commit-tree ${tree.trim()} -p ${base} -p ${pull.head} -m Merge`).trim();
  }

  /** What `head` changes since it left `base`. A move counts under both of its paths. */
  changesOf(head: string, base: string): Promise<string[]> {
    return this.#changedFiles([`${base}...${head}`]);
  }

  /** The files that git sees `head` as having moved since it left `base`. */
  async movesOf(head: string, base: string): Promise<{ from: string; to: string }[]> {
    const fields = splitAtNul(
      await this.#git.cmd`diff --name-status --find-renames -l0 --diff-filter=R -z ${`${base}...${head}`} --`,
    );
    return fields.flatMap((from, index) => (index % 3 === 1 ? [{ from, to: fields[index + 1] ?? "" }] : []));
  }

  changesBetween(from: string, to: string): Promise<string[]> {
    return this.#changedFiles([from, to]);
  }

  async #changedFiles(revisions: string[]): Promise<string[]> {
    return splitAtNul(await this.#git.cmd`diff --name-only --no-renames -z ${revisions} --`);
  }

  async listFiles(commit: string): Promise<Map<string, TreeEntry>> {
    const lines = splitAtNul(await this.#git.cmd`ls-tree -r -z ${commit}`);
    return new Map(
      lines.map((line) => {
        const tab = line.indexOf("\t");
        const [mode, , blob = ""] = line.slice(0, tab).split(" ");
        return [line.slice(tab + 1), { blob, isLink: mode === "120000", isSubmodule: mode === "160000" }];
      }),
    );
  }

  /** Follows links within the tree, and leaves out a path that is no file. */
  async readFiles(
    files: Map<string, TreeEntry>,
    paths: string[],
    maxBytes: number,
  ): Promise<Map<string, Buffer>> {
    const contents = new Map<string, Buffer>();
    let wanted = paths
      .filter((path) => files.get(path)?.isSubmodule === false)
      .map((path) => ({ path, at: path }));
    for (let depth = 0; wanted.length > 0; depth++) {
      const entries = wanted.map(({ path, at }) => {
        const entry = files.get(at);
        if (!entry || entry.isSubmodule || depth > MAX_LINK_DEPTH) throw strayLink(at);
        return { path, at, ...entry };
      });
      const blobs = await this.#readBlobs(entries, maxBytes);
      wanted = [];
      for (const { path, at, isLink, content } of blobs) {
        if (isLink) wanted.push({ path, at: posix.join(posix.dirname(at), content.toString()) });
        else contents.set(path, content);
      }
    }
    return contents;
  }

  /** Asks for the sizes first, so that a file past the limit is never loaded. */
  async #readBlobs<Entry extends { at: string; blob: string }>(
    entries: Entry[],
    maxBytes: number,
  ): Promise<(Entry & { content: Buffer })[]> {
    const git = gitIn(this.dir, { ...this.context, input: entries.map(({ blob }) => `${blob}\n`).join("") });
    const sizes = (await git.catFile(["--batch-check=%(objectsize)"])).split("\n").map(Number);
    const large = entries.find((_entry, index) => (sizes[index] ?? 0) > maxBytes);
    if (large) throw tooLarge(large.at, maxBytes);
    const batch: Buffer = await git.binaryCatFile(["--batch"]);
    let next = 0;
    return entries.map((entry, index) => {
      const size = sizes[index] ?? Number.NaN;
      if (Number.isNaN(size)) throw new GitError(undefined, `The mirror lacks the content of ${entry.at}.`);
      const start = batch.indexOf("\n", next) + 1;
      next = start + size + 1;
      return { ...entry, content: batch.subarray(start, start + size) };
    });
  }
}

export function strayLink(target: string): UserError {
  return new UserError(`A link leads to ${target}, which is not a file of the repository.`);
}

export function tooLarge(path: string, maxBytes: number): UserError {
  return new UserError(`${path} is larger than the limit of ${maxBytes / 1024 / 1024} MB.`);
}
