// The part of GitHub's API that Gitea also implements.

import type { IncomingHttpHeaders } from "node:http";
import querystring from "node:querystring";
import { z } from "zod";
import { type Merge, type Pull, type PullRef, type Repo, sameUser } from "../core/pull.ts";
import { type Api, nullOn } from "./api.ts";
import {
  branchRef,
  cloneUrl,
  commitHash,
  header,
  parseFullName,
  path,
  type RepoName,
  refsInTarget,
  repoFromLink,
  shorten,
  timestamp,
  webLink,
} from "./fields.ts";
import type { Delivery, Forge, StatusUpdate } from "./forge.ts";

const FORM_START = "payload=";

export const userSchema = z.object({ login: z.string() });
export const permissionSchema = z.object({ permission: z.string() });
export const repositorySchema = z.object({
  id: z.int(),
  name: z.string(),
  owner: userSchema,
  clone_url: webLink,
});

/** Each forge adds its own fields, and says in its own way which repository the head is in. */
export const basePullSchema = z.object({
  html_url: webLink,
  user: userSchema,
  state: z.string(),
  draft: z.boolean().default(false),
  merged: z.boolean().default(false),
  merged_at: timestamp.nullish(),
  merged_by: userSchema.nullish(),
  // While a pull request is open, GitHub names a trial merge here.
  merge_commit_sha: commitHash.or(z.literal("")).nullish(),
  labels: z.object({ name: z.string() }).array().nullish(),
  base: z.object({ ref: z.string() }),
  // A deleted fork leaves no repository.
  head: z.object({ ref: z.string(), sha: commitHash, repo: repositorySchema.nullish() }),
});

// A deleted account leaves its comments without a user.
export const commentSchema = z.object({
  id: z.int(),
  body: z.string().default(""),
  user: userSchema.nullable(),
});

export const actionSchema = z.object({ action: z.string() });
const pullEventSchema = z.object({ number: z.int(), repository: repositorySchema, sender: userSchema });

const commentEventSchema = z.object({
  issue: z.object({ number: z.int() }),
  comment: commentSchema.extend({ user: userSchema, created_at: timestamp }),
  repository: repositorySchema,
});

type SharedCalls = Pick<
  Forge,
  "findRepo" | "gitRefs" | "createComment" | "editComment" | "react" | "setStatus"
>;

export function sharedCalls(
  forge: string,
  base: string,
  apiFor: (repo: RepoName) => Promise<Api>,
): SharedCalls {
  const write = async (repo: RepoName, method: string, subpath: string, body: object): Promise<void> =>
    (await apiFor(repo)).write(method, repoPath(repo) + subpath, body);

  return {
    async findRepo(fullName) {
      const name = parseFullName(fullName);
      if (!name) return null;
      // A GitHub App gets its 404 earlier, when it looks up its installation.
      const api = await apiFor(name).catch(nullOn(404));
      const found = await api?.find(repoPath(name), repositorySchema.extend({ default_branch: z.string() }));
      if (!found) return null;
      const repo = toRepo(forge, found);
      return { repo, defaultBranch: found.default_branch, url: cloneUrl(base, repo) };
    },

    gitRefs: (ref, pull) => refsInTarget(cloneUrl(base, ref.repo), pull, pullHeadRef(ref)),

    async createComment(ref, body) {
      const api = await apiFor(ref.repo);
      return String((await api.call("POST", commentsPath(ref), commentSchema, { body })).data.id);
    },

    editComment: ({ repo }, id, body) => write(repo, "PATCH", path`/issues/comments/${id}`, { body }),

    react: ({ repo }, id, content) =>
      write(repo, "POST", path`/issues/comments/${id}/reactions`, { content }),

    setStatus: async ({ repo }, status) => createStatus(await apiFor(repo), repo, status),
  };
}

export function statusContext(name: string): string {
  return shorten(name, 255);
}

export function createStatus(api: Api, repo: RepoName, status: StatusUpdate): Promise<void> {
  const { commit, name, state, description, url } = status;
  const body = { context: statusContext(name), state, description, target_url: url };
  return api.write("POST", repoPath(repo) + path`/statuses/${commit}`, body);
}

/**
 * The JSON of a webhook, which may come as a form whose one field is `payload`. A signature does not cover the
 * content type, so a field further in could be text that someone wrote in a signed JSON body.
 */
export function unwrapForm(headers: IncomingHttpHeaders, body: Buffer): Buffer {
  const isForm = /^application\/x-www-form-urlencoded/i.test(header(headers, "content-type") ?? "");
  if (!isForm || body.toString("latin1", 0, FORM_START.length) !== FORM_START) return body;
  // For a body of millions of plus signs, URLSearchParams takes tens of times its size.
  const [PLUS, SPACE] = [0x2b, 0x20];
  const bytes = Buffer.from(body.subarray(FORM_START.length));
  for (let at = 0; at < bytes.length; at++) if (bytes[at] === PLUS) bytes[at] = SPACE;
  return Buffer.from(querystring.unescape(bytes.toString()));
}

interface EventFormat {
  forge: string;
  eventHeader: string;
  deliveryHeader: string;
  /** The actions of `pull_request` events that count as a change. */
  pullActions: readonly string[];
  /** Whether a comment is on a pull request. Plain issues send the same event. */
  isOnPull: z.ZodType<boolean>;
}

export function parseEvent(
  format: EventFormat,
  headers: IncomingHttpHeaders,
  payload: unknown,
): Delivery | null {
  const event = header(headers, format.eventHeader);
  if (event !== "pull_request" && event !== "issue_comment") return null;
  const { action } = actionSchema.parse(payload);
  if (event === "pull_request") {
    if (!format.pullActions.includes(action)) return null;
    const { number, repository, sender } = pullEventSchema.parse(payload);
    const ref = { repo: toRepo(format.forge, repository), number };
    const deliveryId = header(headers, format.deliveryHeader);
    return { type: "changed", ref, user: sender.login, closed: action === "closed", deliveryId };
  }
  if (action !== "created" || !format.isOnPull.parse(payload)) return null;
  const { issue, comment, repository } = commentEventSchema.parse(payload);
  return {
    type: "comment",
    ref: { repo: toRepo(format.forge, repository), number: issue.number },
    user: comment.user.login,
    commentId: String(comment.id),
    text: comment.body,
    writtenAt: comment.created_at,
  };
}

export function toPull(reply: z.output<typeof basePullSchema>, fork: boolean): Pull {
  const { html_url, user, state, draft, labels, head, base } = reply;
  return {
    url: html_url,
    author: user.login,
    open: state === "open",
    draft,
    fork,
    labels: (labels ?? []).map(({ name }) => name),
    head: head.sha,
    headBranch: head.ref,
    baseBranch: base.ref,
    headRepo: { owner: head.repo?.owner.login ?? "", name: head.repo?.name ?? "" },
  };
}

/** `readRef` gives the commit of a ref in the target repository, if there is one. */
export async function toMerge(
  reply: z.output<typeof basePullSchema>,
  before: string | undefined,
  readRef: (name: string) => Promise<string | undefined>,
): Promise<Merge> {
  const { merge_commit_sha, merged_at, merged_by, base, head } = reply;
  const commit = merge_commit_sha || (await readRef(branchRef(base.ref))) || head.sha;
  return { commit, before: before || null, at: merged_at ?? null, user: merged_by?.login ?? null };
}

/** The id of the first comment by `author` that ends with `marker`. */
export function findMarked(
  comments: z.output<typeof commentSchema>[],
  author: string,
  marker: string,
): string | null {
  const own = comments.filter(({ user }) => user && sameUser(user.login, author));
  return own.find(({ body }) => body.trimEnd().endsWith(marker))?.id.toString() ?? null;
}

export function repoPath(repo: RepoName): string {
  return path`/repos/${repo.owner}/${repo.name}`;
}

export function pullPath(ref: PullRef): string {
  return repoPath(ref.repo) + path`/pulls/${ref.number}`;
}

export function commentsPath(ref: PullRef): string {
  return repoPath(ref.repo) + path`/issues/${ref.number}/comments`;
}

export function pullHeadRef({ number }: PullRef): string {
  return `refs/pull/${number}/head`;
}

export function toRepo(
  forge: string,
  { id, name, owner, clone_url }: z.output<typeof repositorySchema>,
): Repo {
  return repoFromLink(forge, String(id), clone_url, `${owner.login}/${name}`);
}
