import picomatch from "picomatch";

/** Matches paths as .dockerignore does: the last matching pattern wins, and a parent directory counts. */
export function fileMatcher(patterns: readonly string[]): (path: string) => boolean {
  const rules = patterns.flatMap((pattern) => {
    const excludes = pattern.startsWith("!");
    const glob = withoutRegexSyntax(excludes ? pattern.slice(1) : pattern).replace(/\/$/, "");
    if (glob === "") return [];
    const globs = glob === "." ? ["**"] : [glob, `${glob}/**`];
    return {
      excludes,
      matches: picomatch(globs, { dot: true, nobrace: true, noextglob: true, nonegate: true }),
    };
  });
  return (path) => rules.findLast((rule) => rule.matches(path))?.excludes === false;
}

/** picomatch gives these characters a meaning that .dockerignore does not, and miscounts runs of backslashes. */
function withoutRegexSyntax(glob: string): string {
  return glob.replace(/\\.|[()|"]/g, (text) => {
    if (text === "\\\\") return "\\x5c";
    return text.length === 1 ? `\\${text}` : text;
  });
}

/** A path as a pattern that matches only itself. */
export function literalPattern(path: string): string {
  return path.replace(/[\\*?[\](){}!+@|^$]/g, "\\$&");
}
