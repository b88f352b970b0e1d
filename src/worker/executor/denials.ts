import { accessSync, constants, existsSync } from "node:fs";
import { dirname, resolve } from "node:path";
import { unwrapped } from "../../core/text/hints.ts";
import { tryOrNull } from "../../system/files.ts";
import { ACCESS, accessAt, followLinks, type Permission, RIGHTS } from "../../system/sandbox/permissions.ts";

const REFUSAL = /permission denied/gi;
/** Python and Node name the path after those words, and most other tools just before them. */
const PATH_AFTER = /^permission denied(?::|, \w+) '([^']+)'/i;
const PATH_BEFORE = /(?:['"‘]([^'"‘’]+)['"’]|([^\s'"‘’]+?))(?:: connect)?: $/;
const MAX_PATH_LENGTH = 500;
const MAX_REFUSALS = 5;

/** Landlock tells a program only "permission denied", so the path beside those words is checked against the rules. */
export function explainDenial(output: string, cwd: string, permissions: Permission[]): string | null {
  const text = unwrapped(output);
  for (const { index } of [...text.matchAll(REFUSAL)].slice(-MAX_REFUSALS)) {
    const [, quoted, bare] =
      PATH_AFTER.exec(text.slice(index, index + MAX_PATH_LENGTH)) ??
      PATH_BEFORE.exec(text.slice(Math.max(0, index - MAX_PATH_LENGTH), index)) ??
      [];
    const written = quoted ?? bare;
    const explanation = written && explainPath(followLinks(resolve(cwd, written)).real, permissions);
    if (explanation) return explanation;
  }
  return null;
}

function explainPath(path: string, permissions: Permission[]): string | null {
  const access = accessAt(permissions, path);
  const splitBy = permissions.find(
    (other) => other.access !== ACCESS.write && other.path.startsWith(`${dirname(path)}/`),
  );
  if (access === ACCESS.write) {
    if (!splitBy || accessAt(permissions, dirname(path)) !== ACCESS.write) return null;
    return `Landfall's sandbox denied access to ${path}. Nothing can be added to or removed from ${dirname(path)}, since it holds the protected ${splitBy.path}. Name another directory in --sandbox-writable.`;
  }
  const isProtected = (access & RIGHTS.readFile) === 0 && !path.startsWith("/dev/");
  if (isProtected)
    return `Landfall's sandbox denied access to ${path}, which belongs to Landfall, another run or another credential set. If it is a file of yours that runs need, move it elsewhere.`;
  if (/^\/proc\/\d+\//.test(path))
    return `Landfall's sandbox denied access to ${path}, which is another process's. Only --sandbox=off would allow it.`;
  if (!workerMayWrite(path)) return null;
  return `Landfall's sandbox denied access to ${path}. A run can write only its checkout, $TMPDIR and $HOME. To allow more, add the directory to --sandbox-writable.`;
}

/** Where the worker may not write either, the sandbox is not the cause. */
function workerMayWrite(path: string): boolean {
  if (!existsSync(path)) return workerMayWrite(dirname(path));
  return tryOrNull(() => accessSync(path, constants.W_OK)) !== null;
}
