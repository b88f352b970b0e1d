import {
  type BigIntStats,
  closeSync,
  createReadStream,
  lstatSync,
  openSync,
  readdirSync,
  readlinkSync,
  readSync,
} from "node:fs";
import { chmod, constants, link, lstat, mkdir, open, symlink } from "node:fs/promises";
import { dirname, isAbsolute, join, resolve } from "node:path";
import { pipeline } from "node:stream/promises";
import { promisify } from "node:util";
import { createGunzip, gzip } from "node:zlib";
import { cutByContent, storedSize } from "./chunking.ts";
import { ifExists, removeTree, yielder } from "./files.ts";

const LENGTH_BYTES = 4;
const READ_BYTES = 256 * 1024;
const PERMISSIONS = 0o7777;

export interface PackRequest {
  /** The file to write. */
  archive: string;
  root: string;
  /** Relative to `root`, or absolute. */
  paths: string[];
  /** Matched against each absolute path. A directory that matches is not entered. */
  exclude: RegExp[];
  maxBytes: number;
}

export interface Packed {
  /** The lengths of the archive's chunks. */
  chunks: number[];
  excluded: string[];
}

/** Archives are stored, so the names of these fields must never change. */
type Entry = { path: string } & (
  | { type: "directory"; mode: number }
  | { type: "file"; mode: number; mtimeMs: number; size: number }
  | { type: "symlink" | "hardlink"; target: string }
);

/**
 * Writes the length of a listing, that listing in JSON, and then the files' contents, in chunks that are gzipped one
 * by one. Unlike in a tar, no path or time comes between the contents, so the same files give the same chunks
 * wherever they are. Null if it is past the limit.
 */
export async function packArchive(request: PackRequest): Promise<Packed | null> {
  const { entries, excluded } = await list(request);
  const chunks: number[] = [];
  let size = 0;
  const archive = await open(request.archive, "w");
  try {
    for await (const chunk of cutByContent(serialise(entries, request.root))) {
      const compressed = await promisify(gzip)(chunk);
      size += storedSize(compressed.length);
      if (size > request.maxBytes) return null;
      await archive.appendFile(compressed);
      chunks.push(compressed.length);
    }
    return { chunks, excluded };
  } finally {
    await archive.close();
  }
}

/** Replaces whatever is in the way. Links come back as they were, wherever they point. `move` adapts absolute paths. */
export async function unpackArchive(
  archive: string,
  root: string,
  move: (path: string) => string,
): Promise<void> {
  const adapt = (path: string): string => (isAbsolute(path) ? move(path) : path);
  const reading = createReadStream(archive, { highWaterMark: READ_BYTES });
  await pipeline(reading, createGunzip({ chunkSize: READ_BYTES }), async (pieces) => {
    const reader = new Reader(pieces);
    const listing = await reader.whole((await reader.whole(LENGTH_BYTES)).readUInt32BE());
    for (const entry of JSON.parse(listing.toString()) as Entry[]) {
      const path = resolve(root, adapt(entry.path));
      const found = await ifExists(lstat(path));
      if (!found) await mkdir(dirname(path), { recursive: true });
      else if (entry.type !== "directory" || !found.isDirectory()) await removeTree(path);
      if (entry.type === "file") await restoreFile(path, entry, reader);
      else if (entry.type === "directory") {
        await mkdir(path, { recursive: true });
        // Its files are still to be written.
        await chmod(path, entry.mode | 0o700);
      } else if (entry.type === "symlink") await symlink(adapt(entry.target), path);
      else await link(resolve(root, adapt(entry.target)), path);
    }
    await reader.end();
  });
}

/** In the order of the names, and with each directory before its files. Sockets, pipes and devices are left out. */
async function list({
  root,
  paths,
  exclude,
}: PackRequest): Promise<{ entries: Entry[]; excluded: string[] }> {
  const entries: Entry[] = [];
  const excluded: string[] = [];
  const seen = new Set<string>();
  const firstNames = new Map<string, string>();
  const describeFile = (path: string, { dev, ino, nlink, mode, mtimeMs, size }: BigIntStats): Entry => {
    const target = firstNames.get(`${dev} ${ino}`);
    if (target !== undefined) return { type: "hardlink", path, target };
    if (nlink > 1) firstNames.set(`${dev} ${ino}`, path);
    return {
      type: "file",
      path,
      mode: Number(mode) & PERMISSIONS,
      mtimeMs: Number(mtimeMs),
      size: Number(size),
    };
  };
  const letOthersRun = yielder();
  const add = async (path: string): Promise<void> => {
    await letOthersRun();
    const absolute = resolve(root, path);
    if (seen.has(absolute)) return;
    seen.add(absolute);
    if (exclude.some((pattern) => pattern.test(absolute))) return void excluded.push(absolute);
    // Overlay file systems use the top bits of an inode number, and a double would lose the others.
    const stats = lstatSync(absolute, { bigint: true });
    if (stats.isFile()) entries.push(describeFile(path, stats));
    else if (stats.isSymbolicLink()) entries.push({ type: "symlink", path, target: readlinkSync(absolute) });
    else if (stats.isDirectory()) {
      entries.push({ type: "directory", path, mode: Number(stats.mode) & PERMISSIONS });
      for (const name of readdirSync(absolute).sort()) await add(join(path, name));
    }
  };
  for (const path of paths) await add(path);
  return { entries, excluded };
}

/** Nothing for no entries. A piece is overwritten by the next. */
async function* serialise(entries: Entry[], root: string): AsyncGenerator<Buffer> {
  if (entries.length === 0) return;
  const listing = Buffer.from(JSON.stringify(entries));
  const buffer = Buffer.allocUnsafe(READ_BYTES);
  yield buffer.subarray(0, buffer.writeUInt32BE(listing.length));
  yield listing;
  const letOthersRun = yielder();
  for (const entry of entries) {
    if (entry.type !== "file" || entry.size === 0) continue;
    await letOthersRun();
    const fd = openSync(resolve(root, entry.path), constants.O_RDONLY | constants.O_NONBLOCK);
    try {
      for (let left = entry.size; left > 0; ) {
        const bytesRead = readSync(fd, buffer, 0, Math.min(left, READ_BYTES), null);
        if (bytesRead === 0) throw new Error(`${entry.path} was cut short while it was packed.`);
        left -= bytesRead;
        yield buffer.subarray(0, bytesRead);
      }
    } finally {
      closeSync(fd);
    }
  }
}

async function restoreFile(
  path: string,
  { mode, mtimeMs, size }: Extract<Entry, { type: "file" }>,
  reader: Reader,
): Promise<void> {
  const file = await open(path, "wx", 0o600);
  try {
    for await (const piece of reader.take(size)) await file.appendFile(piece);
    await Promise.all([file.chmod(mode), file.utimes(new Date(), new Date(mtimeMs))]);
  } finally {
    await file.close();
  }
}

/** Takes given numbers of bytes from a stream. */
class Reader {
  readonly #pieces: AsyncIterator<Buffer>;
  #rest: Buffer = Buffer.alloc(0);

  constructor(pieces: AsyncIterable<Buffer>) {
    this.#pieces = pieces[Symbol.asyncIterator]();
  }

  async *take(length: number): AsyncGenerator<Buffer> {
    for (let left = length; left > 0; ) {
      if (this.#rest.length === 0) {
        const next = await this.#pieces.next();
        if (next.done) throw new Error("The archive ends too early.");
        this.#rest = next.value;
      }
      const piece = this.#rest.subarray(0, left);
      this.#rest = this.#rest.subarray(piece.length);
      left -= piece.length;
      yield piece;
    }
  }

  async whole(length: number): Promise<Buffer> {
    const pieces: Buffer[] = [];
    for await (const piece of this.take(length)) pieces.push(piece);
    return Buffer.concat(pieces);
  }

  async end(): Promise<void> {
    if (this.#rest.length > 0 || !(await this.#pieces.next()).done)
      throw new Error("The archive has more than its listing names.");
  }
}
