import type { PullRef, Review } from "../../core/pull.ts";
import { path } from "../fields.ts";
import { DISMISSAL } from "../forge.ts";
import { pullPath } from "../github-dialect.ts";
import type { Client } from "./client.ts";
import { reviewSchema } from "./schemas.ts";

/** A review that only comments, or is not yet submitted, leaves the earlier verdict standing. */
const VERDICTS = ["APPROVED", "CHANGES_REQUESTED", "DISMISSED"];

export interface Verdict extends Review {
  objects: boolean;
}

export async function latestVerdicts(client: Client, ref: PullRef, head: string): Promise<Verdict[]> {
  const oldestFirst = await client.list(`${pullPath(ref)}/reviews`, reviewSchema.array());
  const latest = new Map<string, Verdict>();
  for (const { user, state, commit_id } of oldestFirst) {
    if (!user || !VERDICTS.includes(state)) continue;
    latest.set(user.login, {
      user: user.login,
      approves: state === "APPROVED",
      objects: state === "CHANGES_REQUESTED",
      atHead: commit_id === head,
    });
  }
  return [...latest.values()];
}

export async function dismissApprovals(client: Client, ref: PullRef): Promise<void> {
  const reviews = `${pullPath(ref)}/reviews`;
  for (const { id, state } of await client.list(reviews, reviewSchema.array())) {
    if (state === "APPROVED")
      await client.write("PUT", reviews + path`/${id}/dismissals`, { message: DISMISSAL });
  }
}
