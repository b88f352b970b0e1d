import { Command, Option } from "commander";
import { flagName, type Setting, type SettingsTable } from "../config/setting.ts";
import { type Environment, SettingSources } from "../config/setting-sources.ts";
import { SETTINGS } from "../config/settings.ts";
import { FORGE_SETTINGS } from "../forges/registry.ts";
import { server } from "./server.ts";
import { version } from "./version.ts";
import { worker } from "./worker.ts";

export const ALL_SETTINGS: SettingsTable = { ...SETTINGS, ...FORGE_SETTINGS };

export function createProgram(env: Environment): Command {
  const program = new Command("landfall").description("Runs Terraform from pull requests").configureOutput({
    // One line, and without the value of an unknown flag, which may be a secret.
    outputError: (text, write) =>
      write(
        `landfall: ${text
          .replace(/^error: /, "")
          .replace(/('--[^=']+)=.*'/s, "$1'")
          .trim()
          .replaceAll("\n", " ")}\n`,
      ),
  });

  /** Every command takes every setting, so that one environment or file serves them all. */
  const addCommand = (
    name: string,
    description: string,
    action: (sources: SettingSources, env: Environment) => Promise<void>,
    isListed: (setting: Setting) => boolean,
  ): void => {
    const command = program.command(name).description(description);
    for (const [key, setting] of Object.entries(ALL_SETTINGS))
      command.addOption(toOption(key, setting).hideHelp(!isListed(setting)));
    command.addHelpText(
      "after",
      "\nEach setting is also LANDFALL_<NAME> or ATLANTIS_<NAME>, or a key in the --config file.",
    );
    command.action((flags: Environment) => action(new SettingSources(ALL_SETTINGS, flags, env), env));
  };
  addCommand(
    "server",
    "Receive webhooks, answer pull requests and, by default, run Terraform",
    server,
    () => true,
  );
  addCommand(
    "worker",
    "Run Terraform for the servers that use the same Redis",
    worker,
    (setting) => setting.worker === true,
  );
  program
    .command("version")
    .description("Print the version")
    .action(() => console.log(`landfall ${version()}`));
  return program;
}

function toOption(key: string, setting: Setting): Option {
  const help = setting.default === undefined ? setting.help : `${setting.help} (default: ${setting.default})`;
  const option = new Option(`--${flagName(key)} ${setting.isSwitch ? "[true|false]" : "<value>"}`, help);
  return setting.isSwitch ? option.preset("true") : option;
}
