import {
  type Alias,
  type Document,
  isAlias,
  isCollection,
  isMap,
  isNode,
  isPair,
  isScalar,
  isSeq,
  LineCounter,
  parseAllDocuments,
  parseDocument,
  visit,
} from "yaml";
import { z } from "zod";
import { didYouMean } from "../../core/text/spelling.ts";
import { errorMessage, UserError } from "../../core/user-error.ts";
import { decode } from "./decode.ts";

export const MAX_CONFIG_BYTES = 5 * 1024 * 1024;

/** The parser's messages for these hold nothing of the file. */
const UNQUOTED_ERRORS = [
  "BAD_INDENT",
  "BLOCK_AS_IMPLICIT_KEY",
  "BLOCK_IN_FLOW",
  "MISSING_CHAR",
  "MULTILINE_IMPLICIT_KEY",
  "TAB_AS_INDENT",
];

/** Its message may quote a value of the file. */
export class QuotingError extends UserError {
  /** For a file that can hold secrets. */
  readonly withoutQuote: string;

  constructor(message: string, withoutQuote: string) {
    super(message);
    this.withoutQuote = withoutQuote;
  }
}

type ErrorAt = (offset: number, message: string, withoutQuote?: string) => UserError;

/** Reads a config file. An error names the file, the line and the key. */
export function parseYamlFile<T>(name: string, content: Buffer, schema: z.ZodType<T>): T {
  return readYamlFile(name, content, schema).data;
}

/** The top-level keys that have a value. */
export function keysOfYamlFile(name: string, content: Buffer): string[] {
  return Object.keys(parseYamlFile(name, content, z.preprocess(withoutNulls, z.looseObject({}))));
}

/** Like `parseYamlFile`, with the means to word a warning about a key as an error would be. */
export function readYamlFile<T>(
  name: string,
  content: Buffer,
  schema: z.ZodType<T>,
): { data: T; about(path: PropertyKey[], message: string): string } {
  if (content.length > MAX_CONFIG_BYTES) throw new UserError(`${name} is larger than the limit of 5 MB.`);
  const lines = new LineCounter();
  const text = decode(content);
  const [document = parseDocument(""), another] = parseAllDocuments(text, {
    lineCounter: lines,
    merge: true,
    prettyErrors: false,
    logLevel: "error",
    // Checked below: the parser's own check takes quadratic time.
    uniqueKeys: false,
  }).filter(({ contents, errors }) => errors.length > 0 || !isNothing(contents));
  const at = (offset: number, message: string): string => `${name}:${lines.linePos(offset).line}: ${message}`;
  const errorAt: ErrorAt = (offset, message, withoutQuote = message) =>
    new QuotingError(at(offset, message), at(offset, withoutQuote));
  const about = (path: PropertyKey[], message: string): string =>
    at(
      offsetOf(document.contents, path),
      `${path.length > 0 ? z.core.toDotPath(path) : "the file"} ${message}`,
    );
  const [syntax] = document.errors;
  if (syntax) {
    const { pos, code, message } = syntax;
    const plain = UNQUOTED_ERRORS.includes(code) ? message : `this is not valid YAML (${code})`;
    throw errorAt(pos[0], message + pastingHint(text), plain + pastingHint(text));
  }
  // Atlantis passes over it without a word, and with it any requirement that it holds.
  if (another)
    throw errorAt(
      another.range[0],
      "a second YAML document starts here. Join it to the first, or remove it.",
    );
  const tag = document.warnings.find(({ code }) => code === "TAG_RESOLVE_FAILED");
  if (tag) {
    const advice = "is read as a YAML tag. Put it in quotes.";
    throw errorAt(tag.pos[0], `${text.slice(...tag.pos)} ${advice}`, `a value with ! ${advice}`);
  }
  checkAliases(document, errorAt);

  const result = schema.safeParse(toData(document, errorAt) ?? {}, { error: explain });
  if (result.success) return { data: result.data, about };
  // A misspelt key also shows up as a missing one, and the misspelling is the better clue.
  const issue =
    result.error.issues.find(({ code }) => code === "unrecognized_keys") ?? result.error.issues[0];
  const path = [
    ...(issue?.path ?? []),
    ...(issue?.code === "unrecognized_keys" ? issue.keys.slice(0, 1) : []),
  ];
  throw new UserError(about(path, `${issue?.message}`));
}

function isNothing(node: unknown): boolean {
  return node === null || (isScalar(node) && node.value === null);
}

/** Points out debris from pasting a web page, which the parser's message does not mention. */
function pastingHint(text: string): string {
  if (/^```/m.test(text)) return ". Remove the ``` lines.";
  return text.includes("\u00a0") ? ". Replace the file's no-break spaces with plain ones." : "";
}

/** Applies the size limit to the file with its aliases expanded. The parser's own limit misses merge keys. */
function checkAliases(document: Document, errorAt: ErrorAt): void {
  const sizes = new Map<string, number>();
  const anchors = new Map<string, ReturnType<Alias["resolve"]>>();
  let total = 0;
  const count = (node: unknown): void => {
    if (isPair(node)) [node.key, node.value].forEach(count);
    if (!isNode(node)) return;
    const [start = 0, end = 0] = node.range ?? [];
    if (isAlias(node)) {
      const size = sizes.get(node.source);
      const advice = "names no anchor above it. Quote it if it is text.";
      if (size === undefined) throw errorAt(start, `*${node.source} ${advice}`, `a value with * ${advice}`);
      total += size;
      if (total > MAX_CONFIG_BYTES) throw errorAt(start, "the aliases expand beyond the limit of 5 MB.");
      // The parser would search the whole document again for each alias.
      const target = anchors.get(node.source);
      node.resolve = () => target;
      return;
    }
    const before = total;
    // An alias inside its own anchor would expand forever.
    if (node.anchor) sizes.set(node.anchor, Number.POSITIVE_INFINITY);
    total += isScalar(node) ? end - start + 1 : 1;
    if (isCollection(node)) node.items.forEach(count);
    if (!node.anchor) return;
    sizes.set(node.anchor, total - before);
    anchors.set(node.anchor, node);
  };
  count(document.contents);
}

function toData(document: Document, errorAt: ErrorAt): unknown {
  visit(document, {
    Map(_key, { items }) {
      const seen = new Set<unknown>();
      for (const key of items.map((pair) => pair.key).filter(isScalar)) {
        if (seen.has(key.value)) throw errorAt(key.range?.[0] ?? 0, `the key ${key.source} is given twice.`);
        seen.add(key.value);
      }
    },
    Seq(_key, list) {
      // A dash with nothing after it is left when an item is commented out.
      list.items = list.items.filter((item) => !isNothing(item));
    },
    Scalar(_key, node) {
      if (node.source?.includes("\ufffd")) {
        throw errorAt(node.range?.[0] ?? 0, "this value is not UTF-8. Save the file as UTF-8.");
      }
      // Numbers stay as they were typed, so that 1.10 does not become 1.1.
      if (typeof node.value === "number" || typeof node.value === "boolean") node.value = node.source;
    },
  });
  try {
    return document.toJS({ maxAliasCount: -1 });
  } catch (error) {
    throw errorAt(0, errorMessage(error));
  }
}

function offsetOf(node: unknown, [step, ...rest]: PropertyKey[]): number {
  if (isSeq(node) && typeof step === "number" && node.items[step]) return offsetOf(node.items[step], rest);
  const pair = isMap(node) ? node.items.find(({ key }) => isScalar(key) && key.value === step) : undefined;
  if (pair) return rest.length > 0 && pair.value ? offsetOf(pair.value, rest) : offsetOf(pair.key, []);
  return isNode(node) ? (node.range?.[0] ?? 0) : 0;
}

function explain(issue: z.core.$ZodRawIssue): string | undefined {
  if (issue.input === undefined) return "is required.";
  if (issue.code === "invalid_value") {
    const hint =
      typeof issue.input === "string" && issue.input.length > 2
        ? didYouMean(issue.input.toLowerCase(), issue.values.map(String))
        : "";
    return `must be one of: ${issue.values.join(", ")}.${hint}`;
  }
  if (issue.code !== "invalid_type") return undefined;
  const kinds: Record<string, string> = { array: "a list", string: "a single value" };
  return `must be ${kinds[issue.expected] ?? "a set of keys"}.`;
}

/** A map that takes only these keys. A key with no value counts as absent. */
export function section<Shape extends z.ZodRawShape>(shape: Shape): z.ZodType<z.output<z.ZodObject<Shape>>> {
  const strict = z.strictObject(shape, {
    error: (issue) => {
      if (issue.code !== "unrecognized_keys") return undefined;
      const hint = didYouMean(issue.keys[0]?.toLowerCase() ?? "", Object.keys(shape));
      return `is not a key that Landfall supports here.${hint}`;
    },
  });
  return z.preprocess(withoutNulls, strict) as z.ZodType<z.output<z.ZodObject<Shape>>>;
}

export function withoutNulls(input: unknown): unknown {
  if (!isPlainMap(input)) return input === null ? {} : input;
  return Object.fromEntries(Object.entries(input).filter(([, value]) => value !== null));
}

/** For a key that templates fill with "" when they have no value for it. */
export function optionalOrEmpty<T>(schema: z.ZodType<T>): z.ZodOptional<z.ZodType<T | undefined>> {
  return z.preprocess((given) => (given === "" ? undefined : given), schema.optional()).optional();
}

export function isPlainMap(value: unknown): value is Record<string, unknown> {
  return typeof value === "object" && value !== null && !Array.isArray(value);
}

export const yesOrNo = z.stringbool({
  truthy: ["true", "t", "1", "yes", "y", "on"],
  falsy: ["false", "f", "0", "no", "n", "off"],
  error: "must be true or false.",
});
