import express, { type RequestHandler, Router } from "express";
import { z } from "zod";
import {
  caller,
  findPull,
  findRepository,
  holds,
  pullPath,
  redirectRenamed,
  repositoryPath,
  requireCredentials,
} from "./access.ts";
import { buildListRoutes, buildRoutes, pullBuildRoutes } from "./builds.ts";
import { changeRoutes } from "./changes.ts";
import { commentRoutes, reactionRoutes } from "./comments.ts";
import { Refusal, validated } from "./errors.ts";
import { activityJson, pullJson, repositoryJson } from "./json.ts";
import { branchRoutes, mergeRoutes, requiredBuildRoutes } from "./merging.ts";
import type { Instance } from "./model.ts";
import { page } from "./paging.ts";
import { peopleRoutes } from "./people.ts";

const repositoryQuery = z.object({
  projectkey: z.string().optional(),
  permission: z.enum(["REPO_READ", "REPO_WRITE", "REPO_ADMIN"]).default("REPO_READ"),
});

/** Everything under /rest. A new group of endpoints is one more router here. */
export function restRoutes(instance: Instance): Router {
  return Router({ caseSensitive: true })
    .use(requireCredentials(instance), checkWrite, express.json({ limit: "10mb" }))
    .use(`/:plugin/:version${repositoryPath}`, redirectRenamed(instance))
    .use(
      ["/api/1.0", "/api/latest"],
      serverRoutes(),
      repositoryRoutes(instance),
      pullRoutes(instance),
      changeRoutes(instance),
      commentRoutes(instance),
      buildRoutes(instance),
      peopleRoutes(instance),
      mergeRoutes(instance),
    )
    .use("/build-status/1.0", buildListRoutes(instance))
    .use("/ui/latest", pullBuildRoutes(instance))
    .use("/required-builds/latest", requiredBuildRoutes(instance))
    .use("/branch-utils/1.0", branchRoutes(instance))
    .use("/comment-likes/latest", reactionRoutes(instance));
}

const checkWrite: RequestHandler = (request, response, next) => {
  if (request.method === "GET" || request.method === "HEAD") return next();
  if (request.get("x-atlassian-token") !== "no-check") {
    response.status(403).type("text").send("XSRF check failed");
    return;
  }
  const hasBody = request.get("content-length") !== "0";
  if (hasBody && request.is("application/json") === false) throw new Refusal(415, "Unsupported Media Type");
  next();
};

function serverRoutes(): Router {
  return Router({ caseSensitive: true }).get("/application-properties", (_request, response) => {
    response.json({ version: "9.4.0", buildNumber: "9004000", buildDate: "0", displayName: "Bitbucket" });
  });
}

function repositoryRoutes(instance: Instance): Router {
  return Router({ caseSensitive: true })
    .get(repositoryPath, (request, response) => {
      response.json(repositoryJson(instance, findRepository(instance, request).repository));
    })
    .get(`${repositoryPath}/default-branch`, (request, response) => {
      if (findRepository(instance, request).repository.lacksDefaultBranch)
        throw new Refusal(404, "The default branch does not exist.");
      response.json({ id: "refs/heads/main", displayId: "main", type: "BRANCH" });
    })
    .get("/repos", (request, response) => {
      const { projectkey, permission } = validated(repositoryQuery, request.query);
      const found = instance.repositories
        .filter(({ project }) => !projectkey || project.key.toLowerCase() === projectkey.toLowerCase())
        .filter((one) => holds(caller(instance, request), permission, one))
        .map((one) => repositoryJson(instance, one));
      response.json(page(found, request.query));
    })
    .get(`${repositoryPath}/webhooks/search`, (request, response) => {
      const { repository } = findRepository(instance, request, "REPO_ADMIN");
      const scopes = { repository, project: repository.project };
      const hooks = Object.entries(scopes)
        .filter(([scopeType]) => [request.query.scopeType ?? scopeType].flat().includes(scopeType))
        .flatMap(([scopeType, { hooks = [] }]) => hooks.map((hook) => ({ ...hook, scopeType })));
      response.json(page(hooks, request.query));
    });
}

function pullRoutes(instance: Instance): Router {
  const router = Router({ caseSensitive: true });

  router.get(pullPath, (request, response) => {
    response.json(pullJson(instance, findPull(instance, request).pull));
  });

  router.get(`${pullPath}/activities`, (request, response) => {
    const { pull, user } = findPull(instance, request);
    const newestFirst = pull.activities.toReversed().map((item) => activityJson(instance, pull, item, user));
    response.json(page(newestFirst, request.query, 100));
  });

  return router;
}
