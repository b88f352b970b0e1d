import { LRUCache } from "lru-cache";
import { z } from "zod";
import { shortCommit } from "../../core/pull.ts";
import { ForgeError, isRefusal } from "../api.ts";
import { path, type RepoName } from "../fields.ts";
import type { StatusUpdate } from "../forge.ts";
import { createStatus, repoPath, statusContext } from "../github-compatible.ts";
import { type Client, TOO_MANY_STATUSES } from "./client.ts";
import type { Identity } from "./identity.ts";

const MAX_DESCRIPTION = 140;
const FOUR_BYTE_CHARACTERS = /[\u{10000}-\u{10ffff}]/gu;

/** GitHub takes 1,000 statuses of one name on a commit. Past this many from one server, progress is left out. */
const MAX_POSTS_WITH_PROGRESS = 200;

const statusSchema = z.object({ context: z.string(), state: z.string() });
const pageSchema = z.object({ statuses: statusSchema.array() }).transform(({ statuses }) => statuses);

export type SetStatus = (repo: RepoName, status: StatusUpdate) => Promise<void>;

/** The latest of each name. */
export function readStatuses(
  client: Client,
  repo: RepoName,
  commit: string,
): Promise<z.output<typeof pageSchema>> {
  return client.list(repoPath(repo) + path`/commits/${commit}/status`, pageSchema);
}

export function statusSetter(identity: Identity): SetStatus {
  const posts = new LRUCache<string, number>({ max: 10_000 });
  return async (repo, given) => {
    const client = await identity.clientFor(repo);
    const status = fitStatus(given);
    const key = `${status.commit} ${status.name}`;
    const count = posts.get(key) ?? 0;
    if (count >= MAX_POSTS_WITH_PROGRESS && (await isProgress(client, repo, status))) return;
    posts.set(key, count + 1);
    await createStatus(client, repo, status).catch((error: unknown) => {
      if (!isRefusal(error, 422) || error.errorType !== TOO_MANY_STATUSES) throw error;
      const full = `GitHub takes no more statuses named ${status.name} on ${shortCommit(status.commit)}`;
      throw new ForgeError(`${full}, so the one that it shows is out of date. Push a new commit`, 422);
    });
  };
}

/** GitHub is asked, since another server may have posted since this one did. */
async function isProgress(
  client: Client,
  repo: RepoName,
  { commit, name, state }: StatusUpdate,
): Promise<boolean> {
  if (state !== "pending") return false;
  const shown = await readStatuses(client, repo, commit);
  return shown.some((each) => each.context === statusContext(name) && each.state === state);
}

/** GitHub refuses four-byte characters, such as emoji, in both texts. */
function fitStatus(status: StatusUpdate): StatusUpdate {
  const plain = status.description.replace(FOUR_BYTE_CHARACTERS, "?");
  return {
    ...status,
    name: status.name.replace(FOUR_BYTE_CHARACTERS, encodeURIComponent),
    description: plain.length > MAX_DESCRIPTION ? `${plain.slice(0, MAX_DESCRIPTION - 1)}…` : plain,
  };
}
