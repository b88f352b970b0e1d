import type { DriftRecord, Obsolete } from "../core/drift.ts";
import { groupBy } from "../core/group-by.ts";
import { findingsSince } from "../core/lifecycle/policies.ts";
import { newSubjectState } from "../core/lifecycle/state.ts";
import { StateView } from "../core/lifecycle/state-view.ts";
import { COMMIT_HASH, type Repo, repoKey } from "../core/pull.ts";
import { isAllowlisted } from "../core/requirements/allowlist.ts";
import { type PullSubject, subjectKey } from "../core/subject.ts";
import { withHint } from "../core/text/hints.ts";
import { errorMessage } from "../core/user-error.ts";
import { ForgeError, nullOn } from "../forges/api.ts";
import type { Forge, FoundRepo } from "../forges/forge.ts";
import { unlessUnreadable } from "../store/pool.ts";
import { listRemoteRefs } from "../system/git-refs.ts";
import type { HttpClient } from "../system/http-client.ts";
import { pause, repeat, type Stop, unlessAborted } from "../system/waiting.ts";
import type { CoordinatorContext } from "./context.ts";

const JOB = "result-sweep";
const POLL_MS = 1_000;
const BETWEEN_QUESTIONS_MS = 500;

type Context = CoordinatorContext & { http: HttpClient };

/** Something to ask a forge, and to record. The answer may lead to further questions. */
interface Question {
  repo: Repo;
  ask(): Promise<Question[]>;
}

/**
 * Keeps the drift results and the policy report true where no webhook does: a repository or a branch is deleted, or
 * a pull request closes unheard. It changes only those records, and starts no run.
 */
export function startResultSweep(current: () => Context): Stop {
  const { store, settings, log } = current();
  const intervalMs = settings.lockSweepInterval * 1000;
  const sweep = async (stopping: AbortSignal): Promise<void> => {
    if (intervalMs === 0 || !(await store.periodicJobs.take(JOB, intervalMs))) return;
    const context = current();
    await askInTurn(context, await repoQuestions(context), stopping);
  };
  return repeat(POLL_MS, sweep, (error) => log.debug({ err: error }, "A sweep of the results failed"));
}

async function askInTurn({ store, log }: Context, questions: Question[], signal: AbortSignal): Promise<void> {
  const refusing = new Set<string>();
  for (const { repo, ask } of questions) {
    if (signal.aborted) return;
    if (refusing.has(repo.forge)) continue;
    await store.periodicJobs.keep(JOB);
    try {
      questions.push(...(await unlessAborted(ask(), signal)));
    } catch (error) {
      if (signal.aborted) return;
      log.warn(
        { repo: repo.id, ...withHint(errorMessage(error)) },
        "Could not check that a result is current",
      );
      if (error instanceof ForgeError && (error.status === 401 || error.status === 429))
        refusing.add(repo.forge);
    }
    await pause(BETWEEN_QUESTIONS_MS, signal);
  }
}

/** One for each repository that has drift results, or pull requests in the policy report. */
async function repoQuestions(context: Context): Promise<Question[]> {
  const { store, rulesFor } = context;
  const withLocks = await reportPullsWithLocks(context);
  const known = [...withLocks.values(), ...(await store.driftSchedules.knownRepos())];
  const checked = new Set((await store.drift.listAsStored()).map(({ repo }) => repoKey(repo)));
  const origins = groupBy(await store.findings.origins(), (origin) => origin.repoKey);
  return [...new Map(known.map(({ repo }) => [repoKey(repo), repo]))].flatMap(([key, repo]) => {
    const listed = rulesFor(repo.id).policies.sets.length > 0 ? (origins.get(key) ?? []) : [];
    const pulls = listed.flatMap(({ number }): PullSubject[] =>
      number > 0 ? [{ kind: "pull", repo, number }] : [],
    );
    // The sweep of the locks asks about the others.
    const withoutLocks = pulls.filter((pull) => !withLocks.has(subjectKey(pull)));
    return checked.has(key) || pulls.length > 0
      ? { repo, ask: () => checkRepo(context, repo, withoutLocks) }
      : [];
  });
}

/** A forge also answers 404 for a repository that the token no longer sees, so results are marked and never dropped. */
async function checkRepo(context: Context, repo: Repo, pulls: PullSubject[]): Promise<Question[]> {
  const { store, http } = context;
  const records = await store.drift.listAsStored(repo);
  const markAll = async (
    marksOf: (record: DriftRecord) => Pick<DriftRecord, "repo" | "obsolete">,
  ): Promise<void> => {
    for (const record of records) {
      const marks = marksOf(record);
      if (marks.obsolete !== record.obsolete || marks.repo.id !== record.repo.id)
        await store.drift.mark(record, marks);
    }
  };
  const served = await findServed(context, repo);
  await store.findings.setHidden(repo, typeof served === "string");
  if (typeof served === "string") {
    await markAll(() => ({ repo, obsolete: served }));
    return [];
  }
  const { forge, found } = served;
  const refs = records.some(({ ref }) => mayBeGone(ref, found))
    ? await listRemoteRefs(http, found.url, (await forge.gitLogin(found.repo)).authorization)
    : new Set<string>();
  await markAll((record) => ({ repo: found.repo, obsolete: whyObsolete(record, found, refs) }));
  return pulls.map((pull) => ({
    repo,
    ask: () => forgetIfClosed(context, forge, { ...pull, repo: found.repo }).then(() => []),
  }));
}

async function findServed(
  { forges, allowlist }: Context,
  repo: Repo,
): Promise<{ forge: Forge; found: FoundRepo } | Obsolete> {
  const forge = forges.find(({ name }) => name === repo.forge);
  if (!forge || !isAllowlisted(allowlist, repo.id)) return "not-served";
  const found = await forge.findRepo(`${repo.owner}/${repo.name}`);
  // Another repository may have taken its name.
  if (found?.repo.uid !== repo.uid) return "repository-gone";
  return isAllowlisted(allowlist, found.repo.id) ? { forge, found } : "not-served";
}

function mayBeGone(ref: string, { defaultBranch }: FoundRepo): boolean {
  return ref !== defaultBranch && !COMMIT_HASH.test(ref);
}

function whyObsolete(
  { ref, isDefaultBranch }: DriftRecord,
  found: FoundRepo,
  refs: Set<string>,
): DriftRecord["obsolete"] {
  if (!mayBeGone(ref, found)) return undefined;
  if (![ref, `refs/heads/${ref}`, `refs/tags/${ref}`].some((name) => refs.has(name))) return "ref-gone";
  return isDefaultBranch ? "former-default-branch" : undefined;
}

/** Returns, by their keys, the pull requests that hold a lock or wait for one. */
async function reportPullsWithLocks(context: Context): Promise<Map<string, PullSubject>> {
  const { store } = context;
  const withLocks = new Map(
    (await store.locks.list())
      .flatMap(({ holder, queue }) => [holder, ...queue])
      .flatMap(({ subject }) => (subject.kind === "pull" ? [[subjectKey(subject), subject] as const] : [])),
  );
  const origins = groupBy(await store.findings.origins(), (origin) => origin.repoKey);
  for (const subject of withLocks.values()) {
    if (!origins.get(repoKey(subject.repo))?.some(({ number }) => number === subject.number))
      await unlessUnreadable(addToReport(context, subject), undefined);
  }
  return withLocks;
}

/** For a pull request whose records have expired, or that an earlier release did not record. */
async function addToReport({ store, rulesFor, settings }: Context, subject: PullSubject): Promise<void> {
  const { state, save } = await store.states.load(subject);
  if (!state) return;
  const { server, ...rules } = rulesFor(subject.repo.id);
  const policyRules = { ...rules, enablePolicyChecks: settings.enablePolicyChecks };
  const facts = { rescuedStates: [], settings: { appliesOnMerge: server.appliesOnMerge, policyRules } };
  const nothing = new StateView(newSubjectState(subject), facts);
  const update = findingsSince(nothing, new StateView(state, facts), await store.now());
  if (update)
    await store.queues.commit({ guards: save(state).guards, writes: store.findings.put(subject, update) });
}

async function forgetIfClosed(context: Context, forge: Forge, subject: PullSubject): Promise<void> {
  const { store } = context;
  const { state, save } = await store.states.load(subject);
  const found = await forge.getPull(subject).catch(nullOn(404));
  if (found?.pull.open) return;
  // A 404 means deleted only if the forge still shows the repository, which the sweep may have seen minutes ago.
  if (!found && typeof (await findServed(context, subject.repo)) === "string") return;
  const writes = store.findings.put(subject, { origin: "pull", url: "", at: 0, projects: [], isWhole: true });
  // An event that was handled meanwhile may have opened it again.
  await store.queues.commit({ guards: save(state).guards, writes });
}
