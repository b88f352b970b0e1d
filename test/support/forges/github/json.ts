import type { Comment, Hook, Instance, Pull, Repository } from "./model.ts";

/** GitHub's times have no fractions of a second. */
export const now = () => new Date().toISOString().replace(/\.\d+Z$/, "Z");

export const cloneUrl = (instance: Instance, { owner, slug }: Repository) =>
  `${instance.baseUrl}/${owner}/${slug}.git`;

export const pullUrl = (instance: Instance, { repository, number }: Pull) =>
  `${instance.baseUrl}/${repository.owner}/${repository.slug}/pull/${number}`;

export function repositoryJson(instance: Instance, repository: Repository) {
  const { id, owner, slug, methods } = repository;
  return {
    id,
    name: slug,
    full_name: `${owner}/${slug}`,
    owner: { login: owner, type: owner in instance.permissions ? "User" : "Organization" },
    private: true,
    clone_url: cloneUrl(instance, repository),
    default_branch: "main",
    allow_merge_commit: methods.includes("merge"),
    allow_rebase_merge: methods.includes("rebase"),
    allow_squash_merge: methods.includes("squash"),
  };
}

export function pullJson(instance: Instance, pull: Pull, state = "unknown") {
  return {
    number: pull.number,
    html_url: pullUrl(instance, pull),
    user: { login: pull.author },
    state: pull.open ? "open" : "closed",
    draft: pull.draft,
    merged: pull.mergedBy !== null,
    merged_at: pull.merge?.at ?? null,
    merged_by: pull.merge ? { login: pull.merge.user } : null,
    // Until the merge this is a trial merge, which is on no branch.
    merge_commit_sha: pull.merge?.commit ?? "e".repeat(40),
    mergeable: state === "unknown" ? null : state !== "dirty",
    mergeable_state: state,
    labels: pull.labels.map((name) => ({ name })),
    head: {
      ref: pull.branch,
      sha: pull.head,
      repo: pull.source.deleted ? null : repositoryJson(instance, pull.source),
    },
    base: { ref: pull.base, sha: pull.baseCommit, repo: repositoryJson(instance, pull.repository) },
  };
}

export function hookConfigJson({ url, secret }: Pick<Hook, "url" | "secret">) {
  return { url, content_type: "json", secret: secret && "********" };
}

export function commentJson({ id, user, body, createdAt }: Comment) {
  return { id, user: { login: user }, body, created_at: createdAt };
}

export function reviewJson({ user, state, commit, at }: Pull["reviews"][number], index: number) {
  return { id: index + 1, user: { login: user }, state, commit_id: commit, submitted_at: at };
}
