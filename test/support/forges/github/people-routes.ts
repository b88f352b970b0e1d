import { Router } from "express";
import { caller, findRepository, repoPath } from "./access.ts";
import { found, notFound, page, Refusal } from "./http.ts";
import type { Site } from "./model.ts";

export function peopleRoutes(site: Site): Router {
  const isPerson = (login: string) => login in site.permissions;

  function membership(slug: string, user: string): string | undefined {
    const children = site.teams.filter(({ parent }) => parent === slug);
    if (children.some((child) => membership(child.slug, user) === "active")) return "active";
    return site.teams.find((team) => team.slug === slug)?.members[user];
  }

  return Router()
    .get("/user", (request, response) => {
      const { login, installedAt } = caller(site, request);
      if (installedAt) throw new Refusal(403, "Resource not accessible by integration");
      response.set("x-oauth-scopes", site.canReadPermissions ? "read:org, repo" : "repo").json({ login });
    })
    .get("/users/:login", (request, response) => {
      caller(site, request);
      const { login } = request.params;
      response.json({ login, type: isPerson(login) ? "User" : "Organization" });
    })
    .get(`${repoPath}/collaborators/:login/permission`, (request, response) => {
      findRepository(site, request);
      const { login } = request.params;
      if (!site.canReadPermissions)
        throw new Refusal(403, "Must have push access to view collaborator permission.");
      if (!isPerson(login)) throw new Refusal(404, `${login} is not a user`);
      response.json({ permission: site.permissions[login], user: { login } });
    })
    .get("/orgs/:org/teams", (request, response) => {
      caller(site, request);
      if (isPerson(request.params.org)) throw notFound();
      if (!site.canReadPermissions) throw new Refusal(403, "Must have admin rights to Repository.");
      const teams = page(site.teams, request, response);
      response.json(
        teams.map(({ name, slug, parent }) => ({ name, slug, parent: parent ? { slug: parent } : null })),
      );
    })
    .get("/orgs/:org/teams/:slug/memberships/:login", (request, response) => {
      caller(site, request);
      if (!site.canReadPermissions) throw notFound();
      response.json({ role: "member", state: found(membership(request.params.slug, request.params.login)) });
    });
}
