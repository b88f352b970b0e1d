import { hostname } from "node:os";
import { Router } from "express";
import { keyRulesOf } from "../config/settings/issuer.ts";
import { notifiesAnyone } from "../config/settings/notifications.ts";
import { JOB_SETTINGS } from "../config/settings/settings.ts";
import type { Environment, SettingSources } from "../config/settings/sources.ts";
import { usesGeneratedPassword } from "../config/settings/web.ts";
import { startCancels } from "../coordinator/cancels.ts";
import { startCoordinator } from "../coordinator/coordinator.ts";
import { DriftScheduler, startDrift } from "../coordinator/drift.ts";
import { startLockSweep } from "../coordinator/lock-sweep.ts";
import { lookUpRepository } from "../coordinator/lookups.ts";
import { startResultSweep } from "../coordinator/result-sweep.ts";
import { startSweeper } from "../coordinator/sweeper.ts";
import { UserError } from "../core/user-error.ts";
import { intakeRoutes } from "../intake/intake.ts";
import { Issuer } from "../issuer/issuer.ts";
import { startKeyRotation } from "../issuer/rotation.ts";
import { startNotifier } from "../reporter/notifications/notifier.ts";
import { startReporter } from "../reporter/reporter.ts";
import type { LookUp } from "../runs/lookups.ts";
import { servePools } from "../runs/reconcile.ts";
import { followPools } from "../runs/served-pools.ts";
import type { IssueTokens } from "../runs/tokens.ts";
import { webPassword } from "../store/crypto/cipher.ts";
import { derivedFrom } from "../system/derived.ts";
import { ForgeHttpClient } from "../system/metrics.ts";
import { pollUntil, stopAll } from "../system/waiting.ts";
import { driftRoutes } from "../web/api/drift.ts";
import { apiRoutes } from "../web/api/routes.ts";
import { basePathOf, stripBasePath } from "../web/app.ts";
import { issuerRoutes } from "../web/issuer.ts";
import { measureStore, measureWebhooks, metricsRoutes } from "../web/metrics.ts";
import { inheritedEnvironment, withoutSecrets } from "../worker/executor/variables.ts";
import { publishReloadFailures } from "./reload-status.ts";
import { loadCertificate, NO_ISSUER, requireAllowlist } from "./server-settings.ts";
import { Service } from "./service.ts";
import { loadSnapshot, type Snapshot } from "./snapshot.ts";

/** How long a stopping server goes on answering for the runs that have just ended. */
const LAST_REPORTS_MS = 3_000;

export async function server(sources: SettingSources, env: Environment): Promise<void> {
  const service = new Service(sources, env);
  const { settings, http, log, metrics, reloader } = service;
  const forgeHttp = new ForgeHttpClient(http, metrics);
  service.onStop(() => forgeHttp.close());
  const snapshot = reloader.follow<Snapshot>(loadSnapshot.bind(null, { http, forgeHttp, log }));
  const allowlist = requireAllowlist(settings);
  const certificate = loadCertificate(settings, log);
  if (certificate) process.on("SIGHUP", certificate.renew);

  await service.run(async () => {
    const { store, ring, openOwnPool } = await service.openStore();
    await store.outages.check();
    service.onStop(publishReloadFailures(reloader, store, log));
    const lookUp: LookUp = (from, address) => lookUpRepository({ ...snapshot(), allowlist }, from, address);
    const keyRules = keyRulesOf(settings);
    const issuer = keyRules && new Issuer(keyRules, store, http);
    const issueTokens: IssueTokens = (run) => issuer?.issue(run) ?? Promise.reject(new UserError(NO_ISSUER));
    const pools = await followPools(
      () => [...snapshot().rulesFor.pools, settings.pool],
      (names) => servePools(store, names, log, { lookUp, issueTokens }, () => snapshot().forges),
      log,
    );
    service.onStop(pools.stop);
    const startWorker = settings.workers > 0 ? await service.prepareWorker(await openOwnPool()) : null;
    const routes = Router().use(
      stripBasePath(basePathOf(settings.atlantisUrl)),
      measureWebhooks(metrics),
      intakeRoutes(() => ({ ...snapshot(), store, allowlist, log })),
      ...(issuer ? [issuerRoutes(issuer)] : []),
    );
    const port = await service.serve(store, [routes], certificate);
    const serverUrl = settings.atlantisUrl ?? `${certificate ? "https" : "http"}://${hostname()}:${port}`;
    const fixed = { store, allowlist, serverUrl, http, log, jobSettings: sources.read(JOB_SETTINGS) };
    const context = derivedFrom(snapshot, (loaded) => {
      const now = {
        ...fixed,
        ...loaded,
        notifies: notifiesAnyone(loaded.receivers),
        environment: withoutSecrets(inheritedEnvironment(env), service.secrets.list()),
      };
      const drift = new DriftScheduler(now);
      const ownMetrics = metricsRoutes(metrics, now.rulesFor.metrics?.prometheus?.endpoint);
      const dashboard = now.dashboard(store, ring.map(webPassword), ownMetrics, now);
      const webRoutes = Router().use(apiRoutes(now), driftRoutes(now), dashboard);
      return { ...now, drift, onRepo: drift.noteRepo.bind(drift), webRoutes };
    });
    routes.use((request, response, next) => context().webRoutes(request, response, next));
    measureStore(metrics, store);
    const stopParts = stopAll([
      await startDrift(() => context().drift, context()),
      startCoordinator(context),
      startCancels(context),
      startReporter(context),
      startNotifier(context),
      startSweeper(context(), pools.isRemoved),
      startLockSweep(context(), () => context().forges),
      startResultSweep(context),
      store.rotateKeys(log),
      ...(issuer ? [startKeyRotation(issuer, store, log)] : []),
    ]);
    service.onStop(async () => {
      await pollUntil(
        LAST_REPORTS_MS,
        async () => !(await store.queues.hasPending(["events", "reports"]).catch(() => false)),
      );
      await stopParts();
    });
    startWorker?.();
    if (usesGeneratedPassword(settings)) {
      log.info(
        `Sign in to the dashboard as ${settings.webUsername}. For the password, run \`landfall password\` with this server's settings`,
      );
    }
    log.info(
      { port, url: serverUrl, forges: snapshot().forges.map(({ name }) => name) },
      "Landfall is ready",
    );
  });
}
