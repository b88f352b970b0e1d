// The shapes in which Bitbucket shows its objects, in REST replies and webhooks alike.
import type { Activity, Comment, Project, Pull, Ref, Repository, Site, User } from "./model.ts";

const selfLink = (href: string) => ({ self: [{ href }] });

function projectUrl(site: Site, { key, owner }: Project): string {
  return owner ? `${site.baseUrl}/users/${owner.name}` : `${site.baseUrl}/projects/${key}`;
}

function repositoryUrl(site: Site, { project, slug }: Repository): string {
  return `${projectUrl(site, project)}/repos/${slug}`;
}

function clonePath({ project, slug }: Repository): string {
  return `${project.key.toLowerCase()}/${slug}.git`;
}

export function cloneUrl(site: Site, repository: Repository): string {
  return `${site.baseUrl}/scm/${clonePath(repository)}`;
}

export function pullUrl(site: Site, pull: Pull): string {
  return `${repositoryUrl(site, pull.to.repository)}/pull-requests/${pull.id}`;
}

export function userJson(site: Site, { id, name, displayName }: User): object {
  return {
    name,
    emailAddress: `${name}@example.test`,
    id,
    displayName,
    active: true,
    slug: name,
    type: "NORMAL",
    links: selfLink(`${site.baseUrl}/users/${name}`),
  };
}

function projectJson(site: Site, project: Project): object {
  const { key, id, name, owner } = project;
  const kind = owner ? { type: "PERSONAL", owner: userJson(site, owner) } : { type: "NORMAL", public: false };
  return { key, id, name, ...kind, links: selfLink(projectUrl(site, project)) };
}

export function repositoryJson(site: Site, repository: Repository): object {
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
    origin: origin && repositoryJson(site, origin),
    project: projectJson(site, project),
    public: false,
    archived: false,
    links: {
      clone: [
        { href: `ssh://git@bitbucket.example.test:7999/${clonePath(repository)}`, name: "ssh" },
        { href: cloneUrl(site, repository), name: "http" },
      ],
      ...selfLink(`${repositoryUrl(site, repository)}/browse`),
    },
  };
}

export function branchJson({ branch, commit }: Ref): object {
  return { id: `refs/heads/${branch}`, displayId: branch, latestCommit: commit, type: "BRANCH" };
}

export function pullJson(site: Site, pull: Pull): object {
  const { id, version, title, state, draft, createdDate, updatedDate, closedDate, mergeCommit } = pull;
  const refJson = (ref: Ref) => ({ ...branchJson(ref), repository: repositoryJson(site, ref.repository) });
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
    author: { user: userJson(site, pull.author), role: "AUTHOR", approved: false, status: "UNAPPROVED" },
    reviewers: [],
    // Nobody is asked to review here, and whoever does so unasked is listed as a participant.
    participants: [...pull.reviews].map(([user, review]) => ({
      user: userJson(site, user),
      role: "PARTICIPANT",
      approved: review.status === "APPROVED",
      ...review,
    })),
    properties: mergeCommit && { mergeCommit: { displayId: mergeCommit.slice(0, 11), id: mergeCommit } },
    links: selfLink(pullUrl(site, pull)),
  };
}

/** A webhook has no viewer, and so says nothing of what the viewer may do. */
export function commentJson(site: Site, pull: Pull, comment: Comment, viewer?: User): object {
  const { id, version, text, author, createdDate, updatedDate } = comment;
  const replies = pull.comments.filter(({ parent }) => parent === comment);
  return {
    properties: { repositoryId: pull.to.repository.id },
    id,
    version,
    text,
    author: userJson(site, author),
    createdDate,
    updatedDate,
    comments: replies.map((reply) => commentJson(site, pull, reply, viewer)),
    tasks: [],
    permittedOperations: viewer && { editable: viewer === author, deletable: viewer === author },
  };
}

export function activityJson(site: Site, pull: Pull, activity: Activity, viewer: User): object {
  const { id, createdDate, user, action, comment } = activity;
  return {
    id,
    createdDate,
    user: userJson(site, user),
    action,
    ...(comment && { commentAction: "ADDED", comment: commentJson(site, pull, comment, viewer) }),
  };
}
