import type { Status } from "./schemas.ts";

const PASSED = ["success", "skipped"];

/** Each pattern must match a status, and all that it matches must have passed. No pattern at all means every status. */
export function unmetStatuses(
  patterns: string[],
  statuses: Status[],
  isIgnored: (name: string) => boolean,
): string[] {
  const unmet = (patterns.length > 0 ? patterns : ["*"]).flatMap((pattern) => {
    const expression = globToRegExp(pattern);
    if (!expression) return [`the required check ${pattern} is not a valid pattern`];
    const matching = statuses.filter(({ context }) => expression.test(context));
    if (matching.length === 0 && !isIgnored(pattern))
      return [`the required check ${pattern} has not reported`];
    return matching
      .filter(({ context, status }) => !PASSED.includes(status) && !isIgnored(context))
      .map(
        ({ context, status }) =>
          `the required check ${context} has not ${status === "pending" ? "finished" : "passed"}`,
      );
  });
  return [...new Set(unmet)];
}

/** Gitea's patterns for statuses are not those of paths: `*` also matches a slash. */
function globToRegExp(pattern: string): RegExp | null {
  let depth = 0;
  const source = pattern.replace(/\\.|\[[^\]]+\]|\*+|./gsu, (token) => {
    if (token.startsWith("*")) return ".*";
    if (token === "?") return ".";
    if (token === "[") return token;
    if (token.startsWith("[")) return token.replace(/^\[!/, "[^");
    if (token === "," && depth > 0) return "|";
    if (token === "{" || (token === "}" && depth > 0)) {
      depth += token === "{" ? 1 : -1;
      return token === "{" ? "(?:" : ")";
    }
    return token.replace(/^\\(?=.)/s, "").replace(/[$()*+.?[\\\]^{|}]/, "\\$&");
  });
  try {
    return new RegExp(`^${source}$`, "su");
  } catch {
    return null;
  }
}
