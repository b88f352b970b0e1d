// What Gitea has copied from GitHub, field for field.
import { z } from "zod";
import type { PullRef, Repo } from "../core/pull.ts";
import { path, type RepoName, webLink } from "./fields.ts";
import type { Delivery } from "./forge.ts";

export const userSchema = z.object({ login: z.string() });

export const repository = z.object({ id: z.int(), name: z.string(), owner: userSchema, clone_url: webLink });
type Repository = z.output<typeof repository>;

export const repositorySchema = repository.extend({ default_branch: z.string() });

const actionSchema = z.object({ action: z.string() });
const pullEventSchema = z.object({ number: z.int(), repository, sender: userSchema });

interface CommentEvent {
  issue: { number: number };
  comment: { id: number; body: string; user: { login: string }; created_at: number };
  repository: Repository;
}

export function repoPath(repo: RepoName): string {
  return path`/repos/${repo.owner}/${repo.name}`;
}

export function pullPath(ref: PullRef): string {
  return repoPath(ref.repo) + path`/pulls/${ref.number}`;
}

export function toRepo(forge: string, { id, name, owner, clone_url }: Repository): Repo {
  // The id has the host that people see, which may not be the one that Landfall calls.
  const host = new URL(clone_url).hostname;
  return { forge, uid: String(id), id: `${host}/${owner.login}/${name}`, owner: owner.login, name };
}

/** Reads a `pull_request` event. Null unless its action is one of `actions`. */
export function parseChange(
  forge: string,
  actions: readonly string[],
  payload: unknown,
  deliveryId: string | undefined,
): Delivery | null {
  const { action } = actionSchema.parse(payload);
  if (!actions.includes(action)) return null;
  const { number, repository, sender } = pullEventSchema.parse(payload);
  const ref = { repo: toRepo(forge, repository), number };
  return { type: "changed", ref, user: sender.login, closed: action === "closed", deliveryId };
}

export function toComment(forge: string, { issue, comment, repository }: CommentEvent): Delivery {
  return {
    type: "comment",
    ref: { repo: toRepo(forge, repository), number: issue.number },
    user: comment.user.login,
    commentId: String(comment.id),
    text: comment.body,
    writtenAt: comment.created_at,
  };
}
