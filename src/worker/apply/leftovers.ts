import { createWriteStream } from "node:fs";
import { mkdir, rename } from "node:fs/promises";
import { dirname, join } from "node:path";
import { pipeline } from "node:stream/promises";
import type { Logger } from "pino";
import { namesIn, removeTree } from "../../system/files.ts";
import { ORPHAN_GRACE_MS } from "./rescue.ts";
import { openStates } from "./state-files.ts";

/**
 * Clears up after a worker that was killed. Its runs may still be stopping, so their files are moved aside,
 * where they go on working, and are only removed once they must have ended.
 */
export async function clearLeftovers(dataDir: string, log: Logger): Promise<void> {
  const [abandoned, rescued] = [join(dataDir, "abandoned"), join(dataDir, "rescued")];
  const batch = join(abandoned, String(Date.now()));
  for (const folder of ["checkouts", "runs"]) {
    if (!namesIn(join(dataDir, folder)).length) continue;
    await mkdir(batch, { recursive: true, mode: 0o700 });
    await rename(join(dataDir, folder), join(batch, folder));
  }
  const warn = (error: unknown): void =>
    log.warn({ err: error }, "Could not clear what a killed worker left");
  for (const name of namesIn(abandoned)) {
    const copy = (): Promise<void> => copyStates(join(abandoned, name, "checkouts"), join(rescued, name));
    const remove = (): Promise<void> =>
      copy()
        .then(() => removeTree(join(abandoned, name)))
        .catch(warn);
    const wait = Number(name) + ORPHAN_GRACE_MS - Date.now();
    await (wait > 0 ? copy().catch(warn) : remove());
    if (wait > 0) setTimeout(remove, wait).unref();
  }
  if (namesIn(rescued).length)
    log.warn(
      { dir: rescued },
      "No run is known for these state files. Push those that you need, and remove them",
    );
}

/** Workers of format 1 recorded no claims, so nothing says whose these are, and the store cannot take them. */
async function copyStates(from: string, to: string): Promise<void> {
  for await (const { path, file } of openStates(from, { sinceMs: 0, hasLocalState: true })) {
    await mkdir(dirname(join(to, path)), { recursive: true, mode: 0o700 });
    const source = file.createReadStream({ start: 0 });
    await pipeline(source, createWriteStream(join(to, path), { mode: 0o600 }));
  }
}
