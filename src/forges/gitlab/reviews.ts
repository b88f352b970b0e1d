import type { Pull, PullRef, Review } from "../../core/pull.ts";
import type { Api } from "../api.ts";
import { list, mergeRequestPath } from "./rest.ts";
import { approvalsSchema, noteSchema, reviewerSchema, versionSchema } from "./schemas.ts";

/** A background job writes the note of an approval, so one just after a push may be of the commit before. */
const NOTE_LAG_MS = 60_000;

/** Reads `approved_by`, because `approved` is true of a merge request that needs no approval and has none. */
export async function reviews(api: Api, ref: PullRef, pull: Pull): Promise<Review[]> {
  const request = mergeRequestPath(ref);
  const { approved_by } = await api.get(`${request}/approvals`, approvalsSchema);
  const objectors = (await list(api, `${request}/reviewers`, reviewerSchema))
    .filter(({ state }) => state === "requested_changes")
    .map(({ user }) => user.username);
  const objections = objectors.map((user) => ({ user, approves: false, atHead: null }));
  const approvals = approved_by.filter(({ user }) => !objectors.includes(user.username));
  if (approvals.length === 0) return objections;

  const pushedAt = await headSince(api, ref, pull.head);
  const areDated = approvals.every(({ approved_at }) => approved_at);
  const noted = areDated ? new Map<string, number>() : await approvalNotes(api, ref);
  const isAtHead = (user: string, approvedAt?: number | null): boolean | null => {
    if (pushedAt === null) return null;
    if (approvedAt) return approvedAt > pushedAt;
    const notedAt = noted.get(user);
    if (notedAt === undefined) return null;
    if (notedAt <= pushedAt) return false;
    return notedAt > pushedAt + NOTE_LAG_MS ? true : null;
  };
  return [
    ...approvals.map(({ user: { username }, approved_at }) => ({
      user: username,
      approves: true,
      atHead: isAtHead(username, approved_at),
    })),
    ...objections,
  ];
}

/** When `head` last became the head, by GitLab's clock: a commit's own dates are its author's to choose. */
async function headSince(api: Api, ref: PullRef, head: string): Promise<number | null> {
  const versions = await list(api, `${mergeRequestPath(ref)}/versions`, versionSchema);
  let since: number | null = null;
  for (const version of versions.sort((a, b) => a.id - b.id)) {
    since = version.head_commit_sha === head ? (since ?? version.created_at) : null;
  }
  return since;
}

/** When each person last approved, for servers whose approvals carry no time. */
async function approvalNotes(api: Api, ref: PullRef): Promise<Map<string, number>> {
  const notes = await list(api, `${mergeRequestPath(ref)}/notes`, noteSchema, { sort: "asc" });
  const approvals = notes.filter(({ system, body }) => system && body === "approved this merge request");
  return new Map(approvals.map(({ author, created_at }) => [author.username, created_at]));
}
