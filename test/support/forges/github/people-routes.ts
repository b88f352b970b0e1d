import { Router } from "express";
import { caller, findRepository, repoPath } from "./access.ts";
import { found, notFound, page, Refusal } from "./http.ts";
import { repositoryJson } from "./json.ts";
import type { Instance } from "./model.ts";

export function peopleRoutes(instance: Instance): Router {
  const isPerson = (login: string) => login in instance.permissions;

  function membership(slug: string, user: string): string | undefined {
    const children = instance.teams.filter(({ parent }) => parent === slug);
    if (children.some((child) => membership(child.slug, user) === "active")) return "active";
    return instance.teams.find((team) => team.slug === slug)?.members[user];
  }

  return Router()
    .get("/user", (request, response) => {
      const { login, installedAt, permissions, scopes } = caller(instance, request);
      if (installedAt) throw new Refusal(403, "Resource not accessible by integration");
      const usual = instance.canReadPermissions ? ["read:org", "repo"] : ["repo"];
      if (!permissions) response.set("x-oauth-scopes", (scopes ?? usual).join(", "));
      response.json({ login });
    })
    .get("/installation/repositories", (request, response) => {
      const { installedAt } = caller(instance, request);
      if (!installedAt) throw new Refusal(403, "You must authenticate with an installation access token");
      const all = instance.repositories.filter(({ owner }) => owner === installedAt);
      const repositories = page(all, request, response).map((each) => repositoryJson(instance, each));
      response.json({ total_count: all.length, repositories });
    })
    .get("/users/:login", (request, response) => {
      caller(instance, request);
      const { login } = request.params;
      response.json({ login, type: isPerson(login) ? "User" : "Organization" });
    })
    .get(`${repoPath}/collaborators/:login/permission`, (request, response) => {
      findRepository(instance, request);
      const { login } = request.params;
      if (!instance.canReadPermissions)
        throw new Refusal(403, "Must have push access to view collaborator permission.");
      if (!isPerson(login)) throw new Refusal(404, `${login} is not a user`);
      response.json({ permission: instance.permissions[login], user: { login } });
    })
    .get("/orgs/:org/teams", (request, response) => {
      caller(instance, request);
      if (isPerson(request.params.org)) throw notFound();
      if (!instance.canReadPermissions) throw new Refusal(403, "Must have admin rights to Repository.");
      const teams = page(instance.teams, request, response);
      response.json(
        teams.map(({ name, slug, parent }) => ({ name, slug, parent: parent ? { slug: parent } : null })),
      );
    })
    .get("/orgs/:org/teams/:slug/memberships/:login", (request, response) => {
      caller(instance, request);
      if (!instance.canReadPermissions) throw notFound();
      response.json({ role: "member", state: found(membership(request.params.slug, request.params.login)) });
    });
}
