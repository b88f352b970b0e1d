import { RE2JS } from "re2js";

const TOKENS = /\\.|(?<=^|\/)\*\*+\/|\/\*\*+$|\*+|\[[!^]?(?:\\.|[^\\[\]/])+\]|./gsu;

export function isGlob(text: string): boolean {
  return /[*?[]/.test(text);
}

/**
 * Matches whole paths in linear time, which libraries built on RegExp do not. `*`, `?` and `[a-z]` stay within
 * a name, `**` crosses directories, and `{a,b}` is either. Whatever is malformed stands for itself.
 */
export function globMatcher(glob: string, { braces = true } = {}): (path: string) => boolean {
  const tokens = glob.normalize().match(TOKENS) ?? [];
  const parts = tokens.map(toRegex);
  if (braces) groupBraces(tokens, parts);
  const regex = RE2JS.compile(parts.join(""), RE2JS.DOTALL);
  return (path) => regex.testExact(path.normalize());
}

function toRegex(token: string): string {
  if (token === "?") return "[^/]";
  if (token === "*") return "[^/]*";
  if (token.startsWith("/*")) return "(?:/.*)?";
  if (token.startsWith("*")) return token.endsWith("/") ? "(?:.*/)?" : ".*";
  if (token.startsWith("[") && token.length > 1) return characterClass(token);
  return literal(token);
}

function characterClass(token: string): string {
  const negated = /^\[[!^]./su.test(token.slice(0, -1));
  const ranges = [...token.slice(negated ? 2 : 1, -1).matchAll(/\\?(.)(?:-\\?(.))?/gsu)].map(
    ([, from = "", to = from]) =>
      codeOf(from) <= codeOf(to) ? `${literal(from)}-${literal(to)}` : literal(from) + literal(to),
  );
  return `[${negated ? "^/" : ""}${ranges.join("")}]`;
}

const MAX_BRACE_DEPTH = 20;

function groupBraces(tokens: string[], parts: string[]): void {
  const open: { start: number; commas: number[] }[] = [];
  tokens.forEach((token, index) => {
    if (token === "{") open.push({ start: index, commas: [] });
    if (token === ",") open.at(-1)?.commas.push(index);
    const group = token === "}" ? open.pop() : undefined;
    if (!group?.commas.length || open.length >= MAX_BRACE_DEPTH) return;
    parts[group.start] = "(?:";
    for (const comma of group.commas) parts[comma] = "|";
    parts[index] = ")";
  });
}

function codeOf(token: string): number {
  return [...token].at(-1)?.codePointAt(0) ?? 0;
}

function literal(token: string): string {
  return `\\x{${codeOf(token).toString(16)}}`;
}
