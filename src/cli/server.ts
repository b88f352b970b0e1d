import { hostname } from "node:os";
import { parseReposFile, type RulesLookup } from "../config/repos-file.ts";
import { type Environment, readSettingFile, type SettingSources } from "../config/setting-sources.ts";
import type { Settings } from "../config/settings.ts";
import { startCoordinator } from "../coordinator/coordinator.ts";
import { startSweeper } from "../coordinator/sweeper.ts";
import { requiredWakeWord } from "../core/comment-grammar.ts";
import { UserError } from "../core/user-error.ts";
import { createForges } from "../forges/registry.ts";
import { intakeRoutes } from "../intake/route.ts";
import { startReporter } from "../reporter/reporter.ts";
import { pollUntil } from "../system/waiting.ts";
import { dashboardRoutes } from "../web/dashboard.ts";
import { Service } from "./service.ts";

/** How long a stopping server goes on answering for the runs that have just ended. */
const LAST_REPORTS_MS = 3_000;

export async function server(sources: SettingSources, env: Environment): Promise<void> {
  const service = new Service(sources, env);
  const { settings, http, log } = service;
  const forges = createForges({ sources, http, allowUnsigned: settings.allowUnsignedWebhooks });
  const allowlist = settings.repoAllowlist;
  if (!allowlist?.length) {
    throw new UserError(
      "--repo-allowlist is not set. List the repositories to serve, such as git.example.com/team/*.",
    );
  }
  const rulesFor = loadRules(settings);
  const grammar = { ...settings, blockedArgs: settings.blockedExtraArgs };
  const policy = {
    autoplan: !settings.disableAutoplan,
    allowForks: settings.allowForkPrs,
    allowDrafts: settings.allowDraftPrs,
    silenceForkErrors: settings.silenceForkPrErrors,
  };
  const { checkoutStrategy, autoplanFileList, silenceAllowlistErrors } = settings;

  await service.run(async () => {
    const store = await service.openStore();
    const startWorker = settings.workers > 0 ? await service.prepareWorker(store) : null;
    const intake = intakeRoutes({ forges, store, allowlist, silenceAllowlistErrors, grammar, log });
    const port = await service.serve(store, [intake, dashboardRoutes(store)]);
    const serverUrl = settings.atlantisUrl ?? `http://${hostname()}:${port}`;
    const parts = [
      startCoordinator({
        store,
        forges,
        policy,
        rulesFor,
        jobSettings: { checkoutStrategy, autoplanFileList },
        log,
      }),
      startReporter({
        store,
        forges,
        serverUrl,
        wakeWord: requiredWakeWord(grammar),
        statusPrefix: settings.vcsStatusName,
        log,
      }),
      startSweeper(store, settings.logBudget * 1024 * 1024, log),
    ];
    service.onStop(async () => {
      await pollUntil(
        LAST_REPORTS_MS,
        async () => !(await store.queues.hasPending(["events", "reports"]).catch(() => false)),
      );
      await Promise.all(parts.map((part) => part.stop()));
    });
    startWorker?.();
    log.info({ port, url: serverUrl, forges: forges.map(({ name }) => name) }, "Landfall is ready");
  });
}

function loadRules({ repoConfig, repoConfigJson }: Settings): RulesLookup {
  if (repoConfig && repoConfigJson)
    throw new UserError("--repo-config and --repo-config-json are both set. Keep one.");
  if (repoConfig) return parseReposFile(repoConfig, readSettingFile("--repo-config", repoConfig));
  return parseReposFile("--repo-config-json", Buffer.from(repoConfigJson ?? ""));
}
