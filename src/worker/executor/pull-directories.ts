import { lstatSync, mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { rm, stat } from "node:fs/promises";
import { join } from "node:path";
import type { Job } from "../../core/jobs.ts";
import { type PullSubject, subjectKey } from "../../core/subject.ts";
import { ifExistsSync, namesIn, removeTree, tryOrNull } from "../../system/files.ts";
import {
  ACCESS,
  followLinks,
  isAtOrBelow,
  type Permission,
  RIGHTS,
} from "../../system/sandbox/permissions.ts";

/** Recipes spell it out, whatever TMPDIR says. */
export const TMP = "/tmp";

/**
 * `/tmp/<owner>-<repository>-<number>`, where Infracost's recipe has a pull request's plans write for its hooks.
 * The runs of that pull request share it, and no other run can read it. Two pull requests can have the same
 * name, so the first keeps the directory until it is dropped.
 */
export class PullDirectories {
  /** Has a file for each such directory, which names its pull request, and whose time says when it was last used. */
  readonly #uses: string;

  constructor(dataDir: string) {
    this.#uses = join(dataDir, "pull-directories");
  }

  /** Makes the run's, if it has hooks that could read it. `mayRemake` lets a hook remove it and make it again. */
  async permissionsFor({ run, rules }: Job, mayRemake: boolean): Promise<Permission[]> {
    const { subject } = run;
    const hasOne = subject.kind === "pull" && rules.hooks.post.length > 0;
    const own = hasOne ? await this.#make(subject) : null;
    // Landlock gives these rights for all of /tmp or not at all. They can only make and remove empty directories.
    const remake = own !== null && mayRemake && !("project" in run) ? RIGHTS.makeDir | RIGHTS.removeDir : 0;
    // With one such path at least, /tmp gets a rule for each entry, and so none for a directory that is made later.
    const dirs = ["owner-repository-0", ...this.#names()].map(pathOf);
    return [
      ...(remake ? [{ path: pathOf(""), access: ACCESS.read | remake }] : []),
      ...dirs.map((path) => ({ path, access: path === own ? ACCESS.write : RIGHTS.readDir | remake })),
    ];
  }

  async dropUnusedSince(time: number): Promise<void> {
    for (const name of this.#names()) {
      if ((await stat(this.#useOf(name))).mtimeMs >= time) continue;
      if (isOurs(pathOf(name))) await removeTree(pathOf(name));
      await rm(this.#useOf(name));
    }
  }

  async #make(subject: PullSubject): Promise<string | null> {
    const name = `${subject.repo.owner}-${subject.repo.name}-${subject.number}`;
    const [path, key] = [pathOf(name), subjectKey(subject)];
    if (path !== `${pathOf("")}/${name}`) return null;
    // An earlier release did not record whose files these are.
    if (this.#userOf(name) === "" && isOurs(path)) await removeTree(path);
    // Nothing is awaited from here on, so two runs cannot both find it free.
    const isNested = (other: string): boolean => isAtOrBelow(other, path) || isAtOrBelow(path, other);
    if ((this.#userOf(name) || key) !== key) return null;
    if (this.#names().some((other) => other !== name && isNested(pathOf(other)))) return null;
    // Anyone can write in /tmp, so what is there may be another user's.
    tryOrNull(() => mkdirSync(path, { recursive: true, mode: 0o700 }));
    if (!isOurs(path)) return null;
    mkdirSync(this.#uses, { recursive: true });
    writeFileSync(this.#useOf(name), key);
    return path;
  }

  #userOf(name: string): string | null {
    return ifExistsSync(() => readFileSync(this.#useOf(name), "utf8"));
  }

  #names(): string[] {
    return namesIn(this.#uses).map(decodeURIComponent);
  }

  /** A GitLab owner has slashes. */
  #useOf(name: string): string {
    return join(this.#uses, encodeURIComponent(name));
  }
}

function pathOf(name: string): string {
  return join(followLinks(TMP).real, name);
}

function isOurs(path: string): boolean {
  const stats = tryOrNull(() => lstatSync(path));
  return !!stats?.isDirectory() && stats.uid === process.getuid?.() && followLinks(path).real === path;
}
