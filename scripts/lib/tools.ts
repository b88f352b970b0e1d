import { mkdirSync, writeFileSync } from "node:fs";
import { delimiter, join } from "node:path";
import { fileURLToPath } from "node:url";

// Filled by scripts/set-up.mjs.
const prefix = fileURLToPath(new URL("../../.tools/env", import.meta.url));

export const toolsBin = join(prefix, "bin");
const providerMirror = join(prefix, "plugins");

/** The programs of a group in programs.json, which `npm run test:full` installs. */
export function groupBin(group: "azurerm" | "cluster" | "linters" | "node-20" | "node-24"): string {
  return join(prefix, "..", group, "bin");
}

/** A PATH on which the pinned programs come first. */
export const toolsPath = [toolsBin, process.env.PATH ?? "/usr/bin:/bin"].join(delimiter);

/** Writes a CLI config into `dir`, and returns the environment in which Terraform works offline. */
export function terraformEnvironment(dir: string): Record<string, string> {
  const configFile = join(dir, "terraform.rc");
  mkdirSync(dir, { recursive: true });
  writeFileSync(
    configFile,
    `provider_installation {
  filesystem_mirror {
    path = ${JSON.stringify(providerMirror)}
  }
}
`,
  );
  return { PATH: toolsPath, TF_CLI_CONFIG_FILE: configFile, CHECKPOINT_DISABLE: "1" };
}
