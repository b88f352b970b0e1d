import { cpSync, existsSync, lstatSync, mkdirSync, readdirSync, statSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import { tryOrNull } from "../files.ts";
import {
  ACCESS,
  accessAt,
  acrossVersions,
  followLinks,
  isAtOrBelow,
  type Permission,
} from "./permissions.ts";

/** Tools write in these while they work: tokens that they renew, locks and logs. */
const CONFIG_DIRS = [".aws", ".azure", ".config", ".docker", ".kube", ".local", ".ssh", ".terraform.d"];
/** These start empty, since a link would make them read-only. */
const CACHE_DIRS = [".cache", ".npm"];
/** Helm refuses to work if its config lists a repository that this lacks. */
const HELM_CACHE = ".cache/helm";
const MAX_COPIED_ENTRIES = 200;
const MAX_COPIED_BYTES = 2 * 1024 * 1024;

/**
 * Makes a run's home directory look like the worker's. Small config files are copied, so that a run can change
 * its own. The rest are links, which leave it to the sandbox what a run may do with them.
 */
export function fillHome(from: string, to: string, permissions: Permission[]): void {
  const place = (name: string): void => {
    const [source, copy] = [join(from, name), join(to, name)];
    const { real } = followLinks(source);
    const relevant = acrossVersions(permissions, real);
    const isReadOnly = accessAt(relevant, real) === ACCESS.read;
    const isAllReadOnly = isReadOnly && !relevant.some(({ path }) => isAtOrBelow(real, path));
    const isConfig =
      CONFIG_DIRS.some((dir) => isAtOrBelow(dir, name)) || (name.startsWith(".") && statSync(real).isFile());
    if (isAllReadOnly && CACHE_DIRS.includes(name)) {
      if (isAtOrBelow(name, HELM_CACHE) && existsSync(join(from, HELM_CACHE))) place(HELM_CACHE);
    } else if (isAllReadOnly && (name === HELM_CACHE || (isConfig && tryOrNull(() => isSmall(real)))))
      cpSync(real, copy, { recursive: true });
    else if (isReadOnly && [...CONFIG_DIRS, ...CACHE_DIRS].includes(name)) {
      mkdirSync(copy, { mode: 0o700 });
      placeEntries(name);
    } else symlinkSync(source, copy);
  };
  const placeEntries = (dir: string): void => {
    for (const name of tryOrNull(() => readdirSync(join(from, dir))) ?? [])
      tryOrNull(() => place(join(dir, name)));
  };
  placeEntries(".");
}

function isSmall(top: string): boolean {
  const paths = [top];
  let bytes = 0;
  for (const path of paths) {
    const stats = lstatSync(path);
    if (stats.isDirectory()) for (const name of readdirSync(path)) paths.push(join(path, name));
    else if (stats.isFile()) bytes += stats.size;
    else if (!stats.isSymbolicLink()) return false;
    if (paths.length > MAX_COPIED_ENTRIES || bytes > MAX_COPIED_BYTES) return false;
  }
  return true;
}
