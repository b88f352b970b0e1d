import { parseReposFile, type ReposFile } from "../config/repos-file.ts";
import { readSettingFile } from "../config/setting-sources.ts";
import type { Settings } from "../config/settings.ts";
import { UserError } from "../core/user-error.ts";

export function requireAllowlist({ repoAllowlist }: Settings): string[] {
  if (repoAllowlist?.length) return repoAllowlist;
  throw new UserError(
    "--repo-allowlist is not set. List the repositories to serve, such as git.example.com/team/*.",
  );
}

type RulesSource = Partial<Pick<Settings, "repoConfig" | "repoConfigJson">>;

export function loadRules(source: RulesSource): ReposFile {
  const rules = readRules(source);
  if (!rules.metrics?.statsd) return rules;
  throw new UserError(
    `${source.repoConfig ?? "--repo-config-json"}: metrics.statsd is not supported. Use metrics.prometheus in its place.`,
  );
}

function readRules({ repoConfig, repoConfigJson }: RulesSource): ReposFile {
  if (repoConfig && repoConfigJson)
    throw new UserError("--repo-config and --repo-config-json are both set. Keep one.");
  if (repoConfig) return parseReposFile(repoConfig, readSettingFile("--repo-config", repoConfig));
  return parseReposFile("--repo-config-json", Buffer.from(repoConfigJson ?? ""));
}
