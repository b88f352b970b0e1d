import { spawnSync } from "node:child_process";
import { readFileSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { inProject, readIfPresent, run } from "./project.mjs";

// scripts/lib/tools.ts looks for the programs here.
const prefix = inProject(".tools/env");
const receiptFile = join(prefix, "receipt.json");

export function installPrograms() {
  const pins = readPins();
  // A conda environment has its own path built in, so a project that has moved needs a new one.
  const receipt = JSON.stringify({ prefix, pins });
  if (readIfPresent(receiptFile) === receipt) return;

  const manager = findManager();
  if (!manager) throw new Error(missingManagerAdvice(pins));

  console.log(`Installing ${pins.join(", ")} into .tools/`);
  rmSync(prefix, { recursive: true, force: true });
  run(manager, ["create", "-q", "-y", "-p", prefix, "--override-channels", "-c", "conda-forge", ...pins]);
  writeFileSync(receiptFile, receipt);
}

function readPins() {
  const versions = JSON.parse(readFileSync(new URL("programs.json", import.meta.url), "utf8"));
  return Object.entries(versions).map(([name, version]) => `${name}=${version}`);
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
