// Readies a fresh clone for the tests and the demo. It runs before `npm ci`, so it uses only Node.
//   --quick  installs only what `npm run test:quick` uses, and does not build
//   --full   also installs the programs of the slow tests
//   --bench  also installs the provider that `npm run bench` uses
import { execFileSync, spawnSync } from "node:child_process";
import { createHash } from "node:crypto";
import {
  existsSync,
  linkSync,
  mkdirSync,
  mkdtempSync,
  readdirSync,
  readFileSync,
  rmSync,
  statSync,
  writeFileSync,
} from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { installPromtool } from "./lib/promtool.mjs";

const ROOT = fileURLToPath(new URL("..", import.meta.url));
const QUICK_PROGRAMS = ["git", "valkey-server"];
const BUILD_INPUTS = ["src", "package.json", "package-lock.json", "tsconfig.json", "tsconfig.build.json"];

try {
  installPackages();
  // scripts/lib/tools.ts looks for the programs in .tools/.
  const versions = JSON.parse(readFileSync(inProject("scripts/programs.json"), "utf8"));
  if (process.argv.includes("--quick")) {
    installPrograms("env", Object.fromEntries(QUICK_PROGRAMS.map((name) => [name, versions[name]])));
  } else {
    installPrograms("env", versions, completeProviderMirror);
    if (process.argv.includes("--full")) {
      installGroups(versions);
      installPromtool(inProject(".tools/linters/bin/promtool"));
    }
    if (process.argv.includes("--bench")) installPrograms("azurerm", versions.azurerm);
    buildIfChanged();
  }
} catch (error) {
  console.error(error instanceof Error ? error.message : error);
  process.exitCode = 1;
}

function installPackages() {
  if (matchesLockFile()) return;
  console.log("Installing npm packages");
  // NODE_ENV=production would otherwise leave out the compiler and the test runner.
  // No dependency needs its install script, and the project's own would build.
  run("npm", ["ci", "--include=dev", "--ignore-scripts", "--no-audit", "--no-fund"]);
}

function matchesLockFile() {
  const wanted = packagesIn("package-lock.json");
  // npm writes this file last, so an interrupted install does not pass for a whole one.
  const installed = packagesIn("node_modules/.package-lock.json");
  return (
    installed.size > 0 &&
    [...installed].every(([path, { version }]) => wanted.get(path)?.version === version) &&
    [...wanted].every(([path, { optional }]) => optional || installed.has(path))
  );
}

/**
 * @param {string} lockFile
 * @returns {Map<string, {version?: string, optional?: boolean}>}
 */
function packagesIn(lockFile) {
  const { packages = {} } = JSON.parse(readIfPresent(inProject(lockFile)) ?? "{}");
  return new Map(Object.entries(packages).filter(([path]) => path.startsWith("node_modules/")));
}

/**
 * A group in programs.json is for the slow tests or a benchmark, and gets a folder of its own that is not on PATH.
 * @param {Record<string, string | Record<string, string>>} versions
 */
function installGroups(versions) {
  for (const [name, group] of Object.entries(versions))
    if (typeof group === "object") installPrograms(name, group);
}

/**
 * Installs into `.tools/<folder>`, unless its receipt lists all these versions already.
 * @param {string} folder
 * @param {Record<string, unknown>} versions
 * @param {(prefix: string) => void} [complete]
 */
function installPrograms(folder, versions, complete) {
  const prefix = inProject(`.tools/${folder}`);
  const pins = pinsOf(versions);
  const receiptFile = join(prefix, "receipt.json");
  /** @type {{prefix?: string, pins: string[]}} */
  const receipt = JSON.parse(readIfPresent(receiptFile) ?? "{}");
  // A conda environment has its own path built in, so a project that has moved needs a new one.
  const installed = receipt.prefix === prefix ? receipt.pins : [];
  if (pins.every((pin) => installed.includes(pin))) return;

  const manager = findManager();
  if (!manager) throw new Error(missingManagerAdvice(pins));

  console.log(`Installing ${pins.join(", ")} into .tools/`);
  // Adding in place leaves the other programs there for tests that are running.
  const action = installed.length > 0 && installed.every((pin) => pins.includes(pin)) ? "install" : "create";
  if (action === "create") rmSync(prefix, { recursive: true, force: true });
  run(manager, [action, "-q", "-y", "-p", prefix, "--override-channels", "-c", "conda-forge", ...pins]);
  complete?.(prefix);
  writeFileSync(receiptFile, JSON.stringify({ prefix, pins }));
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

/**
 * conda-forge files every provider under Terraform's host and `hashicorp`. This adds their other addresses.
 * @param {string} prefix
 */
function completeProviderMirror(prefix) {
  const mirror = join(prefix, "plugins");
  const terraform = join(mirror, defaultHostOf(join(prefix, "bin/terraform")));
  const tofu = join(mirror, defaultHostOf(join(prefix, "bin/tofu")));
  linkTree(join(terraform, "hashicorp/rancher2"), join(terraform, "rancher/rancher2"));
  linkTree(join(terraform, "hashicorp/null"), join(tofu, "hashicorp/null"));
}

/**
 * The host that a tool puts before a provider's name when the source has none.
 * @param {string} program
 */
function defaultHostOf(program) {
  const cwd = mkdtempSync(join(tmpdir(), "landfall-set-up-"));
  try {
    writeFileSync(join(cwd, "main.tf"), 'resource "null_resource" "any" {}\n');
    const env = { CHECKPOINT_DISABLE: "1", HOME: cwd };
    const printed = execFileSync(program, ["providers"], { cwd, env, encoding: "utf8" });
    const host = printed.match(/provider\[([^/]+)\//)?.[1];
    if (!host) throw new Error(`Set-up stopped: \`${program} providers\` named no host:\n${printed}`);
    return host;
  } finally {
    rmSync(cwd, { recursive: true });
  }
}

/**
 * Hard links, because a provider is large.
 * @param {string} from
 * @param {string} to
 */
function linkTree(from, to) {
  mkdirSync(to, { recursive: true });
  for (const entry of readdirSync(from, { withFileTypes: true })) {
    const [source, target] = [join(from, entry.name), join(to, entry.name)];
    if (entry.isDirectory()) linkTree(source, target);
    else if (!existsSync(target)) linkSync(source, target);
  }
}

function buildIfChanged() {
  const receiptFile = inProject(".tools/last-build");
  // Taken first, so that a file saved during the build is built next time.
  const source = fingerprint(BUILD_INPUTS);
  if (readIfPresent(receiptFile) === source + fingerprint(["dist"])) return;
  run("npm", ["run", "build"]);
  writeFileSync(receiptFile, source + fingerprint(["dist"]));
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

/** @param {string} path */
function inProject(path) {
  return join(ROOT, path);
}

/** @param {string} file */
function readIfPresent(file) {
  return existsSync(file) ? readFileSync(file, "utf8") : undefined;
}

/**
 * Runs a command in the project's root, with its output on the terminal.
 * @param {string} command
 * @param {string[]} args
 */
function run(command, args) {
  const { status, signal, error } = spawnSync(command, args, { cwd: ROOT, stdio: "inherit" });
  if (status === 0) return;
  const reason = error?.message ?? signal ?? `exit code ${status}`;
  throw new Error(`Set-up stopped: \`${[command, ...args].join(" ")}\` failed (${reason}).`);
}
