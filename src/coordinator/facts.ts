import { changesState, commandName } from "../core/commands/action.ts";
import type { QueuedRun } from "../core/jobs.ts";
import { needsForge } from "../core/lifecycle/decide.ts";
import type { Facts, ForgeAnswer } from "../core/lifecycle/events.ts";
import { gatesInvolved } from "../core/lifecycle/gates.ts";
import { type SubjectState, taskOfRun } from "../core/lifecycle/state.ts";
import { hasScripts } from "../core/projects/workflow.ts";
import type { RequirementStatus } from "../core/pull.ts";
import { isAllowlisted } from "../core/requirements/allowlist.ts";
import { conditionsFor } from "../core/requirements/gates.ts";
import type { Run } from "../core/runs.ts";
import { type Message, say } from "../core/text/message.ts";
import type { InboxEvent } from "../store/mailbox/inboxes.ts";
import { OUTAGE_MINUTES } from "../store/records/outages.ts";
import { ApprovalChecks } from "./approval-checks.ts";
import type { CoordinatorContext } from "./context.ts";
import { type ForgeQueries, onForgeError } from "./forge-queries.ts";
import { rulesOfRun } from "./jobs.ts";
import { readMergeQueue } from "./merge-groups.ts";
import { Permissions } from "./permissions.ts";
import { RequirementChecks } from "./requirement-checks.ts";

/** Asks the forge and the store for all that the decision on an event needs. `starting` is the run that asks to start. */
export async function gatherFacts(
  context: CoordinatorContext,
  queries: ForgeQueries,
  state: SubjectState,
  { id, event, receivedAt }: InboxEvent,
  starting: QueuedRun | null,
): Promise<Omit<Facts, "rescuedStates" | "deployments">> {
  const { server, hooks, ...rules } = context.rulesFor(state.subject.repo.id);
  const settings = {
    ...context.settings,
    notifies: context.notifies,
    servesBranch: server.servesBranch,
    appliesOnMerge: server.appliesOnMerge,
    hooks,
    policyRules: { ...rules, enablePolicyChecks: context.settings.enablePolicyChecks },
  };
  const permissions = new Permissions(context, queries);
  const approvals = new ApprovalChecks(context, queries, permissions, { state, event });
  const checks = new RequirementChecks(context, queries, permissions, approvals);

  const forbidden = starting
    ? (changedRules(context, starting, state) ??
      (await askedBeforeOutage(context, starting, state)) ??
      (await permissions.whyStartForbidden(state, starting.run.id)))
    : await permissions.whyEventForbidden(state, event);
  const gates = forbidden ? [] : gatesInvolved(state, event);
  // A plan without requirements starts without a call to the forge, however many projects there are.
  const hasRequirements =
    starting && gates.some((gate) => conditionsFor(server.gates, state.subject, gate).length > 0);
  const asksForge = needsForge(state, event, settings) || (hasRequirements && state.subject.kind === "pull");
  // The pull request is read first, so that its reviews and checks are never older than the head that is applied.
  const forge = asksForge ? await queries.pull() : null;
  const requirementStatus =
    starting && !forbidden ? await statusForScripts(checks, state, starting.run) : undefined;
  const changing = starting && !forbidden && forge && changesState(starting.run.kind) ? gates[0] : undefined;
  const approvalsAtStart =
    changing && (await approvals.forAudit(changing.project).catch(onForgeError(() => null)));
  const needsDefaultBranch = asksDefaultBranch(state, forge, server.appliesOnMerge);
  const defaultBranch = needsDefaultBranch ? await defaultBranchOf(queries) : undefined;
  // A merge is the last chance to record them.
  if (needsDefaultBranch && forge?.status === "found" && forge.pull.merged)
    await approvals.read().catch(onForgeError(() => null));
  // Last, since the global apply lock must be read after all that may be slow.
  const verdicts = await checks.evaluate(gates, server.gates);
  return {
    eventId: id,
    receivedAt,
    forge,
    mergeQueue: await readMergeQueue(context, queries, state, event),
    forbidden,
    gates: verdicts,
    approvals: approvals.approvals,
    approvalsAtStart,
    defaultBranch,
    requirementStatus,
    ownership: forbidden ? undefined : await permissions.ownership(event, rules.policies),
    settings,
  };
}

/** It matters when a pull request with projects ends, and from the start under apply on merge. */
function asksDefaultBranch(state: SubjectState, forge: ForgeAnswer | null, appliesOnMerge: boolean): boolean {
  if (forge?.status !== "found" || state.mergedAt !== undefined) return false;
  const { open, merged, head } = forge.pull;
  if (open) return appliesOnMerge && state.defaultBranch === undefined;
  const isIdle = state.changesNoProject && state.projects.length === 0 && state.revision?.head === head;
  return state.applied !== undefined || (merged !== undefined && !isIdle);
}

async function defaultBranchOf(queries: ForgeQueries): Promise<string | undefined> {
  const { owner, name } = queries.subject.repo;
  const found = await queries
    .ask("repository", (forge) => forge.findRepo(`${owner}/${name}`))
    .catch(onForgeError(() => null));
  return found?.defaultBranch;
}

/** Why the server's present settings would not have queued this run. */
function changedRules(
  { allowlist, settings, rulesFor }: CoordinatorContext,
  { run, rules }: QueuedRun,
  state: SubjectState,
): Message | null {
  const { id } = run.subject.repo;
  if (!isAllowlisted(allowlist, id)) return say`${id} is no longer in this server's ${"--repo-allowlist"}.`;
  if (taskOfRun(state, run.id)?.command.trigger === "merge") {
    if (!rulesFor(id).server.appliesOnMerge) return say`The repository no longer has ${"apply_on_merge"}.`;
  } else if (changesState(run.kind) && !settings.allowCommands.includes(commandName(run.kind)))
    return say`${commandName(run.kind)} is no longer in this server's ${"--allow-commands"}.`;
  // The new pool's credentials must not go to a worker of the old one.
  const { pool } = rulesOfRun(rulesFor, run);
  return pool === rules.pool
    ? null
    : say`It was queued for the pool ${rules.pool}, and now belongs to ${pool}.`;
}

/** The outage may have been the restore of a backup, which does not know that the run has since been carried out. */
async function askedBeforeOutage(
  { store }: CoordinatorContext,
  { run }: QueuedRun,
  state: SubjectState,
): Promise<Message | null> {
  const command = taskOfRun(state, run.id)?.command;
  if (!command || !changesState(run.kind) || command.startedAt > (await store.outages.check())) return null;
  return say`Since this was asked for, Landfall has been down for over ${OUTAGE_MINUTES} minutes or was restored from a backup. After a restore it may have run already, so plan again first.`;
}

/** A plan command asks the forge once, however many projects it has. An apply always asks. */
async function statusForScripts(
  checks: RequirementChecks,
  state: SubjectState,
  run: Run,
): Promise<RequirementStatus | undefined> {
  if ((run.kind !== "plan" && run.kind !== "apply") || !hasScripts(run.project.workflow[run.kind]))
    return undefined;
  const command = taskOfRun(state, run.id)?.command;
  const projects =
    run.kind === "plan" && command ? command.tasks.map(({ project }) => project) : [run.project];
  return command?.requirementStatus ?? checks.status(projects);
}
