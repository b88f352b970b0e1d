import { Command, Option } from "commander";
import { flagName, type Setting, type SettingsTable } from "../config/settings/setting.ts";
import { SETTINGS } from "../config/settings/settings.ts";
import { type Environment, SettingSources } from "../config/settings/sources.ts";
import { FORGE_SETTINGS } from "../forges/registry.ts";
import { type AffectedOptions, affected } from "./affected.ts";
import { PASSWORD_SETTINGS, printPassword } from "./password.ts";
import { printPoolKey } from "./pool-key.ts";
import { type ValidateOptions, validate } from "./validate.ts";
import { version } from "./version.ts";
import { CHOICE_SETTINGS, withParser } from "./working-copy.ts";

export const ALL_SETTINGS: SettingsTable = { ...SETTINGS, ...FORGE_SETTINGS };

/** One --config file may serve both, and a worker need not have the files of a server's own secrets. */
export const WORKER_SETTINGS: SettingsTable = Object.fromEntries(
  Object.entries(ALL_SETTINGS).map(([key, setting]) => [
    key,
    key in SETTINGS && !setting.worker ? { ...setting, fileOf: undefined } : setting,
  ]),
);

/** The large commands are loaded when they are run, since loading is most of a start. */
export function createProgram(env: Environment): Command {
  const sources = (flags: Environment, table = ALL_SETTINGS): SettingSources =>
    new SettingSources(table, flags, env);
  const program = new Command("landfall")
    .description("Runs Terraform from pull requests")
    .configureOutput({ outputError: (text, write) => write(`landfall: ${toOneLine(text)}\n`) });

  withSettings(program.command("server"))
    .description("Receive webhooks, answer pull requests and, by default, run Terraform")
    .action(async (flags: Environment) => (await import("./server.ts")).server(sources(flags), env));
  withSettings(program.command("worker"), (setting) => setting.worker === true)
    .description("Run Terraform for the servers that use the same Redis")
    .action(async (flags: Environment) =>
      (await import("./worker.ts")).worker(sources(flags, WORKER_SETTINGS), env),
    );
  const doctorCommand = program
    .command("doctor")
    .option("--json", "Print the checks as JSON")
    .option("--worker", "Leave out what only a server needs")
    .option("--repo <name>", "Also check this repository: its id, its owner/name, or its web or clone URL");
  withSettings(doctorCommand)
    .description("Check the server's settings against this machine and its network")
    .action(async (flags: Environment) =>
      (await import("./doctor.ts")).doctor(
        () => sources(flags, "worker" in flags ? WORKER_SETTINGS : ALL_SETTINGS),
        env,
        {
          asJson: "json" in flags,
          forWorker: "worker" in flags,
          repo: flags.repo,
        },
      ),
    );
  const validateCommand = program
    .command("validate")
    .argument("[file]", "An atlantis.yaml or a repos.yaml; the repository's atlantis.yaml if left out")
    .option("--root <dir>", "The repository's root (default: where the file is)")
    .option("--repo-id <id>", "The repository's id in --repo-config, such as github.com/team/infra")
    .option("--base-branch <name>", "The pull request's target branch", "main")
    .option(
      "--changed <paths...>",
      "Show what a change to these files plans; - reads them from standard input",
    );
  withSettings(validateCommand, (setting) => CHOICE_SETTINGS.includes(setting))
    .description("Check a config file offline, and show which projects a change would plan")
    .action((file: string | undefined, flags: Environment & ValidateOptions) =>
      withParser(sources(flags), (parser) => validate(file, flags, sources(flags), parser)),
    );
  const affectedCommand = program
    .command("affected")
    .option("--base <ref>", "What the checkout is compared with", "origin/main")
    .option("--root <dir>", "A directory of the checkout", ".")
    .option("--json", "Print the projects as JSON")
    .option("--repo-id <id>", "The repository's id in --repo-config, such as github.com/team/infra")
    .option("--base-branch <name>", "The pull request's target branch (default: the one that --base names)");
  withSettings(affectedCommand, (setting) => CHOICE_SETTINGS.includes(setting))
    .description("Show which projects a git checkout's changes affect, and why")
    .action((flags: Environment & AffectedOptions) =>
      withParser(sources(flags), (parser) => affected(flags, sources(flags), env, parser)),
    );
  withSettings(program.command("password"), (setting) => PASSWORD_SETTINGS.includes(setting))
    .description("Print the dashboard's generated password; give it the server's settings")
    .action((flags: Environment) => printPassword(sources(flags)));
  const poolKeyCommand = program.command("pool-key").argument("<name>", "The pool, as repos.yaml names it");
  withSettings(poolKeyCommand, (setting) => setting === SETTINGS.encryptionKey)
    .description("Print the key that lets a worker serve one pool and no other")
    .action((name: string, flags: Environment) => printPoolKey(name, sources(flags)));
  const issuerCommand = program
    .command("issuer")
    .description("Manage the keys that sign runs' tokens; give it the server's settings");
  const isForIssuer = (setting: Setting): boolean =>
    [...PASSWORD_SETTINGS, SETTINGS.redisUrl, SETTINGS.tokenIssuerUrl].includes(setting);
  withSettings(issuerCommand.command("export").argument("<dir>", "Where to write them"), isForIssuer)
    .description("Write the discovery document and the public keys, to be uploaded to --token-issuer-url")
    .action(async (dir: string, flags: Environment) => {
      const { withIssuer, exportDocuments } = await import("./issuer.ts");
      await withIssuer(sources(flags), env, (issuer) => exportDocuments(issuer, dir));
    });
  withSettings(
    issuerCommand.command("rotate").option("--revoke", "Delete all the other keys at once"),
    isForIssuer,
  )
    .description("Make a new key, which takes over once it has been published")
    .action(async (flags: Environment) => {
      const { withIssuer, rotate } = await import("./issuer.ts");
      await withIssuer(sources(flags), env, (issuer) => rotate(issuer, "revoke" in flags));
    });
  withSettings(
    issuerCommand.command("confirm").argument("<dir>", "The export that was published"),
    isForIssuer,
  )
    .description("Say that an export is published, if no server can reach --token-issuer-url to see that")
    .action(async (dir: string, flags: Environment) => {
      const { withIssuer, confirm } = await import("./issuer.ts");
      await withIssuer(sources(flags), env, (issuer) => confirm(issuer, dir));
    });
  program
    .command("version")
    .description("Print the version")
    .action(() => console.log(`landfall ${version()}`));
  return program;
}

/** Every command takes every setting, so that one environment or file serves them all. */
function withSettings(command: Command, isListed: (setting: Setting) => boolean = () => true): Command {
  for (const [key, setting] of Object.entries(ALL_SETTINGS)) {
    // A secret's file form is listed wherever the secret is.
    const isHidden = !isListed(ALL_SETTINGS[setting.fileOf ?? key] ?? setting);
    command.addOption(toOption(key, setting).hideHelp(isHidden));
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
