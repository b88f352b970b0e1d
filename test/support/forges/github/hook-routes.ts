// The settings of webhooks. They do not decide what the stand-in sends.
import { type Request, type Response, Router } from "express";
import { caller, findRepository, repoPath } from "./access.ts";
import { notFound, page } from "./http.ts";
import { hookConfigJson } from "./json.ts";
import type { Hook, Instance } from "./model.ts";

export function hookRoutes(instance: Instance): Router {
  function list(hooks: Hook[], scope: string, request: Request, response: Response) {
    const { login, installedAt, permissions, scopes = ["repo"] } = caller(instance, request);
    const isAdmin = installedAt || instance.permissions[login] === "admin";
    if (!isAdmin || !(permissions || scopes.includes(scope))) throw notFound();
    const all = hooks.map(({ active = true, events, ...hook }) => ({
      active,
      events,
      config: hookConfigJson(hook),
    }));
    response.json(page(all, request, response));
  }

  return Router()
    .get(`${repoPath}/hooks`, (request, response) => {
      list(findRepository(instance, request).hooks, "repo", request, response);
    })
    .get("/orgs/:org/hooks", (request, response) => {
      if (request.params.org in instance.permissions) throw notFound();
      list(instance.organizationHooks, "admin:org_hook", request, response);
    });
}
