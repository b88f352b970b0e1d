import { existsSync } from "node:fs";
import { mkdir, readdir, rm, stat, writeFile } from "node:fs/promises";
import { basename, join } from "node:path";
import { GitError } from "simple-git";
import type { GitRef, Job } from "../../core/jobs.ts";
import { repoKey } from "../../core/pull.ts";
import { errorMessage, UserError } from "../../core/user-error.ts";
import { ifExists } from "../../system/files.ts";
import { openGitRelay } from "../../system/git-relay.ts";
import type { HttpClient } from "../../system/http-client.ts";
import { Turns } from "../../system/turns.ts";
import { digest } from "../digest.ts";
import { type GitContext, gitIn } from "./git.ts";
import { Mirror } from "./mirror.ts";

/** A folder of the mirror, with a file for each ref whose time says when that was last wanted. */
const USES = "uses";

export interface Tips {
  base: string;
  head: string;
}

/** This worker's bare mirrors, one per repository. They are a cache, and are made again if they vanish. */
export class Mirrors {
  readonly #root: string;
  readonly #http: HttpClient;
  readonly #writers = new Turns();

  constructor(dataDir: string, http: HttpClient) {
    this.#root = join(dataDir, "mirrors");
    this.#http = http;
  }

  /** Asks the forge where the pull request's two branches are now. */
  async fetch(job: Job, context: GitContext): Promise<{ mirror: Mirror; tips: Tips }> {
    const dir = this.#dirOf(job);
    const tips = await this.#writers.take(dir, () => this.#fetchEither(dir, job, context));
    return { mirror: new Mirror(dir, context), tips };
  }

  /** Fetches only if one of the commits is not here yet. */
  async withCommits(job: Job, commits: string[], context: GitContext): Promise<Mirror> {
    const dir = this.#dirOf(job);
    const mirror = new Mirror(dir, context);
    await this.#writers.take(dir, async () => {
      if (existsSync(join(dir, "HEAD")) && (await mirror.has(commits))) return noteUse(dir, job);
      await this.#fetchEither(dir, job, context);
      await mirror.require(commits);
    });
    return mirror;
  }

  /** After git has failed: removes the mirror if it is damaged, as by a power cut, and says whether it was. */
  async discardIfDamaged(job: Job, error: unknown, context: GitContext): Promise<boolean> {
    if (!(error instanceof GitError || (error instanceof Error && error.cause instanceof GitError)))
      return false;
    const dir = this.#dirOf(job);
    return this.#writers.take(dir, async () => {
      try {
        await gitIn(dir, context).cmd`fsck --connectivity-only --no-dangling`;
        return false;
      } catch {
        await rm(dir, { recursive: true, force: true });
        return true;
      }
    });
  }

  /** Forgets the branches that no run has wanted since then, and removes a mirror that has no others. */
  async dropUnusedSince(time: number, context: GitContext): Promise<void> {
    for (const name of (await ifExists(readdir(this.#root))) ?? []) {
      const dir = join(this.#root, name);
      await this.#writers.take(dir, async () => {
        const refs = (await ifExists(readdir(join(dir, USES)))) ?? [];
        const times = await Promise.all(refs.map((ref) => stat(join(dir, USES, ref))));
        const unused = refs.filter((_ref, index) => (times[index]?.mtimeMs ?? 0) < time);
        if (unused.length === refs.length) return rm(dir, { recursive: true, force: true });
        for (const ref of unused) {
          await gitIn(dir, context).cmd`update-ref -d ${`refs/landfall/${ref}`}`;
          await rm(join(dir, USES, ref));
        }
      });
    }
  }

  #dirOf({ run }: Job): string {
    return join(this.#root, `${digest(repoKey(run.ref.repo))}.git`);
  }

  async #fetchEither(dir: string, job: Job, context: GitContext): Promise<Tips> {
    try {
      return await this.#fetch(dir, job, context);
    } catch (error) {
      const { url, otherwise: ref } = job.git.head;
      if (ref === undefined || !errorMessage(error).includes("couldn't find remote ref")) throw error;
      return this.#fetch(
        dir,
        { ...job, git: { ...job.git, base: { url, ref }, head: { url, ref } } },
        context,
      );
    }
  }

  async #fetch(dir: string, { git: source, run }: Job, context: GitContext): Promise<Tips> {
    if (!existsSync(join(dir, "HEAD"))) {
      await mkdir(dir, { recursive: true });
      await gitIn(dir, context)
        .cmd`init --bare --object-format=${run.pull.head.length === 64 ? "sha256" : "sha1"}`;
    }
    await noteUse(dir, { git: source });
    const refs = [source.base, source.head];
    for (const url of new Set(refs.map((ref) => ref.url))) {
      await this.#fetchFrom(
        dir,
        url,
        refs.filter((ref) => ref.url === url),
        source.authorization,
        context,
      );
    }
    const [base = "", head = ""] = (
      await gitIn(dir, context).cmd`rev-parse ${refs.map((ref) => `${localRef(ref)}^{commit}`)}`
    ).split("\n");
    return { base, head };
  }

  async #fetchFrom(
    dir: string,
    url: string,
    refs: GitRef[],
    authorization: string,
    context: GitContext,
  ): Promise<void> {
    // This process is the only writer, so a lock file can only be left over from a crash.
    await Promise.all(refs.map((ref) => rm(join(dir, `${localRef(ref)}.lock`), { force: true })));
    const relay = await openGitRelay(this.#http, url, authorization);
    try {
      const git = gitIn(dir, context, {
        "remote.forge.url": relay.url,
        "gc.autoDetach": "false",
        "maintenance.autoDetach": "false",
      });
      await git.cmd`fetch --verbose --no-tags --no-write-fetch-head forge ${refs.map((ref) => `+${ref.ref}:${localRef(ref)}`)}`;
    } catch (error) {
      const reason = relay.failure() ?? errorMessage(error).replaceAll(relay.url, url).trim();
      throw new UserError(`Could not fetch ${url}: ${reason}`, {
        cause: relay.failure() ? undefined : error,
      });
    } finally {
      await relay.close();
    }
  }
}

async function noteUse(dir: string, { git }: Pick<Job, "git">): Promise<void> {
  await mkdir(join(dir, USES), { recursive: true });
  await Promise.all(
    [git.base, git.head].map((ref) => writeFile(join(dir, USES, basename(localRef(ref))), "")),
  );
}

/** Branch names are hashed, because `a` and `a/b` cannot both be refs. */
function localRef({ url, ref }: GitRef): string {
  return `refs/landfall/${digest(url, ref)}`;
}
