// GitLab runs a train in the background. Here a test takes each step.
import { Router } from "express";
import { z } from "zod";
import { botMayMerge, findRequest, found, projectRoute, Refusal, sendPage, validated } from "./http.ts";
import { checkSha, commitMerge, merge, mergeability, squashesOnMerge } from "./merge-requests.ts";
import type { Instance, MergeRequest, Pipeline } from "./model.ts";
import { createPipeline, isActive, isOfTrain, pipelineOfHead, pipelineStatus, setJob } from "./pipelines.ts";

const joinBody = z.object({
  sha: z.string().optional(),
  squash: z.boolean().optional(),
  auto_merge: z.boolean().optional(),
  when_pipeline_succeeds: z.boolean().optional(),
});

/** As a push, a new target branch or a failed pipeline does. */
export function abortAutoMerge(request: MergeRequest): void {
  for (const job of request.car?.pipeline?.jobs.filter(isActive) ?? []) job.status = "canceled";
  request.autoMerge = undefined;
  request.car = undefined;
}

/** Its commit is squashed and rebased as the merge will be, so the head need not be a parent. */
export async function startTrainPipeline(instance: Instance, request: MergeRequest): Promise<Pipeline> {
  const { project, iid, sha: sourceSha } = request;
  const { user } = found(request.autoMerge);
  const squashed = squashesOnMerge(request) ? await commitMerge(request, "squash") : sourceSha;
  const sha = await commitMerge(
    request,
    project.settings.merge_method === "ff" ? "rebase" : "merge",
    squashed,
  );
  const ref = `refs/merge-requests/${iid}/train`;
  const pipeline = createPipeline(instance, project, { sha, sourceSha, ref, user });
  setJob(instance, pipeline, { name: "test", status: "running", author: user });
  Object.assign(found(request.car), { status: "fresh", pipeline });
  return pipeline;
}

/** Ends the pipeline's job. Returns the target's new head, or null if the merge request is not merged. */
export async function endTrainPipeline(instance: Instance, request: MergeRequest, status = "success") {
  const car = found(request.car);
  const { user, sha } = found(request.autoMerge);
  const pipeline = car.pipeline ?? (await startTrainPipeline(instance, request));
  setJob(instance, pipeline, { name: "test", status, author: user });
  if (pipelineStatus(pipeline) === "running") return null;
  if (pipelineStatus(pipeline) !== "success" || sha !== request.sha) {
    abortAutoMerge(request);
    return null;
  }
  car.status = "merged";
  return merge(instance, request, user, {
    squash: squashesOnMerge(request),
    deleteBranch: request.removeSourceBranch && request.source === request.project,
    trainCommit: pipeline.sha,
  });
}

/** A finished pipeline of the head is needed. A failed one of an earlier train does not count against it. */
async function mayJoin(request: MergeRequest): Promise<boolean> {
  const pipeline = pipelineOfHead(request);
  if (!pipeline || ["created", "running"].includes(pipelineStatus(pipeline))) return false;
  return (await mergeability(request, { skipsCi: isOfTrain(pipeline) })).status === "mergeable";
}

export function mergeTrainRoutes(instance: Instance): Router {
  const route = `${projectRoute}/merge_trains/merge_requests/:iid`;
  const carJson = ({ iid, car }: MergeRequest) => ({
    id: car?.id,
    status: car?.status,
    merge_request: { iid },
  });

  return Router()
    .use((_request, _response, next) => next(instance.isEnterprise ? undefined : "router"))
    .get(route, (request, response) => {
      const target = findRequest(instance, request);
      found(target.car, "Merge Train Merge Request");
      response.json(carJson(target));
    })
    .post(route, async (request, response) => {
      const target = findRequest(instance, request);
      const { project } = target;
      const { sha, squash, auto_merge, when_pipeline_succeeds } = validated(joinBody, request.body);
      await project.inTurn(async () => {
        checkSha(target, sha);
        if (!botMayMerge(instance, project)) throw new Refusal(401, "401 Unauthorized");
        if (target.autoMerge) throw new Refusal(409, "Merge request is already set to Auto-Merge");
        target.squash ||= squash ?? false;
        const waits = auto_merge || when_pipeline_succeeds;
        const isReady = await mayJoin(target);
        if (!project.settings.merge_trains_enabled || (waits ? isReady : !isReady))
          throw new Refusal(400, "400 Bad request - Failed to merge");
        target.autoMerge = { sha: sha ?? target.sha, user: instance.users.bot };
        if (!waits) target.car = { id: instance.nextId(), status: "idle" };
      });
      const train = project.requests.filter(({ car }) => car);
      sendPage(request, response.status(target.car ? 201 : 202), train.map(carJson));
    });
}
