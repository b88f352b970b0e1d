import type { PullRef } from "../../core/pull.ts";
import type { Api } from "../api.ts";
import { path } from "../fields.ts";
import { list, projectPath } from "./rest.ts";
import { commitSchema, type Pipeline, type Status, statusSchema } from "./schemas.ts";

/** A commit in a project. A fork's pipelines belong to the fork. */
export interface Commit {
  project: string;
  sha: string;
}

export function commitOf(ref: PullRef, pipeline: Pipeline): Commit {
  return { project: String(pipeline.project_id ?? ref.repo.uid), sha: pipeline.sha };
}

export function isFinished({ status }: { status: string }): boolean {
  return ["success", "failed", "canceled", "skipped"].includes(status);
}

/** Whether it runs on `head`, or on GitLab's trial merge of it. Just after a push, the head pipeline does neither. */
export async function testsHead(api: Api, ref: PullRef, pipeline: Pipeline, head: string): Promise<boolean> {
  if (pipeline.sha === head) return true;
  if (!/^refs\/merge-requests\/\d+\/(merge|train)$/.test(pipeline.ref)) return false;
  const merge = await api.find(commitPath(commitOf(ref, pipeline)), commitSchema);
  return merge?.parent_ids.includes(head) ?? false;
}

/** The latest job or status of each name, in every pipeline of the commit. */
export function statusesOf(api: Api, commit: Commit, query?: Record<string, string>): Promise<Status[]> {
  return list(api, `${commitPath(commit)}/statuses`, statusSchema, query);
}

function commitPath({ project, sha }: Commit): string {
  return projectPath(project) + path`/repository/commits/${sha}`;
}
