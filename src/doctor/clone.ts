import { mkdtemp, rm } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { errorMessage } from "../core/user-error.ts";
import { branchRef } from "../forges/fields.ts";
import type { HttpClient } from "../system/http-client.ts";
import { checkGit, objectFormatOf } from "../worker/git/git.ts";
import { listRefs, withRemote } from "../worker/git/remote.ts";
import { type Finding, failure, probeUrl } from "./check.ts";
import type { Located } from "./find-repo.ts";

const TIMEOUT_MINUTES = 2;
const FIX =
  "Check that the forge serves git over HTTP at this address, and that the account and its token may read the code.";

/** Fetches the newest commit of the default branch, by the route that a worker takes. */
export async function checkClone(
  http: HttpClient,
  path: string | undefined,
  located: Located,
): Promise<Finding> {
  try {
    await checkGit({ path });
  } catch (error) {
    return { ...failure(errorMessage(error)), fix: "Run this on a machine that has git." };
  }
  const dir = await mkdtemp(join(tmpdir(), "landfall-doctor-"));
  try {
    return await probeUrl(http, located.url, FIX, () => fetchInto(dir, http, path, located));
  } finally {
    await rm(dir, { recursive: true, force: true, maxRetries: 3 });
  }
}

async function fetchInto(
  dir: string,
  http: HttpClient,
  path: string | undefined,
  { forge, repo, url, defaultBranch }: Located,
): Promise<string | Finding> {
  const signal = AbortSignal.timeout(TIMEOUT_MINUTES * 60_000);
  const { authorization } = await forge.gitLogin(repo);
  const ref = branchRef(defaultBranch);
  try {
    return await withRemote(http, { dir, options: { path, signal } }, { url, authorization }, async (git) => {
      const commit = (await listRefs(git)).get(ref);
      if (!commit)
        return { status: "warning", detail: `${url} answers, but has no default branch to fetch yet` };
      await git.raw(["init", "--bare", `--object-format=${objectFormatOf(commit)}`]);
      await git.raw(["fetch", "--depth=1", "--no-tags", "--no-auto-maintenance", "forge", ref]);
      return `Fetched ${defaultBranch} from ${url}`;
    });
  } catch (error) {
    throw signal.aborted
      ? new Error(`Could not fetch ${url}: it took over ${TIMEOUT_MINUTES} minutes`)
      : error;
  }
}
