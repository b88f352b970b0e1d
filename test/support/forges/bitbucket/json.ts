// The shapes in which Bitbucket shows its objects, in REST replies and webhooks alike.
import type { Activity, Comment, Instance, Project, Pull, Ref, Repository, User } from "./model.ts";

const selfLink = (href: string) => ({ self: [{ href }] });

function projectUrl(instance: Instance, { key, owner }: Project): string {
  return owner ? `${instance.baseUrl}/users/${owner.name}` : `${instance.baseUrl}/projects/${key}`;
}

function repositoryUrl(instance: Instance, { project, slug }: Repository): string {
  return `${projectUrl(instance, project)}/repos/${slug}`;
}

function clonePath({ project, slug }: Repository): string {
  return `${project.key.toLowerCase()}/${slug}.git`;
}

export function cloneUrl(instance: Instance, repository: Repository): string {
  return `${instance.baseUrl}/scm/${clonePath(repository)}`;
}

export function pullUrl(instance: Instance, pull: Pull): string {
  return `${repositoryUrl(instance, pull.to.repository)}/pull-requests/${pull.id}`;
}

export function userJson(instance: Instance, { id, name, displayName }: User): object {
  return {
    name,
    emailAddress: `${name}@example.test`,
    id,
    displayName,
    active: true,
    slug: name,
    type: "NORMAL",
    links: selfLink(`${instance.baseUrl}/users/${name}`),
  };
}

function projectJson(instance: Instance, project: Project): object {
  const { key, id, name, owner } = project;
  const kind = owner
    ? { type: "PERSONAL", owner: userJson(instance, owner) }
    : { type: "NORMAL", public: false };
  return { key, id, name, ...kind, links: selfLink(projectUrl(instance, project)) };
}

export function repositoryJson(instance: Instance, repository: Repository): object {
  const { slug, id, origin, project } = repository;
  return {
    slug,
    id,
    // A name is for display, and differs from the slug so that using it in a URL fails.
    name: slug.replaceAll("-", " "),
    hierarchyId: (origin ?? repository).id.toString(16).padStart(20, "0"),
    scmId: "git",
    state: "AVAILABLE",
    statusMessage: "Available",
    forkable: true,
    origin: origin && repositoryJson(instance, origin),
    project: projectJson(instance, project),
    public: false,
    archived: repository.isArchived ?? false,
    links: {
      clone: [
        { href: `ssh://git@bitbucket.example.test:7999/${clonePath(repository)}`, name: "ssh" },
        { href: cloneUrl(instance, repository), name: "http" },
      ],
      ...selfLink(`${repositoryUrl(instance, repository)}/browse`),
    },
  };
}

export function branchJson({ branch, commit }: Ref): object {
  return { id: `refs/heads/${branch}`, displayId: branch, latestCommit: commit, type: "BRANCH" };
}

export function pullJson(instance: Instance, pull: Pull): object {
  const { id, version, title, state, draft, createdDate, updatedDate, closedDate, mergeCommit } = pull;
  const refJson = (ref: Ref) => ({
    ...branchJson(ref),
    repository: repositoryJson(instance, ref.repository),
  });
  return {
    id,
    version,
    title,
    state,
    open: state === "OPEN",
    closed: state !== "OPEN",
    draft,
    createdDate,
    updatedDate,
    closedDate,
    fromRef: refJson(pull.from),
    toRef: refJson(pull.to),
    locked: false,
    author: { user: userJson(instance, pull.author), role: "AUTHOR", approved: false, status: "UNAPPROVED" },
    reviewers: [],
    // Nobody is asked to review here, and whoever does so unasked is listed as a participant.
    participants: [...pull.reviews].map(([user, review]) => ({
      user: userJson(instance, user),
      role: "PARTICIPANT",
      approved: review.status === "APPROVED",
      ...review,
    })),
    properties: mergeCommit && { mergeCommit: { displayId: mergeCommit.slice(0, 11), id: mergeCommit } },
    links: selfLink(pullUrl(instance, pull)),
  };
}

/** A webhook has no viewer, and so says nothing of what the viewer may do. */
export function commentJson(instance: Instance, pull: Pull, comment: Comment, viewer?: User): object {
  const { id, version, text, author, createdDate, updatedDate } = comment;
  const replies = pull.comments.filter(({ parent }) => parent === comment);
  return {
    properties: { repositoryId: pull.to.repository.id },
    id,
    version,
    text,
    author: userJson(instance, author),
    createdDate,
    updatedDate,
    comments: replies.map((reply) => commentJson(instance, pull, reply, viewer)),
    tasks: [],
    permittedOperations: viewer && { editable: viewer === author, deletable: viewer === author },
  };
}

export function activityJson(instance: Instance, pull: Pull, activity: Activity, viewer: User): object {
  const { id, createdDate, user, action, comment, details } = activity;
  return {
    id,
    createdDate,
    user: userJson(instance, user),
    action,
    ...details,
    ...(comment && { commentAction: "ADDED", comment: commentJson(instance, pull, comment, viewer) }),
  };
}
