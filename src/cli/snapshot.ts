import type { Logger } from "pino";
import { keysOfYamlFile } from "../config/common/yaml-file.ts";
import type { ReposFile } from "../config/repos-yaml/parse.ts";
import type { Receiver } from "../config/settings/notifications.ts";
import { UserError } from "../core/user-error.ts";
import type { Forge } from "../forges/forge.ts";
import { createForges } from "../forges/registry.ts";
import type { HttpClient } from "../system/http-client.ts";
import { prepareDashboard } from "../web/dashboard.ts";
import type { Loaded } from "./reloader.ts";
import { loadReceivers, loadRules, requireIssuer } from "./server-settings.ts";

/** All that a reload can change in a server. One event, report or request uses one snapshot from start to end. */
export interface Snapshot extends Loaded {
  forges: readonly Forge[];
  rulesFor: ReposFile;
  receivers: Receiver[];
  dashboard: ReturnType<typeof prepareDashboard>;
}

interface Clients {
  http: HttpClient;
  forgeHttp: HttpClient;
  log: Logger;
}

export function loadSnapshot(
  { http, forgeHttp, log }: Clients,
  loaded: Loaded,
  previous?: Snapshot,
): Snapshot {
  const { sources, settings } = loaded;
  const context = { sources, http: forgeHttp, allowUnsigned: settings.allowUnsignedWebhooks };
  return {
    ...loaded,
    forges: createForges(context, previous),
    dashboard: prepareDashboard(settings, http, log),
    rulesFor: requireIssuer(rulesOf(loaded, previous, log), settings),
    receivers: loadReceivers(sources, settings),
  };
}

function rulesOf({ sources, settings }: Loaded, previous: Snapshot | undefined, log: Logger): ReposFile {
  const path = settings.repoConfig;
  if (previous) {
    if (!path) return previous.rulesFor;
    const [before, now] = [previous.sources.file("repoConfig", path), sources.file("repoConfig", path)];
    if (now.equals(before)) return previous.rulesFor;
    refuseIfCutShort(path, keysOfYamlFile(path, before), keysOfYamlFile(path, now));
  }
  return loadRules(settings, (warning) => log.warn(warning), sources);
}

/** A file that has lost its rules is valid, and would drop every requirement. */
function refuseIfCutShort(path: string, before: string[], now: string[]): void {
  const advice = "If no rules are meant, write `repos: []`.";
  if (before.length > 0 && now.length === 0) throw new UserError(`${path}:1: the file is empty. ${advice}`);
  if (before.includes("repos") && !now.includes("repos"))
    throw new UserError(`${path}:1: the file no longer has \`repos\`. ${advice}`);
}
