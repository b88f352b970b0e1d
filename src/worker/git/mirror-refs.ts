import { mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { appendFile, readdir, rm, stat, utimes } from "node:fs/promises";
import { join } from "node:path";
import type { GitRef } from "../../core/jobs.ts";
import { COMMIT_HASH } from "../../core/pull.ts";
import { ifExists, ifExistsSync, namesIn } from "../../system/files.ts";
import { digest } from "../files.ts";
import { type GitOptions, gitIn } from "./git.ts";

/** A folder of the mirror. For each of the forge's refs, a file has its last commit, and the time of its last use. */
const USES = "uses";
/** Where fetches go. Each overwrites what an earlier one left. */
const LATEST = "refs/latest";
/** Has a ref for each file in `USES`, but only while git packs or checks the mirror. */
const KEPT = "refs/landfall";

export const HEAD_REF = `${LATEST}/head`;

/**
 * Where a target branch or a submodule's commit is fetched to. Git checks what it fetches back to the nearest
 * ref, so unrelated histories are spread over 16.
 */
export function latestRef(kind: "base" | "commit", history: string): string {
  return `${LATEST}/${kind}-${digest(history).charAt(0)}`;
}

/**
 * What a mirror keeps of the forge's refs. Git reads the commit of every ref on each fetch, so a mirror has
 * only a few, and none for each pull request.
 */
export class MirrorRefs {
  readonly #dir: string;
  readonly #options: GitOptions;

  constructor(dir: string, options: GitOptions) {
    this.#dir = dir;
    this.#options = options;
  }

  /** Null if the ref has not been fetched. */
  commitOf(ref: GitRef): string | null {
    return this.#read(nameOf(ref));
  }

  record(ref: GitRef, commit: string): void {
    writeFileSync(this.#fileFor(ref), commit);
  }

  async markUsed(ref: GitRef): Promise<void> {
    const file = this.#fileFor(ref);
    await appendFile(file, "");
    await utimes(file, new Date(), new Date());
  }

  /** Forgets what no run has used since then. False if nothing is left. */
  async dropUnusedSince(time: number): Promise<boolean> {
    for (const name of this.#names()) {
      const file = join(this.#dir, USES, name);
      if ((await stat(file)).mtimeMs < time) await rm(file);
    }
    return this.#names().length > 0;
  }

  /** Runs a command that goes by what is reachable, with refs to the recorded commits and to no others but the tags. */
  async whileReachable(command: string[]): Promise<void> {
    const kept = new Map<string, string>();
    for (const name of this.#names()) {
      const commit = this.#read(name);
      if (commit) kept.set(`${KEPT}/${name}`, commit);
    }
    const commits = new Set(kept.values());
    await this.removeLockFiles();
    await this.#update([...kept].map(([ref, commit]) => `update ${ref} ${commit}`));
    await this.#delete(LATEST, (commit) => !commits.has(commit));
    await gitIn(this.#dir, this.#options).raw(command);
    await this.#delete(KEPT, () => true);
  }

  /** This process is the mirror's only writer, so a lock file can only be left over from a crash. */
  async removeLockFiles(): Promise<void> {
    const refs = (await ifExists(readdir(join(this.#dir, "refs"), { recursive: true }))) ?? [];
    const locks = refs.filter((name) => name.endsWith(".lock")).map((name) => join("refs", name));
    await Promise.all(
      ["packed-refs.lock", ...locks].map((name) => rm(join(this.#dir, name), { force: true })),
    );
  }

  async #delete(prefix: string, isUnwanted: (commit: string) => boolean): Promise<void> {
    const listed = await gitIn(this.#dir, this.#options).raw([
      "for-each-ref",
      "--format=%(objectname) %(refname)",
      prefix,
    ]);
    const refs = [...listed.matchAll(/^(\w+) (.+)$/gm)];
    await this.#update(refs.flatMap(([, commit = "", ref]) => (isUnwanted(commit) ? `delete ${ref}` : [])));
  }

  async #update(lines: string[]): Promise<void> {
    if (lines.length === 0) return;
    await gitIn(this.#dir, { ...this.#options, input: `${lines.join("\n")}\n` }).cmd`update-ref --stdin`;
  }

  #names(): string[] {
    return namesIn(join(this.#dir, USES));
  }

  #read(name: string): string | null {
    const text = ifExistsSync(() => readFileSync(join(this.#dir, USES, name), "utf8")) ?? "";
    return COMMIT_HASH.test(text) ? text : null;
  }

  #fileFor(ref: GitRef): string {
    mkdirSync(join(this.#dir, USES), { recursive: true });
    return join(this.#dir, USES, nameOf(ref));
  }
}

function nameOf({ url, ref }: GitRef): string {
  return digest(url, ref);
}
