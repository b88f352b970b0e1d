/** Null if the pattern is not valid. `?` and a single `*` match any character but the separators. */
export function globToRegExp(pattern: string, separators = ""): RegExp | null {
  const anyCharacter = `[^${separators}]`;
  let depth = 0;
  const source = pattern.replace(/\\.|\[[^\]]+\]|\*+|./gsu, (token) => {
    if (token.startsWith("*")) return token === "*" ? `${anyCharacter}*` : ".*";
    if (token === "?") return anyCharacter;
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
