import { IGNORED_SETTINGS, UNSUPPORTED_SETTINGS } from "./atlantis-only.ts";
import { COMMENT_SETTINGS } from "./comments.ts";
import { GATE_SETTINGS } from "./gates.ts";
import { ISSUER_SETTINGS } from "./issuer.ts";
import { NOTIFICATION_SETTINGS } from "./notifications.ts";
import { REDIS_SETTINGS } from "./redis.ts";
import { REPOSITORY_SETTINGS } from "./repositories.ts";
import { RUN_SETTINGS } from "./runs.ts";
import { SERVER_SETTINGS } from "./server.ts";
import { type Setting, type SettingsOf, type SettingsTable, withFileForms } from "./setting.ts";
import { TOOL_SETTINGS } from "./tools.ts";
import { WEB_SETTINGS } from "./web.ts";

/** Every setting but the forges', which each forge declares for itself. A new one goes in the file for its topic. */
export const SETTINGS = withFileForms({
  ...SERVER_SETTINGS,
  ...REDIS_SETTINGS,
  ...REPOSITORY_SETTINGS,
  ...COMMENT_SETTINGS,
  ...GATE_SETTINGS,
  ...RUN_SETTINGS,
  ...ISSUER_SETTINGS,
  ...TOOL_SETTINGS,
  ...WEB_SETTINGS,
  ...NOTIFICATION_SETTINGS,
  ...IGNORED_SETTINGS,
  ...UNSUPPORTED_SETTINGS,
} as const satisfies SettingsTable);

export type Settings = SettingsOf<typeof SETTINGS>;

type InJob<Table> = { [Key in keyof Table as Table[Key] extends { inJob: true } ? Key : never]: Table[Key] };

/** Set on the server, and sent to a worker with each job. */
export const JOB_SETTINGS = Object.fromEntries(
  Object.entries<Setting>(SETTINGS).filter(([, { inJob }]) => inJob),
) as InJob<typeof SETTINGS>;
