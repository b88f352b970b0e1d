import { createHash } from "node:crypto";
import { readdirSync, statSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { inProject, readIfPresent, run } from "./project.mjs";

const inputs = ["src", "package.json", "package-lock.json", "tsconfig.json", "tsconfig.build.json"];
const outputs = ["dist"];
const receiptFile = inProject(".tools/last-build");

export function buildIfChanged() {
  // Taken first, so that a file saved during the build is built next time.
  const source = fingerprint(inputs);
  if (readIfPresent(receiptFile) === source + fingerprint(outputs)) return;
  run("npm", ["run", "build"]);
  writeFileSync(receiptFile, source + fingerprint(outputs));
}

/** @param {string[]} paths */
function fingerprint(paths) {
  return createHash("sha256").update(paths.map(inProject).flatMap(describeFiles).join("\n")).digest("hex");
}

/**
 * @param {string} path
 * @returns {string[]}
 */
function describeFiles(path) {
  const stats = statSync(path, { throwIfNoEntry: false });
  if (!stats) return [];
  if (!stats.isDirectory()) return [`${path} ${stats.size} ${stats.mtimeMs}`];
  return readdirSync(path).flatMap((name) => describeFiles(join(path, name)));
}
