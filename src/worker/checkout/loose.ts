// Git keeps what is new in a file each, in a documented format. Using those spares five processes per plan.
import { createHash, randomUUID } from "node:crypto";
import { mkdir, readFile, rename, stat, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { deflateSync, inflateSync } from "node:zlib";
import { objectFormatOf } from "./git.ts";

/** A fixed person and date, so that every worker builds the very same commit. A stored plan names it. */
const SIGNATURE = "Landfall <landfall@localhost> 946684800 +0000";
const MAX_OBJECT_BYTES = 1024 * 1024;

/** Null unless the object is loose, small and sound. Git must then be asked. */
export async function readLoose(gitDir: string, id: string): Promise<Buffer | null> {
  const file = join(gitDir, "objects", id.slice(0, 2), id.slice(2));
  try {
    if ((await stat(file)).size > MAX_OBJECT_BYTES) return null;
    const object = inflateSync(await readFile(file), { maxOutputLength: MAX_OBJECT_BYTES });
    if (createHash(objectFormatOf(id)).update(object).digest("hex") !== id) return null;
    return object.subarray(object.indexOf(0) + 1);
  } catch {
    return null;
  }
}

export async function writeMergeCommit(gitDir: string, tree: string, parents: string[]): Promise<string> {
  const body = [
    `tree ${tree}`,
    ...[...new Set(parents)].map((parent) => `parent ${parent}`),
    `author ${SIGNATURE}`,
    `committer ${SIGNATURE}`,
    "",
    "Merge\n",
  ].join("\n");
  const object = `commit ${body.length}\0${body}`;
  const commit = createHash(objectFormatOf(tree)).update(object).digest("hex");
  const dir = join(gitDir, "objects", commit.slice(0, 2));
  // Git's gc removes temporary files of this name that a crash has left.
  const temporary = join(dir, `tmp_obj_${randomUUID()}`);
  await mkdir(dir, { recursive: true });
  await writeFile(temporary, deflateSync(object));
  await rename(temporary, join(dir, commit.slice(2)));
  return commit;
}

/** Fails unless git has made the ref's folder, which it does only if it keeps refs in files. */
export async function writeRef(gitDir: string, name: string, commit: string): Promise<void> {
  const file = join(gitDir, name);
  await writeFile(`${file}.lock`, `${commit}\n`);
  await rename(`${file}.lock`, file);
}
