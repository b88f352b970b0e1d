import type { DriftRecord } from "../core/drift.ts";
import { groupBy } from "../core/group-by.ts";
import { hasApprovals } from "../core/lifecycle/policies.ts";
import { memoize } from "../core/memoize.ts";
import { projectId } from "../core/projects/project.ts";
import { repoKey } from "../core/pull.ts";
import { isAllowlisted } from "../core/requirements/allowlist.ts";
import type { PolicySetVerdict } from "../core/requirements/findings.ts";
import { checksPolicies, type PolicySet } from "../core/requirements/policies.ts";
import type { FindingsRecord } from "../store/records/findings.ts";
import type { Store } from "../store/store.ts";
import type { Rules } from "./rules.ts";

type Reported = Omit<FindingsRecord, "noPlan"> & { noPlan?: FindingsRecord["noPlan"] | "drift-check-failed" };

type Outcome = PolicySetVerdict["result"] | "approved" | "unchecked";

export interface SetSummary extends Record<Outcome, number>, Pick<PolicySet, "name" | "mode"> {
  /** The projects that it blocks, or would block if it were enforced. */
  blocked: Record<FindingsRecord["origin"], number>;
}

/** A project in one of a set's lists. The JSON is public, so each key is named here. */
export interface Case
  extends Pick<Reported, "origin" | "url" | "repo" | "number" | "project" | "commit" | "checkedAt"> {
  runId: string | null;
  messages: string[];
  /** How many of the set's findings on this project, under any rule, are only in the run's log. */
  omitted: number;
  isApproved: boolean;
}

const NO_VERDICT: Record<NonNullable<Reported["noPlan"]> | "older-plan", string> = {
  "not-planned": "Not planned at this commit.",
  "plan-failed": "Its plan failed or was stopped.",
  waiting: "It waits for a lock.",
  "drift-check-failed": "The last drift check failed.",
  "older-plan": "Planned without this set. Plan it again.",
};

/** The projects of open pull requests and default branches that the present rules check, the latest first. */
export async function loadReport(
  store: Store,
  { rulesFor, allowlist, settings: { enablePolicyChecks } }: Rules,
): Promise<{ records: Reported[]; switchedOff: number }> {
  const [stored, checks] = await Promise.all([store.findings.list(), store.drift.listWithObsolete()]);
  const byRepo = new Map<
    string,
    ReturnType<Rules["rulesFor"]> & { isServed: boolean; enablePolicyChecks: boolean }
  >();
  const records: Reported[] = [];
  let switchedOff = 0;
  for (const record of withDriftResults(stored, checks)) {
    const { repo, baseBranch, policyCheck } = record;
    const rules = memoize(byRepo, repo, () => ({
      ...rulesFor(repo),
      enablePolicyChecks,
      isServed: isAllowlisted(allowlist, repo),
    }));
    if (!rules.isServed || (baseBranch !== undefined && !rules.server.servesBranch(baseBranch))) continue;
    if (checksPolicies(rules, { policyCheck })) records.push(record);
    else if (record.project) switchedOff++;
  }
  return { records: records.sort((a, b) => b.checkedAt - a.checkedAt), switchedOff };
}

/** A default branch's drift result says which projects it still has, and whether their verdicts are current. */
function withDriftResults(stored: FindingsRecord[], checks: DriftRecord[]): Reported[] {
  const defaults = new Map(
    checks
      .filter(({ isDefaultBranch }) => isDefaultBranch)
      .sort((a, b) => a.checkedAt - b.checkedAt)
      .map((check) => [repoKey(check.repo), check]),
  );
  const isCovered = (record: FindingsRecord): boolean =>
    record.origin === "drift" && defaults.has(record.repoKey);
  const covered = groupBy(stored.filter(isCovered), (record) => record.repoKey);
  const current = [...defaults].flatMap(([key, { repo, obsolete, error, projects }]) => {
    const own = new Map(covered.get(key)?.map((one) => [one.project && projectId(one.project), one]));
    return (obsolete ? [] : projects).map(({ project, commit, checkedAt }): Reported => {
      const where = { origin: "drift", url: "", number: 0, repoKey: key, repo: repo.id } as const;
      const record = { project, commit, checkedAt, verdicts: [], ...own.get(projectId(project)), ...where };
      return error === null ? record : { ...record, verdicts: [], noPlan: "drift-check-failed" };
    });
  });
  return [...stored.filter((record) => !isCovered(record)), ...current];
}

function verdictOf({ verdicts }: Reported, { name }: PolicySet): PolicySetVerdict | undefined {
  return verdicts.find(({ set }) => set === name);
}

function outcomeOf(record: Reported, set: PolicySet): Outcome {
  const result = verdictOf(record, set)?.result ?? "unchecked";
  return result === "failed" && hasApprovals(set, record) ? "approved" : result;
}

export function summarise(records: Reported[], set: PolicySet): SetSummary {
  const counts = { passed: 0, failed: 0, approved: 0, broken: 0, unchecked: 0 };
  const blocked = { pull: 0, drift: 0 };
  for (const record of records) {
    const outcome = outcomeOf(record, set);
    counts[outcome]++;
    if (outcome === "failed" || outcome === "broken") blocked[record.origin]++;
  }
  return { name: set.name, mode: set.mode, ...counts, blocked };
}

/** The rule that fails the most projects comes first. */
export function casesOf(
  records: Reported[],
  set: PolicySet,
): { rules: [rule: string, cases: Case[]][]; broken: Case[]; unchecked: Case[] } {
  const byRule = new Map<string, Case[]>();
  const [broken, unchecked]: [Case[], Case[]] = [[], []];
  for (const record of records) {
    const { origin, url, repo, number, project, commit, checkedAt, runId = null, noPlan } = record;
    const about = {
      origin,
      url,
      repo,
      number,
      project,
      commit,
      checkedAt,
      runId,
      omitted: 0,
      isApproved: false,
    };
    const verdict = verdictOf(record, set);
    if (!verdict) unchecked.push({ ...about, messages: [NO_VERDICT[noPlan ?? "older-plan"]] });
    if (verdict?.result === "broken") broken.push({ ...about, messages: [verdict.reason] });
    if (verdict?.result !== "failed") continue;
    about.omitted = verdict.count - verdict.findings.length;
    about.isApproved = outcomeOf(record, set) === "approved";
    for (const [rule, findings] of groupBy(verdict.findings, (finding) => finding.rule))
      memoize(byRule, rule, () => []).push({ ...about, messages: findings.map(({ message }) => message) });
  }
  const rules = [...byRule].sort(([a, ofA], [b, ofB]) => ofB.length - ofA.length || a.localeCompare(b, "en"));
  return { rules, broken, unchecked };
}
