// Whether GitHub would merge a pull request.
import { git } from "../../../../scripts/lib/git.ts";
import type { Instance, Pull, Repository } from "./model.ts";

export function latestStatuses({ statuses }: Repository, commit: string) {
  const here = statuses.filter(({ sha }) => sha === commit);
  return [...new Map(here.map((status) => [status.context.toLowerCase(), status])).values()];
}

/** The newest run of each App and name, and of each value of `apart`. */
export function latestRuns({ checkRuns }: Repository, commit: string, apart = (_run) => undefined) {
  const here = checkRuns.map((run, index) => ({ ...run, id: index + 1 })).filter(({ sha }) => sha === commit);
  return [
    ...new Map(here.map((run) => [`${run.appId} ${apart(run)} ${run.name}`, run])).values(),
  ].toReversed();
}

export async function behindBy({ gitDir }: Repository, base: string, head: string): Promise<number> {
  return Number(await git(gitDir, "rev-list", "--count", `${head}..refs/heads/${base}`));
}

export const protectionOf = (repository: Repository, branch: string) =>
  branch === "main" ? repository.protection : undefined;

export const queueOf = (repository: Repository, branch: string) =>
  branch === "main" ? repository.queue : undefined;

export function rulesOf({ rules, queue }: Repository, branch: string): Repository["rules"] {
  if (branch !== "main") return [];
  return queue && !queue.isClassic ? [...rules, { type: "merge_queue" }] : rules;
}

/** Null unless classic protection asks for reviews, whatever rulesets ask. */
export function reviewDecision(instance: Instance, pull: Pull): string | null {
  const needed = protectionOf(pull.repository, pull.base)?.approvals;
  return needed ? decide(instance, pull, needed) : null;
}

export async function mergeState(instance: Instance, pull: Pull): Promise<string> {
  const { repository, base, head } = pull;
  if (!pull.open) return "unknown";
  const tree = await git(repository.gitDir, "merge-tree", "--write-tree", base, head).catch(() => null);
  if (!tree) return "dirty";
  if (isBlocked(instance, pull)) return "blocked";
  const isStrict =
    protectionOf(repository, base)?.strict ||
    rulesOf(repository, base).some(({ parameters }) => parameters?.strict_required_status_checks_policy);
  if (isStrict && !queueOf(repository, base) && (await behindBy(repository, base, head)) > 0) return "behind";
  return latestStatuses(repository, head).every(({ state }) => state === "success") ? "clean" : "unstable";
}

function isBlocked(instance: Instance, pull: Pull): boolean {
  const protection = protectionOf(pull.repository, pull.base);
  const hasOpenThread = pull.threads.some(({ isResolved }) => !isResolved);
  const breaks = ({ type, parameters }) => {
    // Nothing here is ever signed, deployed or scanned.
    if (type !== "pull_request")
      return !["required_status_checks", "required_linear_history", "merge_queue"].includes(type);
    if (!parameters) return false;
    if (parameters.required_review_thread_resolution && hasOpenThread) return true;
    return decide(instance, pull, parameters.required_approving_review_count) !== "APPROVED";
  };
  return Boolean(
    requiredOutcomes(pull.repository, pull.base, pull.head).some((outcome) => outcome !== "passed") ||
      (protection?.resolvedThreads && hasOpenThread) ||
      (reviewDecision(instance, pull) ?? "APPROVED") !== "APPROVED" ||
      rulesOf(pull.repository, pull.base).some(breaks),
  );
}

/** How each check that the branch requires has gone on this commit. */
export function requiredOutcomes(repository: Repository, branch: string, commit: string): string[] {
  return [
    ...(protectionOf(repository, branch)?.checks ?? []),
    ...rulesOf(repository, branch).flatMap(({ parameters }) => parameters?.required_status_checks ?? []),
  ].map((check) => outcomeOf(repository, commit, check.context, check.app_id ?? check.integration_id));
}

function outcomeOf(repository: Repository, head: string, context: string, app: number | undefined): string {
  const outcomes = [
    ...latestStatuses(repository, head)
      .filter((status) => status.context.toLowerCase() === context.toLowerCase())
      .filter((status) => status.state !== "success" || !app || app < 0 || status.app?.id === app)
      .map(({ state }) => state),
    ...latestRuns(repository, head)
      .filter(({ name, appId }) => name === context && appId === (app ?? appId))
      .map(({ conclusion }) => conclusion),
  ];
  const open = outcomes.filter((outcome) => !["success", "neutral", "skipped"].includes(outcome));
  if (open.some((outcome) => outcome !== null && outcome !== "pending")) return "failed";
  return outcomes.length > 0 && open.length === 0 ? "passed" : "pending";
}

function decide(instance: Instance, { reviews }: Pull, needed: number): string {
  const counted = reviews.filter(
    ({ user, state }) => state !== "COMMENTED" && instance.permissions[user] !== "read",
  );
  const states = [...new Map(counted.map(({ user, state }) => [user, state])).values()];
  if (states.includes("CHANGES_REQUESTED")) return "CHANGES_REQUESTED";
  return states.filter((state) => state === "APPROVED").length >= needed ? "APPROVED" : "REVIEW_REQUIRED";
}
