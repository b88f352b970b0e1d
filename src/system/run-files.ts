import {
  closeSync,
  constants,
  createReadStream,
  fstatSync,
  mkdirSync,
  openSync,
  readFileSync,
  symlinkSync,
  writeFileSync,
} from "node:fs";
import { basename, dirname, isAbsolute } from "node:path";
import { pipeline } from "node:stream/promises";
import { UserError } from "../core/user-error.ts";
import { type Packed, type PackRequest, packArchive, unpackArchive } from "./archive.ts";
import { ifExistsSync, removeTree } from "./files.ts";

const MAX_READ_BYTES = 16 * 1024 * 1024;

export interface UnpackRequest {
  /** The file to read. */
  archive: string;
  /** Whether it is a gzipped tar, as in a plan of an earlier release. */
  isTar: boolean;
  root: string;
  /** They apply to absolute paths, and to the targets of links. */
  moves: Move[];
}

/** What was in the directory `from` is to be in `to`. */
export interface Move {
  from: string;
  to: string;
}

/** The text with each mention of a moved directory brought up to date. */
export function moved(text: string, moves: Move[]): string {
  if (moves.length === 0) return text;
  const dirs = new RegExp(`(${moves.map(({ from }) => literally(from)).join("|")})(?![\\w.-])`, "g");
  return text.replace(dirs, (dir) => moves.find(({ from }) => from === dir)?.to ?? dir);
}

/** A pattern that matches only this text. */
export function literally(text: string): string {
  return text.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&");
}

/**
 * What a worker does to files that a run controls. Any part of such a path may be a link to something that
 * the run must not reach, so with the sandbox on these are carried out inside it. By itself the worker only looks
 * up names and times, and copies a provider whose hash it then checks.
 */
export interface RunFiles {
  /**
   * Null unless it is an ordinary file within the limit. A link can lead to a device or a pipe. Without a limit
   * of the caller's, a file that is too large to hold is an error.
   */
  read(path: string, maxBytes?: number): Promise<string | null>;
  /** Replaces whatever is there, and never writes through a link. */
  write(path: string, text: string): Promise<void>;
  remove(path: string): Promise<void>;
  link(target: string, path: string): Promise<void>;
  /** Null if the archive is past the limit. */
  pack(request: PackRequest): Promise<Packed | null>;
  unpack(request: UnpackRequest): Promise<void>;
}

/** Acts with the rights of the process that calls it. */
export const localFiles: RunFiles = {
  async read(path, maxBytes) {
    const fd = ifExistsSync(() => openSync(path, constants.O_RDONLY | constants.O_NONBLOCK));
    if (fd === null) return null;
    try {
      const stats = fstatSync(fd);
      if (!stats.isFile()) return null;
      if (stats.size <= (maxBytes ?? MAX_READ_BYTES)) return readFileSync(fd, "utf8");
      if (maxBytes !== undefined) return null;
      throw new UserError(`${basename(path)} is past the limit of ${MAX_READ_BYTES / 1024 / 1024} MB.`);
    } finally {
      closeSync(fd);
    }
  },

  async write(path, text) {
    await removeTree(path);
    writeFileSync(path, text, { flag: "wx" });
  },

  remove: removeTree,

  async link(target, path) {
    mkdirSync(dirname(path), { recursive: true });
    symlinkSync(target, path);
  },

  pack: packArchive,

  async unpack({ archive, isTar, root: cwd, moves }) {
    if (!isTar) return unpackArchive(archive, cwd, (path) => moved(path, moves));
    const { extract } = await import("tar");
    // Links that a stage made must come back as they were, wherever they point.
    await pipeline(
      createReadStream(archive),
      extract({
        cwd,
        strict: true,
        preservePaths: true,
        preserveOwner: false,
        chmod: true,
        processUmask: 0,
        onReadEntry(entry) {
          if (isAbsolute(entry.path)) entry.path = moved(entry.path, moves);
          if (entry.linkpath && isAbsolute(entry.linkpath)) entry.linkpath = moved(entry.linkpath, moves);
        },
      }),
    );
  },
};
