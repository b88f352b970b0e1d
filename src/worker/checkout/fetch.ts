import { rm } from "node:fs/promises";
import { join } from "node:path";
import type { GitRef, GitSource } from "../../core/jobs.ts";
import { errorMessage, UserError } from "../../core/user-error.ts";
import { GitProtocol } from "../../system/git-protocol.ts";
import { openGitRelay } from "../../system/git-relay.ts";
import type { HttpClient } from "../../system/http-client.ts";
import { digest } from "../digest.ts";
import { type GitContext, gitIn, objectFormatOf } from "./git.ts";
import { writeRef } from "./loose.ts";

export interface Tips {
  base: string;
  head: string;
}

/** Two refs of a forge, and the mirror that is to have them. This process must be its only writer. */
export interface Fetch extends GitSource {
  dir: string;
  http: Pick<HttpClient, "request">;
  context: GitContext;
}

/** Branch names are hashed, because `a` and `a/b` cannot both be refs. */
export function localRef({ url, ref }: GitRef): string {
  return `refs/landfall/${digest(url, ref)}`;
}

/** `canBeQuick` says whether `fetchQuickly` may be tried next time. */
export async function fetchWithGit(fetch: Fetch): Promise<{ tips: Tips; canBeQuick: boolean }> {
  const { dir, context } = fetch;
  const refs = [fetch.base, fetch.head];
  // A lock file can only be left over from a crash.
  await Promise.all(refs.map((ref) => rm(join(dir, `${localRef(ref)}.lock`), { force: true })));
  const urls = new Set(refs.map((ref) => ref.url));
  let canBeQuick = urls.size === 1;
  for (const url of urls) {
    const relay = await openGitRelay(fetch.http, url, fetch.authorization);
    const specs = refs.filter((ref) => ref.url === url).map((ref) => `+${ref.ref}:${localRef(ref)}`);
    try {
      await gitIn(dir, context, { "remote.forge.url": relay.url })
        .cmd`fetch --no-auto-maintenance --no-tags --no-write-fetch-head forge ${specs}`;
      canBeQuick &&= relay.sawVersion2();
    } catch (error) {
      const reason = relay.failure() ?? errorMessage(error).replaceAll(relay.url, url).trim();
      throw new UserError(`Could not fetch ${url}: ${reason}`, {
        cause: relay.failure() ? undefined : error,
      });
    } finally {
      await relay.close();
    }
  }
  const commits = await gitIn(dir, context).cmd`rev-parse ${refs.map((ref) => `${localRef(ref)}^{commit}`)}`;
  const [base = "", head = ""] = commits.split("\n");
  return { tips: { base, head }, canBeQuick };
}

/**
 * Asks where two branches are and for the head that is `expected` at the same time, so a push takes one round
 * trip where git takes three. `held` are commits that the mirror has. If this fails, `fetchWithGit` says why.
 */
export async function fetchQuickly(fetch: Fetch, expected: string, held: string[]): Promise<Tips> {
  const { dir, context, authorization } = fetch;
  const remote = { url: fetch.base.url, authorization, objectFormat: objectFormatOf(expected) };
  const protocol = new GitProtocol(fetch.http, remote, context.signal);
  const get = async (commits: string[], present: string[]): Promise<void> => {
    const wanted = commits.filter((commit) => !present.includes(commit));
    if (wanted.length === 0) return;
    const input = await protocol.fetchPack(wanted, present);
    // With --strict, a commit is written only after all that it refers to.
    await gitIn(dir, { ...context, input }).cmd`unpack-objects -q --strict`;
  };
  const [, listed] = await Promise.all([
    get([expected], held),
    protocol.listRefs([fetch.base.ref, fetch.head.ref]),
  ]);
  const [base, head] = [listed.get(fetch.base.ref), listed.get(fetch.head.ref)];
  if (base === undefined || head === undefined) throw new Error("A branch is missing");
  await get([base, head], [...held, expected]);
  await Promise.all([writeRef(dir, localRef(fetch.base), base), writeRef(dir, localRef(fetch.head), head)]);
  return { base, head };
}
