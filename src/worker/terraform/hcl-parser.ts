import { createRequire } from "node:module";
import type { Node, Parser } from "web-tree-sitter";
import { z } from "zod";
import {
  type Block,
  type Body,
  type Expression,
  type For,
  type Parse,
  type ParsedFile,
  syntaxOf,
} from "../../core/graph/syntax.ts";
import { parseJsonOrNull } from "../../core/text/json.ts";
import type { HclReader, Block as LiteralBlock } from "./hcl.ts";

/** JSON syntax does not mark blocks. These are the ones that are read from it, and how many labels each has. */
const JSON_BLOCKS = {
  terraform: 0,
  language: 0,
  locals: 0,
  variable: 1,
  module: 1,
  output: 1,
  provider: 1,
  resource: 2,
  data: 2,
};
const NESTED_JSON_BLOCKS = {
  cloud: 0,
  workspaces: 0,
  lifecycle: 0,
  compatible_with: 0,
  backend: 1,
  provisioner: 1,
};
const END_OF_TEMPLATE = "END_OF_LANDFALL_TEMPLATE";
const PLAIN_STRING = /^"[^"$%\\]*"$/;
const PLAIN_REFERENCE = /^[a-z_]\w*(\.[a-z_]\w*)+$/i;
/** The grammar lacks numbers such as `1e9`. */
const BARE_EXPONENT = /(?<=[\s=(,[]-?)\d+(?=[eE][-+]?\d+[\s,)\]}])/g;
const ESCAPES: Record<string, string> = { n: "\n", r: "\r", t: "\t" };
const NOT_WORKED_OUT: Expression = { type: "operation", items: [] };

/** JSON syntax allows a list of objects wherever it allows one. */
export const jsonObjects = z
  .preprocess((value) => [value].flat(), z.array(z.record(z.string(), z.unknown())))
  .catch([]);

/** Parses in the calling process, so only a parser's process uses it. A run has `Parser`. */
export class HclParser implements HclReader {
  #parse: Promise<Parse> | undefined;

  parser(): Promise<Parse> {
    this.#parse ??= loadParser();
    return this.#parse;
  }

  async blocksOfFile(name: string, source: string, types?: string[]): Promise<LiteralBlock[]> {
    const { blocks } = (await this.parser())(source, syntaxOf(name));
    return blocks.filter(({ type }) => types?.includes(type) ?? true).map(withLiterals);
  }
}

function withLiterals({ type, labels, attributes, blocks }: Block): LiteralBlock {
  const literals = [...attributes].flatMap(([name, expression]) =>
    expression.type === "literal" || expression.type === "tuple"
      ? [[name, literalsOf(expression)] as const]
      : [],
  );
  return {
    type,
    labels,
    attributes: new Map(literals),
    attributeNames: [...attributes.keys()],
    blocks: blocks.map(withLiterals),
  };
}

function literalsOf(expression: Expression): string[] {
  if (expression.type === "tuple") return expression.items.flatMap(literalsOf);
  return expression.type === "literal" && expression.value !== null ? [String(expression.value)] : [];
}

async function loadParser(): Promise<Parse> {
  const { Language, Parser } = await import("web-tree-sitter");
  await Parser.init();
  const require = createRequire(import.meta.url);
  const grammar = require.resolve("@tree-sitter-grammars/tree-sitter-hcl/tree-sitter-hcl.wasm");
  const parser = new Parser().setLanguage(await Language.load(grammar));
  return (given, syntax) => {
    const text = given.replace(/^\ufeff/, "");
    try {
      if (syntax === "json") return parseJson(parser, text);
      return syntax === "hcl"
        ? parseHcl(parser, text.replace(BARE_EXPONENT, "$&.0"))
        : parseTemplate(parser, text);
    } catch (error) {
      // It is nested more deeply than the call stack allows.
      if (!(error instanceof RangeError)) throw error;
      return unreadable();
    }
  };
}

function unreadable(): ParsedFile {
  return { attributes: new Map(), blocks: [], errorLine: 1 };
}

function parseHcl(parser: Parser, text: string): ParsedFile {
  const tree = parser.parse(text);
  if (!tree) return unreadable();
  try {
    const root = tree.rootNode;
    return { ...toBody(root.namedChildren), ...(root.hasError && { errorLine: firstErrorLine(root) }) };
  } finally {
    // The tree is in WebAssembly's memory, which the garbage collector does not free.
    tree.delete();
  }
}

/** The grammar knows templates only within a file, so the text becomes a heredoc. */
function parseTemplate(parser: Parser, text: string): ParsedFile {
  const file = parseHcl(parser, `template = <<${END_OF_TEMPLATE}\n${text}\n${END_OF_TEMPLATE}\n`);
  const template = file.attributes.get("template");
  const last = template?.type === "template" ? template.items.pop() : undefined;
  if (template?.type === "template" && last?.type === "literal" && last.value !== "\n")
    template.items.push(literal(String(last.value).slice(0, -1)));
  return file;
}

function parseJson(parser: Parser, text: string): ParsedFile {
  const file = parseJsonOrNull(text);
  if (typeof file !== "object" || file === null) return unreadable();
  let hasError = false;
  const toExpression = (value: unknown): Expression => {
    if (Array.isArray(value)) return { type: "tuple", items: value.map(toExpression) };
    if (typeof value === "object" && value !== null)
      return {
        type: "object",
        entries: Object.entries(value).map(([key, inner]) => [toExpression(key), toExpression(inner)]),
      };
    if (typeof value !== "string" || !/[$%]\{/.test(value))
      return literal(value as string | number | boolean | null);
    const { attributes, errorLine } = parseTemplate(parser, value);
    // Some strings are no templates, such as a variable's description.
    hasError ||= errorLine !== undefined && /file\w*\(/.test(value);
    return (errorLine === undefined && attributes.get("template")) || NOT_WORKED_OUT;
  };
  const toBlocks = (type: string, count: number, labels: string[], value: unknown): Block[] =>
    jsonObjects.parse(value).flatMap((object) =>
      labels.length < count
        ? Object.entries(object).flatMap(([label, inner]) => toBlocks(type, count, [...labels, label], inner))
        : {
            type,
            labels,
            line: 1,
            ...toJsonBody([object], ["locals", "module"].includes(type) ? {} : NESTED_JSON_BLOCKS),
          },
    );
  const toJsonBody = (objects: Record<string, unknown>[], types: Record<string, number>): Body => {
    const body: Body = { attributes: new Map(), blocks: [] };
    for (const [name, value] of objects.flatMap((object) => Object.entries(object))) {
      const count = Object.hasOwn(types, name) && typeof value === "object" ? types[name] : undefined;
      if (count !== undefined) body.blocks.push(...toBlocks(name, count, [], value));
      // That name marks a comment.
      else if (name !== "//") body.attributes.set(name, toExpression(value));
    }
    return body;
  };
  const body = toJsonBody(jsonObjects.parse(file), JSON_BLOCKS);
  return hasError ? { ...body, errorLine: 1 } : body;
}

function firstErrorLine(root: Node): number {
  let node = root;
  for (let inner: Node | undefined = root; inner; inner = inner.children.find(({ hasError }) => hasError))
    node = inner;
  return lineOf(node);
}

function lineOf(node: Node): number {
  return node.startPosition.row + 1;
}

function literal(value: string | number | boolean | null): Expression {
  return { type: "literal", value };
}

function ofType(nodes: Node[], ...types: string[]): Node[] {
  return nodes.filter(({ type }) => types.includes(type));
}

/** From the children of a file or a block. */
function toBody(children: Node[]): Body {
  const body: Body = { attributes: new Map(), blocks: [] };
  for (const node of ofType(children, "body").flatMap(({ namedChildren }) => namedChildren)) {
    const { type, namedChildren: inner } = node;
    if (type === "attribute")
      body.attributes.set(
        inner[0]?.text ?? "",
        toExpression(inner.findLast((child) => child.type === "expression")),
      );
    if (type !== "block") continue;
    const [name = "", ...labels] = ofType(inner, "identifier", "string_lit").map(({ text }) =>
      text.replace(/^"|"$/g, ""),
    );
    body.blocks.push({ type: name, labels, line: lineOf(node), ...toBody(inner) });
  }
  return body;
}

function expressionsIn(node: Node | undefined): Expression[] {
  return ofType(node?.namedChildren ?? [], "expression").map(toExpression);
}

function toExpression(node: Node | undefined): Expression {
  if (!node) return NOT_WORKED_OUT;
  const { type } = node;
  // Each step down the tree is a call into WebAssembly, and most values need none.
  const text = type === "expression" ? node.text : "";
  if (PLAIN_STRING.test(text)) return literal(text.slice(1, -1));
  if (PLAIN_REFERENCE.test(text)) {
    const [name = "", ...keys] = text.split(".");
    return keys.reduce((of: Expression, key) => ({ type: "get", of, key: literal(key) }), {
      type: "name",
      name,
    });
  }
  switch (type) {
    case "literal_value":
      return toLiteral(node.text);
    case "variable_expr":
      return { type: "name", name: node.text };
    case "quoted_template":
    case "heredoc_template":
      return toTemplate(node);
    case "tuple":
      return { type: "tuple", items: expressionsIn(node) };
    case "object":
      return { type: "object", entries: ofType(node.namedChildren, "object_elem").map(toEntry) };
    case "function_call": {
      const [name, args] = ofType(node.namedChildren, "identifier", "function_arguments");
      const expands = ofType(args?.namedChildren ?? [], "ellipsis").length > 0;
      return {
        type: "call",
        name: name?.text.replace(/^core::/, "") ?? "",
        items: expressionsIn(args),
        expands,
        line: lineOf(node),
      };
    }
    case "conditional":
      return toConditional(node);
    case "unary_operation":
    case "binary_operation":
      return toOperation(node);
    case "for_tuple_expr":
    case "for_object_expr":
      return toFor(node, expressionsIn(node));
    default:
      return toTerm(node.namedChildren);
  }
}

function toLiteral(text: string): Expression {
  if (text.startsWith('"')) return literal(unescaped(text.slice(1, -1), true));
  return literal(text === "null" ? null : /^\d/.test(text) ? Number(text) : text === "true");
}

function unescaped(text: string, isQuoted: boolean): string {
  const plain = text.replace(/([$%])\1\{/g, "$1{");
  if (!isQuoted) return plain;
  return plain.replace(/\\(?:u(\w{4})|U(\w{8})|(.))/g, (_all, short, long, char: string | undefined) =>
    char === undefined ? String.fromCodePoint(Number.parseInt(short ?? long, 16)) : (ESCAPES[char] ?? char),
  );
}

/** The grammar lists a value and the accessors that follow it side by side. */
function toTerm(nodes: Node[]): Expression {
  const [first, ...accessors] = nodes.filter(({ type }) => type !== "comment");
  return accessors.reduce(access, toExpression(first));
}

function access(of: Expression, node: Node): Expression {
  if (node.type === "get_attr") return { type: "get", of, key: literal(node.lastNamedChild?.text ?? "") };
  if (node.type === "index") {
    const [key = literal(Number(node.text.slice(1)))] = expressionsIn(node.firstNamedChild ?? undefined);
    return { type: "get", of, key };
  }
  const accessors = ofType(node.firstNamedChild?.namedChildren ?? [], "get_attr", "index");
  // After the older `.*`, an index is the whole list's.
  const end = node.text.startsWith(".") ? accessors.findIndex(({ type }) => type === "index") : -1;
  const inner = end < 0 ? accessors : accessors.slice(0, end);
  const collection: Expression = {
    type: "call",
    name: "[*]",
    items: [of],
    expands: false,
    line: lineOf(node),
  };
  const value = inner.reduce(access, { type: "name", name: "*" });
  return accessors.slice(inner.length).reduce(access, { type: "for", valueName: "*", collection, value });
}

function toEntry(node: Node): [Expression, Expression] {
  const [key, value] = ofType(node.namedChildren, "expression");
  const isBare = key !== undefined && /^[\p{ID_Continue}-]+$/u.test(key.text);
  return [isBare ? literal(key.text) : toExpression(key), toExpression(value)];
}

/** The grammar groups `a ? b : c ? d : e` from the left, and HCL from the right. */
function toConditional(node: Node): Expression {
  const flat = (at: Node): Expression[] =>
    ofType(at.namedChildren, "expression").flatMap((part, index) => {
      const inner = index === 1 ? null : part.firstChild;
      return inner?.type === "conditional" ? flat(inner) : toExpression(part);
    });
  const nested = ([condition = NOT_WORKED_OUT, ...rest]: Expression[]): Expression =>
    rest.length === 0
      ? condition
      : { type: "operation", operator: "?", items: [condition, ...rest.slice(0, 1), nested(rest.slice(1))] };
  return nested(flat(node));
}

function toOperation(node: Node): Expression {
  const children = node.children;
  const at = children.findIndex(({ isNamed, type }) => !isNamed && type !== "(" && type !== ")");
  const sides = [children.slice(0, at), children.slice(at + 1)].map((side) =>
    side.filter(({ isNamed, type }) => isNamed && type !== "comment"),
  );
  return {
    type: "operation",
    operator: children[at]?.type,
    items: sides.filter((side) => side.length > 0).map(toTerm),
  };
}

/** `made` is the value for each item, after its key if it has one. */
function toFor(node: Node, made: Expression[]): For {
  const children = node.namedChildren;
  const [intro] = ofType(children, "for_intro", "template_for_start");
  const names = ofType(intro?.namedChildren ?? [], "identifier").map(({ text }) => text);
  const value = made.at(-1) ?? NOT_WORKED_OUT;
  return {
    type: "for",
    keyName: names.at(-2),
    valueName: names.at(-1) ?? "",
    collection: expressionsIn(intro)[0] ?? NOT_WORKED_OUT,
    key: made.at(-2),
    // With `...`, the values of one key are grouped.
    value: ofType(children, "ellipsis").length > 0 ? { type: "operation", items: [value] } : value,
    condition: expressionsIn(ofType(children, "for_cond")[0])[0],
  };
}

/** The grammar drops white space, so the text is cut from the source. Directives and `~` are not worked out. */
function toTemplate(node: Node): Expression {
  const { text, startIndex } = node;
  const isQuoted = node.type === "quoted_template";
  const indent = text.startsWith("<<-") ? indentOf(text) : null;
  const items: Expression[] = [];
  let from = isQuoted ? 1 : text.indexOf("\n") + 1;
  const addText = (to: number): void => {
    // With the line break before it, every line's start is found alike.
    const raw = indent
      ? text
          .slice(from - 1, to)
          .replace(indent, "\n")
          .slice(1)
      : text.slice(from, to);
    if (raw !== "") items.push(literal(unescaped(raw, isQuoted)));
  };
  for (const part of ofType(node.namedChildren, "template_interpolation", "template_directive")) {
    addText(part.startIndex - startIndex);
    from = part.endIndex - startIndex;
    const isPlain =
      part.type === "template_interpolation" && ofType(part.namedChildren, "strip_marker").length === 0;
    items.push(isPlain ? (expressionsIn(part)[0] ?? NOT_WORKED_OUT) : inDirective(part));
  }
  addText(isQuoted ? text.length - 1 : text.lastIndexOf("\n") + 1);
  return { type: "template", items };
}

function indentOf(heredoc: string): RegExp {
  const lines = heredoc
    .split("\n")
    .slice(1, -1)
    .filter((line) => line.trim() !== "");
  const least = lines.reduce((width, line) => Math.min(width, line.search(/\S/)), heredoc.length);
  return new RegExp(`\\n[ \\t]{0,${least}}`, "g");
}

function inDirective(node: Node): Expression {
  if (node.type === "expression") return toExpression(node);
  const parts = node.namedChildren.filter(({ type }) =>
    /^(expression|template_(if|for$|directive$|interpolation$))/.test(type),
  );
  const inner: Expression = { type: "operation", items: parts.map(inDirective) };
  return node.type === "template_for" ? toFor(node, [inner]) : inner;
}
