import { createHash } from "node:crypto";
import { type BigIntStats, createReadStream } from "node:fs";
import { chmod, lstat, readdir } from "node:fs/promises";
import { join } from "node:path";

interface PackageFile {
  name: string;
  stats: BigIntStats;
}

/** The files of an unpacked provider, as they were when it was read. */
export class ProviderPackage {
  readonly #dir: string;
  readonly #files: PackageFile[];

  /** Null unless it is a real directory of ordinary files, with a provider that can be run. */
  static async read(dir: string): Promise<ProviderPackage | null> {
    if (!(await lstat(dir)).isDirectory()) return null;
    const files: PackageFile[] = [];
    for (const name of await readdir(dir, { recursive: true })) {
      const stats = await lstat(join(dir, name), { bigint: true });
      if (stats.isFile()) files.push({ name, stats });
      else if (!stats.isDirectory()) return null;
    }
    files.sort((a, b) => Buffer.compare(Buffer.from(a.name), Buffer.from(b.name)));
    const canRun = files.some(
      ({ name, stats }) => name.startsWith("terraform-provider-") && stats.mode & 0o100n,
    );
    return canRun ? new ProviderPackage(dir, files) : null;
  }

  private constructor(dir: string, files: PackageFile[]) {
    this.#dir = dir;
    this.#files = files;
  }

  /** Changes with any write to a file, and costs no reading. */
  get fingerprint(): string {
    return this.#files.map(({ name, stats }) => [name, stats.ino, stats.size, stats.ctimeNs]).join("\n");
  }

  /** As a lock file records it: the SHA-256 of a sorted listing of each file's SHA-256. */
  async hash(): Promise<string> {
    const listing = createHash("sha256");
    for (const { name } of this.#files) {
      const content = createHash("sha256");
      const chunks = createReadStream(join(this.#dir, name), { highWaterMark: 1024 * 1024 });
      for await (const chunk of chunks) content.update(chunk);
      listing.update(`${content.digest("hex")}  ${name}\n`);
    }
    return `h1:${listing.digest("base64")}`;
  }

  /** Directories stay writable, so that the package can be moved and removed. */
  async makeReadOnly(): Promise<void> {
    for (const { name, stats } of this.#files) await chmod(join(this.#dir, name), Number(stats.mode) & 0o555);
  }
}
