import { spawnSync } from "node:child_process";
import { readFileSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { inProject, readIfPresent, run } from "./project.mjs";
import { completeProviderMirror } from "./providers.mjs";

/**
 * scripts/lib/tools.ts looks for the programs in .tools/. A group in programs.json is for the slow tests alone,
 * and has a prefix of its own that is on nobody's PATH.
 * @param {boolean} withGroups
 */
export function installPrograms(withGroups) {
  const versions = JSON.parse(readFileSync(new URL("programs.json", import.meta.url), "utf8"));
  installInto(inProject(".tools/env"), pinsOf(versions), completeProviderMirror);
  if (!withGroups) return;
  for (const [name, group] of Object.entries(versions))
    if (typeof group === "object") installInto(inProject(`.tools/${name}`), pinsOf(group));
}

/**
 * @param {string} prefix
 * @param {string[]} pins
 * @param {(prefix: string) => void} [complete]
 */
function installInto(prefix, pins, complete) {
  const receiptFile = join(prefix, "receipt.json");
  const receipt = JSON.stringify({ prefix, pins });
  const lastReceipt = readIfPresent(receiptFile);
  if (lastReceipt === receipt) return;

  const manager = findManager();
  if (!manager) throw new Error(missingManagerAdvice(pins));

  console.log(`Installing ${pins.join(", ")} into .tools/`);
  const action = needsOnlyAdditions(lastReceipt, prefix, pins) ? "install" : "create";
  if (action === "create") rmSync(prefix, { recursive: true, force: true });
  run(manager, [action, "-q", "-y", "-p", prefix, "--override-channels", "-c", "conda-forge", ...pins]);
  complete?.(prefix);
  writeFileSync(receiptFile, receipt);
}

/**
 * Adding in place leaves the other programs there for tests that are running.
 * @param {string | undefined} lastReceipt
 * @param {string} prefix
 * @param {string[]} pins
 */
function needsOnlyAdditions(lastReceipt, prefix, pins) {
  if (!lastReceipt) return false;
  /** @type {{prefix: string, pins: string[]}} */
  const last = JSON.parse(lastReceipt);
  // A conda environment has its own path built in, so a project that has moved needs a new one.
  return last.prefix === prefix && last.pins.every((pin) => pins.includes(pin));
}

/** @param {Record<string, unknown>} versions */
function pinsOf(versions) {
  return Object.entries(versions).flatMap(([name, version]) =>
    typeof version === "string" ? `${name}=${version}` : [],
  );
}

function findManager() {
  // Their installers often add only a shell function, and name the real program in these variables.
  const candidates = ["micromamba", "mamba", "conda", process.env.MAMBA_EXE, process.env.CONDA_EXE];
  return candidates.find((command) => command && spawnSync(command, ["--version"]).status === 0);
}

/** @param {string[]} pins */
function missingManagerAdvice(pins) {
  return [
    "Set-up needs micromamba, mamba or conda on PATH, and found none of them.",
    "Install micromamba, which is one file and needs no root, then run this command again:",
    "  with Homebrew:  brew install micromamba",
    "  otherwise:      https://mamba.readthedocs.io/en/latest/installation/micromamba-installation.html",
    "Set-up will use it to put these conda-forge packages into .tools/:",
    ...pins.map((pin) => `  ${pin}`),
  ].join("\n");
}
