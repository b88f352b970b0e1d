import { posix } from "node:path";
import type { SimpleGit } from "simple-git";
import type { Job } from "../../core/jobs.ts";
import { shortCommit } from "../../core/pull.ts";
import { errorMessage, UserError } from "../../core/user-error.ts";
import { type GitContext, gitIn, splitAtNul } from "./git.ts";

const MAX_LINK_DEPTH = 8;

export interface TreeEntry {
  blob: string;
  isLink: boolean;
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
  async commitToRun({ run: { pull }, checkoutStrategy }: Job, base: string): Promise<string> {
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
        return [line.slice(tab + 1), { blob, isLink: mode === "120000" }];
      }),
    );
  }

  /** Follows links within the tree. Null if there is no such file. */
  async readFile(
    files: Map<string, TreeEntry>,
    path: string,
    maxBytes: number,
    depth = 0,
  ): Promise<Buffer | null> {
    const entry = files.get(path);
    if (!entry && depth === 0) return null;
    if (!entry || depth > MAX_LINK_DEPTH)
      throw new UserError(`A link leads to ${path}, which is not a file of the repository.`);
    if (Number(await this.#git.cmd`cat-file -s ${entry.blob}`) > maxBytes) {
      throw new UserError(`${path} is larger than the limit of ${maxBytes / 1024 / 1024} MB.`);
    }
    const content: Buffer = await this.#git.binaryCatFile(["blob", entry.blob]);
    if (!entry.isLink) return content;
    return this.readFile(files, posix.join(posix.dirname(path), content.toString()), maxBytes, depth + 1);
  }
}
