import { Router } from "express";
import type { Lock } from "../../core/lifecycle/state.ts";
import { pullNumber } from "../../core/subject.ts";
import type { Store } from "../../store/store.ts";
import { lockName } from "../locks.ts";

/** Atlantis's list of locks. It goes behind the dashboard's sign-in, since it shows what the locks page does. */
export function lockListRoutes(store: Store): Router {
  return Router().get("/api/locks", async (_request, response) => {
    const locks = await store.locks.list();
    response.json({ Locks: locks.length > 0 ? locks.map(toLockDetail) : null });
  });
}

function toLockDetail(lock: Lock): object {
  const { dir, workspace } = lock;
  const { subject, url, user, project, since } = lock.holder;
  const repo = `${subject.repo.owner}/${subject.repo.name}`;
  return {
    Name: lockName(lock),
    ProjectName: project ?? "",
    ProjectRepo: repo,
    ProjectRepoPath: dir,
    PullID: String(pullNumber(subject)),
    PullURL: url,
    User: user,
    Workspace: workspace,
    Time: new Date(since).toISOString(),
  };
}
