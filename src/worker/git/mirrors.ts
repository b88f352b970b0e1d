import { randomUUID } from "node:crypto";
import { existsSync } from "node:fs";
import { mkdir } from "node:fs/promises";
import { join } from "node:path";
import { LRUCache } from "lru-cache";
import { GitError } from "simple-git";
import type { GitLogin, GitSource, Job, RepositoryAccess } from "../../core/jobs.ts";
import { memoize } from "../../core/memoize.ts";
import { repoKey } from "../../core/pull.ts";
import { UserError } from "../../core/user-error.ts";
import { namesIn, removeTree } from "../../system/files.ts";
import type { HttpClient } from "../../system/http-client.ts";
import { KeyedMutex } from "../../system/keyed-mutex.ts";
import { StillBusy } from "../../system/retrying-http.ts";
import type { WaitFor } from "../../system/slots.ts";
import { unlessAborted } from "../../system/waiting.ts";
import { digest } from "../files.ts";
import { GitFailed, gitIn, objectFormatOf } from "./git.ts";
import { HeadMissing, retryWhileHeadLags } from "./lagging-head.ts";
import { LfsStore } from "./lfs-store.ts";
import { Mirror, MirrorCache, type Remotes } from "./mirror.ts";
import { HEAD_REF, latestRef, MirrorRefs } from "./mirror-refs.ts";
import { listRefs, withRemote } from "./remote.ts";

/** A checkout is a clone of the mirror, and so gets these. */
const TAGS = "+refs/tags/*:refs/tags/*";
/** Holds a submodule's branches and tags while its commit is looked for among them. */
const SEARCHED = "refs/searched";
const FETCH_OPTIONS = [
  "--no-auto-maintenance",
  "--no-recurse-submodules",
  "--no-show-forced-updates",
  "--no-tags",
  "--no-write-fetch-head",
  "--prune",
];

/** The commits that a run's two branches are at. */
export interface Tips {
  base: string;
  head: string;
}

/** The run that needs a mirror. */
export interface MirrorRequest {
  job: Job;
  signal?: AbortSignal;
  /** Gets every wait for the forge, and for another run's fetch. */
  waitFor?: WaitFor;
  lookUpRepository(address: string): Promise<RepositoryAccess>;
}

/** This worker's bare mirrors, one per repository. They are a cache, and are made again if they vanish. */
export class Mirrors {
  readonly #root: string;
  readonly #http: Pick<HttpClient, "request">;
  readonly #path: string | undefined;
  readonly #writers = new KeyedMutex();
  /** By mirror: when the last fetch of its tags that succeeded began. */
  readonly #tagsFetchedAt = new LRUCache<string, number>({ max: 1000 });
  /** By mirror: a hash of its tags as last listed, and a name that is new whenever that changes. A fetch clears it. */
  readonly #tags = new LRUCache<string, { hash: string; name: string }>({ max: 1000 });
  readonly #cache = new MirrorCache();
  /** The ids of the latest discoveries that fetched here. */
  readonly #discoveries = new LRUCache<string, true>({ max: 1_000 });

  constructor(dataDir: string, http: Pick<HttpClient, "request">, path: string | undefined) {
    this.#root = join(dataDir, "mirrors");
    this.#http = http;
    this.#path = path;
  }

  dirOf({ run }: Job): string {
    return join(this.#root, `${digest(repoKey(run.subject.repo))}.git`);
  }

  /** Asks the forge where the run's two branches are now. A head that it lacks is waited for a little. */
  async fetch(request: MirrorRequest): Promise<{ mirror: Mirror; tips: Tips }> {
    const { job } = request;
    const mirror = this.#mirrorFor(request);
    const tips = await this.#writeWithHead(request, mirror, (update) => update());
    if (job.run.kind === "discover") this.#discoveries.set(job.run.id, true);
    return { mirror, tips };
  }

  /** The mirror with the run's head and this commit of the target branch. */
  async withCommits(request: MirrorRequest, baseCommit: string): Promise<Mirror> {
    const { job } = request;
    const mirror = this.#mirrorFor(request);
    // Snapshots are forgotten at each pruning, so this one's commits have been used since the last.
    if (exists(mirror) && mirror.hasSnapshot(job, baseCommit)) return mirror;
    const commits = [job.run.revision.head, baseCommit];
    await this.#writeWithHead(request, mirror, async (update) => {
      if (exists(mirror) && (await mirror.has(commits)))
        return void (await Promise.all(
          [job.git.base, job.git.head].map((ref) => refsOf(mirror).markUsed(ref)),
        ));
      await update();
      await mirror.require(commits);
    });
    return mirror;
  }

  /** After git has failed: removes the mirror if it is damaged, as by a power cut, and says whether it was. */
  async discardIfDamaged(job: Job, error: unknown): Promise<boolean> {
    if (!(error instanceof GitError || (error instanceof Error && error.cause instanceof GitError)))
      return false;
    const dir = this.dirOf(job);
    return this.#writers.runExclusive(dir, async () => {
      this.#cache.snapshots.clear();
      try {
        await new MirrorRefs(dir, { path: this.#path }).whileReachable([
          "fsck",
          "--connectivity-only",
          "--no-dangling",
        ]);
        return false;
      } catch {
        await removeTree(dir);
        return true;
      }
    });
  }

  /** Drops the refs and LFS objects that no run has used since then, removes a mirror that has no others, and packs the rest. */
  async dropUnusedSince(time: number): Promise<void> {
    for (const name of namesIn(this.#root)) {
      const dir = join(this.#root, name);
      await this.#writers.runExclusive(dir, async () => {
        this.#cache.snapshots.clear();
        const refs = new MirrorRefs(dir, { path: this.#path, config: { "gc.autoDetach": "false" } });
        if (!(await refs.dropUnusedSince(time))) return removeTree(dir);
        await refs.whileReachable(["gc", "--auto", "--quiet"]);
        await new LfsStore(dir, this.#http).dropUnusedSince(time);
      });
    }
  }

  /** One run at a time writes to a mirror. A run that is stopped does not go on waiting for another's fetch. */
  #write<T>({ signal, waitFor }: MirrorRequest, key: string, work: () => Promise<T>): Promise<T> {
    const written = unlessAborted(
      this.#writers.runExclusive(key, async () => {
        signal?.throwIfAborted();
        return work();
      }),
      signal,
    );
    return waitFor?.(written) ?? written;
  }

  /** `work` is tried again while its `update` does not bring the run's head. Between tries, other runs may write. */
  #writeWithHead<T>(
    request: MirrorRequest,
    mirror: Mirror,
    work: (update: () => Promise<Tips>) => Promise<T>,
  ): Promise<T> {
    const { waitFor, ...unpaused } = request;
    const { job, signal } = request;
    const { head } = job.run.revision;
    const update = async (isLast: boolean): Promise<Tips> => {
      const tips = await this.#update(mirror, job);
      if (isLast || !head || tips.head === head || (await mirror.has([head]))) return tips;
      throw new HeadMissing();
    };
    // The tries are one wait, or else the short ones would never free the slot.
    const written = retryWhileHeadLags(job.git.head, signal, (isLast) =>
      this.#write(unpaused, mirror.dir, () => work(() => update(isLast))),
    );
    return waitFor?.(written) ?? written;
  }

  #mirrorFor(request: MirrorRequest): Mirror {
    const { job, signal, waitFor, lookUpRepository } = request;
    const dir = this.dirOf(job);
    const askedAt = performance.now();
    const lookups = new Map<string, Promise<RepositoryAccess>>();
    const fetches = new Map<string, Promise<void>>();
    // Runs that start together share a fetch, and a command's plans share its discovery's.
    const hasTags = (): boolean =>
      (this.#tagsFetchedAt.get(dir) ?? 0) > askedAt ||
      (job.run.kind === "plan" && this.#discoveries.has(job.run.discoveryId ?? ""));
    const remotes: Remotes = {
      url: job.git.base.url,
      lookUp: (address) =>
        memoize(lookups, address, () => {
          const answer = lookUpRepository(address);
          return waitFor?.(answer) ?? answer;
        }),
      fetchTags: async () => {
        if (!hasTags())
          await this.#write(request, dir, async () => {
            if (!hasTags()) await this.#fetchWithTags(mirror, job.git, []);
          });
        return this.#tags.get(dir)?.name ?? randomUUID();
      },
      fetchCommit: (from, commit) =>
        memoize(fetches, `${from.url} ${commit}`, () =>
          this.#write(request, dir, () => this.#fetchCommit(mirror, from, commit)),
        ),
      // A long download holds up only other downloads, which may want the same objects.
      fetchLfsObjects: (from, objects) =>
        this.#write(request, `${dir} lfs`, () => new LfsStore(dir, this.#http).fetch(from, objects, signal)),
    };
    const mirror = new Mirror(dir, { path: this.#path, signal }, remotes, this.#cache);
    return mirror;
  }

  /**
   * The first try assumes that the mirror has the forge's object format, and that the name of an API run is a
   * branch. If git fails, the forge's list of refs says whether either was wrong, or the head's ref is absent.
   */
  async #update(mirror: Mirror, { git: source, run }: Job): Promise<Tips> {
    if (!exists(mirror)) await this.#create(mirror, objectFormatOf(run.revision.head));
    try {
      return await this.#fetch(mirror, source);
    } catch (error) {
      if (!(error instanceof UserError && error.cause instanceof GitFailed)) throw error;
      const { base, authorization } = source;
      const refs = await this.#listRefs(mirror, { url: base.url, authorization });
      const [format] = [...refs.values()].map(objectFormatOf);
      const ownFormat = await gitIn(mirror.dir, mirror.options).cmd`rev-parse --show-object-format`;
      const hasWrongFormat = format !== undefined && format !== ownFormat.trim();
      if (hasWrongFormat) await this.#create(mirror, format);
      const { url, ref, otherwise } = source.head;
      if (otherwise !== undefined && !refs.has(ref))
        return this.#fetch(mirror, {
          ...source,
          base: { url, ref: otherwise },
          head: { url, ref: otherwise },
        });
      if (hasWrongFormat) return this.#fetch(mirror, source);
      if (!run.revision.head || (await this.#listRefs(mirror, { url, authorization }, ref)).has(ref))
        throw error;
      throw new HeadMissing(error.message, { cause: error.cause });
    }
  }

  async #create({ dir, options }: Mirror, objectFormat: string): Promise<void> {
    this.#cache.snapshots.clear();
    this.#tags.delete(dir);
    await removeTree(dir);
    await mkdir(dir, { recursive: true });
    await gitIn(dir, options).cmd`init --bare --object-format=${objectFormat}`;
  }

  async #fetch(mirror: Mirror, source: GitSource): Promise<Tips> {
    const { base, head, authorization } = source;
    const refs = refsOf(mirror);
    const baseRef = latestRef("base", base.ref);
    const [baseSpec, headSpec] = [`+${base.ref}:${baseRef}`, `+${head.ref}:${HEAD_REF}`];
    const known = [base, head].flatMap((ref) => refs.commitOf(ref) ?? []);
    const earlierTags = this.#tags.get(mirror.dir);
    await this.#fetchWithTags(
      mirror,
      source,
      head.url === base.url ? [baseSpec, headSpec] : [baseSpec],
      known,
    );
    if (head.url !== base.url)
      await this.#fetchRefs(mirror, { url: head.url, authorization }, [headSpec], known);
    const names = [baseRef, HEAD_REF].map((ref) => `${ref}^{commit}`);
    // The tags' ids and then their names come with it, which saves a process.
    const listed = await gitIn(mirror.dir, mirror.options).cmd`rev-parse ${names} --tags --symbolic --tags`;
    const [baseTip = "", headTip = "", ...tags] = listed.split("\n");
    const hash = digest(tags.join());
    this.#tags.set(mirror.dir, earlierTags?.hash === hash ? earlierTags : { hash, name: randomUUID() });
    refs.record(base, baseTip);
    refs.record(head, headTip);
    return { base: baseTip, head: headTip };
  }

  async #fetchWithTags(
    mirror: Mirror,
    { base, authorization }: GitSource,
    refspecs: string[],
    known?: string[],
  ): Promise<void> {
    const startedAt = performance.now();
    this.#tags.delete(mirror.dir);
    await this.#fetchRefs(mirror, { url: base.url, authorization }, [...refspecs, TAGS], known);
    this.#tagsFetchedAt.set(mirror.dir, startedAt);
  }

  /** A submodule's commit goes into the superproject's mirror, which is the only one that its runs can read. */
  async #fetchCommit(mirror: Mirror, from: GitLogin, commit: string): Promise<void> {
    const wanted = { url: from.url, ref: commit };
    const refs = refsOf(mirror);
    if (refs.commitOf(wanted) && (await mirror.has([commit]))) return refs.markUsed(wanted);
    const ref = latestRef("commit", from.url);
    try {
      await this.#fetchRefs(mirror, from, [`+${commit}:${ref}`]);
    } catch (error) {
      if (!(error instanceof UserError) || error instanceof StillBusy || mirror.options.signal?.aborted)
        throw error;
      // Some servers give out only what a branch or tag names.
      const all = ["heads", "tags"].map((kind) => `+refs/${kind}/*:${SEARCHED}/${kind}/*`);
      await this.#fetchRefs(mirror, from, all);
      let input = await gitIn(mirror.dir, mirror.options).raw([
        "for-each-ref",
        "--format=delete %(refname)",
        SEARCHED,
      ]);
      if (await mirror.has([commit])) input += `update ${ref} ${commit}\n`;
      if (input) await gitIn(mirror.dir, { ...mirror.options, input }).cmd`update-ref --stdin`;
    }
    if (!(await mirror.has([commit])))
      throw new UserError(`The repository has no commit ${commit}. Has it been pushed?`);
    refs.record(wanted, commit);
  }

  /**
   * What a pattern no longer matches on the forge is deleted here. `known` are commits that the mirror has
   * without a ref, and that the forge need not send again.
   */
  async #fetchRefs(mirror: Mirror, from: GitLogin, refspecs: string[], known: string[] = []): Promise<void> {
    await refsOf(mirror).removeLockFiles();
    const tips = known.length > 0 ? ["refs/*", ...known].map((tip) => `--negotiation-tip=${tip}`) : [];
    await withRemote(this.#http, mirror, from, (git) =>
      git.raw(["fetch", ...FETCH_OPTIONS, ...tips, "forge", ...refspecs]),
    );
  }

  #listRefs(mirror: Mirror, from: GitLogin, ref?: string): Promise<Map<string, string>> {
    return withRemote(this.#http, mirror, from, (git) => listRefs(git, ref));
  }
}

function exists({ dir }: Mirror): boolean {
  return existsSync(join(dir, "HEAD"));
}

function refsOf({ dir, options }: Mirror): MirrorRefs {
  return new MirrorRefs(dir, options);
}
