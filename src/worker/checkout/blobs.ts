import { GitError } from "simple-git";
import { UserError } from "../../core/user-error.ts";
import { type GitContext, gitIn } from "./git.ts";

/** The content of each file. No more than `maxBytes` is loaded before all are known to be within that limit. */
export async function readBlobs<File extends { at: string; blob: string }>(
  gitDir: string,
  context: GitContext,
  files: File[],
  maxBytes: number,
): Promise<(File & { content: Buffer })[]> {
  const asking = { ...context, input: files.map(({ blob }) => `${blob}\n`).join("") };
  const readChecked = async (): Promise<Buffer> => {
    const sizes = (await gitIn(gitDir, asking).catFile(["--batch-check=%(objectsize)"])).split("\n");
    const large = files.find((_file, index) => Number(sizes[index]) > maxBytes);
    if (large) throw tooLarge(large.at, maxBytes);
    return gitIn(gitDir, asking).binaryCatFile(["--batch=%(objectsize)"]);
  };
  const batch = (await readIfSmall(gitDir, asking, maxBytes)) ?? (await readChecked());
  let next = 0;
  return files.map((file) => {
    const start = batch.indexOf("\n", next) + 1;
    const size = start > 0 ? Number(batch.toString("latin1", next, start)) : Number.NaN;
    if (Number.isNaN(size)) throw new GitError(undefined, `The mirror lacks the content of ${file.at}.`);
    next = start + size + 1;
    return { ...file, content: batch.subarray(start, start + size) };
  });
}

/** Null if all together are past the limit. Most are not, and then need no process to tell their sizes. */
async function readIfSmall(gitDir: string, context: GitContext, maxBytes: number): Promise<Buffer | null> {
  context.signal?.throwIfAborted();
  const stopping = new AbortController();
  const stop = (): void => stopping.abort();
  context.signal?.addEventListener("abort", stop);
  let size = 0;
  const onOutput = (bytes: number): void => {
    size += bytes;
    if (size > maxBytes) stop();
  };
  try {
    const git = gitIn(gitDir, { ...context, signal: stopping.signal, onOutput });
    const batch: Buffer = await git.binaryCatFile(["--batch=%(objectsize)"]);
    return size > maxBytes ? null : batch;
  } catch (error) {
    if (size > maxBytes) return null;
    throw error;
  } finally {
    context.signal?.removeEventListener("abort", stop);
  }
}

export function tooLarge(path: string, maxBytes: number): UserError {
  return new UserError(`${path} is larger than the limit of ${maxBytes / 1024 / 1024} MB.`);
}
