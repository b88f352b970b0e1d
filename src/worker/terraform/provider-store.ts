import { createHash, randomUUID } from "node:crypto";
import { type BigIntStats, constants, lstatSync } from "node:fs";
import { chmod, lstat, mkdir, open, readdir, rename, rm, stat, utimes, writeFile } from "node:fs/promises";
import { dirname, join, relative } from "node:path";
import { LRUCache } from "lru-cache";
import { z } from "zod";
import type { ToolSettings } from "../../config/settings/tools.ts";
import { ifExists, namesIn, removeTree } from "../../system/files.ts";
import { KeyedMutex } from "../../system/keyed-mutex.ts";
import type { RunFiles } from "../../system/run-files.ts";
import { digest, walk } from "../files.ts";
import type { HclReader } from "./hcl.ts";
import { ProviderDownloads, type ProviderVersion } from "./provider-downloads.ts";
import { PLATFORM } from "./tool.ts";

export const LOCK_FILE = ".terraform.lock.hcl";
/** These are meant for the project's own configuration, and could break an `init` of any other. */
export const PROJECT_VARIABLES = ["TF_CLI_ARGS", "TF_CLI_ARGS_init", "TF_ENCRYPTION"];
/** Enough for 200 providers. Each of its hashes is work for this process. */
const MAX_LOCK_FILE_BYTES = 256 * 1024;
/** A hash does not cover modes, so all files get the same. */
const [FILE_MODE, DIR_MODE] = [0o555, 0o755];

/** The address and version become a path, and a pull request's author wrote them. */
export const lockedProviderSchema = z.object({
  address: z.string().regex(/^\w[\w.:-]*\/\w[\w-]*\/\w[\w-]*$/),
  version: z.string().regex(/^\d[\w.+-]*$/),
  hashes: z.array(z.string()),
});

export type LockedProvider = z.output<typeof lockedProviderSchema>;

/** Unpacked providers that Terraform has installed and verified, kept under their `h1:` hash. */
export class ProviderStore {
  readonly dir: string;
  readonly isOn: boolean;
  readonly downloads: ProviderDownloads;
  readonly #copiesDir: string;
  readonly #mutex = new KeyedMutex();
  /** Each package's hash, with the fingerprint that its files had then. */
  readonly #hashes = new LRUCache<string, { fingerprint: string; hash: string }>({ max: 1_000 });

  constructor(dataDir: string, settings?: Pick<ToolSettings, "useTfPluginCache">) {
    this.dir = join(dataDir, "providers");
    this.#copiesDir = join(dataDir, "runs");
    this.downloads = new ProviderDownloads(dataDir);
    this.isOn = settings?.useTfPluginCache ?? true;
  }

  /** The stored package that has one of these hashes. A damaged entry is removed instead. */
  async find(provider: LockedProvider): Promise<string | null> {
    for (const hash of this.isOn ? provider.hashes.filter((hash) => hash.startsWith("h1:")) : []) {
      const entry = this.#entryOf(provider, hash);
      if (await this.#mutex.runExclusive(entry, () => this.#check(entry, hash))) return entry;
    }
    return null;
  }

  /**
   * Copies a package that `init` unpacked. The run may go on writing to its own files, or swap them for links, so
   * only the copy is trusted, and only if it has a hash that the lock file gave beforehand.
   */
  async keep(provider: LockedProvider, dir: string): Promise<void> {
    const hash = this.isOn ? await this.hashOf(dir) : null;
    if (hash === null || !provider.hashes.includes(hash)) return;
    const entry = this.#entryOf(provider, hash);
    await this.#mutex.runExclusive(entry, async () => {
      const files = (await this.#check(entry, hash)) ? null : await listPackage(dir);
      if (files) await this.#add(entry, hash, dir, files);
    });
  }

  /** Takes a package that no run could touch, and returns its hash. Null if `dir` is none, or is a link. */
  async moveIn(provider: ProviderVersion, dir: string): Promise<string | null> {
    if (!(await ifExists(listPackage(dir)))) return null;
    await resetModes(dir);
    const hash = await this.hashOf(dir);
    if (!hash) return null;
    const entry = this.#entryOf(provider, hash);
    await this.#mutex.runExclusive(entry, async () => {
      if (!(await this.#check(entry, hash))) await this.#rename(dir, entry);
    });
    return hash;
  }

  /** The `h1:` hash of a package. Null if `dir` is none, or is a link. */
  async hashOf(dir: string): Promise<string | null> {
    const files = await ifExists(listPackage(dir));
    if (!files) return null;
    // It changes with any write to a file, and costs no reading.
    const fingerprint = files
      .map(({ name, stats }) => [name, stats.ino, stats.size, stats.ctimeNs])
      .join("\n");
    const known = this.#hashes.get(dir);
    const hash = known?.fingerprint === fingerprint ? known.hash : await hashPackage(dir, files);
    this.#hashes.set(dir, { fingerprint, hash });
    return hash;
  }

  async #add(entry: string, hash: string, source: string, files: PackageFile[]): Promise<void> {
    // Runs can read the store, so the copy is made elsewhere.
    const copy = join(this.#copiesDir, randomUUID());
    try {
      for (const file of files) {
        const path = join(copy, file.name);
        await mkdir(dirname(path), { recursive: true });
        await writeFile(path, contentOf(source, file), { mode: FILE_MODE });
      }
      await resetModes(copy);
      if ((await this.hashOf(copy)) === hash) await this.#rename(copy, entry);
    } finally {
      await rm(copy, { recursive: true, force: true });
    }
  }

  async #rename(dir: string, entry: string): Promise<void> {
    await mkdir(this.dir, { recursive: true, mode: 0o700 });
    await rename(dir, entry);
    this.#hashes.set(entry, this.#hashes.get(dir));
    this.#hashes.delete(dir);
  }

  /** Has these entries read again before their next use. A failing disk alters a file without a trace. */
  markUnverified(locked: LockedProvider[]): void {
    for (const provider of locked)
      for (const hash of provider.hashes) this.#hashes.delete(this.#entryOf(provider, hash));
  }

  /** The address and version count too, so that a lock file cannot pass one provider off as another. */
  #entryOf({ address, version }: ProviderVersion, hash: string): string {
    return join(this.dir, `${address.split("/").at(-1)}_${version}_${digest(address, PLATFORM, hash)}`);
  }

  /** Says whether the entry can be used, and removes it if it is damaged. */
  async #check(entry: string, hash: string): Promise<boolean> {
    // The sandbox stops a run from writing here, but not from changing modes.
    await ifExists(setMode(this.dir, 0o700));
    const found = await resetModes(entry)
      .then(() => this.hashOf(entry))
      .catch(() => null);
    if (found === hash) {
      const now = new Date();
      await utimes(entry, now, now);
      return true;
    }
    await this.#remove(entry);
    return false;
  }

  async #remove(entry: string): Promise<void> {
    this.#hashes.delete(entry);
    await removeTree(entry);
  }

  async dropUnusedSince(time: number): Promise<void> {
    await this.downloads.dropUnusedSince(time);
    for (const name of namesIn(this.dir)) {
      const entry = join(this.dir, name);
      await this.#mutex.runExclusive(entry, async () => {
        const stats = await ifExists(stat(entry));
        if (stats && stats.mtimeMs < time) await this.#remove(entry);
      });
    }
  }
}

export function pathInCache(cacheDir: string, { address, version }: ProviderVersion): string {
  return join(cacheDir, address, version, PLATFORM);
}

/** The files, by name, of a configuration that requires only this package. */
export function filesRequiring(provider: LockedProvider): Record<string, string> {
  const { address, version, hashes } = provider;
  const config = { terraform: { required_providers: { provider: { source: address, version } } } };
  return {
    "main.tf.json": JSON.stringify(config),
    ...(hashes.length > 0 && { [LOCK_FILE]: lockEntryOf(provider) }),
  };
}

export function lockEntryOf({ address, version, hashes }: LockedProvider): string {
  const listed = JSON.stringify(hashes.filter((hash) => /^\w+:[\w+/=]+$/.test(hash)));
  return `provider "${address}" {\n  version = "${version}"\n${hashes.length > 0 ? `  hashes = ${listed}\n` : ""}}\n`;
}

async function resetModes(path: string): Promise<void> {
  const stats = await lstat(path);
  if (stats.isFile()) await setMode(path, FILE_MODE);
  if (!stats.isDirectory()) return;
  await setMode(path, DIR_MODE);
  for (const name of await readdir(path)) await resetModes(join(path, name));
}

/** A needless `chmod` would change the file's fingerprint. */
async function setMode(path: string, mode: number): Promise<void> {
  if (((await stat(path)).mode & 0o7777) !== mode) await chmod(path, mode);
}

interface PackageFile {
  name: string;
  stats: BigIntStats;
}

/** Null unless it is a real directory of ordinary files, with a provider that can be run. */
async function listPackage(dir: string): Promise<PackageFile[] | null> {
  if (!lstatSync(dir).isDirectory()) return null;
  const files: PackageFile[] = [];
  for await (const { path } of walk(dir, () => true)) {
    const stats = lstatSync(path, { bigint: true });
    if (stats.isFile()) files.push({ name: relative(dir, path), stats });
    else if (!stats.isDirectory()) return null;
  }
  files.sort((a, b) => Buffer.compare(Buffer.from(a.name), Buffer.from(b.name)));
  const canRun = files.some(
    ({ name, stats }) => name.startsWith("terraform-provider-") && stats.mode & 0o100n,
  );
  return canRun ? files : null;
}

/** As a lock file records it: the SHA-256 of a sorted listing of each file's SHA-256. */
async function hashPackage(dir: string, files: PackageFile[]): Promise<string> {
  const listing = createHash("sha256");
  for (const file of files) {
    const content = createHash("sha256");
    for await (const chunk of contentOf(dir, file)) content.update(chunk);
    listing.update(`${content.digest("hex")}  ${file.name}\n`);
  }
  return `h1:${listing.digest("base64")}`;
}

/** It ends even if the file has been swapped for a pipe or a device since it was listed. */
async function* contentOf(dir: string, { name, stats }: PackageFile): AsyncGenerator<Buffer> {
  const file = await open(join(dir, name), constants.O_RDONLY | constants.O_NONBLOCK | constants.O_NOFOLLOW);
  yield* file.createReadStream({ end: Number(stats.size), highWaterMark: 1024 * 1024 });
}

export async function readLockFile(files: RunFiles, dir: string, hcl: HclReader): Promise<LockedProvider[]> {
  const source = await files.read(join(dir, LOCK_FILE), MAX_LOCK_FILE_BYTES);
  if (!source) return [];
  return (await hcl.blocksOfFile(".terraform.lock.hcl", source))
    .filter(({ type }) => type === "provider")
    .flatMap(({ labels: [address], attributes }) => {
      const [version] = attributes.get("version") ?? [];
      return (
        lockedProviderSchema.safeParse({ address, version, hashes: attributes.get("hashes") }).data ?? []
      );
    });
}
