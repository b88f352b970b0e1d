import type { Logger } from "pino";
import { parseReposFile, type ReposFile } from "../config/repos-yaml/parse.ts";
import type { Receiver } from "../config/settings/notifications.ts";
import { unusedRedisParts } from "../config/settings/redis.ts";
import type { Settings } from "../config/settings/settings.ts";
import { type Environment, readSettingFile, type SettingSources } from "../config/settings/sources.ts";
import { inheritedSecrets } from "../core/text/secret-variables.ts";
import { UserError } from "../core/user-error.ts";
import { type Certificate, loadKeyPair } from "../system/listen.ts";
import { exposedSecretWarnings } from "./parent-processes.ts";

export const NO_ISSUER =
  "--token-issuer-url is not set, and repos.yaml gives runs a credential set that has oidc. Give the public address at which clouds will find Landfall's keys.";

export function requireIssuer(rules: ReposFile, { tokenIssuerUrl }: Settings): ReposFile {
  if (rules.identityUses.length > 0 && !tokenIssuerUrl) throw new UserError(NO_ISSUER);
  return rules;
}

export function requireAllowlist({ repoAllowlist }: Settings): string[] {
  if (repoAllowlist?.length) return repoAllowlist;
  throw new UserError(
    "--repo-allowlist is not set. List the repositories to serve, such as git.example.com/team/*.",
  );
}

type RulesSource = Partial<Pick<Settings, "repoConfig" | "repoConfigJson">>;

/** With `sources`, the file is taken as they first read it. */
export function loadRules(
  source: RulesSource,
  warn: (warning: string) => void = console.warn,
  sources?: SettingSources,
): ReposFile {
  const rules = readRules(source, sources);
  for (const warning of rules.warnings) warn(warning);
  if (!rules.metrics?.statsd) return rules;
  throw new UserError(
    `${source.repoConfig ?? "--repo-config-json"}: metrics.statsd is not supported. Use metrics.prometheus in its place.`,
  );
}

function readRules({ repoConfig, repoConfigJson }: RulesSource, sources?: SettingSources): ReposFile {
  if (repoConfig && repoConfigJson)
    throw new UserError("--repo-config and --repo-config-json are both set. Keep one.");
  if (repoConfig)
    return parseReposFile(
      repoConfig,
      sources?.file("repoConfig", repoConfig) ?? readSettingFile("--repo-config", repoConfig),
    );
  return parseReposFile("--repo-config-json", Buffer.from(repoConfigJson ?? ""));
}

export function loadCertificate(
  { sslCertFile: cert, sslKeyFile: key }: Settings,
  log: Logger,
): Certificate | undefined {
  if (cert && key) return loadKeyPair({ cert, key }, log);
  if (cert || key)
    throw new UserError("--ssl-cert-file and --ssl-key-file go together. Set both, or neither.");
  return undefined;
}

export function loadReceivers({ receivers }: SettingSources, { slackToken }: Settings): Receiver[] {
  if (slackToken || receivers.every(({ destination }) => destination.kind !== "slack")) return receivers;
  throw new UserError(
    "--slack-token is not set, and `webhooks` has an entry of kind slack. Give a bot token.",
  );
}

/** A warning for each setting that was given and has no effect, and for each parent process that shows a secret. */
export function settingWarnings(
  sources: SettingSources,
  settings: Settings,
  env: Environment = {},
): string[] {
  return [
    ...sources.warnings(),
    ...unusedRedisParts(settings, (key) => sources.isChanged(key)),
    ...exposedSecretWarnings([...sources.secrets(), ...inheritedSecrets(env)]),
  ];
}
