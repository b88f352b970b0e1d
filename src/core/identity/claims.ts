import { type Stage, stageOf } from "../commands/action.ts";
import type { QueuedRun } from "../jobs.ts";
import type { ProjectRun } from "../runs.ts";

export const CLAIM_NAMES = [
  "repository",
  "repository_id",
  "credential_set",
  "phase",
  "command",
  "project",
  "directory",
  "workspace",
  "pull_request",
  "base_branch",
  "commit",
  "run_id",
  "user",
  "pool",
] as const;

/** All are text, since some clouds compare nothing else. One that does not apply is empty. */
type Claims = Record<"sub" | (typeof CLAIM_NAMES)[number], string>;

/** It holds nothing that a pull request chooses. The names are escaped, so that none can pass for a later part. */
export function subjectClaim(repoId: string, set: string, phase: Stage): string {
  const escaped = (name: string): string => name.split("/").map(percentEncoded).join("/");
  return `repo:${escaped(repoId)}:set:${escaped(set)}:phase:${phase}`;
}

/** Also what a cloud's rules take for a wildcard. */
function percentEncoded(text: string): string {
  return text.replace(/[^\w.~-]/gu, (character) =>
    Buffer.from(character).toString("hex").toUpperCase().replace(/../g, "%$&"),
  );
}

export function claimsOf(run: ProjectRun, { pool }: QueuedRun["rules"], set: string): Claims {
  const { subject, project, revision } = run;
  const phase = stageOf(run.kind);
  return {
    sub: subjectClaim(subject.repo.id, set, phase),
    repository: subject.repo.id,
    repository_id: subject.repo.uid,
    credential_set: set,
    phase,
    command: run.kind,
    project: project.name ?? "",
    directory: project.dir,
    workspace: project.workspace,
    pull_request: subject.kind === "pull" ? String(subject.number) : "",
    base_branch: revision.baseBranch,
    commit: revision.head,
    run_id: run.id,
    user: run.user,
    pool,
  };
}
