import type { ReposFile } from "../config/repos-yaml/parse.ts";
import type { Settings } from "../config/settings/settings.ts";

/** The server's present rules, for the pages that judge stored results by them. A reload replaces them. */
export interface Rules {
  rulesFor: ReposFile;
  allowlist: readonly string[];
  settings: Pick<Settings, "enablePolicyChecks">;
}
