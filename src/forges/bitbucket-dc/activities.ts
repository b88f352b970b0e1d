// What only a pull request's history tells: who merged it, and when a review was given.

import { z } from "zod";
import type { Merge, PullRef, Review } from "../../core/pull.ts";
import { type Api, nullOn } from "../api.ts";
import { commitHash, timestamp } from "../fields.ts";
import { type DataCenterPull, list, pullPath, tipOf, userSchema } from "./client.ts";

const VERDICTS: Record<string, string> = { APPROVED: "APPROVED", NEEDS_WORK: "REVIEWED" };

const activitySchema = z.object({
  id: z.int(),
  action: z.string(),
  createdDate: timestamp,
  user: userSchema.nullish(),
  /** Of MERGED. */
  commit: z.object({ id: commitHash }).nullish(),
  /** Of RESCOPED, which a push to either branch adds. */
  fromHash: z.string().nullish(),
  previousFromHash: z.string().nullish(),
});

type Activity = z.output<typeof activitySchema>;

/** A plugin may add activities of any shape, so only those with one of these actions are read. */
const READ_ACTIONS = ["MERGED", "RESCOPED", ...Object.values(VERDICTS)];

const otherActivitySchema = z
  .object({ action: z.string().nullish() })
  .refine(({ action }) => !READ_ACTIONS.includes(action ?? ""))
  .transform(() => null);

const participants = z.array(
  z.object({ user: userSchema, status: z.string(), lastReviewedCommit: commitHash.nullish() }),
);

const reviewersSchema = z.object({ reviewers: participants, participants });

export async function readMerge(api: Api, ref: PullRef, pull: DataCenterPull): Promise<Merge> {
  const merged = (await activitiesOf(api, ref)).findLast(({ action }) => action === "MERGED");
  // Bitbucket names no commit for a merge that was made elsewhere and pushed.
  const commit =
    pull.properties?.mergeCommit?.id ??
    merged?.commit?.id ??
    (await tipOf(api, ref.repo, pull.toRef.id).catch(nullOn(404))) ??
    pull.fromRef.latestCommit;
  return {
    commit,
    // Neither ref moves once the pull request is merged.
    before: pull.toRef.latestCommit,
    at: pull.closedDate ?? merged?.createdDate ?? null,
    user: merged?.user?.name ?? null,
  };
}

export async function readReviews(api: Api, ref: PullRef): Promise<Review[]> {
  const { reviewers, participants } = await api.get(pullPath(ref), reviewersSchema);
  const verdicts = [...reviewers, ...participants].filter(({ status }) => status !== "UNAPPROVED");
  const activities = verdicts.some(({ status }) => status === "APPROVED") ? await activitiesOf(api, ref) : [];
  return verdicts.map(({ user: { name }, status, lastReviewedCommit: commit = null }) => {
    const given = activities.findLast(
      ({ action, user }) => action === VERDICTS[status] && user?.name === name,
    );
    const approves = status === "APPROVED";
    const isCertain = !approves || (given !== undefined && wasHead(commit, given, activities));
    return { user: name, approves, commit: isCertain ? commit : null, at: given?.createdDate ?? null };
  });
}

/**
 * Finishing a review sets `lastReviewedCommit`, and needs no new verdict. So once something has been pushed after the
 * approval, the commit counts only if that push, or an earlier one, replaced it.
 */
function wasHead(commit: string | null, approval: Activity, activities: Activity[]): boolean {
  const pushes = activities.filter(({ fromHash, previousFromHash }) => fromHash !== previousFromHash);
  const next = pushes.find(({ id }) => id > approval.id);
  return !next || pushes.some(({ id, previousFromHash }) => id <= next.id && previousFromHash === commit);
}

/** Oldest first. */
async function activitiesOf(api: Api, ref: PullRef): Promise<Activity[]> {
  const all = await list(api, `${pullPath(ref)}/activities`, otherActivitySchema.or(activitySchema));
  return all.flatMap((activity) => activity ?? []).sort((a, b) => a.id - b.id);
}
