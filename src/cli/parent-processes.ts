import { readFileSync } from "node:fs";
import { Masker } from "../core/text/masker.ts";
import { tryOrNull } from "../system/files.ts";

/** Landfall clears its own command line, but cannot clear that of a parent such as sudo, npx or a shell. */
export function exposedSecretWarnings(secrets: string[]): string[] {
  const masker = new Masker(secrets);
  const warnings: string[] = [];
  for (let pid = process.ppid; pid > 0; pid = parentOf(pid)) {
    const commandLine = readProc(pid, "cmdline").replaceAll("\0", " ");
    if (masker.mask(commandLine) === commandLine) continue;
    // Only its id is given, since npm takes its name from its arguments.
    warnings.push(
      `Process ${pid}, a parent of Landfall, shows a secret in its command line, where any run can read it. Put secrets in the environment or the --config file, or start Landfall with exec.`,
    );
  }
  return warnings;
}

/** 0 if it has none that this process can see. */
function parentOf(pid: number): number {
  return Number(/^PPid:\s*(\d+)$/m.exec(readProc(pid, "status"))?.[1] ?? 0);
}

/** Empty if the process has ended or is hidden, or if there is no /proc. */
function readProc(pid: number, file: string): string {
  return tryOrNull(() => readFileSync(`/proc/${pid}/${file}`, "utf8")) ?? "";
}
