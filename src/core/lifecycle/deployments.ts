import { changesState } from "../commands/action.ts";
import { type Deployment, isOnDefaultBranch, type LastApply, liveInputs } from "../deployments.ts";
import { groupBy } from "../group-by.ts";
import { nameOf, type Project, type ProjectName, projectLabel, sameProject } from "../projects/project.ts";
import { type Revision, shortCommit, shortRef } from "../pull.ts";
import type { TaskOutcome } from "../reports.ts";
import { type SubjectLink, sameSubject } from "../subject.ts";
import { listOf, type Message, say } from "../text/message.ts";
import type { ForgeAnswer, SubjectEvent } from "./events.ts";
import {
  type Command,
  commitOf,
  isInRun,
  mayHaveChangedState,
  type Plan,
  type ProjectState,
  type SubjectState,
  type Task,
  taskOfRun,
} from "./state.ts";
import type { Transition } from "./transition.ts";

const REMEMBERED_UNCHANGED = 10;

/** The projects whose records a decision may read or change. `Facts.deployments` must hold each. */
export function deploymentsInvolved(
  state: SubjectState,
  event: SubjectEvent,
  forge: ForgeAnswer | null,
): ProjectName[] {
  return [...(state.unapplied ?? []), ...involvedByEvent(state, event, forge)];
}

function involvedByEvent(state: SubjectState, event: SubjectEvent, forge: ForgeAnswer | null): ProjectName[] {
  if (event.type !== "run-ended") {
    const hasEnded = forge?.status === "found" ? !forge.pull.open : event.type === "changed" && event.closed;
    return hasEnded ? [...state.projects.map(({ project }) => project), ...(state.applied ?? [])] : [];
  }
  const running = taskOfRun(state, event.runId);
  if (running) {
    const { task } = running;
    return changesState(task.kind) || state.subject.kind !== "pull" ? [task.project] : [];
  }
  const command = state.commands.find(({ discovery }) => isInRun(discovery, event.runId));
  const chosen = event.result.outcome === "discovered" ? event.result.choice.selected : [];
  return [...chosen, ...(command?.compared ?? [])];
}

/** The branch whose own commits a subject's runs are on. Null for a pull request that is not merged. */
function branchOf({ subject }: SubjectState, { merged, baseBranch, headBranch }: Revision): string | null {
  if (subject.kind !== "pull") return shortRef(headBranch);
  return merged ? baseBranch : null;
}

/** Whether the project's real state is known to match this version of it. Null stands for a project that is gone. */
export function isLive(deployment: Deployment, version: Project["version"] | null, head?: string): boolean {
  // Equal inputs prove nothing of a project that may read more, unless it was applied at that very head.
  return liveInputs(deployment).some(
    ({ inputs, commit }) =>
      inputs === (version === null ? null : version?.inputs) &&
      (!version?.mayReadMore || head === undefined || commit === head),
  );
}

/** Records the end of a task's run: an apply, or a plan that found nothing to change. A pull request's plans count only once it is merged. */
export function recordDeployment(
  transition: Transition,
  command: Command,
  task: Task,
  result: TaskOutcome,
): void {
  const { state, facts } = transition;
  const branch = branchOf(state, command.revision);
  const entry = transition.entryOf(task.project);
  const commit = commitOf(command, task.baseCommit);
  const isApply = task.kind === "apply" && mayHaveChangedState(task, result);
  const plan = isApply ? task.plan : planJustMade(entry, task);
  if (!plan || (!isApply && state.subject.kind === "pull")) return;
  const deployment = transition.deploymentOf(task.project);
  const succeeded = !isApply || result.outcome === "applied";
  if (succeeded && plan.changes?.any === false) {
    if (!recordUnchanged(deployment, task.project, plan, commit)) return;
  } else if (isApply) {
    const outcome = succeeded ? resultOf(task.project, plan) : "failed";
    const isOpen = state.revision !== null && !state.revision.merged;
    const pull = state.revision?.merged ? "merged" : isOpen ? "open" : "closed";
    deployment.applied = {
      ...linkTo(transition, command.revision),
      commit,
      inputs: outcome === "destroyed" ? null : task.project.version?.inputs,
      runId: task.runId ?? "",
      user: command.user,
      at: facts.receivedAt,
      result: outcome,
      ...(result.outcome === "interrupted" && { isInterrupted: true }),
      branch: branch ?? command.revision.baseBranch,
      ...(state.subject.kind === "pull" && { headBranch: command.revision.headBranch }),
      pull: state.subject.kind === "pull" ? pull : null,
      approvals: task.approvals,
      upstreams: outcome === "destroyed" ? undefined : task.project.edges?.upstreams,
    };
    deployment.unchanged = [];
    if (outcome !== "applied") return;
  } else return;

  const { unapplied } = deployment;
  if (!unapplied || unapplied.branch !== (branch ?? command.revision.baseBranch)) return;
  const hasTheMerge = !task.project.isBehind && (entry?.chosenAt ?? 0) > unapplied.at;
  if (hasTheMerge || sameSubject(unapplied.subject, state.subject)) deployment.unapplied = null;
}

function planJustMade(entry: ProjectState | undefined, { runId }: Task): Plan | null {
  return entry?.current.phase === "planned" && entry.current.plan.id === runId ? entry.current.plan : null;
}

function resultOf({ deletion }: Project, { partial, destroys }: Plan): LastApply["result"] {
  if (destroys === "all" || (deletion && !partial)) return "destroyed";
  return partial ? "partial" : "applied";
}

/** Takes a plan without changes as proof of what is live. False if it proves nothing. */
export function recordUnchanged(
  deployment: Deployment,
  project: Project,
  plan: Plan,
  commit: string,
): boolean {
  const inputs = project.deletion ? null : project.version?.inputs;
  if (plan.partial || inputs === undefined || (plan.startedAt ?? 0) < (deployment.applied?.at ?? 0))
    return false;
  const others = deployment.unchanged.filter((one) => one.inputs !== inputs);
  deployment.unchanged = [...others, { commit, inputs }].slice(-REMEMBERED_UNCHANGED);
  return true;
}

export function linkTo({ state }: Transition, { url }: Revision): SubjectLink {
  return { subject: state.subject, url };
}

/** Records how a discovery on the default branch found these projects. `gone` are those that it lacks. */
export function recordDefaultBranch(
  transition: Transition,
  { revision, startedAt }: Command,
  commit: string,
  found: Project[],
  gone: ProjectName[] = [],
): void {
  const { subject, defaultBranch } = transition.state;
  const name = subject.kind === "pull" ? revision.baseBranch : shortRef(revision.headBranch);
  if (!("cloneUrl" in subject ? subject.isDefaultBranch : name === defaultBranch)) return;
  // The branch has changed a project that is behind again since this commit.
  const versions = [
    ...found.flatMap((project) =>
      project.version && !project.isBehind
        ? { project, inputs: project.version.inputs, edges: project.edges }
        : [],
    ),
    ...gone.map((project) => ({ project, inputs: null, edges: undefined })),
  ];
  for (const { project, inputs, edges } of versions) {
    const deployment = transition.deploymentOf(project);
    if ((deployment.defaultBranch?.readAt ?? 0) <= startedAt)
      deployment.defaultBranch = { name, commit, inputs, readAt: startedAt, edges };
  }
}

/** A pull request that is opened again has forgotten what it applied, and its records still say that it is closed. */
export function adoptDeployments(transition: Transition, projects: Project[]): void {
  const { state } = transition;
  for (const project of projects) {
    const { applied } = transition.deploymentOf(project);
    if (applied?.pull !== "closed" || !sameSubject(applied.subject, state.subject)) continue;
    applied.pull = "open";
    rememberApplied(state, project);
  }
}

export function rememberApplied(state: SubjectState, project: ProjectName): void {
  if (!state.applied?.some((one) => sameProject(one, project)))
    state.applied = [...(state.applied ?? []), nameOf(project)];
}

/** Why these projects' plans may show changes that the pull request does not make. */
export function deploymentNotes(
  transition: Transition,
  { revision }: Command,
  projects: Project[],
): Message[] {
  const { subject } = transition.state;
  if (subject.kind !== "pull") return [];
  const causes = projects.flatMap((project) => {
    const deployment = transition.deploymentOf(project);
    const { applied, unapplied } = deployment;
    const isOthers = (link: SubjectLink): boolean => !sameSubject(link.subject, subject);
    const found: Message[] = [];
    const source = applied && isOthers(applied) && unmergedSource(applied, revision.baseBranch);
    if (source && !isOnDefaultBranch(deployment) && !isLive(deployment, project.version))
      found.push(say`was last applied from ${source}.** This plan may undo those changes`);
    if (unapplied && isOthers(unapplied) && unapplied.branch === revision.baseBranch && !project.isBehind)
      found.push(
        say`was changed by ${{ link: { subject: unapplied.subject, url: unapplied.url } }}, which was merged and not applied.** This plan includes those changes`,
      );
    return found.map((cause) => ({ project, cause }));
  });
  return [...groupBy(causes, ({ cause }) => JSON.stringify(cause)).values()].map((group) => {
    const labels = listOf(group.map(({ project }) => projectLabel(project)));
    return say`**${group.length > 1 ? say`Each of ${labels}` : labels} ${group[0]?.cause ?? []}.`;
  });
}

/** Null if the apply came from what this branch has. */
function unmergedSource(
  { subject, url, pull, branch, commit }: LastApply,
  baseBranch: string,
): Message | null {
  const link = { link: { subject, url } };
  if (pull === "closed") return say`${link}, which was closed without being merged`;
  if (pull === "open") return say`${link}, which is not merged`;
  if (branch === baseBranch) return null;
  return pull === "merged"
    ? say`${link}, which was merged into ${branch}`
    : say`${branch} at ${shortCommit(commit)}, through the API`;
}
