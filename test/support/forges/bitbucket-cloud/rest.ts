import express, { type Request, type RequestHandler, Router } from "express";
import { z } from "zod";
import { botUser } from "../names.ts";
import { authenticate, findRepository, page, Refusal, validated } from "./http.ts";
import { buildJson, commentJson, pullJson, repositoryJson } from "./json.ts";
import { mergeChecks, mergePull } from "./merging.ts";
import type { Instance, Pull } from "./model.ts";
import { addComment, announce } from "./pulls.ts";
import { findCommit, putBuild } from "./repositories.ts";

const repo = "/repositories/:workspace/:slug";
const pull = `${repo}/pullrequests/:id`;

const commentBody = z.object({ content: z.object({ raw: z.string().min(1).max(32_768) }) });
const buildBody = z.object({
  key: z.string().min(1).max(40),
  name: z.string().max(255).optional(),
  state: z.enum(["INPROGRESS", "SUCCESSFUL", "FAILED", "STOPPED"]),
  description: z.string().optional(),
  url: z.url({ hostname: /\./, error: "Enter a valid URL." }),
  refname: z.string().optional(),
});
const mergeBody = z.object({
  type: z.string(),
  merge_strategy: z.enum(["merge_commit", "squash", "rebase_fast_forward"]).default("merge_commit"),
  close_source_branch: z.boolean().default(false),
});

/** Everything under /2.0. */
export function restRoutes(instance: Instance): Router {
  return Router()
    .use((request, _response, next) => {
      authenticate(instance, request, "api");
      next();
    })
    .use(express.json({ limit: "1mb" }))
    .use(`${repo}/pullrequests`, requireScope(instance, "pullrequest"))
    .use(
      peopleRoutes(instance),
      hookRoutes(instance),
      commitRoutes(instance),
      pullRoutes(instance),
      mergeRoutes(instance),
    )
    .use(() => {
      throw new Refusal(404, "Resource not found");
    });
}

function requireScope(instance: Instance, scope: Instance["lacksScopes"][number]): RequestHandler {
  return (_request, _response, next) => {
    if (instance.lacksScopes.includes(scope)) throw new Refusal(403, `The token lacks the scope ${scope}.`);
    next();
  };
}

function hookRoutes(instance: Instance): Router {
  return Router()
    .get(`${repo}/hooks`, requireScope(instance, "webhook"), (request, response) => {
      const { permissions, hooks = [] } = findRepository(instance, request);
      if (permissions.get(instance.bot) !== "admin") throw new Refusal(403, "Forbidden");
      response.json(page(instance, request, hooks));
    })
    .get("/workspaces/:workspace/hooks", requireScope(instance, "webhook"), (request, response) => {
      if (!instance.ownsWorkspace) throw new Refusal(403, "Forbidden");
      response.json(page(instance, request, instance.workspaceHooks));
    });
}

function findPull(instance: Instance, request: Request): Pull {
  const found = findRepository(instance, request).pulls.find(({ id }) => String(id) === request.params.id);
  if (!found) throw new Refusal(404, "No such pull request");
  return found;
}

function peopleRoutes(instance: Instance): Router {
  return Router()
    .get("/user", (_request, response) => {
      if (instance.tokenKind === "access")
        throw new Refusal(403, "This API is not accessible by this authentication mechanism");
      response.json({ ...instance.bot, username: botUser });
    })
    .get("/workspaces/:workspace/permissions/repositories/:slug", (request, response) => {
      const { permissions } = findRepository(instance, request);
      if (!instance.mayReadPermissions) throw new Refusal(403, "Access denied. You must have admin access.");
      const { q } = request.query;
      const grants = [...permissions]
        .filter(([user]) => q === undefined || q === `user.account_id="${user.account_id}"`)
        .map(([user, permission]) => ({ type: "repository_permission", user, permission }));
      response.json(page(instance, request, grants));
    });
}

function commitRoutes(instance: Instance): Router {
  async function resolve(request: Request, name: string): Promise<string> {
    const hash = await findCommit(findRepository(instance, request), name);
    if (!hash) throw new Refusal(404, `${name} not found`);
    return hash;
  }

  return Router()
    .get(repo, (request, response) => {
      const mainbranch = { type: "branch", name: "main" };
      response.json({ ...repositoryJson(instance, findRepository(instance, request)), mainbranch });
    })
    .get(`${repo}/commit/:hash`, async (request, response) => {
      response.json({ hash: await resolve(request, request.params.hash) });
    })
    .get(`${repo}/refs/branches/:name`, async (request, response) => {
      const { name } = request.params;
      response.json({ name, target: { hash: await resolve(request, `refs/heads/${name}`) } });
    })
    .post(`${repo}/commit/:hash/statuses/build`, async (request, response) => {
      const build = {
        ...validated(buildBody, request.body),
        commit: await resolve(request, request.params.hash),
      };
      putBuild(findRepository(instance, request), build);
      response.status(201).json(buildJson(build));
    });
}

function pullRoutes(instance: Instance): Router {
  return Router()
    .get(`${repo}/pullrequests`, (request, response) => {
      const open = findRepository(instance, request).pulls.filter(({ state }) => state === "OPEN");
      response.json(
        page(
          instance,
          request,
          open.map((one) => pullJson(instance, one)),
          50,
        ),
      );
    })
    .get(pull, (request, response) => {
      response.json(pullJson(instance, findPull(instance, request)));
    })
    .get(`${pull}/activity`, (request, response) => {
      response.json(page(instance, request, findPull(instance, request).activity.toReversed(), 50));
    })
    .get(`${pull}/statuses`, (request, response) => {
      const { target, heads } = findPull(instance, request);
      response.json(
        page(instance, request, target.builds.filter(({ commit }) => heads.includes(commit)).map(buildJson)),
      );
    })
    .get(`${pull}/comments`, (request, response) => {
      response.json(page(instance, request, findPull(instance, request).comments.map(commentJson)));
    })
    .post(`${pull}/comments`, (request, response) => {
      const { raw } = validated(commentBody, request.body).content;
      response
        .status(201)
        .json(commentJson(addComment(instance, findPull(instance, request), instance.bot, raw).comment));
    })
    .put(`${pull}/comments/:commentId`, (request, response) => {
      const found = findPull(instance, request);
      const comment = found.comments.find(({ id }) => String(id) === request.params.commentId);
      if (!comment) throw new Refusal(404, "No such comment");
      if (comment.user !== instance.bot) throw new Refusal(403, "You can only edit your own comments.");
      comment.raw = validated(commentBody, request.body).content.raw;
      void announce(instance, "comment_updated", found, instance.bot, comment);
      response.json(commentJson(comment));
    });
}

function mergeRoutes(instance: Instance): Router {
  /** A slow merge is pending when first asked about, and happens at the second time. */
  const tasks = new Map<string, { asked: boolean; merge(): Promise<object> }>();

  return Router()
    .get(`${pull}/mergeability/checks`, async (request, response) => {
      const values = await mergeChecks(findPull(instance, request));
      response.json({ size: values.length, values });
    })
    .post(`${pull}/merge`, async (request, response) => {
      const found = findPull(instance, request);
      const { merge_strategy: strategy, close_source_branch: closeBranch } = validated(
        mergeBody,
        request.body,
      );
      if (found.queued) throw new Refusal(400, "This pull request is already queued.");
      const merge = async () => {
        if (found.target.hasMergeQueue) found.queued = true;
        else await mergePull(instance, found, instance.bot, { strategy, closeBranch });
        return pullJson(instance, found);
      };
      if (!instance.slowMerges) return void response.json(await merge());
      const taskId = String(instance.nextId());
      tasks.set(taskId, { asked: false, merge });
      response.status(202).location(`${instance.baseUrl}${request.originalUrl}/task-status/${taskId}`).end();
    })
    .get(`${pull}/merge/task-status/:taskId`, async (request, response) => {
      const task = tasks.get(request.params.taskId);
      if (!task) throw new Refusal(400, "No such task");
      if (task.asked) return void response.json({ task_status: "SUCCESS", merge_result: await task.merge() });
      task.asked = true;
      response.json({ task_status: "PENDING" });
    });
}
