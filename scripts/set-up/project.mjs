import { spawnSync } from "node:child_process";
import { existsSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { fileURLToPath } from "node:url";

const root = fileURLToPath(new URL("../..", import.meta.url));

/** @param {string} path */
export function inProject(path) {
  return join(root, path);
}

/** @param {string} file */
export function readIfPresent(file) {
  return existsSync(file) ? readFileSync(file, "utf8") : undefined;
}

/**
 * Runs a command in the project's root, with its output on the terminal.
 * @param {string} command
 * @param {string[]} args
 */
export function run(command, args) {
  const { status, signal, error } = spawnSync(command, args, { cwd: root, stdio: "inherit" });
  if (status === 0) return;
  const reason = error?.message ?? signal ?? `exit code ${status}`;
  throw new Error(`Set-up stopped: \`${[command, ...args].join(" ")}\` failed (${reason}).`);
}
