import { z } from "zod";
import { nullOn } from "../api.ts";
import { path, type RepoName } from "../fields.ts";
import type { IsIgnored } from "../forge.ts";
import { repoPath } from "../github-compatible.ts";
import type { Client } from "./client.ts";
import type { Identity } from "./identity.ts";
import type { RequiredCheck } from "./protection.ts";
import { appThatPassed } from "./status-app.ts";
import { readStatuses } from "./statuses.ts";

const PASSING = ["success", "neutral", "skipped"];

const runSchema = z.object({
  id: z.int(),
  name: z.string(),
  status: z.string(),
  conclusion: z.string().nullable(),
  app: z.object({ id: z.int() }).nullable(),
});

const runPageSchema = z.object({ check_runs: runSchema.array() }).transform(({ check_runs }) => check_runs);

interface CheckResult {
  name: string;
  /** Null if that is not known. */
  appId: number | null;
  isStatus: boolean;
  /** Null until it has finished. */
  outcome: string | null;
}

/** A name may be both a status and check runs, and then all that the token can read must pass. */
export async function unmetChecks(
  identity: Identity,
  { repo, commit }: { repo: RepoName; commit: string },
  checks: RequiredCheck[],
  isIgnored: IsIgnored,
): Promise<{ name: string; why: string }[]> {
  if (checks.length === 0) return [];
  const client = await identity.clientFor(repo);
  const awaited = checks.filter(({ name }) => !isIgnored(name));
  const statuses: CheckResult[] = [];
  for (const { context: name, state } of await readStatuses(client, repo, commit)) {
    const status = { name, appId: null, isStatus: true, outcome: state === "pending" ? null : state };
    const needsApp =
      state === "success" && awaited.some((check) => check.appId !== null && isResultOf(check, status));
    statuses.push({ ...status, appId: needsApp ? await appThatPassed(identity, repo, commit, name) : null });
  }
  const isOpen = awaited.some(
    (check) => !statuses.some((each) => isResultOf(check, each) && isFromItsApp(check, each)),
  );
  // A fine-grained token is refused the check runs of a private repository.
  const runs =
    isOpen || !(await client.isFineGrained())
      ? await newestRuns(client, repo, commit).catch(nullOn(403))
      : [];
  const absent = runs ? "has not been reported" : "has no status, and the token may not read check runs";
  return checks.flatMap((check) => {
    const results = [...statuses, ...(runs ?? [])].filter((result) => isResultOf(check, result));
    const why = results.length === 0 ? absent : whyUnmet(check, results);
    return why ? [{ name: check.name, why }] : [];
  });
}

/** Of each App and name. GitHub lists the newest of each suite, and every run of a workflow is a suite. */
async function newestRuns(client: Client, repo: RepoName, commit: string): Promise<CheckResult[]> {
  const runs = await client.list(repoPath(repo) + path`/commits/${commit}/check-runs`, runPageSchema);
  const newest = new Map<string, CheckResult>();
  for (const { name, status, conclusion, app } of runs.toSorted((a, b) => a.id - b.id)) {
    const appId = app?.id ?? 0;
    newest.set(`${appId} ${name}`, {
      name,
      appId,
      isStatus: false,
      outcome: status === "completed" ? conclusion : null,
    });
  }
  return [...newest.values()];
}

/** Anyone's status can fail a check, though only its App's can meet it. */
function isResultOf(check: RequiredCheck, result: CheckResult): boolean {
  if (result.isStatus) return result.name.toLowerCase() === check.name.toLowerCase();
  return result.name === check.name && isFromItsApp(check, result);
}

function isFromItsApp(check: RequiredCheck, result: CheckResult): boolean {
  return check.appId === null || check.appId === result.appId;
}

function whyUnmet(check: RequiredCheck, results: CheckResult[]): string | null {
  if (results.some(({ outcome }) => outcome !== null && !PASSING.includes(outcome))) return "has failed";
  if (results.some(({ outcome }) => outcome === null)) return "has not finished";
  return results.some((result) => isFromItsApp(check, result))
    ? null
    : "is not known to come from the App that must set it";
}
