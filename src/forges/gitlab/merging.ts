import { z } from "zod";
import type { MergeParams, Pull, PullRef, Review } from "../../core/pull.ts";
import { type Api, ForgeError, isRefusal } from "../api.ts";
import { timestamp } from "../fields.ts";
import type { Merging } from "../forge.ts";
import { type HeadChange, inferCommit } from "../head-history.ts";
import { blockers } from "./blockers.ts";
import {
  approvalsSchema,
  list,
  mergeRequestPath,
  noteSchema,
  projectPath,
  projectSchema,
  userSchema,
} from "./client.ts";

/** A background job writes the note of an approval, so one just after a push may be of the commit before. */
const NOTE_LAG_MS = 60_000;

const versionSchema = z.object({
  id: z.int(),
  head_commit_sha: z.string().nullable(),
  created_at: timestamp,
});
const reviewerSchema = z.object({ user: userSchema, state: z.string() });

export function gitlabMerging(api: Api): Merging {
  return {
    reviews: (ref, pull) => reviews(api, ref, pull),
    blockers: (ref, pull, isIgnored) => blockers(api, ref, pull, isIgnored),

    async merge(ref, pull, order) {
      if (order.method) await checkMethod(api, ref, order.method);
      const body = {
        sha: order.head,
        squash: order.method ? order.method === "squash" : undefined,
        // Sent when false too, or the author's tick box would decide.
        should_remove_source_branch: order.deleteBranch && !pull.fork,
      };
      const { data } = await api
        .call("PUT", `${mergeRequestPath(ref)}/merge`, z.object({ state: z.string() }), body)
        .catch(rethrowDenial("The account may not merge"));
      if (data.state !== "merged") throw new ForgeError(`GitLab left the merge request ${data.state}`, 422);
      return "merged";
    },

    async discardApprovals(ref) {
      const { approved_by } = await api.get(`${mergeRequestPath(ref)}/approvals`, approvalsSchema);
      if (approved_by.length === 0) return;
      await api
        .write("PUT", `${mergeRequestPath(ref)}/reset_approvals`)
        .catch(rethrowDenial("Only a project or group access token may reset approvals"));
    },
  };
}

/** Reads `approved_by`, because `approved` is true of a merge request that needs no approval and has none. */
async function reviews(api: Api, ref: PullRef, pull: Pull): Promise<Review[]> {
  const request = mergeRequestPath(ref);
  const { approved_by } = await api.get(`${request}/approvals`, approvalsSchema);
  const requestingChanges = (await list(api, `${request}/reviewers`, reviewerSchema))
    .filter(({ state }) => state === "requested_changes")
    .map(({ user }) => user.username);
  const changeRequests = requestingChanges.map((user) => ({ user, approves: false, commit: null, at: null }));
  const approvals = approved_by.filter(({ user }) => !requestingChanges.includes(user.username));
  if (approvals.length === 0) return changeRequests;

  const history = await headHistory(api, ref);
  const haveTimes = approvals.every(({ approved_at }) => approved_at);
  const noted = haveTimes ? new Map<string, number>() : await approvalNotes(api, ref);
  const approving = approvals.map(({ user: { username: user }, approved_at }): Review => {
    const at = approved_at ?? noted.get(user);
    if (at === undefined) return { user, approves: true, commit: null, at: null };
    const from = approved_at ?? at - NOTE_LAG_MS;
    const inferred = inferCommit(history, pull.head, { from, to: at });
    return {
      user,
      approves: true,
      ...inferred,
      at,
      ...(from < at && !inferred.commit && { maxLagMs: at - from }),
    };
  });
  return [...approving, ...changeRequests];
}

/** By GitLab's clock: a commit's own dates are its author's to choose. */
async function headHistory(api: Api, ref: PullRef): Promise<HeadChange[]> {
  const versions = await list(api, `${mergeRequestPath(ref)}/versions`, versionSchema);
  return versions
    .sort((a, b) => a.id - b.id)
    .map(({ head_commit_sha, created_at }) => ({ head: head_commit_sha, at: created_at }));
}

/** When each person last approved, for servers whose approvals carry no time. */
async function approvalNotes(api: Api, ref: PullRef): Promise<Map<string, number>> {
  const notes = await list(api, `${mergeRequestPath(ref)}/notes`, noteSchema, { sort: "asc" });
  const approvals = notes.filter(({ system, body }) => system && body === "approved this merge request");
  return new Map(approvals.map(({ author, created_at }) => [author.username, created_at]));
}

/** A request chooses only whether to squash. The rest is the project's setting, which would silently win. */
async function checkMethod(
  api: Api,
  ref: PullRef,
  method: NonNullable<MergeParams["method"]>,
): Promise<void> {
  const { merge_method, squash_option } = await api.get(projectPath(ref.repo.uid), projectSchema);
  const isAllowed =
    method === "squash"
      ? squash_option !== "never"
      : squash_option !== "always" && (merge_method === "ff") === (method === "rebase");
  if (!isAllowed) throw new ForgeError(`The project's merge settings do not allow the method ${method}`, 422);
}

/** These calls answer a lack of permission with 401, which would be taken for an outage and tried again. */
function rethrowDenial(reason: string): (error: unknown) => never {
  return (error) => {
    throw isRefusal(error, 401) ? new ForgeError(`${reason}: ${error.message}`, 403) : error;
  };
}
