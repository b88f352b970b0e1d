import { existsSync } from "node:fs";
import { basename, join } from "node:path";
import { flagName, flagValues } from "../../core/commands/terraform-args.ts";
import type { RunContext, WorkerContext } from "../context.ts";
import { tfDataDir } from "../files.ts";
import { downloadProvider } from "./download-provider.ts";
import { readSource } from "./hcl.ts";
import type { Invocation } from "./invocations.ts";
import type { ProviderVersion } from "./provider-downloads.ts";
import { type Origin, originOf } from "./provider-origin.ts";
import { LOCK_FILE, type LockedProvider, pathInCache, readLockFile } from "./provider-store.ts";
import { PLATFORM } from "./tool.ts";

interface Stored extends ProviderVersion {
  hash: string;
  dir: string;
}

/**
 * Gives one `init` links to the stored packages that it would otherwise download.
 *
 * Terraform fails on a link that the lock file does not allow, and OpenTofu writes through it. So a locked version
 * is linked only if it has one of the lock file's hashes, and any other only if the same origin served it.
 */
export class PluginCache {
  readonly #init: Invocation;
  readonly #context: RunContext;
  readonly #worker: WorkerContext;
  readonly #origin: Origin | null;
  readonly #locked: LockedProvider[];
  readonly #stored = new Map<string, Stored>();
  /** Those that were linked straight into the data directory. */
  readonly #installed: ProviderVersion[] = [];
  #dir = "";

  static async open(init: Invocation, context: RunContext, worker: WorkerContext): Promise<PluginCache> {
    const [origin, locked] = worker.providers.isOn
      ? await Promise.all([
          originOf(init, context, worker),
          readLockFile(context.executor.files, init.dir, context.parser),
        ])
      : [null, []];
    const cache = new PluginCache(init, context, worker, origin, locked);
    for (const provider of locked) await cache.#install(provider).catch(cache.#warn);
    const upgrades = init.args.some((arg) => flagName(arg) === "upgrade");
    for (const provider of origin ? worker.providers.downloads.recentlyUsed(origin.key) : [])
      if (upgrades || !locked.some(({ address }) => address === provider.address))
        await cache.#offer(provider).catch(cache.#warn);
    return cache;
  }

  private constructor(
    init: Invocation,
    context: RunContext,
    worker: WorkerContext,
    origin: Origin | null,
    locked: LockedProvider[],
  ) {
    this.#init = init;
    this.#context = context;
    this.#worker = worker;
    this.#origin = origin;
    this.#locked = locked;
  }

  /** Whether the worker can download providers for this `init`. */
  get hasOrigin(): boolean {
    return this.#origin !== null;
  }

  /** Whether the `init` can install the provider without a download. */
  has(provider: ProviderVersion): boolean {
    return this.#stored.has(idOf(provider)) || this.#isInLocalMirror(provider);
  }

  /** Has the worker download a provider, unless it is stored. False if the `init` will have to do so itself. */
  async add(wanted: ProviderVersion): Promise<boolean> {
    const [origin, context, worker] = [this.#origin, this.#context, this.#worker];
    if (!origin || this.has(wanted)) return this.has(wanted);
    const provider = this.#withHashes(wanted);
    const signal = AbortSignal.any([context.signal, context.ended]);
    const work = {
      isDone: async () => (await this.#find(provider)) !== null,
      download: () =>
        downloadProvider({ provider, origin, program: this.#init.program, signal }, context, worker),
    };
    try {
      if (!(await work.isDone()))
        await worker.providers.downloads.downloadOnce(origin.key, provider, work, signal);
      return await this.#offer(provider);
    } catch (error) {
      if (!signal.aborted) this.#warn(error);
      return false;
    }
  }

  /** Makes a new cache directory, since Terraform must not find what an earlier attempt left, and names it. */
  async newVariables(): Promise<Record<string, string>> {
    const { commands, executor } = this.#context;
    const stored = [...this.#stored.values()];
    this.#dir = commands.newDir();
    await Promise.all(stored.map((one) => executor.files.link(one.dir, pathInCache(this.#dir, one))));
    // The first beats a `plugin_cache_dir` in the CLI config. The second allows a link where nothing is locked.
    return {
      TF_PLUGIN_CACHE_DIR: this.#dir,
      ...(stored.length > 0 && { TF_PLUGIN_CACHE_MAY_BREAK_DEPENDENCY_LOCK_FILE: "1" }),
    };
  }

  /** Stores what the `init` unpacked itself. Returns why it must fail after all, if it must. */
  async close(succeeded: boolean): Promise<string | null> {
    const { providers } = this.#worker;
    const { files } = this.#context.executor;
    if (!succeeded) providers.markUnverified(this.#locked);
    if (!succeeded || !providers.isOn) return null;
    const used = await readLockFile(files, this.#init.dir, this.#context.parser);
    for (const provider of this.#installed)
      if (!used.some((one) => idOf(one) === idOf(provider)))
        await files.remove(this.#pathInDataDir(provider));
    for (const provider of used) {
      const stored = this.#stored.get(idOf(provider));
      if (!stored) await providers.keep(provider, pathInCache(this.#dir, provider)).catch(this.#warn);
      // Terraform has just hashed the package for the lock file.
      else if (provider.hashes.length > 0 && !provider.hashes.includes(stored.hash)) {
        providers.markUnverified([{ ...provider, hashes: [stored.hash] }]);
        return `The worker's copy of ${idOf(provider)} is damaged. The next run downloads it again.`;
      } else if (this.#origin)
        await providers.downloads.markUsed(this.#origin.key, provider).catch(this.#warn);
    }
    return null;
  }

  /** Terraform hashes a locked package once if it is installed already, and three times if it is in the cache. */
  async #install(provider: LockedProvider): Promise<void> {
    const stored = (await this.#offer(provider)) && this.#stored.get(idOf(provider));
    const path = this.#pathInDataDir(provider);
    if (!stored || provider.hashes.length === 0 || existsSync(path)) return;
    await this.#context.executor.files.link(stored.dir, path);
    this.#installed.push(provider);
  }

  /** Links the provider from now on, if it is stored. */
  async #offer(wanted: ProviderVersion): Promise<boolean> {
    if (this.#stored.has(idOf(wanted))) return true;
    const provider = this.#withHashes(wanted);
    const stored = await this.#find(provider);
    if (!stored) return false;
    const isAllowed = provider.hashes.length === 0 || provider.hashes.includes(stored.hash);
    if (!isAllowed && !(await this.#addToLockFile(provider, stored.hash))) return false;
    this.#stored.set(idOf(provider), stored);
    return true;
  }

  async #find(provider: LockedProvider): Promise<Stored | null> {
    const { providers } = this.#worker;
    const { address, version, hashes } = provider;
    const download =
      this.#origin && !this.#isInLocalMirror(provider)
        ? await providers.downloads.find(this.#origin.key, provider)
        : null;
    const allowsZip = download?.zh.length && download.zh.every((hash) => hashes.includes(hash));
    for (const hash of download && (hashes.length === 0 || allowsZip) ? [...hashes, download.h1] : hashes) {
      const dir = await providers.find({ address, version, hashes: [hash] });
      if (dir) return { address, version, hash, dir };
    }
    return null;
  }

  /** Adds the `h1:` hash, as Terraform would once it had checked the zip against the `zh:` hashes. False if it cannot. */
  async #addToLockFile({ address, hashes }: LockedProvider, h1: string): Promise<boolean> {
    const { dir, args } = this.#init;
    const { files } = this.#context.executor;
    if (flagValues("lockfile", args).includes("readonly")) return false;
    const file = join(dir, LOCK_FILE);
    const text = await readSource(files, file);
    const at = text.indexOf(`"${hashes[0]}"`, text.lastIndexOf(`provider "${address}"`));
    await files.write(file, `${text.slice(0, at)}"${h1}",\n    ${text.slice(at)}`);
    // In a file that Terraform did not write, that may have been the wrong place.
    const locked = await readLockFile(files, dir, this.#context.parser);
    const isAdded = at >= 0 && locked.some((one) => one.address === address && one.hashes.includes(h1));
    if (!isAdded) await files.write(file, text);
    return isAdded;
  }

  #withHashes({ address, version }: ProviderVersion): LockedProvider {
    const locked = this.#locked.find((one) => one.address === address && one.version === version);
    return locked ?? { address, version, hashes: [] };
  }

  #isInLocalMirror({ address, version }: ProviderVersion): boolean {
    const names = [
      join(version, PLATFORM),
      `terraform-provider-${basename(address)}_${version}_${PLATFORM}.zip`,
    ];
    return (this.#origin?.localMirrors ?? []).some((dir) =>
      names.some((name) => existsSync(join(dir, address, name))),
    );
  }

  #pathInDataDir(provider: ProviderVersion): string {
    const { dir, variables } = this.#init;
    return pathInCache(join(tfDataDir(dir, variables), "providers"), provider);
  }

  /** The store only saves time, so its errors fail no run. */
  readonly #warn = (error: unknown): void =>
    this.#worker.log.warn({ err: error }, "Could not use the provider store");
}

function idOf({ address, version }: ProviderVersion): string {
  return `${address} ${version}`;
}
