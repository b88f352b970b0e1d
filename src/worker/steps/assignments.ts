const ASSIGNMENT = /\s*([^\s=,"']+)=(?:"((?:\\"|[^"])*)"|'((?:\\'|[^'])*)'|(?!["'])([^,]*))(?:,|$)/y;

/** Reads `A=1,B="x,y"`. It stops at the first mistake, with what it has found so far. */
export function parseAssignments(printed: string): { variables: Record<string, string>; isValid: boolean } {
  const text = printed.trim();
  const pattern = new RegExp(ASSIGNMENT);
  const entries: [string, string][] = [];
  let isValid = true;
  while (isValid && pattern.lastIndex < text.length) {
    const [, name, double, single, bare = ""] = pattern.exec(text) ?? [];
    isValid = name !== undefined;
    if (name) entries.push([name, double?.replaceAll('\\"', '"') ?? single?.replaceAll("\\'", "'") ?? bare]);
  }
  return { variables: Object.fromEntries(entries), isValid };
}
