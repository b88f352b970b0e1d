import { z } from "zod";
import type { MergeOrder, Pull, PullRef } from "../../core/pull.ts";
import { type Api, ForgeError, isRefusal } from "../api.ts";
import type { Merging } from "../forge.ts";
import { blockers } from "./blockers.ts";
import { mergeRequestPath, projectPath } from "./rest.ts";
import { reviews } from "./reviews.ts";
import { approvalsSchema, projectSchema } from "./schemas.ts";

export function gitlabMerging(api: Api): Merging {
  return {
    reviews: (ref, pull) => reviews(api, ref, pull),
    blockers: (ref, pull, isIgnored) => blockers(api, ref, pull, isIgnored),
    merge: (ref, pull, order) => merge(api, ref, pull, order),
    discardApprovals: (ref) => resetApprovals(api, ref),
  };
}

async function resetApprovals(api: Api, ref: PullRef): Promise<void> {
  const { approved_by } = await api.get(`${mergeRequestPath(ref)}/approvals`, approvalsSchema);
  if (approved_by.length === 0) return;
  await api.write("PUT", `${mergeRequestPath(ref)}/reset_approvals`).catch((error: unknown) => {
    // The token has just been taken, so this 401 is no outage.
    throw isRefusal(error, 401)
      ? new ForgeError(`Only a project or group access token may reset approvals: ${error.message}`, 403)
      : error;
  });
}

async function merge(api: Api, ref: PullRef, pull: Pull, order: MergeOrder): Promise<void> {
  if (order.method) await checkMethod(api, ref, order.method);
  const body = {
    sha: order.head,
    squash: order.method ? order.method === "squash" : undefined,
    // Sent when false too, or the author's tick box would decide.
    should_remove_source_branch: order.deleteBranch && !pull.fork,
  };
  const { data } = await api
    .call("PUT", `${mergeRequestPath(ref)}/merge`, z.object({ state: z.string() }), body)
    .catch((error: unknown) => {
      // Here 401 means that the account may not merge into this branch, which no retry will mend.
      throw isRefusal(error, 401)
        ? new ForgeError(`The account may not merge: ${error.message}`, 403)
        : error;
    });
  if (data.state !== "merged") throw new ForgeError(`GitLab left the merge request ${data.state}`, 422);
}

/** A request chooses only whether to squash. The rest is the project's setting, which would silently win. */
async function checkMethod(api: Api, ref: PullRef, method: NonNullable<MergeOrder["method"]>): Promise<void> {
  const { merge_method, squash_option } = await api.get(projectPath(ref.repo.uid), projectSchema);
  const isAllowed =
    method === "squash"
      ? squash_option !== "never"
      : squash_option !== "always" && (merge_method === "ff") === (method === "rebase");
  if (!isAllowed) throw new ForgeError(`The project's merge settings do not allow the method ${method}`, 422);
}
