// What can happen to a pull request. Each function resolves once its webhook has been dealt with.
import { createHmac, randomUUID } from "node:crypto";
import { git } from "../../../../scripts/lib/git.ts";
import { copyCommits, deleteBranch, readRef } from "../bitbucket/repositories.ts";
import { mergeCommits, replayCommits } from "../common/merge-commits.ts";
import { botUser } from "../names.ts";
import type { MergeMethod } from "../types.ts";
import { commentJson, now, pullJson, pullUrl, repositoryJson } from "./json.ts";
import type { Comment, Instance, Pull, Repository } from "./model.ts";

export const deliveryIdHeader = "X-GitHub-Delivery";

export const isBot = (login: string) => login === botUser || login.endsWith("[bot]");

export function change(
  instance: Instance,
  pull: Pull,
  action: string,
  fields: Partial<Pull> = {},
  by = pull.author,
  details = {},
) {
  Object.assign(pull, fields);
  return send(instance, pull, "pull_request", by, {
    ...details,
    action,
    number: pull.number,
    pull_request: pullJson(instance, pull),
  });
}

/** Moves the pull request and its ref to the tip of its branch. Returns whether that is a change. */
export async function followBranch(pull: Pull): Promise<boolean> {
  const tip = await readRef(pull.source, pull.branch);
  if (tip.commit === pull.head) return false;
  await copyCommits(tip, pull.repository);
  await git(pull.repository.gitDir, "update-ref", `refs/pull/${pull.number}/head`, tip.commit);
  pull.head = tip.commit;
  pull.baseCommit = (await readRef(pull.repository, pull.base)).commit;
  return true;
}

export async function announcePush(instance: Instance, source: Repository, branch: string): Promise<void> {
  const after = (await readRef(source, branch)).commit;
  source.activity.push({ ref: `refs/heads/${branch}`, after, timestamp: now() });
  for (const pull of (source.origin ?? source).pulls) {
    const isAffected = pull.open && pull.source === source && pull.branch === branch;
    if (isAffected && (await followBranch(pull))) await change(instance, pull, "synchronize");
  }
}

export function addComment(instance: Instance, pull: Pull, user: string, body: string) {
  const comment: Comment = { id: instance.nextId(), user, body, createdAt: now(), reactions: [] };
  pull.comments.push(comment);
  const issue = { number: pull.number, pull_request: { html_url: pullUrl(instance, pull) } };
  const event = { action: "created", issue, comment: commentJson(comment) };
  return { comment, announced: send(instance, pull, "issue_comment", user, event) };
}

/** Leaves the webhook to the caller. GitHub's rebase always makes new commits. */
export async function merge(pull: Pull, method: MergeMethod, user: string): Promise<string> {
  const { repository, base, head } = pull;
  const sides = { target: (await readRef(repository, base)).commit, head };
  const message = `Merge pull request #${pull.number}`;
  const commit = await (method === "rebase"
    ? replayCommits(repository.gitDir, sides, message)
    : mergeCommits(repository.gitDir, sides, method, message));
  await git(repository.gitDir, "update-ref", `refs/heads/${base}`, commit, sides.target);
  Object.assign(pull, { open: false, mergedBy: method, merge: { commit, at: now(), user } });
  return commit;
}

export async function removeBranch(repository: Repository, branch: string): Promise<void> {
  await deleteBranch(repository, branch);
  repository.activity.push({ ref: `refs/heads/${branch}`, after: "0".repeat(40), timestamp: now() });
}

export async function send(
  instance: Instance,
  { repository }: Pull,
  event: string,
  sender: string,
  details: { action: string },
) {
  const payload = { repository: repositoryJson(instance, repository), sender: { login: sender }, ...details };
  const body = Buffer.from(JSON.stringify(payload));
  const sign = (hash: string) =>
    `${hash}=${createHmac(hash, instance.webhookSecret).update(body).digest("hex")}`;
  await repository.webhooks?.send({
    body,
    headers: {
      "Content-Type": "application/json",
      "X-GitHub-Event": event,
      "X-Hub-Signature": sign("sha1"),
      "X-Hub-Signature-256": sign("sha256"),
      [deliveryIdHeader]: randomUUID(),
    },
    isHumanComment: event === "issue_comment" && !isBot(sender),
    isClose: event === "pull_request" && details.action === "closed",
  });
}
