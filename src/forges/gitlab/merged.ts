import { z } from "zod";
import type { Merge, PullRef } from "../../core/pull.ts";
import { type Api, nullOn } from "../api.ts";
import { commitHash, path } from "../fields.ts";
import { type MergeRequest, projectPath } from "./client.ts";
import { isOfTrain } from "./pipelines.ts";

const commitSchema = z.object({ id: commitHash });

export async function readMerge(api: Api, ref: PullRef, request: MergeRequest): Promise<Merge | undefined> {
  const commit =
    request.merge_commit_sha ?? request.squash_commit_sha ?? (await fastForwardedTo(api, ref, request));
  if (!commit) return undefined;
  return {
    commit,
    // The target's head when the last diff was made. `base_sha`, the merge base, may be older.
    before: request.diff_refs?.start_sha ?? null,
    at: request.merged_at ?? null,
    user: (request.merge_user ?? request.merged_by)?.username ?? null,
  };
}

/**
 * The head, or the commit that a merge train tested. If GitLab rebased it otherwise as it merged, the API does not
 * name that commit, so the target's present head stands in.
 */
async function fastForwardedTo(api: Api, ref: PullRef, request: MergeRequest): Promise<string | null> {
  const { sha, target_branch: target, head_pipeline: pipeline } = request;
  const repository = `${projectPath(ref.repo.uid)}/repository`;
  const branch = await api.find(repository + path`/branches/${target}`, z.object({ commit: commitSchema }));
  const tip = branch?.commit.id;
  if (!tip || !sha || tip === sha) return tip ?? sha;
  for (const commit of pipeline && isOfTrain(pipeline) ? [pipeline.sha, sha] : [sha]) {
    const base = await api
      .get(repository + path`/merge_base?refs[]=${commit}&refs[]=${tip}`, commitSchema)
      .catch(nullOn([400, 404]));
    if (base?.id === commit) return commit;
  }
  return tip;
}
