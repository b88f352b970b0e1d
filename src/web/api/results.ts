import { stripVTControlCharacters } from "node:util";
import { plainText, say } from "../../core/message.ts";
import { commandFor } from "../../core/project.ts";
import { type CommandAnswer, type Reply, type Row, succeeded } from "../../core/reports.ts";
import type { Logs } from "../../store/logs.ts";
import { policyCheckResults, policyFailure } from "./policy-results.ts";

const COMMAND_NUMBERS: Record<string, number> = { apply: 0, plan: 1 };

export interface Wording {
  serverUrl: string;
  executableName: string;
}

/** A call's reply in Atlantis's shape: the results of its last command, which is the plan if that failed. */
export async function toResponse(
  { answers, refusal }: Reply,
  logs: Logs,
  wording: Wording,
): Promise<{ status: number; body: object }> {
  const answer = answers.at(-1);
  const rows = answer?.rows ?? [];
  const results = await Promise.all(
    rows.map(async (row) => {
      const output = row.runId ? await logs.readOutput(row.runId) : null;
      return answer && toResult(answer, row, stripVTControlCharacters(output?.text ?? ""), wording);
    }),
  );
  const body = {
    Error: answer?.error ?? null,
    Failure: plainText(refusal ?? []),
    ProjectResults: results,
    PlansDeleted: false,
  };
  const isGood =
    !refusal && !answer?.error && rows.every((row) => succeeded(row.result) && !policyFailure(row));
  return { status: isGood ? 200 : 500, body };
}

function toResult(
  { type }: CommandAnswer,
  row: Row,
  text: string,
  { serverUrl, executableName }: Wording,
): object {
  const { project, result } = row;
  const plan = {
    TerraformOutput: text,
    LockURL: `${serverUrl}/`,
    RePlanCmd: `${executableName} ${commandFor("plan", project)}`,
    ApplyCmd: `${executableName} ${commandFor("apply", project)}`,
    MergedAgain: false,
  };
  return {
    Command: COMMAND_NUMBERS[type],
    SubCommand: "",
    RepoRelDir: project.dir,
    Workspace: project.workspace,
    ProjectName: project.name ?? "",
    SilencePRComments: null,
    Error: result && "reason" in result ? `${text.trim()}\n${result.reason}`.trim() : null,
    Failure: failureOf(row) || policyFailure(row),
    PlanSuccess: result?.outcome === "planned" ? plan : null,
    PolicyCheckResults: policyCheckResults(row, serverUrl, executableName),
    ApplySuccess: result?.outcome === "applied" ? text : "",
    VersionSuccess: "",
    ImportSuccess: null,
    StateRmSuccess: null,
  };
}

/** Why Terraform was not run. */
function failureOf({ result, stopped }: Row): string {
  switch (result?.outcome) {
    case "waiting":
      return plainText(say`${{ pull: result.holder }} holds the lock.`);
    case "blocked":
      return result.reasons.map(plainText).join("; ");
    case "skipped":
      return plainText(say`Skipped because ${result.because}.`);
    case "replanned":
      return "An earlier project's apply changed this one's plan, so it was not applied.";
    case "cancelled":
      return stopped ? plainText(say`Stopped because ${stopped}.`) : "Stopped.";
    default:
      return "";
  }
}
