import { z } from "zod";
import type { Pull, PullRef, Review } from "../../core/pull.ts";
import type { Api } from "../api.ts";
import { timestamp } from "../fields.ts";
import type { Merging } from "../forge.ts";
import { type HeadChange, inferCommit } from "../head-history.ts";
import { blockers } from "./blockers.ts";
import { approvalsSchema, list, mergeRequestPath, noteSchema, rethrowDenial, userSchema } from "./client.ts";
import { merge } from "./merge.ts";

/** A background job writes the note of an approval, so one just after a push may be of the commit before. */
const NOTE_LAG_MS = 60_000;

const versionSchema = z.object({
  id: z.int(),
  head_commit_sha: z.string().nullable(),
  created_at: timestamp,
});
const reviewerSchema = z.object({ user: userSchema, state: z.string() });

export function gitlabMerging(api: Api, botUser: string): Merging {
  return {
    reviews: (ref, pull) => reviews(api, ref, pull),
    blockers: (ref, pull, isIgnored) => blockers(api, ref, pull, isIgnored),
    merge: (ref, _pull, order) => merge(api, ref, order, botUser),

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
