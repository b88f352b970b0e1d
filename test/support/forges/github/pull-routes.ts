import { type Request, Router } from "express";
import { git } from "../../../../scripts/lib/git.ts";
import { caller, findPull, findRepository, repoPath } from "./access.ts";
import { found, invalid, page, Refusal } from "./http.ts";
import { commentJson, pullJson, reviewJson } from "./json.ts";
import { mergeState, queueOf, rulesOf } from "./merge-state.ts";
import type { Instance } from "./model.ts";
import { addComment, change, merge } from "./pulls.ts";

const pullPath = `${repoPath}/pulls/:number`;

export function pullRoutes(instance: Instance): Router {
  return Router()
    .get(`${repoPath}/pulls`, (request, response) => {
      const open = findRepository(instance, request).pulls.filter((pull) => pull.open);
      response.json(page(open, request, response).map((pull) => pullJson(instance, pull)));
    })
    .get(pullPath, async (request, response) => {
      const pull = findPull(instance, request);
      const state = pull.unsettledReads-- > 0 ? "unknown" : await mergeState(instance, pull);
      response.json(pullJson(instance, pull, state));
    })
    .get(`${pullPath}/reviews`, (request, response) => {
      response.json(page(findPull(instance, request).reviews.map(reviewJson), request, response));
    })
    .put(`${pullPath}/reviews/:id/dismissals`, (request, response) => {
      const index = Number(request.params.id) - 1;
      const review = found(findPull(instance, request).reviews[index]);
      if (!["APPROVED", "CHANGES_REQUESTED"].includes(review.state)) {
        throw new Refusal(422, `Can not dismiss a ${review.state.toLowerCase()} pull request review`);
      }
      response.json(reviewJson(Object.assign(review, { state: "DISMISSED" }), index));
    })
    .get(`${pullPath}/commits`, async (request, response) => {
      const { repository, base, head } = findPull(instance, request);
      const all = (await git(repository.gitDir, "rev-list", `${base}..${head}`)).split("\n");
      const commit = { verification: { verified: false, reason: "unsigned" } };
      response.json(page(all, request, response).map((sha) => ({ sha, commit })));
    })
    .put(`${pullPath}/merge`, async (request, response) => {
      const pull = findPull(instance, request);
      const { repository } = pull;
      const { sha: head, merge_method: method = "merge" } = request.body ?? {};
      const sha = await repository.inTurn(async () => {
        if (queueOf(repository, pull.base))
          throw new Refusal(405, "Changes must be made through the merge queue");
        const needsLine = rulesOf(repository, pull.base).some(
          ({ type }) => type === "required_linear_history",
        );
        if (!repository.methods.includes(method) || (needsLine && method === "merge")) {
          throw new Refusal(405, `The ${method} method is not allowed on this repository.`);
        }
        if (pull.draft) throw new Refusal(405, "Pull Request is still a draft");
        if (!["clean", "unstable"].includes(await mergeState(instance, pull))) {
          throw new Refusal(405, "Pull Request is not mergeable");
        }
        if (head && head !== pull.head) {
          throw new Refusal(409, "Head branch was modified. Review and try the merge again.");
        }
        return merge(pull, method, caller(instance, request).login);
      });
      response.json({ sha, merged: true, message: "Pull Request successfully merged" });
      await change(instance, pull, "closed", {}, caller(instance, request).login);
    });
}

export function commentRoutes(instance: Instance): Router {
  function findComment(request: Request) {
    const all = findRepository(instance, request).pulls.flatMap(({ comments }) => comments);
    return found(all.find(({ id }) => String(id) === request.params.id));
  }

  return Router()
    .get(`${repoPath}/issues/:number/comments`, (request, response) => {
      response.json(page(findPull(instance, request).comments, request, response).map(commentJson));
    })
    .post(`${repoPath}/issues/:number/comments`, (request, response) => {
      const { comment } = addComment(
        instance,
        findPull(instance, request),
        caller(instance, request).login,
        textOf(request),
      );
      response.status(201).json(commentJson(comment));
    })
    .patch(`${repoPath}/issues/comments/:id`, (request, response) => {
      response.json(commentJson(Object.assign(findComment(request), { body: textOf(request) })));
    })
    .post(`${repoPath}/issues/comments/:id/reactions`, (request, response) => {
      const { reactions } = findComment(request);
      const [user, { content }] = [caller(instance, request).login, request.body];
      const isNew = !reactions.some((each) => each.user === user && each.content === content);
      if (isNew) reactions.push({ user, content });
      response.status(isNew ? 201 : 200).json({ content, user: { login: user } });
    });
}

function textOf({ body: { body } }: Request): string {
  if (!body.trim()) throw invalid("body", "Body cannot be blank");
  if ([...body].length > 65_536) throw invalid("body", "Body is too long (maximum is 65536 characters)");
  return body;
}
