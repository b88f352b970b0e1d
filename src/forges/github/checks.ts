import { z } from "zod";
import type { Repo } from "../../core/pull.ts";
import { path } from "../fields.ts";
import { repoPath } from "../github-dialect.ts";
import type { Client } from "./client.ts";
import type { RequiredCheck } from "./protection.ts";

const PASSING = ["success", "neutral", "skipped"];

interface Result extends RequiredCheck {
  /** Null until it has finished. */
  outcome: string | null;
}

const statusPageSchema = z
  .object({ statuses: z.object({ context: z.string(), state: z.string() }).array() })
  .transform(({ statuses }): Result[] =>
    // A status does not say which App posted it.
    statuses.map(({ context, state }) => ({
      name: context,
      appId: null,
      outcome: state === "pending" ? null : state,
    })),
  );

const runSchema = z.object({
  name: z.string(),
  status: z.string(),
  conclusion: z.string().nullable(),
  app: z.object({ id: z.int() }).nullable(),
});

const runPageSchema = z.object({ check_runs: runSchema.array() }).transform(({ check_runs }): Result[] =>
  check_runs.map(({ name, status, conclusion, app }) => ({
    name,
    appId: app?.id ?? 0,
    outcome: status === "completed" ? conclusion : null,
  })),
);

export interface UnmetCheck {
  name: string;
  why: string;
}

/** A name may be both a status and check runs, and then all of them must pass. */
export async function unmetChecks(
  client: Client,
  repo: Repo,
  commit: string,
  required: RequiredCheck[],
): Promise<UnmetCheck[]> {
  if (required.length === 0) return [];
  const commitPath = repoPath(repo) + path`/commits/${commit}`;
  const results = await Promise.all([
    client.list(`${commitPath}/status`, statusPageSchema),
    client.list(`${commitPath}/check-runs`, runPageSchema),
  ]);
  return required.flatMap((check) => {
    const why = whyUnmet(results.flat().filter((result) => answers(check, result)));
    return why ? [{ name: check.name, why }] : [];
  });
}

function answers(check: RequiredCheck, result: Result): boolean {
  if (result.appId === null) return result.name.toLowerCase() === check.name.toLowerCase();
  return result.name === check.name && (check.appId === null || check.appId === result.appId);
}

function whyUnmet(results: Result[]): string | null {
  if (results.length === 0) return "has not been reported";
  if (results.some(({ outcome }) => outcome !== null && !PASSING.includes(outcome))) return "has failed";
  return results.some(({ outcome }) => outcome === null) ? "has not finished" : null;
}
