// The settings behind the merge checks, the merge itself and deleting the branch.
import { type Request, Router } from "express";
import { z } from "zod";
import { git } from "../../../../scripts/lib/git.ts";
import { findPull, findRepository, pullPath, repositoryPath } from "./access.ts";
import { Refusal, validated } from "./errors.ts";
import { pullJson } from "./json.ts";
import { checkMerge } from "./merge-checks.ts";
import type { Instance } from "./model.ts";
import { page } from "./paging.ts";
import { mergePull } from "./pulls.ts";
import { deleteBranch, hasBranch, readRef } from "./repositories.ts";

const methods = { "no-ff": "merge", "rebase-ff-only": "rebase", squash: "squash" } as const;
const mergeRequest = z.object({ strategyId: z.enum(["no-ff", "rebase-ff-only", "squash"]).default("no-ff") });
const branchName = z
  .string()
  .regex(/^refs\/heads\//)
  .transform((ref) => ref.slice("refs/heads/".length));

export function mergeRoutes(instance: Instance): Router {
  const router = Router({ caseSensitive: true });

  router.get(`${pullPath}/merge`, async (request, response) => {
    const { pull, user } = findPull(instance, request);
    response.json(await checkMerge(pull, user, request));
  });

  router.post(`${pullPath}/merge`, async (request, response) => {
    findRepository(instance, request, "REPO_WRITE");
    const { pull, user } = findPull(instance, request);
    const { strategyId } = validated(mergeRequest, request.body ?? {});
    if (Number(request.query.version ?? -1) !== pull.version) {
      const message = "You are attempting to modify a pull request based on out-of-date information.";
      throw new Refusal(409, message, "pull.PullRequestOutOfDateException");
    }
    const { canMerge, conflicted, vetoes } = await checkMerge(pull, user, request);
    if (!canMerge) {
      const message = "Merging the pull request has been vetoed.";
      throw new Refusal(409, message, "pull.PullRequestMergeVetoedException", { conflicted, vetoes });
    }
    if (pull.to.repository.checks.hasMergeQueue) pull.isQueued = true;
    else await mergePull(instance, pull, user, methods[strategyId]);
    response.json(pullJson(instance, pull));
  });

  router.get(`${repositoryPath}/settings/pull-requests`, (request, response) => {
    const { minimumBuilds } = findRepository(instance, request).repository.checks;
    response.json({
      requiredAllApprovers: false,
      requiredApprovers: 0,
      requiredSuccessfulBuilds: minimumBuilds,
    });
  });

  router.get(`${repositoryPath}/commits`, async (request, response) => {
    const { repository } = findRepository(instance, request);
    const { until } = validated(z.object({ until: branchName }), request.query);
    if (!(await hasBranch(repository, until))) throw new Refusal(404, `Commit '${until}' does not exist.`);
    const ids = await git(repository.gitDir, "rev-list", `refs/heads/${until}`);
    response.json(
      page(
        ids.split("\n").map((id) => ({ id })),
        request.query,
      ),
    );
  });

  return router;
}

export function requiredBuildRoutes(instance: Instance): Router {
  return Router({ caseSensitive: true }).get(`${repositoryPath}/conditions`, (request, response) => {
    const { requiredBuilds } = findRepository(instance, request).repository.checks;
    const conditions = requiredBuilds.map(({ branch, keys, forMergeQueueOnly }, id) => ({
      id,
      buildParentKeys: keys,
      refMatcher: branch.includes("*")
        ? { id: branch, displayId: branch, type: { id: "PATTERN", name: "Pattern" } }
        : { id: `refs/heads/${branch}`, displayId: branch, type: { id: "BRANCH", name: "Branch" } },
      requiredForPullRequest: !forMergeQueueOnly,
      requiredForMergeQueue: true,
    }));
    response.json(page(conditions, request.query));
  });
}

export function branchRoutes(instance: Instance): Router {
  return Router({ caseSensitive: true }).delete(
    `${repositoryPath}/branches`,
    async (request: Request, response) => {
      const { repository } = findRepository(instance, request, "REPO_WRITE");
      const { name, endPoint } = validated(
        z.object({ name: branchName, endPoint: z.string().optional() }),
        request.body,
      );
      if (await hasBranch(repository, name)) {
        const { commit } = await readRef(repository, name);
        if (endPoint && endPoint !== commit) throw new Refusal(400, `${name} does not point to ${endPoint}.`);
        await deleteBranch(repository, name);
      }
      response.status(204).end();
    },
  );
}
