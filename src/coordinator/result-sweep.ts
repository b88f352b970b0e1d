import type { DriftRecord } from "../core/drift.ts";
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
import { listRemoteRefs } from "../system/git-refs.ts";
import type { HttpClient } from "../system/http-client.ts";
import { pause, repeat, type Stop, unlessAborted } from "../system/waiting.ts";
import type { CoordinatorContext } from "./context.ts";

const JOB = "result-sweep";
const POLL_MS = 1_000;
const BETWEEN_QUESTIONS_MS = 500;

type Context = CoordinatorContext & { http: HttpClient };

/** Something to ask a forge, and to record. */
interface Question {
  repo: Repo;
  ask(): Promise<void>;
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
    const repos = new Map((await store.driftSchedules.knownRepos()).map(({ repo }) => [repoKey(repo), repo]));
    const questions = [...(await driftQuestions(context, repos)), ...(await pullQuestions(context, repos))];
    await askInTurn(context, questions, stopping);
  };
  return repeat(POLL_MS, sweep, (error) => log.debug({ err: error }, "A sweep of the results failed"));
}

async function askInTurn({ store, log }: Context, questions: Question[], signal: AbortSignal): Promise<void> {
  const refusing = new Set<string>();
  for (const { repo, ask } of questions) {
    if (signal.aborted) return;
    if (refusing.has(repo.forge)) continue;
    await store.periodicJobs.keep(JOB);
    await unlessAborted(ask(), signal).catch((error: unknown) => {
      if (signal.aborted) return;
      log.warn(
        { repo: repo.id, ...withHint(errorMessage(error)) },
        "Could not check that a result is current",
      );
      if (error instanceof ForgeError && (error.status === 401 || error.status === 429))
        refusing.add(repo.forge);
    });
    await pause(BETWEEN_QUESTIONS_MS, signal);
  }
}

async function driftQuestions(context: Context, repos: Map<string, Repo>): Promise<Question[]> {
  const checked = new Set((await context.store.drift.listAsStored()).map(({ repo }) => repoKey(repo)));
  return [...checked]
    .flatMap((key) => repos.get(key) ?? [])
    .map((repo) => ({ repo, ask: () => markDrift(context, repo) }));
}

/** A mark is lifted again if its cause has gone, as when the token gets its access back. */
async function markDrift(context: Context, repo: Repo): Promise<void> {
  const { store, http, allowlist } = context;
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
  const forge = servingForge(context, repo);
  if (!forge) return markAll(() => ({ repo, obsolete: "not-served" }));
  const found = await forge.findRepo(`${repo.owner}/${repo.name}`);
  // Another repository may have taken its name.
  if (found?.repo.uid !== repo.uid) return markAll(() => ({ repo, obsolete: "repository-gone" }));
  if (!isAllowlisted(allowlist, found.repo.id)) return markAll(() => ({ repo, obsolete: "not-served" }));
  const refs = records.some(({ ref }) => mayBeGone(ref, found))
    ? await listRemoteRefs(http, found.url, (await forge.gitLogin(found.repo)).authorization)
    : new Set<string>();
  return markAll((record) => ({ repo: found.repo, obsolete: whyObsolete(record, found, refs) }));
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

/** The sweep of the locks asks about the pull requests that have one, so they are only put into the report. */
async function pullQuestions(context: Context, repos: Map<string, Repo>): Promise<Question[]> {
  const { store, rulesFor } = context;
  const withLocks = new Map(
    (await store.locks.list())
      .flatMap(({ holder, queue }) => [holder, ...queue])
      .flatMap(({ subject }) => (subject.kind === "pull" ? [[subjectKey(subject), subject] as const] : [])),
  );
  const listed = (await store.findings.origins()).flatMap(({ repoKey, number }): PullSubject[] => {
    const repo = repos.get(repoKey);
    return repo && number > 0 ? [{ kind: "pull", repo, number }] : [];
  });
  const listedKeys = new Set(listed.map(subjectKey));
  for (const [key, subject] of withLocks) if (!listedKeys.has(key)) await addToReport(context, subject);
  return listed
    .filter((pull) => !withLocks.has(subjectKey(pull)) && rulesFor(pull.repo.id).policies.sets.length > 0)
    .map((pull) => ({ repo: pull.repo, ask: () => forgetIfClosed(context, pull) }));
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

async function forgetIfClosed(context: Context, subject: PullSubject): Promise<void> {
  const { store } = context;
  const { state, save } = await store.states.load(subject);
  const found = await servingForge(context, subject.repo)?.getPull(subject).catch(nullOn(404));
  if (found?.pull.open) return;
  const writes = store.findings.put(subject, { origin: "pull", url: "", at: 0, projects: [], isWhole: true });
  // An event that was handled meanwhile may have opened it again.
  await store.queues.commit({ guards: save(state).guards, writes });
}

function servingForge({ forges, allowlist }: Context, repo: Repo): Forge | undefined {
  return isAllowlisted(allowlist, repo.id) ? forges.find(({ name }) => name === repo.forge) : undefined;
}
