import { readFileSync } from "node:fs";
import { z } from "zod";
import { urlPasswords } from "../core/secret-variables.ts";
import { errorMessage, UserError } from "../core/user-error.ts";
import { ENV_PREFIXES, flagName, type SettingsOf, type SettingsTable } from "./setting.ts";
import { parseYamlFile, section } from "./yaml-file.ts";

export type Environment = Record<string, string | undefined>;

/** Kubernetes sets variables such as ATLANTIS_PORT=tcp://10.0.0.1:80 for a Service of that name. */
const SERVICE_LINK = /^(tcp|udp):\/\//;

/** Where settings come from, strongest first: a flag, LANDFALL_*, ATLANTIS_*, the --config file, the default. */
export class SettingSources {
  readonly #table: SettingsTable;
  readonly #flags: Environment;
  readonly #env: Environment;
  readonly #file: Environment = {};

  /** `flags` is keyed like `table`, which holds every setting that there is. */
  constructor(table: SettingsTable, flags: Environment, env: Environment) {
    this.#table = table;
    this.#flags = flags;
    this.#env = env;
    const path = this.#given("config")?.text;
    if (path === undefined) return;
    const shape = Object.fromEntries(Object.keys(table).map((key) => [flagName(key), z.string().optional()]));
    this.#file = parseYamlFile(path, readSettingFile("--config", path), section(shape));
  }

  read<Table extends SettingsTable>(table: Table): SettingsOf<Table> {
    const entries = Object.entries(table).map(([key, setting]) => {
      const given = this.#given(key);
      const result = setting.schema.safeParse(given?.text ?? setting.default);
      if (result.success) return [key, result.data];
      throw new UserError(`--${flagName(key)}${given?.origin ?? ""} ${result.error.issues[0]?.message}`);
    });
    return Object.fromEntries(entries) as SettingsOf<Table>;
  }

  /** The values of all secret settings, and the password of any that is a URL. */
  secrets(): string[] {
    return Object.entries(this.#table).flatMap(([key, setting]) => {
      const text = setting.secret ? this.#given(key)?.text : undefined;
      if (text === undefined) return [];
      return text.includes("://") && URL.canParse(text) ? urlPasswords(text) : [text];
    });
  }

  #given(key: string): { text: string; origin: string } | undefined {
    const flag = flagName(key);
    const variables = ENV_PREFIXES.map((prefix) => prefix + flag.toUpperCase().replaceAll("-", "_"));
    const candidates = [
      { text: this.#flags[key], origin: "" },
      ...variables
        .map((name) => ({ text: this.#env[name], origin: ` (from ${name})` }))
        .filter(({ text }) => !SERVICE_LINK.test(text ?? "")),
      { text: this.#file[flag], origin: " (from the --config file)" },
    ];
    // A value from a file or a Kubernetes Secret often ends in a newline that nobody meant.
    return candidates
      .map(({ text, origin }) => ({ text: text?.trim() ?? "", origin }))
      .find(({ text }) => text !== "");
  }
}

export function readSettingFile(flag: string, path: string): Buffer {
  try {
    return readFileSync(path);
  } catch (error) {
    throw new UserError(`${flag} names a file that cannot be read (${errorMessage(error)}). Check the path.`);
  }
}
