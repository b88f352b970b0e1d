import { nameOf } from "../projects/project.ts";
import { shortRef } from "../pull.ts";
import type { CommandAnswer } from "../reports.ts";
import type { CheckedProject } from "../requirements/findings.ts";
import { DRIFT_USER } from "../subject.ts";
import { plainText, say } from "../text/message.ts";
import { toAnswer } from "./answers.ts";
import { revisionOfRef } from "./api-runs.ts";
import type { SubjectEvent } from "./events.ts";
import { startCommand } from "./plan-command.ts";
import { type Command, isDone } from "./state.ts";
import type { Transition } from "./transition.ts";

/** `id` names the check, and the reply if the API asked for it. */
export function startDriftCheck(
  transition: Transition,
  request: SubjectEvent & { type: "drift-check" },
): void {
  const { state } = transition;
  const { id, selection } = request;
  if (state.commands.length > 0) {
    const refusal = say`A drift check of this repository is under way. Try again when it has ended.`;
    transition.effects.push({ type: "reply", apiRunId: id, reply: { answers: [], refusal } });
    return;
  }
  state.revision = revisionOfRef(state.subject, request, DRIFT_USER);
  const order = { trigger: "drift" as const, user: DRIFT_USER, args: [], selection, checkId: id };
  startCommand(transition, { ...order, kind: "plan", revision: state.revision });
}

/** Reports a check that has ended. The reporter stores the result, and only then answers the API's caller. */
export function endDriftCheck(transition: Transition): void {
  const { subject, commands } = transition.state;
  const command = commands.find(isDone);
  if (subject.kind !== "drift" || !command?.checkId) return;
  const { revision, selection, discovery, checkId: id } = command;
  const error = discovery?.stop ? plainText(say`Stopped because ${discovery.stop.reason}.`) : command.error;
  const answer = { ...toAnswer(transition, command), error, whole: selection.by === "all" };
  if (error === null && subject.isDefaultBranch) recordVerdicts(transition, command, answer);
  const { headBranch, baseBranch } = revision;
  transition.report({ kind: "drift", id, ref: shortRef(headBranch), baseBranch, answer });
  transition.endSubject();
}

function recordVerdicts({ effects, facts }: Transition, { tasks }: Command, answer: CommandAnswer): void {
  const at = facts.receivedAt;
  const projects = tasks.map(
    ({ project, result, runId }): CheckedProject => ({
      project: nameOf(project),
      policyCheck: project.policyCheck,
      commit: answer.head,
      checkedAt: at,
      runId: runId ?? undefined,
      ...(result?.outcome === "planned"
        ? { verdicts: result.verdicts ?? [] }
        : { verdicts: [], noPlan: "plan-failed" }),
    }),
  );
  effects.push({
    type: "findings",
    update: { origin: "drift", url: "", at, projects, isWhole: answer.whole },
  });
}
