import { UserError } from "../user-error.ts";

/** `JSON.parse` cannot be stopped, and takes up to a hundred bytes and a microsecond for each value. */
const MAX_VALUES = 500_000;
const MAX_DEPTH = 200;

export class JsonTooComplex extends UserError {}

export function parseJsonOrNull(text: string): unknown {
  try {
    return JSON.parse(text);
  } catch {
    return null;
  }
}

/** Returns a user's JSON text if it is cheap to parse, which takes one pass and no memory. `name` starts a sentence. */
export function boundedJson(name: string, text: string): string {
  let [values, depth] = [0, 0];
  for (let at = 0; at < text.length; at++) {
    const char = text[at];
    if (char === '"') {
      for (at++; at < text.length && text[at] !== '"'; at++) if (text[at] === "\\") at++;
    } else if (char === "]" || char === "}") depth--;
    else if (char === "[" || char === "{" || char === ",") {
      if (char !== "," && ++depth > MAX_DEPTH)
        throw new JsonTooComplex(`${name} is nested more deeply than the limit of ${MAX_DEPTH} levels.`);
      if (++values > MAX_VALUES)
        throw new JsonTooComplex(`${name} has more than the limit of ${MAX_VALUES} values.`);
    }
  }
  return text;
}
