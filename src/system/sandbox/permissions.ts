import { lstatSync, readdirSync, readlinkSync } from "node:fs";
import { basename, dirname, join, resolve } from "node:path";
import { tryOrNull } from "../files.ts";

const MAX_LINKS = 40;
/** Kubernetes keeps each version of a mounted volume in a directory whose name starts with two dots. */
const IN_VERSION = /^(.*?)\/(\.\.[^/]+)(.*)$/s;

/** Landlock's access rights, as in linux/landlock.h. */
export const RIGHTS = {
  execute: 1 << 0,
  writeFile: 1 << 1,
  readFile: 1 << 2,
  readDir: 1 << 3,
  removeDir: 1 << 4,
  makeDir: 1 << 7,
  truncate: 1 << 14,
  controlDevice: 1 << 15,
  connect: 1 << 16,
} as const;

const READ = RIGHTS.execute | RIGHTS.readFile | RIGHTS.readDir;

export const ACCESS = {
  none: 0,
  read: READ,
  connect: READ | RIGHTS.connect,
  write: (1 << 17) - 1,
} as const;

/** What may be done at a path and below it. The longest path decides, and the least access among equal ones. */
export interface Permission {
  /** Absolute, and with no link before its last part. */
  path: string;
  access: number;
}

/** Landlock's form of a permission. It only allows, and nothing below it can take that back. */
export interface Rule extends Permission {
  /** A rule is on this file, and stays with it under any name. */
  id: string;
  isDirectory: boolean;
}

export function isAtOrBelow(dir: string, path: string): boolean {
  return path === dir || path.startsWith(dir === "/" ? dir : `${dir}/`);
}

/** Where a path leads, even if its end does not exist yet, and the links on the way. */
export function followLinks(path: string): { real: string; links: string[] } {
  const links: string[] = [];
  const follow = (path: string): string => {
    if (path === "/") return path;
    const here = join(follow(dirname(path)), basename(path));
    const target = links.length < MAX_LINKS ? tryOrNull(() => targetOf(here)) : null;
    if (target === null) return here;
    links.push(here);
    return follow(target.startsWith("/") ? target : `${dirname(here)}/${target}`);
  };
  return { real: follow(resolve(path)), links };
}

/** It looks first, because most paths are no links, and an exception costs far more. */
function targetOf(path: string): string | null {
  return lstatSync(path, { throwIfNoEntry: false })?.isSymbolicLink() ? readlinkSync(path) : null;
}

export function accessAt(permissions: Permission[], path: string): number {
  const above = permissions.filter((permission) => isAtOrBelow(permission.path, path));
  const longest = Math.max(...above.map((permission) => permission.path.length));
  const deciding = above.filter((permission) => permission.path.length === longest);
  return deciding.reduce((all, { access }) => all & access, deciding[0]?.access ?? ACCESS.none);
}

/**
 * The permissions for judging `path`. What is denied in one version of a volume is denied in every other, since a
 * swap may be under way, or may have happened since the permissions were chosen.
 */
export function acrossVersions(permissions: Permission[], path: string): Permission[] {
  const [, volume, version] = IN_VERSION.exec(path) ?? [];
  if (!version) return permissions;
  const denials = permissions.flatMap(({ path: other, access }) => {
    const [, itsVolume, , rest] = IN_VERSION.exec(other) ?? [];
    const isDenial = itsVolume === volume && (access & RIGHTS.readFile) === 0;
    return isDenial ? { path: `${volume}/${version}${rest}`, access } : [];
  });
  return [...permissions, ...denials];
}

/** A directory gets only what all below it may have. Its entries, as they are now, get the rest one by one. */
export function toRules(permissions: Permission[]): Rule[] {
  // A hard link or a bind mount is another name for a denied path, and a rule is on the file, not the name.
  const denied = new Set(
    permissions
      .filter(({ access }) => (access & RIGHTS.readFile) === 0)
      .map(({ path }) => describeFile(path)?.id),
  );
  const rules: Rule[] = [];
  const visit = (path: string, inherited: number): void => {
    const file = describeFile(path);
    if (!file) return;
    const relevant = acrossVersions(permissions, path);
    const own = accessAt(relevant, path);
    if (denied.has(file.id) && own & RIGHTS.readFile) return;
    const below = relevant.filter((other) => other.path !== path && isAtOrBelow(path, other.path));
    const access = below.reduce((all, other) => all & other.access, own);
    if (access & ~inherited) rules.push({ path, access, ...file });
    const named = below.map((other) => other.path.slice(path.length).split("/").find(Boolean) ?? "");
    const listed = access === own ? [] : (tryOrNull(() => readdirSync(path)) ?? []);
    for (const name of new Set([...named, ...listed])) visit(join(path, name), inherited | access);
  };
  visit("/", ACCESS.none);
  return rules;
}

/** Null for a link, whose target has a permission of its own, and for what cannot be looked at, which stays denied. */
export function describeFile(path: string): { id: string; isDirectory: boolean } | null {
  const stats = tryOrNull(() => lstatSync(path, { bigint: true }));
  if (!stats || stats.isSymbolicLink()) return null;
  return { id: `${stats.dev}:${stats.ino}`, isDirectory: stats.isDirectory() };
}
