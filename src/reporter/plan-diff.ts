const PROGRESS =
  /^\S.*: (Refreshing state\.\.\.|Reading\.\.\.|Still reading\.\.\.|Read complete after|Preparing import\.\.\.)|^(Acquiring|Releasing) state lock\./;
const TRAILER = /\n─+\n+Saved the plan to:.*\n+To perform exactly these actions.*\n.*terraform apply ".*"/;
const MARKER = /^( *)(-\/\+|\+\/-|[-+~]) /;
const HEREDOC_START = /^( *(?:[-+~] )?)\S.*<<-?(\w+)( # .*)?$|^( *(?:[-+~] )?)<<-?(\w+)( # .*)?$/;

/** Terraform's plan text as a diff block: no progress lines, and each marker in the first column. */
export function formatPlan(text: string): string {
  let heredoc: { indent: number; end: RegExp } | null = null;
  const lines = text
    .replace(TRAILER, "")
    .split("\n")
    .filter((line) => !PROGRESS.test(line))
    .map((line) => {
      if (heredoc?.end.test(line)) {
        heredoc = null;
        return line;
      }
      const marker = MARKER.exec(line);
      // Inside a heredoc a dash may be the user's own YAML. Only Terraform's column holds a marker.
      if (heredoc) return marker?.[1]?.length === heredoc.indent + 2 ? moveMarker(line, marker) : line;
      const start = HEREDOC_START.exec(line);
      const indent = (start?.[1] ?? start?.[4])?.length;
      if (indent !== undefined)
        heredoc = { indent, end: new RegExp(`^ {${indent}}${start?.[2] ?? start?.[5]}\\b`) };
      return marker ? moveMarker(line, marker) : line;
    });
  return lines.join("\n").replace(/^\n+/, "").trimEnd();
}

function moveMarker(line: string, [whole, indent = "", marker = ""]: RegExpExecArray): string {
  // Highlighters colour "!" as a change, and do not know "~".
  return `${marker === "~" ? "!" : marker}${indent} ${line.slice(whole.length)}`;
}
