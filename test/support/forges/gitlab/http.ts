// GitLab's refusals and paging, and what the bot may reach.
import type { ErrorRequestHandler, Request, Response } from "express";
import type { ZodType } from "zod";
import type { Group, Instance, MergeRequest, Project, User } from "./model.ts";

// Far below GitLab's 100, so that a client that reads one page misses things.
const pageSize = 3;

export const projectRoute = "/projects/:id";
export const requestRoute = `${projectRoute}/merge_requests/:iid`;

export class Refusal extends Error {
  readonly status: number;
  readonly body: object;

  constructor(status: number, body: string | object) {
    super(JSON.stringify(body));
    this.status = status;
    this.body = typeof body === "string" ? { message: body } : body;
  }
}

export const sendError: ErrorRequestHandler = (error, _request, response, _next) => {
  const refusal = error instanceof Refusal ? error : new Refusal(error.status ?? 500, String(error));
  response.status(refusal.status).json(refusal.body);
};

export function found<T>(thing: T | undefined, kind?: string): T {
  if (thing === undefined) throw new Refusal(404, kind ? `404 ${kind} Not Found` : "404 Not found");
  return thing;
}

export function validated<T>(schema: ZodType<T>, input: unknown): T {
  const result = schema.safeParse(input);
  if (result.success) return result.data;
  throw new Refusal(400, { error: `${result.error.issues[0]?.path.join(".")} is invalid` });
}

export function sendPage(request: Request, response: Response, all: object[]): void {
  const size = Math.min(Number(request.query.per_page ?? 20), pageSize);
  const page = Number(request.query.page ?? 1);
  response.set({ "X-Page": String(page), "X-Next-Page": page * size < all.length ? String(page + 1) : "" });
  response.json(all.slice((page - 1) * size, page * size));
}

export function accessLevel(instance: Instance, project: Project, user: User): number {
  const above = instance.groups.filter(({ full_path }) => project.fullPath.startsWith(`${full_path}/`));
  return Math.max(...[project, ...above].map(({ members }) => members.get(user) ?? 0));
}

export function groupLevel(instance: Instance, { full_path }: Group, user: User): number {
  const within = instance.groups.filter((group) => `${full_path}/`.startsWith(`${group.full_path}/`));
  return Math.max(...within.map(({ members }) => members.get(user) ?? 0));
}

export function visibleGroups(instance: Instance): Group[] {
  return instance.groups.filter(
    (group) => !group.isPrivate || groupLevel(instance, group, instance.users.bot) > 0,
  );
}

export function findGroup(instance: Instance, idOrPath: unknown): Group {
  return found(
    visibleGroups(instance).find(({ id, full_path }) => String(id) === idOrPath || full_path === idOrPath),
    "Group",
  );
}

/** A private project looks to a stranger like none at all. */
export function findProject(instance: Instance, idOrPath: unknown): Project {
  const visible = instance.projects.filter(
    (project) => accessLevel(instance, project, instance.users.bot) > 0,
  );
  return found(
    visible.find(({ id, fullPath }) => String(id) === idOrPath || fullPath === idOrPath),
    "Project",
  );
}

export function botMayMerge(instance: Instance, project: Project): boolean {
  const { bot } = instance.users;
  return (
    accessLevel(instance, project, bot) >= project.mayMerge.level || project.mayMerge.users.includes(bot)
  );
}

export function findRequest(instance: Instance, { params }: Request): MergeRequest {
  return found(findProject(instance, params.id).requests.find(({ iid }) => String(iid) === params.iid));
}
