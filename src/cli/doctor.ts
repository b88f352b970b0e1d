import { identityUsesOf } from "../config/repos-yaml/parse.ts";
import { keyRulesOf } from "../config/settings/issuer.ts";
import { SETTINGS } from "../config/settings/settings.ts";
import type { Environment, SettingSources } from "../config/settings/sources.ts";
import { Masker } from "../core/text/masker.ts";
import { inheritedSecrets } from "../core/text/secret-variables.ts";
import { errorMessage, UserError } from "../core/user-error.ts";
import { type Check, check, withWarnings } from "../doctor/check.ts";
import { checkForge, checkPermissions } from "../doctor/forge.ts";
import { checkPublishedKeys, trustEntries } from "../doctor/issuer.ts";
import { checkLogins } from "../doctor/logins.ts";
import {
  checkDataDir,
  checkMirror,
  checkPool,
  checkRedis,
  checkSandbox,
  checkTool,
  redisFailure,
} from "../doctor/machine.ts";
import { checkRepo } from "../doctor/repo.ts";
import { createForges } from "../forges/registry.ts";
import { inspectStore } from "../store/store.ts";
import { expandHome } from "../system/data-dir.ts";
import { HttpClient } from "../system/http-client.ts";
import { createLogger } from "../system/logger.ts";
import { Proxies } from "../system/proxies.ts";
import { Trust } from "../system/trust.ts";
import { inheritedEnvironment, withheldVariables, withoutSecrets } from "../worker/executor/variables.ts";
import { checkGit } from "../worker/git/git.ts";
import { ToolInstaller } from "../worker/terraform/tool-installer.ts";
import {
  loadCertificate,
  loadReceivers,
  loadRules,
  requireAllowlist,
  requireIssuer,
  settingWarnings,
} from "./server-settings.ts";
import { withServerRedis } from "./server-store.ts";
import { poolAccess } from "./worker.ts";

interface DoctorOptions {
  asJson: boolean;
  forWorker: boolean;
  /** A repository to check as well, as it was typed. */
  repo: string | undefined;
}

export async function doctor(
  readSources: () => SettingSources,
  env: Environment,
  options: DoctorOptions,
): Promise<void> {
  const masker = new Masker(inheritedSecrets(env));
  const checks = await runChecks(readSources, env, masker, options).catch((error: unknown) =>
    masked([settingsFailure(error)], masker),
  );
  const ok = checks.every(({ status }) => status !== "failed");
  const report = options.asJson ? JSON.stringify({ ok, checks }, null, 2) : checks.map(describe).join("\n");
  // The process exits next, which would cut short a write to a pipe.
  await new Promise((resolve) => process.stdout.write(`${report}\n`, resolve));
  process.exitCode = ok ? 0 : 1;
}

async function runChecks(
  readSources: () => SettingSources,
  env: Environment,
  masker: Masker,
  { forWorker, repo }: DoctorOptions,
): Promise<Check[]> {
  const sources = readSources();
  masker.add(sources.secrets());
  const settings = sources.read(SETTINGS);
  const http = new HttpClient(new Trust(settings.caBundle, env), new Proxies(env));
  const { trust, proxies } = http;
  const log = createLogger("silent", masker);

  // Only a server needs these, and the other checks still mean something without them.
  const settingErrors: Check[] = [];
  const readServerSetting = <T>(read: () => T): T | undefined => {
    if (forWorker) return undefined;
    try {
      return read();
    } catch (error) {
      return void settingErrors.push(settingsFailure(error));
    }
  };
  const forges =
    readServerSetting(() => createForges({ sources, http, allowUnsigned: settings.allowUnsignedWebhooks })) ??
    [];
  const warnings = settingWarnings(sources, settings, env);
  const rules = readServerSetting(() =>
    requireIssuer(
      loadRules(settings, (warning) => warnings.push(warning)),
      settings,
    ),
  );
  const sets = rules?.("").server.access.sets ?? {};
  const keyRules = forWorker ? null : keyRulesOf(settings);
  readServerSetting(() => requireAllowlist(settings));
  readServerSetting(() => loadReceivers(sources, settings));
  readServerSetting(() => loadCertificate(settings, log));

  const inherited = inheritedEnvironment(env);
  const withheld = withheldVariables(inherited, sources.secrets());
  const dataDir = expandHome(settings.dataDir);
  const tools = new ToolInstaller({ dataDir, path: env.PATH, http, settings });
  const runsTerraform = settings.workers > 0;
  const repoChecks = repo === undefined ? null : checkRepo({ forges, settings, http, path: env.PATH }, repo);
  const checks = await Promise.all([
    settingErrors.length > 0
      ? settingErrors
      : check("Settings", () => withWarnings("All are valid", warnings)),
    check("Certificates", () => withWarnings(describeTrust(trust), trust.warnings)),
    check("Proxy", () => withWarnings(proxies.describe(), proxies.warnings)),
    check("Redis", () =>
      (forWorker
        ? checkPool(settings.pool, poolAccess(settings), http, log)
        : checkRedis(settings, http, env.PATH, log)
      ).catch(redisFailure),
    ),
    runsTerraform || !(settings.redisUrl || settings.lockingDbType === "redis")
      ? check("Data directory", () => checkDataDir(settings.dataDir))
      : [],
    ...forges.map((forge) => check(`Forge ${forge.name}`, () => checkForge(http, forge))),
    ...forges.map((forge) => check(`Permissions on ${forge.name}`, () => checkPermissions(forge, settings))),
    ...(runsTerraform
      ? [
          check("Sandbox", () =>
            checkSandbox({ dataDir, secretFiles: sources.secretFiles(), environment: inherited, settings }),
          ),
          check("git", async () => `Version ${await checkGit({ path: env.PATH })}`),
          check("Terraform", () => checkTool(tools, withoutSecrets(inherited, sources.secrets()))),
          check("Download mirror", () => checkMirror(http, tools)),
          checkLogins({ http, inherited, withheld, sets, masker }),
        ]
      : [check("Worker", () => "Not checked, since --workers is 0. Run doctor --worker on a worker too")]),
    keyRules
      ? check("Signing keys", async () => {
          const keys = await withServerRedis(settings, trust, (address, ring) =>
            inspectStore(address, ring, log, (_status, store) => store.signingKeys.read()),
          );
          return checkPublishedKeys(http, keyRules, keys);
        })
      : [],
    repoChecks?.then(({ checks }) => checks) ?? [],
  ]);
  await http.close();
  const id = (await repoChecks)?.id;
  const uses = (id && rules ? identityUsesOf(id, rules(id).server.access) : rules?.identityUses) ?? [];
  // These hold no secret, and are to be copied exactly.
  return [...masked(checks.flat(), masker), ...(keyRules ? trustEntries(keyRules.issuer, uses) : [])];
}

function masked(checks: Check[], masker: Masker): Check[] {
  return checks.map((one) => ({ ...one, detail: masker.mask(one.detail) }));
}

function describeTrust({ added }: Trust): string {
  const names = added.length > 5 ? `${added.length} more` : added.map((name) => `"${name}"`).join(", ");
  return `Trusting the system's roots${names && ` and ${names}`}`;
}

function settingsFailure(error: unknown): Check {
  if (!(error instanceof UserError)) throw error;
  return { name: "Settings", status: "failed", detail: errorMessage(error) };
}

function describe({ name, status, detail, fix }: Check): string {
  const label = (status === "failed" ? "FAILED" : status).padEnd(8);
  const lines = [`${name}: ${detail}`, ...(fix ? [`Fix: ${fix}`] : [])];
  return label + lines.join("\n").replaceAll("\n", `\n${" ".repeat(label.length)}`);
}
