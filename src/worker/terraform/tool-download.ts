import { createHash } from "node:crypto";
import { createWriteStream } from "node:fs";
import { mkdir, rename, rm } from "node:fs/promises";
import { join } from "node:path";
import { pipeline } from "node:stream/promises";
import yauzl from "yauzl";
import type { InstalledTools } from "./installed-tools.ts";
import type { ReleaseSite } from "./release-site.ts";
import { type Release, TOOL_NAMES, type Tool, versionedName } from "./tool.ts";

/** Nothing appears under the version's name until it is whole, verified and known to run. */
export async function downloadTool(
  release: Release,
  site: ReleaseSite,
  installed: InstalledTools,
): Promise<Tool> {
  const { program } = TOOL_NAMES[release.distribution];
  const path = join(installed.dir, versionedName(release));
  // The name is fixed, so that the next try clears what a killed worker left.
  const staging = join(installed.dir, `.partial-${versionedName(release)}`);
  const [zipFile, binary] = [join(staging, "release.zip"), join(staging, program)];
  const expected = await site.checksum(release.version);
  await rm(staging, { recursive: true, force: true });
  await mkdir(staging, { recursive: true });
  try {
    const actual = await save(site.zip(release.version), zipFile);
    if (actual !== expected)
      throw new Error(`the zip's SHA-256 is ${actual}, but SHA256SUMS has ${expected}`);
    await extract(zipFile, program, binary);
    const version = await installed.versionOf(binary);
    if (version !== release.version) throw new Error(`the zip holds version ${version}`);
    await rename(binary, path);
    return { ...release, path };
  } finally {
    await rm(staging, { recursive: true, force: true });
  }
}

/** Returns the SHA-256 of what was saved. */
async function save(content: AsyncIterable<Buffer>, file: string): Promise<string> {
  const hash = createHash("sha256");
  async function* hashed(): AsyncIterable<Buffer> {
    for await (const chunk of content) {
      hash.update(chunk);
      yield chunk;
    }
  }
  await pipeline(hashed(), createWriteStream(file));
  return hash.digest("hex");
}

/** A release also holds a licence and other files, in any order. */
async function extract(zipFile: string, name: string, destination: string): Promise<void> {
  const zip = await yauzl.openPromise(zipFile, { autoClose: false });
  try {
    for await (const entry of zip.eachEntry()) {
      if (entry.fileName !== name) continue;
      const content = await zip.openReadStreamPromise(entry);
      return await pipeline(content, createWriteStream(destination, { mode: 0o755, flush: true }));
    }
    throw new Error(`the zip holds no file named ${name}`);
  } finally {
    zip.close();
  }
}
