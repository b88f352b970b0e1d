import { posix } from "node:path";
import { parse as parseYaml } from "yaml";
import { addTo } from "../group-by.ts";
import { memoize } from "../memoize.ts";
import { PathIndex } from "../projects/inputs.ts";
import type { Layout } from "../projects/layout.ts";
import { upFrom } from "../projects/links.ts";
import { findReferences, type Reference } from "./references.ts";
import type { Parse, ParsedFile, Syntax } from "./syntax.ts";
import { fromData, UNKNOWN, type Value } from "./values.ts";

/** A longer file would use up much of a discovery's time and memory. */
export const MAX_PARSED_LENGTH = 512 * 1024;
/** Terraform passes over hidden files. */
const NOT_TERRAFORMS = /(^|\/)\.[^/]*$|\.hcl$/;
const OVERRIDE = /(^|[/_])override\.[^/]*$/;
/** Terraform takes the words of YAML 1.1 for booleans, but not its numbers. */
const YAML_OPTIONS: Parameters<typeof parseYaml>[2] = {
  merge: true,
  uniqueKeys: false,
  logLevel: "error",
  maxAliasCount: 10_000,
  customTags: [
    {
      tag: "tag:yaml.org,2002:bool",
      default: true,
      test: /^([yY]|[yY]es|YES|[oO]n|ON)$/,
      resolve: () => true,
    },
    {
      tag: "tag:yaml.org,2002:bool",
      default: true,
      test: /^([nN]|[nN]o|NO|[oO]ff|OFF)$/,
      resolve: () => false,
    },
  ],
};
const WORD = /(?:\$\{\w+\}|[\p{L}\p{N}_$./@+*-])+/gu;
const OUTPUT_READ =
  /\b(?:terraform_remote_state|tfe_outputs|dependency)\.([\w-]+)(?:\[[^\]\n]{1,100}\])?(?:\.(?:outputs|values|nonsensitive_values)(?:\.([\w-]+)|\["([\w-]+)"\]))?/g;

/** A file's text and what is known from that alone, so that it can serve any path and commit that has it. */
export class SourceFile {
  readonly text: string;
  readonly #parse: Parse;
  readonly #parsed = new Map<Syntax, ParsedFile>();
  readonly #references = new Map<Syntax, Reference[]>();
  readonly #mentions = new Map<RegExp, boolean>();
  #outputs: Map<string, (string | null)[]> | undefined;
  #pathWords: string[] | undefined;

  constructor(text: string, parse: Parse) {
    this.text = text;
    this.#parse = parse;
  }

  mentions(words: RegExp): boolean {
    return memoize(this.#mentions, words, () => words.test(this.text));
  }

  parsed(syntax: Syntax): ParsedFile {
    return memoize(this.#parsed, syntax, () => this.#parse(this.text, syntax));
  }

  references(syntax: Syntax): Reference[] {
    return memoize(this.#references, syntax, () => findReferences(this.parsed(syntax)));
  }

  /** For a script in any language: the words that have a dot or a slash. */
  pathWords(): string[] {
    this.#pathWords ??= [...new Set(this.text.match(WORD))].filter((word) => /[./]/.test(word));
    return this.#pathWords;
  }

  /** The outputs that it takes from a `terraform_remote_state` or `dependency` block. Null stands for all. */
  outputsOf(block: string): (string | null)[] {
    if (!this.#outputs) {
      this.#outputs = new Map();
      for (const [, name = "", bare, quoted] of this.text.matchAll(OUTPUT_READ))
        addTo(this.#outputs, name, bare ?? quoted ?? null);
    }
    return this.#outputs.get(block) ?? [];
  }
}

/** Runs work on a file or project, and can say which that was if the work has to be stopped. */
export type Track = <T>(subject: string, work: () => T) => T;

export const untracked: Track = (_subject, work) => work();

export interface Source {
  path: string;
  /** Null if it cannot be read, or has not been yet. */
  file: SourceFile | null;
}

/** The files of one tree. One that is asked for before it is loaded goes on a list, so that many are loaded together. */
export class Sources {
  readonly layout: Layout;
  readonly parse: Parse;
  readonly track: Track;
  readonly files: PathIndex;
  readonly links: PathIndex;
  readonly wanted = new Set<string>();
  /** How often a file was asked for too early. What was worked out meanwhile must be worked out again. */
  misses = 0;
  readonly #loaded = new Map<string, SourceFile | null>();
  readonly #configDirs: PathIndex;
  readonly #nested = new Map<string, string[]>();
  readonly #filesByDir = new Map<string, string[]>();
  readonly #generated = new Map<string, SourceFile>();
  readonly #decoded = new Map<string, Value>();

  constructor(layout: Layout, files: string[], parse: Parse, track = untracked) {
    this.layout = layout;
    this.parse = parse;
    this.track = track;
    this.files = new PathIndex(files);
    this.links = new PathIndex([...layout.links.targets.keys()]);
    this.#configDirs = new PathIndex([...layout.projectFiles.keys()]);
  }

  add(path: string, file: SourceFile | null): void {
    this.#loaded.set(path, file);
    this.wanted.delete(path);
  }

  /** Undefined if the tree has no such file. */
  at(path: string): Source | undefined {
    const { real } = this.layout.links.resolve(path);
    if (real === null || !this.layout.isFile(real)) return undefined;
    if (!this.#loaded.has(real)) {
      this.wanted.add(real);
      this.misses++;
    }
    return { path, file: this.#loaded.get(real) ?? null };
  }

  /** Those of Terraform and of OpenTofu alike, with override files last. */
  terraformFilesIn(dir: string): Source[] {
    const paths = this.layout.filesIn(dir).filter((path) => !NOT_TERRAFORMS.test(path));
    return [...paths.filter((path) => !OVERRIDE.test(path)), ...paths.filter((path) => OVERRIDE.test(path))]
      .map((path) => this.at(path))
      .filter((source) => source !== undefined);
  }

  /** Without those in its subdirectories. */
  filesIn(dir: string): string[] {
    return memoize(this.#filesByDir, dir, () =>
      this.files.below(dir).filter((path) => posix.dirname(path) === dir && this.layout.isFile(path)),
    );
  }

  /** The topmost directories below this one that have Terraform or Terragrunt files. */
  nestedIn(dir: string): string[] {
    return memoize(this.#nested, dir, () => {
      const nested = new Set(this.#configDirs.below(dir));
      return [...nested].filter((one) => !upFrom(one).some((above) => above !== one && nested.has(above)));
    });
  }

  /** Many units generate the same text. */
  generated(path: string, text: string): Source {
    return { path, file: memoize(this.#generated, text, () => new SourceFile(text, this.parse)) };
  }

  /** Many projects decode the same text. */
  decode(format: "json" | "yaml", text: string): Value {
    return memoize(this.#decoded, format + text, () => {
      try {
        if (format === "json") return fromData(JSON.parse(text));
        if (text.length > MAX_PARSED_LENGTH) return UNKNOWN;
        return fromData(parseYaml(text.replace(/\r\n?/g, "\n"), YAML_OPTIONS));
      } catch {
        return UNKNOWN;
      }
    });
  }
}

/** The outputs that these files take from a block. Null if they may take any. */
export function outputsRead(sources: Source[], block: string): string[] | null {
  const names = sources.flatMap(({ file }) => file?.outputsOf(block) ?? []);
  return names.every((name) => name !== null) ? [...new Set(names)] : null;
}
