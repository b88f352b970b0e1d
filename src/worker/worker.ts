import { setMaxListeners } from "node:events";
import type { Logger } from "pino";
import type { Settings } from "../config/settings/settings.ts";
import type { Environment } from "../config/settings/sources.ts";
import { startRun } from "../runs/start.ts";
import type { PoolStore } from "../store/pool-store.ts";
import type { DataDir } from "../system/data-dir.ts";
import type { HttpClient } from "../system/http-client.ts";
import { KeyedMutex } from "../system/keyed-mutex.ts";
import type { Secrets } from "../system/secrets.ts";
import { type Slot, Slots } from "../system/slots.ts";
import { repeat, type Stop, stopAll } from "../system/waiting.ts";
import { clearLeftovers } from "./apply/leftovers.ts";
import { StateRescue } from "./apply/rescue.ts";
import type { WorkerContext } from "./context.ts";
import { Executors } from "./executor/executors.ts";
import { inheritedEnvironment, withheldVariables, withoutSecrets } from "./executor/variables.ts";
import { CachedCheckouts } from "./git/cached-checkouts.ts";
import { checkGit } from "./git/git.ts";
import { Mirrors } from "./git/mirrors.ts";
import { Parsers } from "./parser/parser.ts";
import { executeRun } from "./run.ts";
import { ProviderStore } from "./terraform/provider-store.ts";
import { ToolInstaller } from "./terraform/tool-installer.ts";

/** Discoveries have their own queue and their own slots, so that they never wait behind a long run. */
const DISCOVERIES_AT_ONCE = 5;
/** A parser keeps its slot, so a repository whose files are slow to parse must leave one. */
const DISCOVERIES_PER_REPO = 4;
/** A run that has waited this long for the forge or a hook leaves its slot to other repositories. */
const STALL_MS = { discover: 2_000, runs: 5_000 };
/** A repository's next plan can have its last one's checkout and sandbox, which cost more than a quick plan. */
const TURN_MS = { discover: 0, runs: 5_000 };
const HOUR_MS = 60 * 60 * 1000;

export interface WorkerOptions {
  store: PoolStore;
  http: HttpClient;
  dataDir: DataDir;
  env: Environment;
  secrets: Secrets;
  /** A reload may add to it. */
  secretFiles: string[];
  /** What gives runs the present --tfe-token. */
  tokenVariable(): Record<string, string>;
  settings: Settings;
  log: Logger;
}

export interface Worker {
  /** Takes no more runs, and resolves when those in progress have ended. */
  stop: Stop;
  runsInProgress(): number;
  /** Those of them that take one of the `--workers` slots. */
  slotsInUse(): number;
  /** The version of Landlock that confines its runs, or 0 if none does. */
  sandbox: number;
}

/** Checks that this machine can do the work, and returns the function that starts taking it. */
export async function prepareWorker({
  store,
  http,
  dataDir: claimedDir,
  env,
  secrets: allSecrets,
  secretFiles,
  tokenVariable,
  settings,
  log,
}: WorkerOptions): Promise<() => Worker> {
  const reloadable = (): Pick<WorkerContext, "environment" | "secrets"> => {
    const token = tokenVariable();
    return {
      environment: { ...token, ...inheritedEnvironment(env) },
      // This one secret is meant for runs. They mask it as they do any token that they inherit.
      secrets: allSecrets.list().filter((secret) => !Object.values(token).includes(secret)),
    };
  };
  const { environment: inherited, secrets } = reloadable();
  const withheld = withheldVariables(inherited, secrets);
  if (withheld.length > 0)
    log.warn({ variables: withheld }, "These hold a secret of Landfall's own, so runs do not get them");
  const dataDir = claimedDir.path;
  const tools = new ToolInstaller({ dataDir, path: inherited.PATH, http, settings });
  const providers = new ProviderStore(dataDir, settings);
  const cacheDirs = [tools.installed.dir, providers.dir];
  const worker: WorkerContext = {
    http,
    dataDir,
    environment: inherited,
    secrets,
    onNewSecrets: (listener) => allSecrets.onReload(listener),
    log,
    executors: new Executors({
      dataDir: claimedDir,
      cacheDirs,
      secretFiles,
      environment: inherited,
      settings,
    }),
    mirrors: new Mirrors(dataDir, http, inherited.PATH),
    cachedCheckouts: new CachedCheckouts(dataDir, log),
    checkoutMutex: new KeyedMutex(),
    tools,
    providers,
    parsers: new Parsers(settings),
    runTimeoutMs: settings.runTimeout * 1000,
    minFreeBytes: settings.minFreeDisk * 1024 * 1024,
  };
  const [sandbox, tool] = await Promise.all([
    worker.executors.check(),
    tools.checkDefault(withoutSecrets(inherited, secrets)),
    checkGit({ path: inherited.PATH }),
  ]);
  for (const warning of [...sandbox.warnings, ...tool.warnings]) log.warn(warning);
  const rescue = new StateRescue(store, dataDir, log);
  const sendRecovered = await rescue.recover();
  await clearLeftovers(dataDir, log);
  await worker.cachedCheckouts.clearLeftovers();
  return () => {
    sendRecovered();
    const current = (): WorkerContext => ({ ...worker, ...reloadable() });
    return { ...startWorker(store, current, rescue, settings), sandbox: sandbox.version };
  };
}

function startWorker(
  store: PoolStore,
  current: () => WorkerContext,
  rescue: StateRescue,
  settings: Settings,
): Omit<Worker, "sandbox"> {
  const worker = current();
  const shutdown = new AbortController();
  setMaxListeners(0, shutdown.signal);
  const slots = {
    discover: new Slots(DISCOVERIES_AT_ONCE, STALL_MS.discover, DISCOVERIES_PER_REPO),
    runs: new Slots(settings.workers, STALL_MS.runs),
  };
  let inProgress = 0;
  async function handle(runId: string, slot: Slot): Promise<void> {
    // The server asks the forge before it answers.
    slot.pause();
    const lease = await startRun(store, runId, shutdown.signal);
    if (!lease) return;
    inProgress++;
    await executeRun(lease, slot, current(), rescue, shutdown.signal).finally(() => inProgress--);
    // Any earlier, it would take processor time from this run.
    worker.executors.warmUp();
  }
  const consume = (queue: keyof typeof slots): Stop =>
    store.queues.consume(`${queue}-${settings.pool}`, slots[queue], handle, TURN_MS[queue]);
  const stopRuns = stopAll([consume("discover"), consume("runs")]);
  const prune = async (): Promise<void> => {
    const time = Date.now() - settings.cacheDays * 24 * HOUR_MS;
    for (const cache of [worker.cachedCheckouts, worker.providers, worker.mirrors, worker.executors])
      await cache.dropUnusedSince(time);
  };
  const warn = (error: unknown): void => worker.log.warn({ err: error }, "Could not prune the caches");
  void prune().catch(warn);
  const stopPruning = repeat(HOUR_MS, prune, warn);
  return {
    runsInProgress: () => inProgress,
    slotsInUse: () => slots.runs.inUse,
    async stop(): Promise<void> {
      const timeout = setTimeout(() => shutdown.abort(), settings.shutdownTimeout * 1000);
      await stopRuns();
      await worker.executors.stop();
      await worker.parsers.stop();
      await rescue.stop(shutdown.signal);
      clearTimeout(timeout);
      await stopPruning();
    },
  };
}
