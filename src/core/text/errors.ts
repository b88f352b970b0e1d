const MAX_ERRORS = 5;
const FIRST_LINES = 10;
const MAX_LENGTH = 1_500;
const LAST_LINES = 6;

/** Terragrunt's time, level, unit and tool, and then the frame that Terraform draws around an error. */
const PREFIX = /^(\d\d:\d\d:\d\d\.\d+ [A-Z]+ +(\[[^\]]*\] )?([\w.-]+: )?)?([│╷╵] ?)?/;

/** The part of a failed run's output that says why: Terraform's errors, or else its last lines. */
export function errorsIn(output: string, most: number = MAX_ERRORS): string {
  const text = output
    .split("\n")
    .map((line) => line.replace(PREFIX, "").trimEnd())
    .join("\n");
  const errors = text.split(/^(?=(?:Error|Warning): )/m).filter((part) => part.startsWith("Error: "));
  if (errors.length === 0) return shortened(text.split("\n").filter(Boolean).slice(-LAST_LINES).join("\n"));
  const rest = errors.length > most ? [`… and ${errors.length - most} more in the log`] : [];
  return [...errors.slice(0, most).map(shortened), ...rest].join("\n\n");
}

/** Keeps both ends, since an error that quotes a program's output has its cause last. */
function shortened(text: string): string {
  const lines = text.trimEnd().split("\n");
  const hidden = lines.length - FIRST_LINES - LAST_LINES;
  if (hidden > 1) lines.splice(FIRST_LINES, hidden, "…");
  const few = lines.join("\n");
  return few.length > MAX_LENGTH ? `${few.slice(0, MAX_LENGTH / 2)}\n…\n${few.slice(-MAX_LENGTH / 2)}` : few;
}
