// The shapes in which Bitbucket Cloud shows its objects, in replies and webhooks alike.
import type { Build, Comment, Instance, Pull, Repository } from "./model.ts";

const links = (href: string) => ({ html: { href } });
const shortCommit = (hash: string) => ({ type: "commit", hash: hash.slice(0, 12) });
const isoTime = (time: number) => new Date(time).toISOString().replace("Z", "000+00:00");

export function pullUrl(instance: Instance, { target, id }: Pull): string {
  return `${instance.baseUrl}/${target.fullName}/pull-requests/${id}`;
}

export function repositoryJson(instance: Instance, { uuid, fullName }: Repository): object {
  // A name is for display, and differs from the slug so that using it in a URL fails.
  const name = fullName.replace(/.*\//, "").replaceAll("-", " ");
  return {
    type: "repository",
    uuid,
    name,
    full_name: fullName,
    links: links(`${instance.baseUrl}/${fullName}`),
  };
}

export function pullJson(instance: Instance, pull: Pull): object {
  const people = new Set([...pull.verdicts.keys(), ...pull.comments.map(({ user }) => user)]);
  return {
    type: "pullrequest",
    id: pull.id,
    state: pull.state,
    draft: pull.draft,
    queued: pull.queued ?? false,
    author: pull.author,
    updated_on: isoTime(pull.updatedOn),
    source: {
      repository: repositoryJson(instance, pull.source),
      branch: { name: pull.branch },
      commit: shortCommit(pull.heads[0]),
    },
    destination: {
      repository: repositoryJson(instance, pull.target),
      branch: { name: pull.base },
      commit: pull.merge && shortCommit(pull.merge.before),
    },
    merge_commit: pull.merge ? shortCommit(pull.merge.commit) : null,
    closed_by: pull.merge?.user ?? null,
    participants: [...people].map((user) => {
      const state = pull.verdicts.get(user) ?? null;
      return { type: "participant", role: "PARTICIPANT", user, approved: state === "approved", state };
    }),
    links: links(pullUrl(instance, pull)),
  };
}

/** The entry that a webhook's event adds to the activity log, if any. */
export function activityJson(event: string, pull: Pull, user: User, comment?: Comment): object | undefined {
  const date = isoTime(pull.updatedOn);
  if (event === "approved") return { approval: { date, user } };
  if (event === "changes_request_created") return { changes_requested: { date, user } };
  if (comment) return event === "comment_created" ? { comment: commentJson(comment) } : undefined;
  return {
    update: { date, author: user, state: pull.state, source: { commit: shortCommit(pull.heads[0]) } },
  };
}

export function commentJson({ id, user, raw, createdOn }: Comment): object {
  const content = { type: "rendered", markup: "markdown", raw };
  return { type: "pullrequest_comment", id, user, content, deleted: false, created_on: isoTime(createdOn) };
}

export function buildJson({ commit, ...fields }: Build): object {
  return { type: "build", ...fields, commit: { type: "commit", hash: commit } };
}
