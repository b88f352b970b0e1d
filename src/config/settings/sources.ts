import { createHash } from "node:crypto";
import { readFileSync } from "node:fs";
import { z } from "zod";
import { urlPasswords } from "../../core/text/secret-variables.ts";
import { didYouMean } from "../../core/text/spelling.ts";
import { errorMessage, UserError } from "../../core/user-error.ts";
import { decode } from "../common/decode.ts";
import { isPlainMap, parseYamlFile, section } from "../common/yaml-file.ts";
import { SettingFiles } from "./files.ts";
import { type Receiver, receiver } from "./notifications.ts";
import { ENV_PREFIXES, flagName, type SettingsOf, type SettingsTable } from "./setting.ts";

export type Environment = Record<string, string | undefined>;

/** Kubernetes sets variables such as ATLANTIS_PORT=tcp://10.0.0.1:80 for a Service of that name. */
const SERVICE_LINK = /^(tcp|udp):\/\//;

/**
 * Atlantis's default --web-password, which configs carry along even with --web-basic-auth off. As a secret, in any
 * setting, it would be masked in every mention of atlantis.yaml, and runs would lose variables such as USER=atlantis.
 */
const ATLANTIS_DEFAULT_PASSWORD = "atlantis";

interface Given {
  text: string;
  /** Follows the flag's name in an error. */
  origin: string;
}

interface ConfigFile {
  /** By flag name. */
  values: Record<string, string | undefined>;
  receivers: Receiver[];
  /** `webhooks` as it was written, by which a change is seen. */
  receiversJson?: string;
  warnings: string[];
}

/** Where settings come from, strongest first: a flag, LANDFALL_*, ATLANTIS_*, the --config file, the default. */
export class SettingSources {
  /** The `webhooks` of the --config file. */
  readonly receivers: Receiver[];
  readonly #table: SettingsTable;
  readonly #flags: Environment;
  readonly #env: Environment;
  readonly #file: ConfigFile = { values: {}, receivers: [], warnings: [] };
  readonly #files: SettingFiles;
  /** The settings that stay as they were before a reload. */
  readonly #kept = new Map<string, Given | undefined>();
  /** By key, of each file that a setting names, when these sources were made. */
  readonly #digests = new Map<string, string>();

  /** `flags` is keyed like `table`, which holds every setting that there is. */
  constructor(table: SettingsTable, flags: Environment, env: Environment, files = new SettingFiles()) {
    this.#table = table;
    this.#flags = flags;
    this.#env = env;
    this.#files = files;
    const path = this.#given("config")?.text;
    if (path !== undefined)
      this.#file = parseConfigFile(path, this.file("config", path), Object.keys(table).map(flagName));
    this.receivers = this.#file.receivers;
    for (const [key, { isSecretFile, secretParts }] of Object.entries(table)) {
      const named = isSecretFile && secretParts && this.#given(key)?.text;
      if (named) this.#digests.set(key, digestOf(secretParts(named).join()));
    }
  }

  /** The same flags and variables, with the files as they are now. */
  readAgain(): SettingSources {
    const next = new SettingSources(this.#table, this.#flags, this.#env, new SettingFiles(this.#files));
    if (isEmpty(next.#file) && !isEmpty(this.#file))
      throw new UserError(`${this.#given("config")?.text}:1: the file is empty.`);
    return next;
  }

  /** Takes from `old` each setting that a reload cannot change. Returns the flags of those that differ. */
  keepUnreloadable(old: SettingSources): string[] {
    const fixed = Object.entries(this.#table).flatMap(([key, { reloads }]) => (reloads ? [] : key));
    const differing = fixed.filter((key) => this.#given(key)?.text !== old.#given(key)?.text);
    for (const key of fixed) this.#kept.set(key, old.#given(key));
    return differing.map((key) => `--${flagName(key)}`);
  }

  /** Whether a setting, or the file that it names, differs from what it was. */
  differs(key: string, old: SettingSources): boolean {
    return this.#versionOf(key) !== old.#versionOf(key);
  }

  /** The names of all that differs. */
  changesSince(old: SettingSources): string[] {
    const keys = Object.keys(this.#table).filter((key) => key !== "config" && this.differs(key, old));
    const receivers = this.#file.receiversJson === old.#file.receiversJson ? [] : ["webhooks"];
    return [...keys.map((key) => `--${flagName(key)}`), ...receivers];
  }

  /** The content of the file that a setting names. It is read once. */
  file(key: string, path: string): Buffer {
    const content = this.#files.read(path, () => readSettingFile(`--${flagName(key)}`, path));
    if (!this.#table[key]?.fileOf) this.#digests.set(key, digestOf(content));
    return content;
  }

  /** Whether a setting was given as something other than its default. */
  isChanged(key: string): boolean {
    const text = this.#given(key)?.text;
    return text !== undefined && text !== this.#table[key]?.default;
  }

  /** A warning for each setting that was given and has no effect. */
  warnings(): string[] {
    const ignored = Object.entries(this.#table)
      .filter(([key, setting]) => setting.class === "ignored" && this.isChanged(key))
      .map(([key, { help }]) => `--${flagName(key)} has no effect. ${help}.`);
    return [...this.#file.warnings, ...ignored];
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

  /** The values of all secret settings, or their secret parts, and the URLs of `webhooks`. */
  secrets(): string[] {
    const urls = this.receivers.flatMap(({ destination }) =>
      destination.kind === "http" ? [destination.url, ...urlPasswords(destination.url)] : [],
    );
    const values = Object.entries(this.#table).flatMap(([key, setting]) => {
      const text = setting.secret ? this.#textIfReadable(key) : undefined;
      if (text === undefined || text === ATLANTIS_DEFAULT_PASSWORD) return [];
      return setting.secretParts?.(text) ?? [text];
    });
    return [...values, ...urls];
  }

  /** The paths of the files that can hold secrets. */
  secretFiles(): string[] {
    return Object.entries(this.#table).flatMap(([key, { isSecretFile }]) =>
      isSecretFile ? (this.#given(key)?.text ?? []) : [],
    );
  }

  #versionOf(key: string): string {
    return JSON.stringify([this.#textIfReadable(key), this.#digests.get(key)]);
  }

  /** An error is left to whoever uses the setting, since a worker need not have the forges' files. */
  #textIfReadable(key: string): string | undefined {
    try {
      return this.#given(key)?.text;
    } catch {
      return this.#stated(key)?.text;
    }
  }

  #given(key: string): Given | undefined {
    if (this.#kept.has(key)) return this.#kept.get(key);
    const stated = this.#stated(key);
    const fileKey = `${key}File`;
    const path = this.#table[fileKey]?.fileOf === key ? this.#stated(fileKey) : undefined;
    if (!path) return stated;
    const flag = `--${flagName(key)}`;
    if (stated)
      throw new UserError(
        `Both ${flag}${stated.origin} and ${flag}-file${path.origin} are set. Keep one of them.`,
      );
    const text = decode(this.file(fileKey, path.text)).trim();
    if (text === "") throw new UserError(`${flag}-file names an empty file, ${path.text}.`);
    if (/[\0\ufffd]/.test(text))
      throw new UserError(
        `${flag}-file names a file that is not UTF-8 text, ${path.text}. Save it as UTF-8.`,
      );
    return { text, origin: ` (from ${path.text})` };
  }

  #stated(key: string): Given | undefined {
    const flag = flagName(key);
    const variables = ENV_PREFIXES.map((prefix) => prefix + flag.toUpperCase().replaceAll("-", "_"));
    const candidates = [
      { text: this.#flags[key], origin: "" },
      ...variables
        .map((name) => ({ text: this.#env[name], origin: ` (from ${name})` }))
        .filter(({ text }) => !SERVICE_LINK.test(text ?? "")),
      { text: this.#file.values[flag], origin: " (from the --config file)" },
    ];
    // A value from a file or a Kubernetes Secret often ends in a newline by accident.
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

function isEmpty({ values, receivers }: ConfigFile): boolean {
  return Object.keys(values).length + receivers.length === 0;
}

function digestOf(content: string | Buffer): string {
  return createHash("sha256").update(content).digest("base64");
}

/** Reads the --config file. As in Atlantis, a key's case does not matter, and an unknown key is only a warning. */
function parseConfigFile(path: string, content: Buffer, flags: string[]): ConfigFile {
  const known = [...flags, "webhooks"];
  const warnings: string[] = [];
  let receiversJson: string | undefined;
  const withoutUnknown = (input: unknown): unknown => {
    if (!isPlainMap(input)) return input;
    const entries = Object.entries(input).map(([key, value]) => [key.toLowerCase(), value] as const);
    receiversJson = JSON.stringify(Object.fromEntries(entries).webhooks);
    for (const [key] of entries.filter(([name]) => !known.includes(name))) {
      const hint = didYouMean(key, known);
      warnings.push(`${path}: ${key} is not a setting, and is ignored.${hint}`);
    }
    return Object.fromEntries(entries.filter(([key]) => known.includes(key)));
  };
  const shape = Object.fromEntries(flags.map((flag) => [flag, z.string().optional()]));
  const schema = z.preprocess(withoutUnknown, section({ ...shape, webhooks: z.array(receiver).default([]) }));
  const { webhooks, ...values } = parseYamlFile(path, content, schema);
  return { values, receivers: webhooks, receiversJson, warnings };
}
