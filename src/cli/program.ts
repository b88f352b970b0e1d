import { Command, Option } from "commander";
import { flagName, type Setting, type SettingsTable } from "../config/setting.ts";
import { type Environment, SettingSources } from "../config/setting-sources.ts";
import { SETTINGS } from "../config/settings.ts";
import { FORGE_SETTINGS } from "../forges/registry.ts";
import { doctor } from "./doctor.ts";
import { server } from "./server.ts";
import { version } from "./version.ts";
import { worker } from "./worker.ts";

export const ALL_SETTINGS: SettingsTable = { ...SETTINGS, ...FORGE_SETTINGS };

export function createProgram(env: Environment): Command {
  const sources = (flags: Environment): SettingSources => new SettingSources(ALL_SETTINGS, flags, env);
  const program = new Command("landfall")
    .description("Runs Terraform from pull requests")
    .configureOutput({ outputError: (text, write) => write(`landfall: ${toOneLine(text)}\n`) });

  withSettings(program.command("server"))
    .description("Receive webhooks, answer pull requests and, by default, run Terraform")
    .action((flags: Environment) => server(sources(flags), env));
  withSettings(program.command("worker"), (setting) => setting.worker === true)
    .description("Run Terraform for the servers that use the same Redis")
    .action((flags: Environment) => worker(sources(flags), env));
  withSettings(program.command("doctor").option("--json", "Print the checks as JSON"))
    .description("Check the server's settings against this machine and its network")
    .action((flags: Environment) => doctor(() => sources(flags), env, "json" in flags));
  program
    .command("version")
    .description("Print the version")
    .action(() => console.log(`landfall ${version()}`));
  return program;
}

/** Every command takes every setting, so that one environment or file serves them all. */
function withSettings(command: Command, isListed: (setting: Setting) => boolean = () => true): Command {
  for (const [key, setting] of Object.entries(ALL_SETTINGS)) {
    command.addOption(toOption(key, setting).hideHelp(!isListed(setting)));
  }
  return command.addHelpText(
    "after",
    "\nEach setting is also LANDFALL_<NAME> or ATLANTIS_<NAME>, or a key in the --config file.",
  );
}

/** Leaves out the value of an unknown flag, which may be a secret. */
function toOneLine(error: string): string {
  return error
    .replace(/^error: /, "")
    .replace(/('--[^=']+)=.*'/s, "$1'")
    .trim()
    .replaceAll("\n", " ");
}

function toOption(key: string, setting: Setting): Option {
  const help = setting.default === undefined ? setting.help : `${setting.help} (default: ${setting.default})`;
  const option = new Option(`--${flagName(key)} ${setting.isSwitch ? "[true|false]" : "<value>"}`, help);
  return setting.isSwitch ? option.preset("true") : option;
}
