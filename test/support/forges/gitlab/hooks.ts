// Webhooks as they are set up. A project's are shown to its Maintainers, and a group's to its Owners.
import { Router } from "express";
import { accessLevel, findGroup, findProject, groupLevel, projectRoute, Refusal, sendPage } from "./http.ts";
import { access, type Instance } from "./model.ts";

export function hookRoutes(instance: Instance): Router {
  const { bot } = instance.users;
  return Router()
    .get(`${projectRoute}/hooks`, (request, response) => {
      const project = findProject(instance, request.params.id);
      if (accessLevel(instance, project, bot) < access.maintainer) throw new Refusal(403, "403 Forbidden");
      sendPage(request, response, project.hooks);
    })
    .get("/groups/:id/hooks", (request, response, next) => {
      if (!instance.isEnterprise) return next();
      const group = findGroup(instance, request.params.id);
      if (groupLevel(instance, group, bot) < access.owner) throw new Refusal(403, "403 Forbidden");
      sendPage(request, response, group.hooks);
    });
}
