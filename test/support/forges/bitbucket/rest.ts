import express, { type RequestHandler, Router } from "express";
import { z } from "zod";
import { findPull, pullPath, requireCredentials } from "./access.ts";
import { buildRoutes } from "./builds.ts";
import { commentRoutes } from "./comments.ts";
import { Refusal, validated } from "./errors.ts";
import { activityJson, pullJson } from "./json.ts";
import type { Site } from "./model.ts";

// Administrators set this cap. A low one makes a client that ignores `nextPageStart` miss things.
const maxPageSize = 100;

const pageQuery = z.object({
  start: z.coerce.number().int().min(0).default(0),
  limit: z.coerce.number().int().min(1).default(25),
});

/** Everything under /rest. A new group of endpoints is one more router here. */
export function restRoutes(site: Site): Router {
  return Router({ caseSensitive: true })
    .use(requireCredentials(site), checkWrite, express.json({ limit: "10mb" }))
    .use(
      ["/api/1.0", "/api/latest"],
      serverRoutes(),
      pullRoutes(site),
      commentRoutes(site),
      buildRoutes(site),
    );
}

const checkWrite: RequestHandler = (request, response, next) => {
  if (request.method === "GET" || request.method === "HEAD") return next();
  if (request.get("x-atlassian-token") !== "no-check") {
    response.status(403).type("text").send("XSRF check failed");
    return;
  }
  if (request.is("application/json") === false) throw new Refusal(415, "Unsupported Media Type");
  next();
};

function serverRoutes(): Router {
  return Router({ caseSensitive: true }).get("/application-properties", (_request, response) => {
    response.json({ version: "9.4.0", buildNumber: "9004000", buildDate: "0", displayName: "Bitbucket" });
  });
}

function pullRoutes(site: Site): Router {
  const router = Router({ caseSensitive: true });

  router.get(pullPath, (request, response) => {
    response.json(pullJson(site, findPull(site, request).pull));
  });

  router.get(`${pullPath}/activities`, (request, response) => {
    const { pull, user } = findPull(site, request);
    const newestFirst = pull.activities.toReversed().map((item) => activityJson(site, pull, item, user));
    response.json(page(newestFirst, request.query));
  });

  return router;
}

function page(all: object[], query: unknown): object {
  const { start, limit: asked } = validated(pageQuery, query);
  const limit = Math.min(asked, maxPageSize);
  const values = all.slice(start, start + limit);
  const isLastPage = start + limit >= all.length;
  const nextPageStart = isLastPage ? undefined : start + limit;
  return { size: values.length, limit, isLastPage, values, start, nextPageStart };
}
