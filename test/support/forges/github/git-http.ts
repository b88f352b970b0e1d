import { Router } from "express";
import { gitRoutes as smartHttp } from "../bitbucket/git-http.ts";
import { grantOf, visibleRepository } from "./access.ts";
import type { Site } from "./model.ts";

/** Fetches only. GitHub's credentials are checked here, and the Data Center stand-in speaks the protocol. */
export function gitRoutes(site: Site): Router {
  return Router().all("/:owner/:repo.git/*endpoint", (request, response, next) => {
    // Git sends a password only once it has been challenged, and takes no bearer token.
    response.set("WWW-Authenticate", 'Basic realm="GitHub"');
    const basic = /^Basic (.+)$/.exec(request.get("authorization") ?? "")?.[1] ?? "";
    const grant = grantOf(site, atob(basic).split(":")[1]);
    const { owner, slug, gitDir } = visibleRepository(site, grant, request.params.owner, request.params.repo);

    const user = { name: "fetcher", token: "checked" };
    const repository = { project: { key: owner }, slug, gitDir, permissions: new Map([[user, "REPO_READ"]]) };
    request.headers.authorization = `Bearer ${user.token}`;
    smartHttp({ users: [user], repositories: [repository] })(request, response, next);
  });
}
