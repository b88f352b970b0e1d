import { basename, join } from "node:path";
import { changesState } from "../core/commands/action.ts";
import type { Job } from "../core/jobs.ts";
import { ERRORED } from "../core/rescued-states.ts";
import type { HookResult, Run, RunResult } from "../core/runs.ts";
import { pullNumber } from "../core/subject.ts";
import { listOf, say } from "../core/text/message.ts";
import { inheritedSecrets } from "../core/text/secret-variables.ts";
import { errorMessage, UserError } from "../core/user-error.ts";
import { claim } from "../runs/claim.ts";
import { LEASE_MS, type RunLease } from "../runs/lease.ts";
import { removeTree } from "../system/files.ts";
import { ProgramFailed } from "../system/programs.ts";
import type { Slot } from "../system/slots.ts";
import { pause } from "../system/waiting.ts";
import { apply } from "./apply/apply.ts";
import { changeState, showVersion } from "./apply/planless-commands.ts";
import { recover } from "./apply/recovery.ts";
import type { StateRescue } from "./apply/rescue.ts";
import { type Bundle, loadPlan, StalePlan } from "./bundle.ts";
import type { RunContext, WorkerContext } from "./context.ts";
import { discover, discoverInCheckout } from "./discover/discover.ts";
import { CommandFailed, Commands } from "./executor/commands.ts";
import { buildEnvironment } from "./executor/environment.ts";
import type { Executor } from "./executor/executor.ts";
import { RunIdentity } from "./executor/identity.ts";
import { Transcript } from "./executor/transcript.ts";
import { withheldVariables } from "./executor/variables.ts";
import { removeCheckout } from "./git/cached-checkouts.ts";
import type { Checkout } from "./git/checkout.ts";
import type { MirrorRequest } from "./git/mirrors.ts";
import { checkOutAndRunHooks, hooksOf } from "./hooks.ts";
import { Parser } from "./parser/parser.ts";
import { plan } from "./plan/plan.ts";
import { checkoutFolder, checkoutName, type RunDirs } from "./run-dirs.ts";
import { RESUME_MS, RunMonitor, type StopCause } from "./run-monitor.ts";
import { MockedOutputs } from "./terraform/mocks.ts";

const STOP_REASONS: Record<StopCause | "damaged-mirror", string> = {
  "damaged-mirror": "Its worker's copy of the repository was damaged, and will be fetched afresh.",
  cancel: "It was cancelled.",
  shutdown: "Its worker was shut down.",
  timeout: "It ran for longer than --run-timeout allows.",
  "full-disk":
    "Its worker's disk is full, down to the --min-free-disk that is kept free. Make room in --data-dir.",
  "lease-lost": "Its worker lost touch with Redis.",
  "slot-lost": `Another repository got its slot while it waited for the forge or a hook, and none was free again within ${RESUME_MS / 60_000} minutes.`,
};

interface Finished {
  result: RunResult;
  /** The plan, or the files that hooks wrote. */
  bundle?: Buffer;
  /** Set if later plans may reuse it. */
  checkout?: Checkout;
  /** Set if a command had no chance to write its state. */
  wasKilled?: boolean;
}

/** Takes one run from its start to its stored result. Its slot is still paused from asking to start. */
export async function executeRun(
  lease: RunLease,
  slot: Slot,
  worker: WorkerContext,
  rescue: StateRescue,
  shutdown: AbortSignal,
): Promise<void> {
  const { job } = lease;
  const { run } = job;
  const log = worker.log.child({
    run: run.id,
    kind: run.kind,
    repo: run.subject.repo.id,
    pull: pullNumber(run.subject),
  });
  const monitor = new RunMonitor(lease, worker, shutdown, slot);
  const transcript = new Transcript(
    lease,
    [...ownSecrets(job, worker), ...inheritedSecrets(worker.environment)],
    {
      isVerbose: "verbose" in run && run.verbose === true,
      maxLogSize: job.maxLogSize,
    },
  );
  const stopListening = worker.onNewSecrets((secrets) => transcript.addSecrets(secrets));
  const hookResults: HookResult[] = [];
  const readsOnlyGit = run.kind === "discover" && hooksOf(run, job.rules.hooks).length === 0;

  async function work(): Promise<Finished> {
    await monitor.resume();
    await monitor.checkDisk();
    monitor.signal.throwIfAborted();
    const found = readsOnlyGit && (await discover(run, mirrorRequest(lease, monitor), worker));
    if (found) return { result: found };
    return runInCheckout(lease, worker, rescue, monitor, transcript, hookResults);
  }

  async function explain(error: unknown): Promise<Finished> {
    // Checking the mirror waits for its fetches.
    slot.pause();
    await monitor.checkDisk();
    const { cause, claimedAtMs } = monitor;
    const details = cause ? null : detailsForOperator(error);
    if (details) log.error({ details: transcript.mask(details) }, "Run failed");
    const wasDamaged = !cause && (await worker.mirrors.discardIfDamaged(job, error));
    return {
      result: await resultOfFailure(
        run,
        error,
        wasDamaged ? "damaged-mirror" : cause,
        claimedAtMs !== null,
        new Parser(worker.parsers, monitor.signal),
      ),
      wasKilled: error instanceof CommandFailed && error.wasKilled,
    };
  }

  try {
    log.info("Run started");
    const { result, bundle, wasKilled } = await work().catch(explain);
    if ("reason" in result) result.reason = transcript.mask(result.reason);
    if (!readsOnlyGit && !("project" in run)) result.hooks = hookResults;
    // After a kill, finding no file does not show that nothing was changed.
    if (monitor.claimedAtMs !== null)
      result.leftState = rescue.holds(run.id) || (wasKilled ? undefined : false);
    const saveTranscript = await transcript.close("reason" in result ? result.reason : "");
    if (!readsOnlyGit)
      await retryWrite(saveTranscript).catch((error: unknown) =>
        log.error({ err: error }, "Could not store a run's output"),
      );
    const accepted = await retryWrite(() => lease.finish(result, bundle));
    log[accepted ? "info" : "warn"](
      { outcome: result.outcome },
      accepted ? "Run ended" : "Run ended after it had been given up",
    );
  } finally {
    stopListening();
    await monitor.dispose();
  }
}

async function dispatch(
  context: RunContext,
  worker: WorkerContext,
  planned: Bundle | null,
  hookResults: HookResult[],
): Promise<Finished> {
  const { run } = context.job;
  switch (run.kind) {
    case "discover":
      return discoverInCheckout(run, context, worker, hookResults);
    case "hooks":
      return { result: await checkOutAndRunHooks(run, context, worker.mirrors, hookResults) };
    case "plan":
      return plan(run, context, worker);
    case "apply":
      return apply(run, planned, context, worker);
    case "version":
      return { result: await showVersion(run, context, worker) };
    case "import":
    case "state_rm":
      return { result: await changeState(run, run.project.workflow[run.kind], context, worker) };
    case "state_push":
    case "state_unlock":
      return { result: await recover(run, context, worker) };
  }
}

/** Gives the run its directories, environment and executor, and cleans up however it ends. */
async function runInCheckout(
  lease: RunLease,
  worker: WorkerContext,
  rescue: StateRescue,
  monitor: RunMonitor,
  transcript: Transcript,
  hookResults: HookResult[],
): Promise<Finished> {
  const { job } = lease;
  const { dataDir, log } = worker;
  const { signal } = monitor;
  const readPlan = (planId: string): Promise<Buffer | null> => lease.readPlan(planId, signal);
  const planned = job.run.kind === "apply" ? await loadPlan(job.run.planId, readPlan) : null;
  // A plan can hold the path of its checkout or its home directory, so its apply gets the same ones.
  const folder = checkoutFolder(dataDir, job.run);
  const root = join(folder, planned?.manifest.checkoutName ?? checkoutName(job.run));
  const scratchDir = join(dataDir, "runs", job.run.id);
  const paths = { root, home: `${folder}.home`, scratchDir, mirrorDir: worker.mirrors.dirOf(job) };

  async function claimState(planId: string | null, runDirs: RunDirs): Promise<RunResult | null> {
    signal.throwIfAborted();
    const claimedAtMs = await rescue.beforeClaim(job.run, runDirs);
    const refusal = await claim(lease, planId, signal, log);
    if (!refusal) monitor.claimedAtMs = claimedAtMs;
    return refusal;
  }

  async function cleanUp(
    executor: Executor,
    ownDirs: string[],
    finished: Finished | undefined,
  ): Promise<void> {
    // A step may start something in the background for later steps, so nothing is killed until now.
    const hasEnded = await executor.killAll();
    const states = changesState(job.run.kind) ? await rescue.afterRun(job.run.id) : [];
    // A script can hide Terraform's exit code, as a pipe does.
    if (finished && states.some((path) => basename(path) === ERRORED))
      finished.result = { outcome: "failed", reason: "Terraform could not save its state." };
    if (hasEnded && finished?.checkout?.moveToCache) {
      // In this order, so that the run that takes the checkout finds its sandbox.
      await executor.keep();
      finished.checkout.moveToCache();
    }
    await Promise.all([removeCheckout(root), ...[scratchDir, ...ownDirs].map(removeTree)]);
    await removeTree(folder);
  }

  // A run that was given up may still be stopping in this very checkout.
  return worker.checkoutMutex.runExclusive(folder, async () => {
    let finished: Finished | undefined;
    const ended = new AbortController();
    const { executor, ownDirs } = await worker.executors.open(job, paths, signal);
    const runDirs = { checkout: root, scratch: scratchDir, ...ownDirs };
    const { environment: inherited, http: network } = worker;
    const withheld = withheldVariables(inherited, ownSecrets(job, worker));
    const identity = new RunIdentity({ lease, scratchDir, transcript, signal, ended: ended.signal });
    try {
      const shared = { scratchDir, executor, signal };
      const variables = await buildEnvironment({ ...job, ...shared, inherited, withheld, ownDirs, network });
      transcript.addSecrets(variables.injectedSecrets);
      const context = {
        ...mirrorRequest(lease, monitor),
        ended: ended.signal,
        root,
        dirs: runDirs,
        ...shared,
        ...variables,
        environment: await identity.applyTo(variables.environment),
        holdsToken: identity.isIn,
        commands: new Commands(executor, scratchDir, transcript, signal),
        parser: new Parser(worker.parsers, signal),
        transcript,
        readPlan,
        transfer: lease.transfer,
        claim: (planId: string | null) => claimState(planId, runDirs),
      };
      finished = await dispatch(context, worker, planned, hookResults);
      return finished;
    } catch (error) {
      // A full disk makes programs fail without a word, and is no longer full once the run's files are gone.
      await monitor.checkDisk();
      if (error instanceof CommandFailed && !signal.aborted) {
        noteWithheld(withheld, job, transcript);
        identity.explainRefusal(error.output);
      }
      throw error;
    } finally {
      ended.abort();
      // A failure to clean up must not turn a finished apply into a failed one.
      await cleanUp(executor, Object.values(ownDirs), finished).catch((error: unknown) =>
        log.warn({ err: error }, "Could not remove a run's files"),
      );
      await executor.end();
    }
  });
}

function mirrorRequest(lease: RunLease, { signal, waitFor }: RunMonitor): Required<MirrorRequest> {
  return {
    job: lease.job,
    signal,
    waitFor,
    lookUpRepository: (address) => lease.lookUpRepository(address, signal),
  };
}

/** Landfall's own secrets and the job's git tokens. They are masked, and withheld from the run. */
function ownSecrets({ git, gitLogins }: Job, { secrets }: WorkerContext): string[] {
  return [...secrets, ...[git, ...gitLogins].map(({ authorization }) => authorization.replace(/^\S+ /, ""))];
}

function noteWithheld(withheld: string[], { access }: Job, transcript: Transcript): void {
  const names = withheld.filter(
    (name) => !(name in access.credentials || access.reservedVariables.includes(name)),
  );
  if (names.length === 0) return;
  transcript.note(
    say`**This run did not get ${listOf(names)}**, since the value is one of Landfall's own secrets. If the run needs it, grant it in a credential set with ${"from_env"}.`,
  );
}

async function resultOfFailure(
  run: Run,
  error: unknown,
  cause: keyof typeof STOP_REASONS | null,
  hasClaimed: boolean,
  parser: Parser,
): Promise<RunResult> {
  const reason = cause ? STOP_REASONS[cause] : errorMessage(error);
  if (hasClaimed) {
    const wasCutShort = cause !== null || (error instanceof CommandFailed && error.wasKilled);
    return { outcome: wasCutShort ? "interrupted" : "failed", reason };
  }
  if (cause === "cancel") return { outcome: "cancelled" };
  if (changesState(run.kind)) return { outcome: "refused", reason, stale: error instanceof StalePlan };
  if (cause === null && run.kind === "plan") {
    if (error instanceof MockedOutputs) return { outcome: "failed", reason, missing: error.missing };
    if (error instanceof CommandFailed && !error.wasKilled) {
      const missing = await parser.run("the errors", "missingIn", error.output).catch(() => undefined);
      return { outcome: "failed", reason, missing };
    }
  }
  // An interrupted plan is tried again, which would not help one that is too slow or too large.
  return {
    outcome: cause === null || cause === "timeout" || cause === "full-disk" ? "failed" : "interrupted",
    reason,
  };
}

/** What belongs in the worker's log but not on a pull request. */
export function detailsForOperator(error: unknown): string | null {
  if (!(error instanceof UserError))
    return error instanceof Error ? (error.stack ?? error.message) : String(error);
  return error.cause instanceof ProgramFailed ? `${error.message} ${error.cause.stderr.slice(-2000)}` : null;
}

/** Outlasts a short absence of Redis. After a longer one the server has given the run up anyway. */
async function retryWrite<T>(write: () => Promise<T>): Promise<T> {
  const deadline = Date.now() + LEASE_MS;
  for (;;) {
    try {
      return await write();
    } catch (error) {
      if (Date.now() > deadline) throw error;
      await pause(250);
    }
  }
}
