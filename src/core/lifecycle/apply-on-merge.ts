import { type Project, projectId, projectLabel } from "../projects/project.ts";
import type { Revision } from "../pull.ts";
import type { Discovery } from "../runs.ts";
import { subjectKey } from "../subject.ts";
import { comment, listOf, type Message, say } from "../text/message.ts";
import { startApply } from "./apply-command.ts";
import { startProbe } from "./deadlock.ts";
import { queuedMerges, requestLock } from "./locks.ts";
import { isSuperseded, reportUnapplied } from "./merged-pulls.ts";
import { type Command, type Plan, type ProjectState, pendingMerge } from "./state.ts";
import type { Transition } from "./transition.ts";

const PROMPT_MS = 2 * 60_000;

/** Takes the locks of a merged pull request's projects, or queues for them. Returns the plans that can have been reviewed, by project id. */
export function queueForMerge(
  transition: Transition,
  revision: Revision,
  user: string,
): Record<string, Plan> {
  const { state } = transition;
  state.projects = state.projects.filter(({ project }) => !project.deletion);
  const reviewed = state.projects.flatMap(({ project, current }) => {
    const held = current.phase === "stale" ? current.keepable?.phase : current;
    const isReviewed = held?.phase === "planned" && held.plan.finishedAt <= (state.mergedAt ?? 0);
    return isReviewed ? [[projectId(project), held.plan] as const] : [];
  });
  const holders = state.projects.flatMap((entry) => {
    entry.current = { phase: "stale", reason: say`the pull request was merged` };
    Object.assign(entry, {
      project: alwaysLocked(entry.project),
      unlockedBy: undefined,
      hasYielded: undefined,
    });
    return requestLock(transition, entry.project, { user, revision })?.holder ?? [];
  });
  const links = [...new Map(holders.map((link) => [subjectKey(link.subject), { link }])).values()];
  if (links.length > 0)
    transition.notice(
      say`**Merged, and waiting for locks** that are held by ${listOf(links)}. It is applied once it has them.`,
    );
  startProbe(transition);
  return Object.fromEntries(reviewed);
}

/** Without locks, two merges could be applied in either order. */
function alwaysLocked(project: Project): Project {
  return { ...project, lockMode: "on_plan" };
}

/** Starts an apply that plans each project at the merged commit, and goes on only if that has the reviewed changes. */
export function applyOnMerge(
  transition: Transition,
  command: Command,
  { baseCommit, choice }: Discovery,
  left: Project[],
): void {
  const { revision, user, reviewed = {}, hookFilesId, startedAt, webhookId } = command;
  const overtaken = left.filter((project) => isOvertaken(transition, revision, project));
  const required = new Set(choice.required);
  // One whose autoplan is off is planned only if someone asked for that.
  const isPlanned = (id: string): boolean => id in reviewed || required.has(id);
  const projects = overtaken.length > 0 ? [] : left.filter((project) => isPlanned(projectId(project)));
  transition.state.projects = projects.map((project): ProjectState => {
    const plan = reviewed[projectId(project)];
    return {
      project: alwaysLocked(project),
      current: plan ? { phase: "planned", plan } : { phase: "deferred" },
      // The reviewed plan is of another commit, and is only there to be compared with.
      upstreamChanged: true,
      approvals: transition.entryOf(project)?.approvals,
      applyStarted: false,
      args: [],
      chosenAt: startedAt,
      ...{ user, baseCommit, hookFilesId },
    };
  });
  const labels = (some: Project[]): Message => listOf(some.map(projectLabel));
  if (projects.length === 0) {
    const why = say`It was not applied on merge, since ${revision.baseBranch} has changed ${labels(overtaken)} again.`;
    reportUnapplied(transition, command, overtaken.length > 0 ? why : []);
    return;
  }
  const unplanned = left.filter((project) => !isPlanned(projectId(project)));
  const rest =
    unplanned.length > 0
      ? [
          say`**Merged but not applied:** ${labels(unplanned)}. Comment ${comment("plan")}, and then ${comment("apply")}.`,
        ]
      : [];
  const note = say`**Apply on merge** into ${revision.baseBranch}. A project is applied only if its changes are the reviewed ones.`;
  const request = { revision, user, webhookId, args: [] };
  startApply(transition, { ...request, trigger: "merge", selection: { by: "changes" } }, [note, ...rest]);
}

/**
 * Whether the branch has changed the project again, perhaps by a revert, and nothing would apply that afterwards.
 * Right after a merge, the next one's webhook may still be on its way.
 */
function isOvertaken(transition: Transition, revision: Revision, project: Project): boolean {
  const queued = queuedMerges(transition, project);
  const { lastMergedAt } = transition.deploymentOf(project);
  if (isSuperseded(transition, revision, project)) return !queued.some((at) => at === lastMergedAt);
  const isPrompt = transition.facts.receivedAt - (transition.state.mergedAt ?? 0) < PROMPT_MS;
  return project.isBehind === true && !isPrompt && queued.length === 0;
}

/** A comment must not take over the projects that are about to be applied. */
export function refusalIfMergeIsPending({ state }: Transition): Message | null {
  if (!pendingMerge(state)) return null;
  return say`This pull request is about to be applied on merge. Wait for that, or comment ${comment("cancel")} first.`;
}
