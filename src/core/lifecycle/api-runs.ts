import { selector } from "../projects/selection.ts";
import type { Revision } from "../pull.ts";
import { type Reply, succeeded } from "../reports.ts";
import { API_USER, pullNumber, type Subject } from "../subject.ts";
import { type Message, say } from "../text/message.ts";
import { toAnswer } from "./answers.ts";
import { startApply } from "./apply-command.ts";
import type { RefRequest, SubjectEvent } from "./events.ts";
import { startCommand } from "./plan-command.ts";
import { revisionOrRefusal } from "./pull-changes.ts";
import { type ApiRun, isChoosingPlans, isDone } from "./state.ts";
import type { Transition } from "./transition.ts";

type ApiRequest = SubjectEvent & { type: "api-run" };

/** The named ref, whose head its discovery will look up. */
export function revisionOfRef({ repo }: Subject, { ref, baseBranch }: RefRequest, author: string): Revision {
  const headRepo = { owner: repo.owner, name: repo.name };
  return { head: "", headBranch: ref, baseBranch, headRepo, fork: false, author, url: "" };
}

/** Starts the plan of an API run, or the apply that follows it. */
export function handleApiRun(transition: Transition, request: ApiRequest): void {
  const { state } = transition;
  const { apiRun, selection, kind } = request;
  if (state.subject.kind === "ref" && kind === "plan")
    state.revision = revisionOfRef(state.subject, request, API_USER);
  const revision = state.revision?.merged
    ? say`This pull request is merged.`
    : (revisionOrRefusal(transition) ?? say`This server leaves that pull request alone.`);
  if (Array.isArray(revision)) {
    reply(transition, apiRun, { answers: apiRun.answers, refusal: revision });
    return;
  }
  const refusal =
    kind === "plan" ? wrongRef(state.subject, request, revision) : plansGone(transition, apiRun);
  const command = { revision, user: API_USER, trigger: "api" as const, selection, args: [], apiRun };
  if (refusal) reply(transition, apiRun, { answers: apiRun.answers, refusal });
  else if (kind === "plan") startCommand(transition, { ...command, kind });
  else startApply(transition, command);
}

function wrongRef(subject: Subject, { ref }: ApiRequest, { head, headBranch }: Revision): Message | null {
  const isPullRef = new RegExp(`^(refs/)?[a-z-]+/${pullNumber(subject)}/(head|merge|from)$`).test(ref);
  return isPullRef || [head, headBranch, `refs/heads/${headBranch}`].includes(ref)
    ? null
    : say`${ref} is neither the pull request's branch nor its head.`;
}

/** An API run applies only the plans that it made itself. */
function plansGone(transition: Transition, { answers }: ApiRun): Message | null {
  const { cancelledAt = 0, cancelledRunId } = transition.state;
  const isCancelled = answers.some(
    ({ startedAt, rows }) => startedAt < cancelledAt || rows.some(({ runId }) => runId === cancelledRunId),
  );
  if (isCancelled) return say`The call was cancelled.`;
  const choosing = transition.state.commands.filter(isChoosingPlans);
  const isChosen = selector({ by: "any", of: choosing.map(({ selection }) => selection) });
  const isReplaced = answers
    .flatMap(({ rows }) => rows)
    .some(({ project, runId }) => {
      const current = transition.entryOf(project)?.current;
      // Its new plan would be made first, from the state that this apply then changes.
      if (isChosen(project)) return true;
      return current?.phase !== "planned" || current.plan.id !== runId;
    });
  return isReplaced ? say`The API run's plans were discarded before they could be applied.` : null;
}

/** Answers each API run whose command has ended, or sends it on to its apply if every plan succeeded. */
export function continueApiRuns(transition: Transition): void {
  for (const command of transition.state.commands.filter(isDone)) {
    const { apiRun, kind, tasks, revision } = command;
    if (!apiRun) continue;
    const answer = toAnswer(transition, command);
    const answers = [...apiRun.answers, answer];
    const hasApplyToCome = kind === "plan" && apiRun.thenApply;
    // A plan may end well although it was told to stop.
    const stop = [command.discovery, ...(hasApplyToCome ? tasks : [])].find((work) => work?.stop)?.stop;
    if (stop || !hasApplyToCome || tasks.length === 0 || !tasks.every(({ result }) => succeeded(result))) {
      reply(transition, apiRun, { answers, refusal: stop ? say`Stopped because ${stop.reason}.` : null });
      continue;
    }
    const event: ApiRequest = {
      type: "api-run",
      kind: "apply",
      apiRun: { ...apiRun, answers },
      selection: { by: "list", projects: answer.rows.map(({ project }) => project) },
      ref: revision.headBranch,
      baseBranch: revision.baseBranch,
    };
    transition.effects.push({ type: "send", subject: transition.state.subject, event });
  }
}

function reply(transition: Transition, { id }: ApiRun, reply: Reply): void {
  transition.effects.push({ type: "reply", apiRunId: id, reply });
  if (transition.state.subject.kind === "ref") transition.endSubject();
}
