import { randomUUID } from "node:crypto";
import { hostname } from "node:os";
import type { Router } from "express";
import type { Logger } from "pino";
import { externalRedis } from "../config/settings/redis.ts";
import { SETTINGS, type Settings } from "../config/settings/settings.ts";
import type { Environment, SettingSources } from "../config/settings/sources.ts";
import { inheritedSecrets } from "../core/text/secret-variables.ts";
import { errorMessage, UserError } from "../core/user-error.ts";
import { type KeyRing, poolRing, webPassword } from "../store/crypto/cipher.ts";
import { openPoolStore, type PoolStore } from "../store/pool-store.ts";
import { HEARTBEAT_MS } from "../store/records/workers.ts";
import type { RedisAddress } from "../store/redis/database.ts";
import { embeddedKey, startEmbeddedRedis } from "../store/redis/embedded.ts";
import type { Store } from "../store/store.ts";
import { claimDataDir, type DataDir, expandHome } from "../system/data-dir.ts";
import { HttpClient } from "../system/http-client.ts";
import { type Certificate, listen } from "../system/listen.ts";
import { createLogger } from "../system/logger.ts";
import { Metrics } from "../system/metrics.ts";
import { Proxies } from "../system/proxies.ts";
import { Secrets } from "../system/secrets.ts";
import { Trust } from "../system/trust.ts";
import { repeat } from "../system/waiting.ts";
import { createApp } from "../web/app.ts";
import { tokenVariable } from "../worker/executor/variables.ts";
import { prepareWorker, type Worker } from "../worker/worker.ts";
import { Reloader } from "./reloader.ts";
import { settingWarnings } from "./server-settings.ts";
import { version } from "./version.ts";

/** What `server` and `worker` share: parts that start in order, run until a signal, and stop in reverse. */
export class Service {
  /** As they were at the start. What a reload can change is had through `reloader`. */
  readonly settings: Settings;
  readonly log: Logger;
  readonly http: HttpClient;
  readonly metrics: Metrics;
  readonly reloader: Reloader;
  /** The keys and the generated passwords are among them once the store is open. */
  readonly secrets: Secrets;
  readonly #env: Environment;
  readonly #warnings: string[];
  readonly #stops: (() => unknown)[] = [() => this.http.close()];
  readonly #ending = new AbortController();
  #dataDir: DataDir | undefined;
  #worker: Worker | undefined;

  constructor(sources: SettingSources, env: Environment) {
    this.settings = sources.read(SETTINGS);
    this.metrics = new Metrics(this.settings.statsNamespace);
    this.#env = env;
    this.#warnings = settingWarnings(sources, this.settings, env);
    this.secrets = new Secrets(inheritedSecrets(env));
    this.secrets.add(sources.secrets());
    // A separate worker that has the master key masks its passwords too.
    const { encryptionKey = [], previousEncryptionKeys } = this.settings;
    this.secrets.add([encryptionKey, previousEncryptionKeys].flat().map(webPassword));
    this.log = createLogger(this.settings.logLevel, this.secrets);
    this.http = new HttpClient(new Trust(this.settings.caBundle, env), new Proxies(env));
    this.reloader = new Reloader({ sources, settings: this.settings }, this.secrets, this.metrics, this.log);
  }

  /** Returns after SIGINT or SIGTERM, once everything has stopped. */
  async run(start: () => Promise<void>): Promise<void> {
    const ended = new Promise((resolve) => this.#ending.signal.addEventListener("abort", resolve));
    for (const signal of ["SIGINT", "SIGTERM"]) process.on(signal, () => this.#ending.abort(signal));
    for (const warning of [...this.#warnings, ...this.http.trust.warnings, ...this.http.proxies.warnings])
      this.log.warn(warning);
    this.onStop(this.reloader.start());
    try {
      await start();
      await ended;
      this.log.info("Shutting down");
    } finally {
      for (const stop of this.#stops.toReversed()) await stop();
    }
    if (this.#ending.signal.reason instanceof UserError) throw this.#ending.signal.reason;
  }

  /** Aborts when the process is to stop. */
  get ending(): AbortSignal {
    return this.#ending.signal;
  }

  onStop(stop: () => unknown): void {
    this.#stops.push(stop);
  }

  /** A server's own worker reaches the store as any other does, by `openOwnPool`. */
  async openStore(): Promise<{ store: Store; ring: KeyRing; openOwnPool(): Promise<PoolStore> }> {
    const external = externalRedis(this.settings);
    const key = (external ?? this.settings).encryptionKey ?? (await embeddedKey(await this.#claimDataDir()));
    this.secrets.add([key, webPassword(key)]);
    const ring: KeyRing = [key, ...this.settings.previousEncryptionKeys];
    const address = external ? { ...external, trust: this.http.trust } : await this.#startRedis();
    // A worker is spared the time and memory that the servers' store and BullMQ take to load.
    const { openStore } = await import("../store/store.ts");
    const store = await openStore(address, ring, this.log);
    this.onStop(() => store.close());
    return {
      store,
      ring,
      openOwnPool: () => this.openPoolStore(address, poolRing(ring, this.settings.pool)),
    };
  }

  async openPoolStore(address: RedisAddress, ring: KeyRing): Promise<PoolStore> {
    this.secrets.add(ring);
    const store = await openPoolStore(address, this.settings.pool, ring, this.log);
    this.onStop(() => store.close());
    return store;
  }

  /** Returns the port. */
  async serve(store: Pick<Store, "whyUnready">, routes: Router[], tls?: Certificate): Promise<number> {
    const { port, bindAddress } = this.settings;
    const health = {
      version: version(),
      whyUnready: () => store.whyUnready(),
      isShuttingDown: (): boolean => this.#ending.signal.aborted,
      runsInProgress: (): number => this.#worker?.runsInProgress() ?? 0,
    };
    const listener = await listen(createApp(health, routes, this.log), port, bindAddress, tls).catch(
      (error: unknown) => {
        throw new UserError(
          `--port ${port} cannot be used (${errorMessage(error)}). Choose another, or check --bind-address.`,
        );
      },
    );
    this.onStop(() => listener.close());
    return listener.port;
  }

  /** Checks now that runs can work here. Call the result last, so that the worker is the first part to stop. */
  async prepareWorker(store: PoolStore): Promise<() => void> {
    const { settings, http, log } = this;
    const dataDir = await this.#claimDataDir();
    const start = await prepareWorker({
      store,
      http,
      dataDir,
      env: this.#env,
      secrets: this.secrets,
      secretFiles: this.reloader.files,
      tokenVariable: this.reloader.follow((loaded) => tokenVariable(loaded.settings)),
      settings,
      log,
    });
    return () => {
      const worker = start();
      this.#worker = worker;
      this.onStop(startHeartbeat(this, store, worker, dataDir));
      this.onStop(() => worker.stop());
    };
  }

  async #claimDataDir(): Promise<DataDir> {
    if (this.#dataDir) return this.#dataDir;
    const dataDir = await claimDataDir(expandHome(this.settings.dataDir));
    this.#dataDir = dataDir;
    this.onStop(() => dataDir.release());
    return dataDir;
  }

  async #startRedis(): Promise<RedisAddress> {
    const redis = await startEmbeddedRedis(await this.#claimDataDir(), this.#env.PATH);
    this.onStop(() => redis.stop());
    this.secrets.add([redis.address.password]);
    void redis.stopped.then((lastLogLine) =>
      this.#ending.abort(new UserError(`The embedded Redis stopped: ${lastLogLine}`)),
    );
    return redis.address;
  }
}

/** Tells the dashboard and the metrics of this process's worker, until the returned function is called. */
function startHeartbeat(
  { settings: { pool, workers: slots }, metrics, log }: Service,
  store: PoolStore,
  { runsInProgress, slotsInUse, sandbox }: Worker,
  { path: dataDir }: DataDir,
): () => Promise<void> {
  metrics.gauge("worker_slots", "Runs that this worker takes at once", ["pool"], async () => [
    [{ pool }, slots],
  ]);
  metrics.gauge("worker_runs", "Runs in this worker's hands", ["pool"], async () => [
    [{ pool }, runsInProgress()],
  ]);
  const worker = { id: randomUUID(), name: hostname(), pool, version: version(), slots, running: 0, sandbox };
  let startedAt: number | undefined;
  const beat = async (): Promise<void> => {
    startedAt ??= await store.database.now();
    await store.beat({ ...worker, dataDir, startedAt, running: slotsInUse() });
  };
  const onError = (error: unknown): void => log.debug({ err: error }, "A heartbeat failed");
  void beat().catch(onError);
  const stop = repeat(HEARTBEAT_MS, beat, onError);
  return async () => {
    await stop();
    await store.leave(worker).catch(onError);
  };
}
