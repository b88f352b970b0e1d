import { posix } from "node:path";
import { type Layout, PROJECT_FILE } from "./layout.ts";
import { upFrom } from "./links.ts";

const HOUSEKEEPING =
  /\.(md|rst|adoc)$|(^|\/)((README|LICEN[CS]E|CHANGELOG|CODEOWNERS)[^/]*$|atlantis\.ya?ml$|\.git)/;

const SOURCE_CODE = /\.(go|java|kt|scala|cs|rs|c|cc|cpp|h|swift|php|py|rb|[cm]?[jt]sx?|vue|s?css|html)$/;

/** An application's code. A workflow's script that uses some is taken to name it. */
export function isSourceCode(path: string): boolean {
  return SOURCE_CODE.test(path);
}

/** Documents, and the files of git, the forge and Landfall. Lying near a script does not make one an input. */
export function isHousekeeping(path: string): boolean {
  return HOUSEKEEPING.test(path);
}

/**
 * Gives those of the changed files that a script of the project in a directory may read. That is any file,
 * but one in another project's or module's directory is taken to be that one's alone.
 */
export function readableByScripts(changed: string[], dirs: Iterable<string>): (dir: string) => string[] {
  const owners = new Set(dirs);
  const located = changed.map((path) => ({ path, dirs: upFrom(path).filter((dir) => owners.has(dir)) }));
  return (dir) => {
    const around = new Set(upFrom(dir));
    return located.filter(({ dirs }) => dirs.every((one) => around.has(one))).map(({ path }) => path);
  };
}

/** The same for a tree, without housekeeping. A directory that the change has emptied counts as a project too. */
export function readableIn({ projectFiles, links }: Layout, changed: string[]): (dir: string) => string[] {
  const edited = changed.filter((path) => PROJECT_FILE.test(path)).map(posix.dirname);
  const files = changed.filter((path) => !isHousekeeping(path));
  const readable = readableByScripts(files, [...projectFiles.keys(), ...edited]);
  return (dir) => readable(links.realPath(dir));
}
