// Judges requests by GitHub's own description of its REST API.
import { readFileSync } from "node:fs";
import { createRequire } from "node:module";
import { Ajv } from "ajv";
import addFormats from "ajv-formats";

const require = createRequire(import.meta.url);
const file = require.resolve("@octokit/openapi/generated/api.github.com.json");

export class Description {
  readonly #document = JSON.parse(readFileSync(file, "utf8"));
  readonly #forBodies = addFormats(new Ajv({ strict: false, logger: false }));
  readonly #forText = addFormats(new Ajv({ strict: false, logger: false, coerceTypes: true }));
  readonly #schemas = new Map();

  /** The templates with the most fixed text come first, so that a parameter does not swallow a longer path. */
  readonly #operations = Object.entries(this.#document.paths)
    .flatMap(([template, methods]) =>
      Object.entries(methods).map(([method, operation]) => this.#describe(template, method, operation)),
    )
    .sort((a, b) => b.fixedLength - a.fixedLength);

  /** What is wrong with the request, if anything. `target` is the path below the API's root, with its query. */
  faultOf(method: string, target: string, body: unknown): string | undefined {
    const { pathname, searchParams } = new URL(target, "http://127.0.0.1");
    const operation = this.#operations.find((each) => each.method === method && each.pattern.test(pathname));
    if (!operation) return "no such operation";
    const values = operation.pattern.exec(pathname).slice(1).map(decodeURIComponent);
    const inPath = Object.fromEntries(operation.names.map((name, index) => [name, values[index]]));
    const schemas = this.#schemas.get(operation) ?? this.#schemasOf(operation);
    this.#schemas.set(operation, schemas);
    return (
      check(this.#forText, "path", schemas.path, inPath) ??
      check(this.#forText, "query", schemas.query, Object.fromEntries(searchParams)) ??
      (body === undefined && !operation.requestBody?.required
        ? undefined
        : check(this.#forBodies, "body", schemas.body, body))
    );
  }

  #describe(template, method, { parameters: given = [], requestBody }) {
    const parameters = this.#inline(given);
    const names = [];
    const source = template.replace(/\{([^}]+)\}/g, (_, name) => {
      names.push(name);
      return parameters.find((each) => each.name === name)?.["x-multi-segment"] ? "(.+)" : "([^/]+)";
    });
    const fixedLength = template.replace(/\{[^}]+\}/g, "").length;
    const pattern = new RegExp(`^${source}$`);
    return { method: method.toUpperCase(), pattern, names, fixedLength, parameters, requestBody };
  }

  #schemasOf({ parameters, requestBody }) {
    const of = (place) => {
      const here = parameters.filter((each) => each.in === place);
      return {
        properties: Object.fromEntries(here.map(({ name, schema }) => [name, schema])),
        required: here.filter(({ required }) => required).map(({ name }) => name),
        additionalProperties: false,
      };
    };
    const body = this.#inline(requestBody?.content["application/json"]?.schema ?? false);
    // GitHub ignores a misspelt field, which is the very mistake to catch.
    const closed = body.properties ? { ...body, additionalProperties: false } : body;
    return { path: of("path"), query: of("query"), body: closed };
  }

  #inline(node) {
    if (Array.isArray(node)) return node.map((item) => this.#inline(item));
    if (node === null || typeof node !== "object") return node;
    if (node.$ref) {
      const [, ...keys] = node.$ref.split("/");
      return this.#inline(keys.reduce((parent, key) => parent[key], this.#document));
    }
    return Object.fromEntries(Object.entries(node).map(([key, value]) => [key, this.#inline(value)]));
  }
}

function check(ajv, part, schema, value) {
  return ajv.validate(schema, value) ? undefined : ajv.errorsText(ajv.errors, { dataVar: part });
}
