import { type Request, Router } from "express";
import { z } from "zod";
import { findPull, findRepository, pullPath, repositoryPath } from "./access.ts";
import { Refusal, validated } from "./errors.ts";
import { pullJson } from "./json.ts";
import type { Build, Instance, Pull, Repository } from "./model.ts";
import { page } from "./paging.ts";
import { hasCommit } from "./repositories.ts";

const buildsPath = `${repositoryPath}/commits/:commit/builds`;
const maxListed = 100;

const newBuild = z.object({
  key: z.string().max(255).regex(/\S/, "must not be blank"),
  state: z.enum(["INPROGRESS", "SUCCESSFUL", "FAILED", "CANCELLED", "UNKNOWN"]),
  url: z.url({ protocol: /^https?$/ }).max(450),
  name: z.string().max(255).nullish(),
  description: z.string().nullish(),
  parent: z.string().max(1024).nullish(),
  ref: z.string().max(1024).startsWith("refs/").nullish(),
});

/** A build replaces the one of the same key and ref. Oldest first. */
function latestBuilds({ builds }: Repository, commit: string): Build[] {
  const latest = new Map<string, Build>();
  for (const build of builds.filter((one) => one.commit === commit)) {
    const id = `${build.ref ?? ""} ${build.key}`;
    latest.delete(id);
    latest.set(id, build);
  }
  return [...latest.values()];
}

/** Those that count for a pull request: for its source branch, or for none. */
export function buildsOf({ from, to }: Pull): Build[] {
  return latestBuilds(to.repository, from.commit).filter(
    ({ ref }) => !ref || ref === `refs/heads/${from.branch}`,
  );
}

/** The older API, which knows no repositories or refs, and stores no parent. */
export function buildListRoutes(instance: Instance): Router {
  const everywhere = (commit: string) => instance.repositories.flatMap((one) => latestBuilds(one, commit));
  return Router({ caseSensitive: true })
    .post("/commits/:commit", async (request, response) => {
      const { commit } = request.params;
      const build = validated(newBuild.omit({ parent: true, ref: true }), request.body);
      for (const repository of instance.repositories) {
        if (await hasCommit(repository, commit))
          repository.builds.push({ ...build, commit, dateAdded: Date.now() });
      }
      response.status(204).end();
    })
    .get("/commits/stats/:commit", (request, response) => {
      const builds = everywhere(request.params.commit);
      const count = (wanted: Build["state"]) => builds.filter(({ state }) => state === wanted).length;
      response.json({
        successful: count("SUCCESSFUL"),
        inProgress: count("INPROGRESS"),
        failed: count("FAILED"),
        cancelled: count("CANCELLED"),
        unknown: count("UNKNOWN"),
      });
    })
    .get("/commits/:commit", (request, response) => {
      const newestFirst = everywhere(request.params.commit)
        .slice(-maxListed)
        .map(({ commit: _commit, ref: _ref, ...build }) => build)
        .reverse();
      response.json(page(newestFirst, request.query, newestFirst.length > 10 ? 40 : undefined));
    });
}

/** What the page of a pull request reads. */
export function pullBuildRoutes(instance: Instance): Router {
  return Router({ caseSensitive: true }).get(`${pullPath}/builds`, (request, response, next) => {
    if (!instance.listsPullBuilds) return next();
    const { pull } = findPull(instance, request);
    const { commitId } = validated(z.object({ commitId: z.string() }), request.query);
    const builds = buildsOf({ ...pull, from: { ...pull.from, commit: commitId } }).map(
      ({ commit: _commit, dateAdded, ...build }) => ({ ...build, updatedDate: dateAdded }),
    );
    response.json({ page: page(builds, request.query, 40), pullRequest: pullJson(instance, pull) });
  });
}

export function buildRoutes(instance: Instance): Router {
  const router = Router({ caseSensitive: true });

  router.post(buildsPath, async (request: Request, response) => {
    const { repository } = findRepository(instance, request);
    const commit = String(request.params.commit);
    const build = validated(newBuild, request.body);
    // Most statuses are for a pull request's head, and starting git for each would weigh on the benchmark.
    const isHead = repository.pulls.some(({ from }) => from.commit === commit);
    if (!isHead && !(await hasCommit(repository, commit))) {
      const message = `Commit '${commit}' does not exist in repository '${repository.slug}'.`;
      throw new Refusal(400, message, "commit.NoSuchCommitException");
    }
    repository.builds.push({ ...build, commit, dateAdded: Date.now() });
    response.status(204).end();
  });

  router.get(buildsPath, (request: Request, response) => {
    const { repository } = findRepository(instance, request);
    const { key } = validated(z.object({ key: z.string() }), request.query);
    const latest = repository.builds.findLast((b) => b.commit === request.params.commit && b.key === key);
    if (!latest) throw new Refusal(404, `No build status has the key ${key}.`);
    const { commit: _commit, dateAdded: _added, ...build } = latest;
    response.json(build);
  });

  return router;
}
