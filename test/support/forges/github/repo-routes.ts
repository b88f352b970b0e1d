import { Router } from "express";
import { hasCommit, readRef } from "../bitbucket/repositories.ts";
import { caller, findRepository, repoPath } from "./access.ts";
import { found, invalid, notFound, page, Refusal } from "./http.ts";
import { repositoryJson } from "./json.ts";
import { advanceQueue } from "./merge-queue.ts";
import { behindBy, latestRuns, latestStatuses, protectionOf, rulesOf } from "./merge-state.ts";
import type { Instance, Repository } from "./model.ts";
import { removeBranch } from "./pulls.ts";

export const tipOf = (repository: Repository, branch: string) =>
  readRef(repository, branch).then(
    ({ commit }) => commit,
    () => undefined,
  );

export function branchRoutes(instance: Instance): Router {
  return Router()
    .get(repoPath, (request, response) => {
      // This is the account's role, whatever the token may do. For an App's token all are false.
      const role = instance.permissions[caller(instance, request).login];
      const permissions = {
        admin: role === "admin",
        push: role === "admin" || role === "write",
        pull: !!role,
      };
      response.json({ ...repositoryJson(instance, findRepository(instance, request)), permissions });
    })
    .get(`${repoPath}/branches/*branch`, async (request, response) => {
      const [repository, name] = [findRepository(instance, request), request.params.branch.join("/")];
      const sha = found(await tipOf(repository, name));
      const protection = protectionOf(repository, name);
      const checks = protection?.checks ?? [];
      const required_status_checks = {
        enforcement_level: checks.length > 0 ? "non_admins" : "off",
        contexts: checks.map(({ context }) => context),
        checks,
      };
      response.json({ name, commit: { sha }, protection: { enabled: !!protection, required_status_checks } });
    })
    .get(`${repoPath}/rules/branches/*branch`, (request, response) => {
      if (instance.isOld) throw notFound();
      const rules = rulesOf(findRepository(instance, request), request.params.branch.join("/"));
      response.json(page(rules, request, response));
    })
    .get(`${repoPath}/activity`, (request, response) => {
      const all = findRepository(instance, request).activity.filter(({ ref }) => ref === request.query.ref);
      response.json(all.toReversed().slice(0, Number(request.query.per_page ?? 30)));
    })
    .get(`${repoPath}/compare/:range`, async (request, response) => {
      const [base, head] = request.params.range.split("...");
      response.json({ behind_by: await behindBy(findRepository(instance, request), base, head) });
    })
    .get(`${repoPath}/git/ref/heads/*branch`, async (request, response) => {
      const sha = found(await tipOf(findRepository(instance, request), request.params.branch.join("/")));
      response.json({ object: { type: "commit", sha } });
    })
    .delete(`${repoPath}/git/refs/heads/*branch`, async (request, response) => {
      const [repository, name] = [findRepository(instance, request), request.params.branch.join("/")];
      if (!(await tipOf(repository, name))) throw new Refusal(422, "Reference does not exist");
      await removeBranch(repository, name);
      response.status(204).end();
    });
}

export function statusRoutes(instance: Instance): Router {
  return Router()
    .post(`${repoPath}/statuses/:sha`, async (request, response) => {
      const [repository, { sha }] = [findRepository(instance, request), request.params];
      if (!(await hasCommit(repository, sha))) throw new Refusal(422, `No commit found for SHA: ${sha}`);
      const status = { context: "default", ...request.body, sha };
      for (const [field, limit] of Object.entries({ context: 255, description: 140 })) {
        const text = status[field] ?? "";
        if (/[\u{10000}-\u{10ffff}]/u.test(text))
          throw invalid(field, `${field} doesn't accept 4-byte Unicode`);
        if (text.length > limit)
          throw invalid(field, `${field} is too long (maximum is ${limit} characters)`);
      }
      const earlier = repository.statuses.filter(
        (each) => each.sha === sha && each.context === status.context,
      );
      if (earlier.length >= 1000) {
        throw invalid("context", "This SHA and context has reached the maximum number of statuses.");
      }
      const app = caller(instance, request).installedAt && instance.app;
      repository.statuses.push(
        app ? { ...status, app: { id: app.id, slug: app.slug, isPrivate: true } } : status,
      );
      if (repository.queue) await repository.inTurn(() => advanceQueue(instance, repository));
      response.status(201).json(status);
    })
    .get(`${repoPath}/commits/:sha/status`, (request, response) => {
      const all = latestStatuses(findRepository(instance, request), request.params.sha);
      const statuses = page(all, request, response).map(({ app: _app, ...status }) => status);
      response.json({ total_count: all.length, statuses });
    })
    .get("/apps/:slug", (request, response) => {
      caller(instance, request);
      const apps = instance.repositories.flatMap(({ statuses }) => statuses.flatMap(({ app }) => app ?? []));
      const { id, slug, isPrivate } = found(apps.find((app) => app.slug === request.params.slug));
      if (isPrivate) throw notFound();
      response.json({ id, slug });
    })
    .get(`${repoPath}/commits/:sha/check-runs`, (request, response) => {
      // Only within a suite does a run replace another.
      const all = latestRuns(findRepository(instance, request), request.params.sha, ({ suite }) => suite);
      const check_runs = page(all, request, response).map(({ id, name, conclusion, appId }) => ({
        id,
        name,
        conclusion,
        status: conclusion ? "completed" : "in_progress",
        app: { id: appId },
      }));
      response.json({ total_count: all.length, check_runs });
    });
}
