import { readFileSync, statSync } from "node:fs";
import { z } from "zod";
import { decode } from "../common/decode.ts";
import { yesOrNo } from "../common/yaml-file.ts";

export const ENV_PREFIXES = ["LANDFALL_", "ATLANTIS_"];

/** One row of the settings table. Its flag, variables and config key all follow from its key in the table. */
export interface Setting<T = unknown> {
  help: string;
  /** Reads the text that was given, or undefined. Its error messages continue a sentence that names the setting. */
  schema: z.ZodType<T>;
  default?: string;
  /** A flag that needs no value. */
  isSwitch?: true;
  /** Masked in logs and kept from child processes. */
  secret?: true;
  /** The secrets within a value that holds several, or that is not secret as a whole. */
  secretParts?: (text: string) => string[];
  /** It names a file that can hold secrets, which no run may reach. */
  isSecretFile?: true;
  /** It names a file that holds the value of the setting with this key. */
  fileOf?: string;
  /** A new value takes effect without a restart. Settings that belong together, such as a host and its token, all have it. */
  reloads?: true;
  /** Only for Atlantis's flags: an `ignored` one gets a warning, and an `unsupported` one stops start-up. */
  class?: "ignored" | "unsupported";
  /** Whether `landfall worker` has a use for it. */
  worker?: true;
  /** Whether the server sends its value to workers with each job. */
  inJob?: true;
}

export type SettingsTable = Record<string, Setting>;
export type SettingsOf<Table extends SettingsTable> = {
  [Key in keyof Table]: z.output<Table[Key]["schema"]>;
};

export function flagName(key: string): string {
  return key.replace(/[A-Z]/g, (letter) => `-${letter.toLowerCase()}`);
}

/** Marks every setting of a table as one that `landfall worker` uses. */
export function forWorkers<const Table extends SettingsTable>(table: Table): Table {
  return marked(table, { worker: true });
}

/** Marks every setting of a table as one that a reload can change. */
export function reloadable<const Table extends SettingsTable>(table: Table): Table {
  return marked(table, { reloads: true });
}

function marked<Table extends SettingsTable>(table: Table, marks: Partial<Setting>): Table {
  const entries = Object.entries(table).map(([key, setting]) => [key, { ...setting, ...marks }]);
  return Object.fromEntries(entries);
}

/** Gives each secret a `--<name>-file` form, unless it has its own. `SettingSources` reads it in the secret's place. */
export function withFileForms<const Table extends SettingsTable>(table: Table): Table {
  const entries = Object.entries(table).flatMap(([key, setting]) => {
    const { worker, reloads } = setting;
    const help = `A file that holds --${flagName(key)}`;
    const form: Setting = { help, schema: optionalText, isSecretFile: true, fileOf: key, worker, reloads };
    const needsForm = setting.secret && !setting.isSecretFile && !setting.class && !(`${key}File` in table);
    return [[key, setting], ...(needsForm ? [[`${key}File`, form]] : [])];
  });
  return Object.fromEntries(entries);
}

export function toggle(byDefault: boolean, help: string): Setting<boolean> {
  return { help, schema: yesOrNo, default: String(byDefault), isSwitch: true };
}

export function secret(help: string): Setting<string | undefined> {
  return { help, schema: optionalText, secret: true };
}

/** The path of a file whose content is the secret. */
export function secretFile(help: string): Setting<string | undefined> {
  return { ...secret(help), secretParts: contentOf, isSecretFile: true };
}

/** Skips pipes, which can be read only once. Errors are left to the code that uses the file. */
function contentOf(path: string): string[] {
  try {
    return statSync(path).isFile() ? [decode(readFileSync(path)).trim()].filter(Boolean) : [];
  } catch {
    return [];
  }
}

export const optionalText: z.ZodType<string | undefined> = z.string().optional();

export function wholeNumber(min: number, max: number): z.ZodType<number> {
  return z
    .string()
    .transform((text) => (/^\d+$/.test(text) ? Number(text) : Number.NaN))
    .refine((value) => value >= min && value <= max, `must be a whole number from ${min} to ${max}.`);
}

export const commaList: z.ZodType<string[], string> = z.string().transform((text) =>
  text
    .split(",")
    .map((item) => item.trim())
    .filter(Boolean),
);

/** Keeps a context path, and drops a trailing slash. */
export const baseUrl: z.ZodType<string> = z
  .string()
  .refine((text) => {
    const url = URL.canParse(text) ? new URL(text) : null;
    return (
      url !== null &&
      /^https?:$/.test(url.protocol) &&
      !(url.username || url.password || url.search || url.hash)
    );
  }, "must be an http:// or https:// URL without credentials or a query, such as https://git.example.com/path.")
  .transform((text) => new URL(text).href.replace(/\/+$/, ""));

/** A `baseUrl` whose https:// may be left out. */
export const hostOrUrl: z.ZodType<string> = z
  .string()
  .transform((host): unknown => (host.includes("://") ? host : `https://${host}`))
  .pipe(baseUrl);

export const userName: z.ZodType<string | undefined> = z
  .string()
  .transform((name) => name.replace(/^@/, ""))
  .optional();

export const teamRules: z.ZodType<string[]> = commaList
  .refine(
    (rules) => rules.every((rule) => /^.+:.+$/.test(rule)),
    "takes rules such as platform:apply,*:plan.",
  )
  .default([]);
