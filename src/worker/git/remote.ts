import type { SimpleGit } from "simple-git";
import type { GitLogin } from "../../core/jobs.ts";
import { errorMessage, UserError } from "../../core/user-error.ts";
import { openGitRelay } from "../../system/git-relay.ts";
import type { HttpClient } from "../../system/http-client.ts";
import { StillBusy } from "../../system/retrying-http.ts";
import { type GitOptions, gitIn } from "./git.ts";

/** Runs commands for which `url` is the remote named `forge`. The error's cause is set if git is at fault. */
export async function withRemote<T>(
  http: Pick<HttpClient, "request">,
  { dir, options }: { dir: string; options: GitOptions },
  { url, authorization }: GitLogin,
  commands: (git: SimpleGit) => Promise<T>,
): Promise<T> {
  const relay = await openGitRelay(http, url, authorization, options.signal);
  try {
    const config = { "remote.forge.url": relay.url, "advice.fetchShowForcedUpdates": "false" };
    return await commands(gitIn(dir, { ...options, config }));
  } catch (error) {
    const failure = relay.failure();
    const reason = errorMessage(failure ?? error)
      .replaceAll(relay.url, url)
      .trim();
    const Failure = failure instanceof StillBusy ? StillBusy : UserError;
    throw new Failure(`Could not fetch ${url}: ${reason}`, { cause: failure ? undefined : error });
  } finally {
    await relay.close();
  }
}

/** The object of each of the forge's branches and tags, or of the one ref that is named. */
export async function listRefs(git: SimpleGit, ref?: string): Promise<Map<string, string>> {
  const listed = await git.raw(["ls-remote", ...(ref ? ["forge", ref] : ["--heads", "--tags", "forge"])]);
  return new Map([...listed.matchAll(/^(\w+)\t(.+)$/gm)].map(([, object = "", name = ""]) => [name, object]));
}
