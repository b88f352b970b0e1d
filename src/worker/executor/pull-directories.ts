import { lstat, mkdir, rm, stat, writeFile } from "node:fs/promises";
import { join } from "node:path";
import type { Job } from "../../core/jobs.ts";
import { namesIn, removeTree } from "../../system/files.ts";
import { ACCESS, followLinks, type Permission, RIGHTS } from "../../system/sandbox/permissions.ts";

/** Recipes spell it out, whatever TMPDIR says. */
export const TMP = "/tmp";

/**
 * `/tmp/<owner>-<repository>-<number>`, where Infracost's recipe has a pull request's plans write for its hooks.
 * The runs of that pull request share it, and no other run can read it.
 */
export class PullDirectories {
  /** Has an empty file for each such directory, whose time says when it was last used. */
  readonly #uses: string;

  constructor(dataDir: string) {
    this.#uses = join(dataDir, "pull-directories");
  }

  /** Makes the run's, if it has hooks that could read it. `mayRemake` lets a hook remove it and make it again. */
  async permissionsFor({ run, rules }: Job, mayRemake: boolean): Promise<Permission[]> {
    const { subject } = run;
    const hasOne = subject.kind === "pull" && rules.hooks.post.length > 0;
    const own = hasOne
      ? await this.#make(`${subject.repo.owner}-${subject.repo.name}-${subject.number}`)
      : null;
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
      if (await isOurs(pathOf(name))) await removeTree(pathOf(name));
      await rm(this.#useOf(name));
    }
  }

  async #make(name: string): Promise<string | null> {
    const path = pathOf(name);
    if (path !== `${pathOf("")}/${name}`) return null;
    // Anyone can write in /tmp, so what is there may be another user's.
    await mkdir(path, { recursive: true, mode: 0o700 }).catch(() => undefined);
    if (!(await isOurs(path))) return null;
    await mkdir(this.#uses, { recursive: true });
    await writeFile(this.#useOf(name), "");
    return path;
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

async function isOurs(path: string): Promise<boolean> {
  const stats = await lstat(path).catch(() => null);
  return !!stats?.isDirectory() && stats.uid === process.getuid?.() && followLinks(path).real === path;
}
