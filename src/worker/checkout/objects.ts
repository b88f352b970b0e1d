import { GitError } from "simple-git";
import { UserError } from "../../core/user-error.ts";
import { type GitContext, gitIn } from "./git.ts";
import { readLoose } from "./loose.ts";

interface File {
  /** What to call it in an error. */
  at: string;
  blob: string;
}

/** The content of each object, in their order. One that is far past the limit is never loaded. */
export async function readObjects(
  gitDir: string,
  context: GitContext,
  files: File[],
  maxBytes: number,
): Promise<Buffer[]> {
  const contents: Buffer[] = [];
  for (const { blob } of files) {
    const content = await readLoose(gitDir, blob);
    if (!content || content.length > maxBytes) return askGit(gitDir, context, files, maxBytes);
    contents.push(content);
  }
  return contents;
}

async function askGit(
  gitDir: string,
  context: GitContext,
  files: File[],
  maxBytes: number,
): Promise<Buffer[]> {
  const git = gitIn(gitDir, { ...context, input: files.map(({ blob }) => `${blob}\n`).join("") });
  const sizes = (await git.catFile(["--batch-check=%(objectsize)"])).split("\n").map(Number);
  const large = files.find((_file, index) => (sizes[index] ?? 0) > maxBytes);
  if (large) throw tooLarge(large.at, maxBytes);
  const batch: Buffer = await git.binaryCatFile(["--batch"]);
  let next = 0;
  return files.map(({ at }, index) => {
    const size = sizes[index] ?? Number.NaN;
    if (Number.isNaN(size)) throw new GitError(undefined, `The mirror lacks the content of ${at}.`);
    const start = batch.indexOf("\n", next) + 1;
    next = start + size + 1;
    return batch.subarray(start, start + size);
  });
}

export function tooLarge(path: string, maxBytes: number): UserError {
  return new UserError(`${path} is larger than the limit of ${maxBytes / 1024 / 1024} MB.`);
}
