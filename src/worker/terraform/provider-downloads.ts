import { mkdir, rm, stat, utimes, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { LRUCache } from "lru-cache";
import { z } from "zod";
import { parseJsonOrNull } from "../../core/text/json.ts";
import { ifExists, namesIn, readTextIfExists } from "../../system/files.ts";
import { unlessAborted } from "../../system/waiting.ts";
import { digest } from "../files.ts";
import { PLATFORM } from "./tool.ts";

const MAX_RECENT_PER_ORIGIN = 32;
const DAY_MS = 24 * 60 * 60 * 1000;
/** After so many, the inits that wait go ahead together rather than fail one by one. */
export const MAX_FAILED_DOWNLOADS = 2;

export interface ProviderVersion {
  address: string;
  version: string;
}

const downloadSchema = z.object({
  h1: z.string(),
  /** One of these is the hash of its zip. Empty if that is not known. */
  zh: z.array(z.string()),
});

export type Download = z.output<typeof downloadSchema>;

/** Which package each origin served for a provider's version. Only the worker's own downloads are recorded here. */
export class ProviderDownloads {
  readonly #dir: string;
  /** Each resolves to whether the download failed. One that was cancelled did not. */
  readonly #running = new Map<string, Promise<boolean>>();
  readonly #recent = new LRUCache<string, { origin: string; provider: ProviderVersion }>({
    max: 1_000,
    ttl: DAY_MS,
  });

  constructor(dataDir: string) {
    this.#dir = join(dataDir, "provider-downloads");
  }

  async find(origin: string, provider: ProviderVersion): Promise<Download | null> {
    const text = await readTextIfExists(this.#fileOf(origin, provider));
    return downloadSchema.safeParse(parseJsonOrNull(text ?? "")).data ?? null;
  }

  /** Downloads a provider, unless another run does so meanwhile and `isDone` then finds it. */
  async downloadOnce(
    origin: string,
    provider: ProviderVersion,
    work: { isDone(): Promise<boolean>; download(): Promise<Download | null> },
    signal: AbortSignal,
  ): Promise<void> {
    const file = this.#fileOf(origin, provider);
    let failures = 0;
    for (let other = this.#running.get(file); other; other = this.#running.get(file)) {
      if (await unlessAborted(other, signal)) failures++;
      if (failures === MAX_FAILED_DOWNLOADS) return;
    }
    const downloadAndRecord = async (): Promise<boolean> => {
      if (await work.isDone()) return true;
      const download = await work.download();
      if (!download) return false;
      await mkdir(this.#dir, { recursive: true, mode: 0o700 });
      await writeFile(file, JSON.stringify(download));
      return true;
    };
    const running = downloadAndRecord().finally(() => this.#running.delete(file));
    this.#running.set(
      file,
      running.catch(() => false).then((succeeded) => !succeeded && !signal.aborted),
    );
    await running;
  }

  async markUsed(origin: string, { address, version }: ProviderVersion): Promise<void> {
    const [file, now] = [this.#fileOf(origin, { address, version }), new Date()];
    this.#recent.set(file, { origin, provider: { address, version } });
    await ifExists(utimes(file, now, now));
  }

  /** What the next `init` with this origin is likely to need. */
  recentlyUsed(origin: string): ProviderVersion[] {
    return [...this.#recent.values()]
      .filter((one) => one.origin === origin)
      .slice(0, MAX_RECENT_PER_ORIGIN)
      .map(({ provider }) => provider);
  }

  async dropUnusedSince(time: number): Promise<void> {
    for (const name of namesIn(this.#dir)) {
      const stats = await ifExists(stat(join(this.#dir, name)));
      if (stats && stats.mtimeMs < time) await rm(join(this.#dir, name), { force: true });
    }
  }

  #fileOf(origin: string, { address, version }: ProviderVersion): string {
    return join(this.#dir, digest(origin, address, version, PLATFORM));
  }
}
