import { type ProjectName, projectId } from "./projects/project.ts";
import type { Repo } from "./pull.ts";
import type { Row } from "./reports.ts";
import { type Changes, type ResourceChange, type RunOutput, reasonOf } from "./runs.ts";
import { summaryLine } from "./text/change-counts.ts";
import { errorsIn } from "./text/errors.ts";
import { plainText, say } from "./text/message.ts";

const MAX_RESOURCES = 50;
const MAX_ERROR_LENGTH = 1_000;

/** The `drift` of one entry of repos.yaml. */
export interface DriftSchedule {
  /** The entry's `id` as it is written. */
  entry: string;
  cron: string;
  timezone: string;
}

export type Verdict =
  | { verdict: "clean" }
  /** `cause` is from the run's output, and outlasts it. */
  | { verdict: "error"; error: string; cause?: string }
  /** `resources` holds the most destructive, and is null if the run's output was dropped before it was read. */
  | {
      verdict: "drifted";
      changes: Changes;
      resources: { listed: ResourceChange[]; total: number } | null;
      changedOutside: boolean;
    };

export type ProjectDrift = Verdict & {
  project: ProjectName;
  runId: string | null;
  checkId: string;
  commit: string;
  checkedAt: number;
  /** Set on reading, if the project has been applied since the check. */
  appliedAt?: number;
};

/** Why results no longer describe anything that Landfall serves. */
export type Obsolete = "repository-gone" | "not-served" | "ref-gone" | "former-default-branch";

/** What is known of one branch, tag or commit. */
export interface DriftRecord {
  repo: Repo;
  ref: string;
  baseBranch: string;
  /** Whether `ref` was the default branch at the last check. Absent from older records. */
  isDefaultBranch?: boolean;
  checkedAt: number;
  /** Why the last check could choose no projects. Those listed are then from earlier checks. */
  error: string | null;
  /** Why a scheduled check could not start, if none has run since. */
  missed?: string;
  obsolete?: Obsolete;
  projects: ProjectDrift[];
}

/** Only a plan that Terraform could read says anything about drift. */
export function verdictOf(row: Row, output: RunOutput | null): Verdict {
  const { result } = row;
  if (result?.outcome !== "planned") {
    const cause = errorsIn(output?.text ?? "", 1) || undefined;
    return { verdict: "error", error: shorten(whyNotPlanned(row)), cause };
  }
  if (!result.changes) return { verdict: "error", error: "The workflow left no plan at $PLANFILE to read." };
  if (!result.changes.any) return { verdict: "clean" };
  const { resources, text = "" } = output ?? {};
  return {
    verdict: "drifted",
    changes: result.changes,
    resources: resources ? { ...resources, listed: resources.listed.slice(0, MAX_RESOURCES) } : null,
    changedOutside: /Objects have changed outside of/.test(text),
  };
}

function whyNotPlanned({ result, stopped }: Row): string {
  if (stopped) return plainText(say`It was stopped because ${stopped}.`);
  if (result?.outcome === "skipped") return plainText(say`It was skipped because ${result.because}.`);
  if (result?.outcome === "blocked") return reasonOf(result) ?? "";
  return result && "reason" in result ? result.reason : "It was stopped.";
}

export function shorten(error: string): string {
  return error.length > MAX_ERROR_LENGTH ? `${error.slice(0, MAX_ERROR_LENGTH - 1)}…` : error;
}

/** A check of the whole tree replaces what was known. Any other replaces only the projects that it planned. */
export function updated(before: DriftRecord | null, check: DriftRecord, isWhole: boolean): DriftRecord {
  if (!before || (isWhole && check.error === null)) return check;
  const byId = new Map([...before.projects, ...check.projects].map((one) => [projectId(one.project), one]));
  const { error, missed } = isWhole ? check : before;
  const obsolete = check.error === null ? undefined : before.obsolete;
  return { ...check, error, missed, obsolete, projects: [...byId.values()] };
}

/** Whether to notify. A new clean project does not count, nor does an error's wording, which varies from run to run. */
export function hasChanged(before: DriftRecord | null, after: DriftRecord): boolean {
  const problems = (record: DriftRecord | null): Map<string, ProjectDrift> =>
    new Map(
      record?.projects
        .filter(({ verdict }) => verdict !== "clean")
        .map((one) => [projectId(one.project), one]),
    );
  const [old, now] = [problems(before), problems(after)];
  return (
    Boolean(before?.error) !== Boolean(after.error) ||
    old.size !== now.size ||
    [...now].some(([id, one]) => differs(old.get(id), one))
  );
}

function differs(a: Verdict | undefined, b: Verdict): boolean {
  if (a?.verdict !== "drifted" || b.verdict !== "drifted") return a?.verdict !== b.verdict;
  // An earlier release did not count moves.
  const hasMoves = a.changes.move !== undefined && b.changes.move !== undefined;
  const summary = ({ changes: { move, ...counts }, resources }: typeof a): string =>
    JSON.stringify([counts, hasMoves && move, a.resources && b.resources && resources]);
  return summary(a) !== summary(b);
}

export function tally(projects: readonly Verdict[]): Record<Verdict["verdict"], number> {
  const counts = { clean: 0, drifted: 0, error: 0 };
  for (const { verdict } of projects) counts[verdict]++;
  return counts;
}

/** The counts under the names that Atlantis's API and notifications share. */
export function countsOf(
  one: Verdict,
): Record<`to_${Exclude<keyof Changes, "any" | "move">}`, number> & { summary: string } {
  const changes = one.verdict === "drifted" ? one.changes : null;
  const { add = 0, change = 0, destroy = 0, import: imports = 0, forget = 0 } = changes ?? {};
  return {
    to_add: add,
    to_change: change,
    to_destroy: destroy,
    to_import: imports,
    to_forget: forget,
    summary: changes ? summaryLine(changes) : "",
  };
}
