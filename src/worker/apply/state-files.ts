import { createHash } from "node:crypto";
import { constants, type FileHandle, lstat, open, readlink } from "node:fs/promises";
import { relative } from "node:path";
import { MAX_STATE_BYTES, MAX_STATE_FILES, type StateFiles } from "../../runs/state-upload.ts";
import { ifExists, realPathOf } from "../../system/files.ts";
import { walk } from "../files.ts";

const HEAD_BYTES = 1_024;
const DOWNLOADED = /(^|\/)\.terraform\/(modules|providers)\//;
/** `init` keeps the backend's settings, with any login, in a file that is named like a state. */
const BACKEND_SETTINGS = /^\{\s*"version":\s*3\b.*"backend":/s;
const RELATIVE_LOCAL_BACKEND = /"type":\s*"local".*"path":\s*"[^/]/s;
const OWN_NAME = /(^|\/)(terraform|errored)\.tfstate$/;
const STATE = /^\{(?=.*"serial":)(?=.*"lineage":)/s;

export interface StateSearch {
  /** By the file system's clock. An older file is not the run's work. */
  sinceMs: number;
  /** A local backend may give its state any name. */
  hasLocalState: boolean;
}

interface StateFile {
  path: string;
  file: FileHandle;
  size: number;
  mtimeMs: number;
  /** Its first bytes. */
  head: string;
}

/** Each file under `dir` that is accepted, open until the next is asked for. It follows no link and reads no pipe. */
async function* openFiles(
  dir: string,
  accepts: (path: string) => boolean,
  sinceMs = 0,
): AsyncGenerator<StateFile> {
  const root = realPathOf(dir);
  if (!root) return;
  for await (const { path: fullPath, entry } of walk(root, (name) => name !== ".git")) {
    const path = relative(root, fullPath);
    if (!entry.isFile() || !accepts(path) || DOWNLOADED.test(path)) continue;
    const found = await ifExists(lstat(fullPath));
    if (!found || found.size === 0 || found.mtimeMs < sinceMs) continue;
    const file = await open(fullPath, constants.O_RDONLY | constants.O_NOFOLLOW | constants.O_NONBLOCK);
    try {
      const size = await sizeIfUnchanged(file, fullPath);
      const { buffer, bytesRead } = await file.read(Buffer.alloc(HEAD_BYTES), 0, HEAD_BYTES, 0);
      yield { path, file, size, mtimeMs: found.mtimeMs, head: buffer.toString("utf8", 0, bytesRead) };
    } finally {
      await file.close();
    }
  }
}

/** Each state file that was written under `dir`. With a backend, a file of another name is only a script's copy. */
export async function* openStates(
  dir: string,
  { sinceMs, hasLocalState }: StateSearch,
): AsyncGenerator<StateFile> {
  const accepts = (path: string): boolean =>
    hasLocalState ? !path.endsWith(".backup") : OWN_NAME.test(path);
  for await (const found of openFiles(dir, accepts, sinceMs)) {
    const { path, head } = found;
    if (!BACKEND_SETTINGS.test(head) && (OWN_NAME.test(path) || STATE.test(head))) yield found;
  }
}

/** What the files with Terraform's own names say: whether a backend is in the checkout, and the hashes of the old ones. */
async function inspectStateFiles(
  dirs: string[],
  sinceMs: number,
): Promise<{ isLocal: boolean; old: Set<string> }> {
  const found = { isLocal: false, old: new Set<string>() };
  for (const dir of dirs) {
    for await (const { file, size, mtimeMs, head } of openFiles(dir, (path) => OWN_NAME.test(path))) {
      if (BACKEND_SETTINGS.test(head)) found.isLocal ||= RELATIVE_LOCAL_BACKEND.test(head);
      else if (mtimeMs < sinceMs && size <= MAX_STATE_BYTES)
        found.old.add(digest(await contentOf(file, size)));
    }
  }
  return found;
}

async function contentOf(file: FileHandle, size: number): Promise<Buffer> {
  const { buffer, bytesRead } = await file.read(Buffer.alloc(size), 0, size, 0);
  return buffer.subarray(0, bytesRead);
}

function digest(content: Buffer): string {
  return createHash("sha256").update(content).digest("hex");
}

/** The processes of a killed worker's run live on, and could swap a directory for a link while it is walked. */
async function sizeIfUnchanged(file: FileHandle, path: string): Promise<number> {
  const [stats, opened] = await Promise.all([file.stat(), ifExists(readlink(`/proc/self/fd/${file.fd}`))]);
  if (!stats.isFile() || (opened ?? path) !== path) throw new Error(`${path} was replaced while it was read`);
  return stats.size;
}

/**
 * `dirs` are a run's directories by name. Each path is given as if they lay beside its checkout.
 * A file past the limits is named without its content, so that the servers know that it is missing.
 */
export async function readStates(dirs: Record<string, string>, search: StateSearch): Promise<StateFiles> {
  const upload: StateFiles = [];
  const { isLocal, old } = await inspectStateFiles(Object.values(dirs), search.sinceMs);
  const hasLocalState = search.hasLocalState || isLocal;
  let room = MAX_STATE_BYTES;
  for (const [name, dir] of Object.entries(dirs)) {
    for await (const { path, file, size } of openStates(dir, { ...search, hasLocalState })) {
      const isLast = upload.length === MAX_STATE_FILES - 1;
      const content = size <= room && !isLast ? await contentOf(file, size) : null;
      // Terragrunt copies a project's files, and with them any state that is committed.
      if (content !== null && old.has(digest(content))) continue;
      upload.push({ path: name === "checkout" ? path : `../${name}/${path}`, content });
      if (isLast) return upload;
      if (content !== null) room -= size;
    }
  }
  return upload;
}
