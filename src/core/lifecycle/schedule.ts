import { say } from "../message.ts";
import { nameOf, samePlace, sameProject } from "../project.ts";
import type { Draft } from "./draft.ts";
import { endTask } from "./endings.ts";
import { unmet } from "./gating.ts";
import { allTasks, type Command, isDiscovering, type Task, type Work } from "./state.ts";
import { reportTaskStatus } from "./statuses.ts";
import { stopTask } from "./stopping.ts";

/** Starts whatever is queued and no longer has anything ahead of it. */
export function startReadyWork(draft: Draft): void {
  const { state } = draft;
  // One discovery at a time, so that a later command always takes over from an earlier one.
  const choosing = state.commands.find(isDiscovering);
  if (choosing?.discovery?.status === "queued") {
    const { pull, user, selection, trigger } = choosing;
    const id = begin(draft, choosing.discovery);
    const automatic = trigger === "push";
    const applied = state.projects.filter(({ touched }) => touched).map(({ project }) => nameOf(project));
    draft.effects.push({
      type: "start-run",
      run: { kind: "discover", id, ref: state.ref, pull, user, selection, automatic, applied },
    });
  }

  const ahead: Task[] = [];
  for (const { command, task } of allTasks(state)) {
    if (task.status === "queued" && !ahead.some((earlier) => conflicts(earlier, task))) {
      if (task.plan) startApplyTask(draft, command, task);
      else startTask(draft, command, task);
    }
    if (task.status !== "done") ahead.push(task);
  }
}

function conflicts(a: Task, b: Task): boolean {
  if (a.plan && b.plan) return true;
  return a.plan || b.plan ? samePlace(a.project, b.project) : sameProject(a.project, b.project);
}

function startApplyTask(draft: Draft, command: Command, task: Task): void {
  const { forge } = draft.facts;
  if (forge?.status === "unavailable") {
    stopTask(draft, task, "withdraw", say`the forge could not be asked for the pull request's present state`);
  } else if (forge?.status === "found") {
    const reasons = unmet(draft, { stage: "apply", project: task.project, user: command.user });
    if (reasons.length > 0) {
      endTask(draft, task, { outcome: "blocked", reasons });
      return;
    }
    const entry = draft.entryOf(task.project);
    if (entry) entry.touched = true;
    startTask(draft, command, task);
  }
}

function startTask(draft: Draft, command: Command, task: Task): void {
  const { pull, user, args } = command;
  const { project, baseCommit, plan } = task;
  const run = { id: begin(draft, task), ref: draft.state.ref, pull, user, project, baseCommit, args };
  draft.effects.push({
    type: "start-run",
    run: plan ? { ...run, kind: "apply", planId: plan.id } : { ...run, kind: "plan" },
  });
  reportTaskStatus(draft, command, task, null);
}

function begin(draft: Draft, work: Work): string {
  work.status = "running";
  work.runId = draft.newId();
  work.attempts++;
  return work.runId;
}
