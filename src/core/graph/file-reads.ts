import { splitGlob } from "../projects/inputs.ts";
import { globProblem } from "../text/glob.ts";
import { evaluate, type Scope } from "./evaluate.ts";
import { filesetPattern, templateScope } from "./file-functions.ts";
import { scopesFor } from "./instances.ts";
import { locate, mayBePath, type Provenance, type Reads } from "./reads.ts";
import { goesUp, type Reference, readsFile } from "./references.ts";
import type { Source } from "./sources.ts";
import { type Block, type Call, type Syntax, syntaxOf } from "./syntax.ts";
import { isUnknown, type Lazy, lazy, textsIn, textsOf, UNKNOWN, UNKNOWN_PART } from "./values.ts";

/** The arguments that providers are known to read whole. One that cannot be resolved is unknown. */
const READ_BY_PROVIDERS = [
  /^data\.local_(sensitive_)?file\.filename$/,
  /^resource\.local_(sensitive_)?file\.source$/,
  /^\w+\.archive_file\.source_(dir|file)$/,
  /^data\.sops_file\.source_file$/,
];
const TEMPLATE_READS = /\b(template)?file\w*\s*\(/;

/** Where a file's expressions are evaluated. */
export interface TraceContext {
  reads: Reads;
  scope: Scope;
  /** What its relative paths start from. */
  dir: string;
  /** Set in Terragrunt's files. Its own functions, and a unit's inputs, start from here whichever file they are in. */
  unitDir?: string;
  provenance: Provenance;
  /** Whether the paths in a module's or a unit's arguments go to code that is read here too. */
  isLocalCall(block: Block | undefined): boolean;
  /** For the calls that only Terragrunt has. */
  onCall?(call: Call, args: Lazy[]): void;
}

/** Adds the files that one file names to the project's inputs. */
export function traceFile(
  source: Source,
  context: TraceContext,
  syntax: Syntax = syntaxOf(source.path),
): void {
  if (!context.reads.parse(source, syntax)) return;
  for (const reference of source.file?.references(syntax) ?? []) {
    const [top] = reference.within.filter((node) => "attributes" in node);
    if ("argument" in reference && context.isLocalCall(top)) continue;
    const path = "call" in reference ? reference.call.items[0] : reference.argument;
    for (const scope of scopesFor(path, reference.within, context.scope)) {
      if ("call" in reference) traceCall(reference.call, source, { ...context, scope });
      else traceArgument(reference, top, source, { ...context, scope });
    }
  }
}

function traceCall(call: Call, source: Source, context: TraceContext): void {
  const { reads, scope, provenance } = context;
  const dir = /^(template)?file/.test(call.name) ? context.dir : (context.unitDir ?? context.dir);
  const args = call.items.map((item) => lazy(() => (call.expands ? UNKNOWN : evaluate(item, scope))));
  const resolved = (index: number): string[] => {
    const texts = textsOf(args[index]?.() ?? null);
    if (texts.includes(null)) reads.addUnknown(`${call.name}() at ${source.path}:${call.line}`);
    return texts.filter((text) => text !== null);
  };
  context.onCall?.(call, args);
  if (call.name === "fileset") {
    for (const base of resolved(0)) {
      // Even with an unknown pattern it stays below its directory, unless it spells out a way up.
      const mayGoUp = call.items.slice(1).some(goesUp);
      for (const pattern of mayGoUp ? resolved(1) : textsOf(args[1]?.() ?? null))
        addPattern(context, base, pattern ?? "**");
    }
  } else if (call.name === "mark_glob_as_read") {
    for (const pattern of resolved(call.items.length - 1))
      addPattern({ reads, dir, provenance }, ".", pattern);
  } else if (readsFile(call)) {
    for (const given of resolved(0).filter((text) => text !== "")) {
      const path = locate(dir, given);
      reads.addDirectory(provenance, path);
      if (call.name === "templatefile" && path !== null) traceTemplate(path, args[1], context);
    }
  }
}

export function addPattern(
  { reads, dir, provenance }: Pick<TraceContext, "reads" | "dir" | "provenance">,
  base: string,
  pattern: string,
): void {
  const { path: lead, glob } = splitGlob(
    filesetPattern(pattern.startsWith("/") ? pattern : `${base || "."}/${pattern}`),
  );
  reads.add(provenance, locate(dir, lead), glob && globProblem(glob) ? undefined : glob);
}

/** A template may read files too. */
function traceTemplate(path: string, variables: Lazy | undefined, context: TraceContext): void {
  const source = context.reads.sources.at(path);
  if (!source || source.file?.mentions(TEMPLATE_READS) === false) return;
  traceFile(
    source,
    { ...context, scope: templateScope(context.scope, variables ?? (() => null)) },
    "template",
  );
}

function traceArgument(
  { argument, name }: Extract<Reference, { name: string }>,
  top: Block | undefined,
  source: Source,
  context: TraceContext,
): void {
  const { reads, scope, provenance, unitDir: dir = context.dir } = context;
  const { layout } = reads.sources;
  const isCertain = READ_BY_PROVIDERS.some((known) => known.test(`${top?.type}.${top?.labels[0]}.${name}`));
  for (const whole of textsIn(evaluate(argument, scope))) {
    // Of one that ends in something unknown, the directory before that is taken.
    const text = isUnknown(whole)
      ? whole.slice(0, whole.lastIndexOf("/", whole.indexOf(UNKNOWN_PART)) + 1)
      : whole;
    if (isUnknown(whole) && (isCertain || (text === "" && goesUp(argument))))
      reads.addUnknown(`${name} in the block at ${source.path}:${top?.line ?? 1}`);
    // The rest may as well be a URL's path, a script, or a file on another machine.
    const path = mayBePath(text) ? locate(dir, text) : null;
    if (isCertain && text !== "") reads.add(provenance, locate(dir, text));
    else if (path === null) continue;
    else if (text.includes("../") && /[*?]/.test(text)) addPattern({ reads, dir, provenance }, ".", text);
    else if (text.includes("../") || layout.isFile(path) || layout.hasDir(path))
      reads.addDirectory(provenance, path);
  }
}
