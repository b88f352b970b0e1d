import picomatch from "picomatch";

/** Matches paths as .dockerignore does: the last matching pattern wins, and a parent directory counts. */
export function fileMatcher(patterns: readonly string[]): (path: string) => boolean {
  const rules = patterns.map((pattern) => {
    const excludes = pattern.startsWith("!");
    const glob = (excludes ? pattern.slice(1) : pattern).replace(/\/$/, "");
    const globs = glob === "." ? ["**"] : [glob, `${glob}/**`];
    return {
      excludes,
      matches: picomatch(globs, { dot: true, nobrace: true, noextglob: true, nonegate: true }),
    };
  });
  return (path) => rules.findLast((rule) => rule.matches(path))?.excludes === false;
}

/** A path as a pattern that matches only itself. */
export function literalPattern(path: string): string {
  return path.replace(/[\\*?[\](){}!+@|^$]/g, "\\$&");
}
