// Who is calling, and which repository or pull request they may reach.
import type { Request, RequestHandler } from "express";
import { notPermitted, Refusal } from "./errors.ts";
import type { Instance, Permission, Pull, Repository, User } from "./model.ts";

export const repositoryPath = "/projects/:projectKey/repos/:slug";
export const pullPath = `${repositoryPath}/pull-requests/:pullId`;

const weakestFirst: Permission[] = ["REPO_READ", "REPO_WRITE", "REPO_ADMIN"];

export function requireCredentials(instance: Instance): RequestHandler {
  return (request, response, next) => {
    const user = caller(instance, request);
    if (user.hasNoAccess) {
      throw new Refusal(
        401,
        "You are not licensed to use Bitbucket.",
        "auth.NoAccessAuthenticationException",
      );
    }
    response.set("X-AUSERNAME", user.name);
    next();
  };
}

/** A renamed repository's old address leads to its new one, whatever the method. */
export function redirectRenamed(instance: Instance): RequestHandler {
  return ({ params: { slug }, originalUrl }, response, next) => {
    const renamed = instance.repositories.find(({ formerSlug }) => formerSlug === slug);
    if (!renamed) return next();
    response.redirect(307, originalUrl.replace(`/repos/${slug}`, `/repos/${renamed.slug}`));
  };
}

export function findRepository(
  instance: Instance,
  request: Request,
  needed: Permission = "REPO_READ",
): { repository: Repository; user: User } {
  const user = caller(instance, request);
  const key = String(request.params.projectKey).toUpperCase();
  const slug = String(request.params.slug).toLowerCase();
  const inProject = instance.repositories.filter(({ project }) => project.key.toUpperCase() === key);
  if (inProject.length === 0) {
    throw new Refusal(404, `Project ${key} does not exist.`, "project.NoSuchProjectException");
  }
  const repository = inProject.find((candidate) => candidate.slug === slug);
  if (!repository) {
    const message = `Repository ${key}/${slug} does not exist.`;
    throw new Refusal(404, message, "repository.NoSuchRepositoryException");
  }
  if (!holds(user, needed, repository)) throw notPermitted();
  // Only the status is documented, so neither the words nor an exception give the cause away.
  if (repository.isArchived && request.method !== "GET") throw new Refusal(409, "This cannot be changed.");
  return { repository, user };
}

export function holds(user: User, needed: Permission, repository: Repository): boolean {
  const granted = repository.permissions.get(user);
  return granted !== undefined && weakestFirst.indexOf(granted) >= weakestFirst.indexOf(needed);
}

export function findPull(instance: Instance, request: Request): { pull: Pull; user: User } {
  const { repository, user } = findRepository(instance, request);
  const { pullId } = request.params;
  const pull = repository.pulls.find(({ id, deleted }) => String(id) === pullId && !deleted);
  if (!pull) {
    const message = `Pull request ${pullId} does not exist in ${repository.project.key}/${repository.slug}.`;
    throw new Refusal(404, message, "pull.NoSuchPullRequestException");
  }
  return { pull, user };
}

export function caller(instance: Instance, request: Request): User {
  const header = request.get("authorization");
  if (!header) throw notPermitted();
  const user = instance.users.find(
    ({ name, token }) => header === `Bearer ${token}` || header === `Basic ${btoa(`${name}:${token}`)}`,
  );
  if (!user) {
    const message = "Authentication failed. Please check your credentials and try again.";
    throw new Refusal(401, message, "auth.IncorrectPasswordAuthenticationException");
  }
  return user;
}
