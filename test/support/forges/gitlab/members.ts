import { type Request, type Response, Router } from "express";
import {
  accessLevel,
  findGroup,
  findProject,
  found,
  groupLevel,
  projectRoute,
  Refusal,
  sendPage,
  visibleGroups,
} from "./http.ts";
import type { Group, Instance, User } from "./model.ts";

export function memberRoutes(instance: Instance): Router {
  const users = Object.values(instance.users);
  const groupJson = ({ id, full_path }: Group) => ({ id, full_path });
  const groupOf = ({ params }: Request) => findGroup(instance, params.id);

  /** Without `all_available`, a list has only the account's own groups. */
  function sendGroups(request: Request, response: Response, prefix = ""): void {
    const listed = visibleGroups(instance).filter(
      (group) =>
        group.full_path.startsWith(prefix) &&
        (request.query.all_available === "true" || groupLevel(instance, group, instance.users.bot) > 0),
    );
    sendPage(request, response, listed.map(groupJson));
  }

  function memberJson({ params }: Request, levelOf: (user: User) => number | undefined): object {
    const user = found(users.find((user) => String(user.id) === params.user && levelOf(user)));
    return { ...user, access_level: levelOf(user) };
  }

  return Router()
    .use(["/groups", `${projectRoute}/members`], (_request, _response, next) => {
      next(
        instance.mayReadPermissions ? undefined : new Refusal(403, { error: "insufficient_granular_scope" }),
      );
    })
    .get("/user", (_request, response) => void response.json(instance.users.bot))
    .get("/personal_access_tokens/self", (_request, response) => {
      const { scopes } = instance;
      if (!scopes) throw new Refusal(400, "400 Bad request");
      if (!instance.mayReadPermissions) throw new Refusal(403, { error: "insufficient_granular_scope" });
      response.json({ scopes, active: true });
    })
    .get("/users", (request, response) => {
      const wanted = String(request.query.username).toLowerCase();
      sendPage(
        request,
        response,
        users.filter(({ username }) => username === wanted),
      );
    })
    .get(`${projectRoute}/members/all/:user`, (request, response) => {
      const project = findProject(instance, request.params.id);
      response.json(memberJson(request, (user) => accessLevel(instance, project, user)));
    })
    .get("/groups", (request, response) => sendGroups(request, response))
    .get("/groups/:id", (request, response) => void response.json(groupJson(groupOf(request))))
    .get("/groups/:id/descendant_groups", (request, response) => {
      sendGroups(request, response, `${groupOf(request).full_path}/`);
    })
    .get("/groups/:id/members/:user", (request, response) => {
      const { members } = groupOf(request);
      response.json(memberJson(request, (user) => members.get(user)));
    });
}
