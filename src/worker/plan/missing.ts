import { stripVTControlCharacters } from "node:util";
import type { Missing } from "../../core/runs.ts";
import { hasOmission } from "../../core/text/omission.ts";

/** Terragrunt's time, level, unit and tool, and then the frame that Terraform draws around an error. */
const PREFIX =
  /^(\d\d:\d\d:\d\d\.\d+ [A-Z]+ +(\[[^\]]*\] )?([\w.-]*(terraform|tofu)[\w.-]*: )?)?( {0,2}[│╷╵] ?)?/;
/** Terraform's errors and warnings, and the items of the list with which Terragrunt ends. */
const HEADING = /^( *(Error|Warning): |\* )/;
const SOURCE_LINE = /^ *\d+: /;
/** Such as `│ local.vpc is object with no attributes`. */
const VALUE_LINE = /^ *│ /;
const ADDRESS_LINE = /^ *with (\S.*),$/;

/** These only repeat, or follow from, another error. */
const CONSEQUENCES = [
  /^Error: \S.*: Unable to read remote state$/m,
  /^Error: Unknown variable\n.*There is no variable named "dependency"/s,
  /^\* \S+:\d+,\d+-[\d,]+: /,
];

const REMOTE_STATE = /\bdata\.terraform_remote_state\.([\w-]+)/;
const NO_OUTPUTS = /^\* resolving dependency "([^"]+)" outputs: .* but detected no outputs\./s;
const OUTPUT_REFERENCE =
  /\b(?:terraform_remote_state|dependency)\.([\w-]+)(?:\[[^\]]*\])?\.outputs\b((?:\.[\w-]+|\["[\w-]+"\])*)/g;
const LOCAL_REFERENCE = /\b(?:local|each)((?:\.[\w-]+)+)/g;

const UNREACHABLE =
  /connection (refused|reset)|no such host|no route to host|i\/o timeout|deadline exceeded|unreachable|(service unavailable|bad gateway|gateway time-?out)|no matches for kind|did not recognize GroupVersionKind|cannot create REST client/i;
const NOT_FOUND =
  /(?<!(executable file|command) )not ?found|(could not|couldn't|cannot|unable to) (find|be found)|does not exist|no matching|no results|\b404\b/i;

/** What a failed plan lacks that another project could make. Undefined unless that explains every one of its errors. */
export function missingIn(output: string): Missing[] | undefined {
  // An error of another kind may be in the part that was cut.
  if (hasOmission(output)) return undefined;
  const missing = errorsIn(output).map(missingOf);
  if (missing.length === 0 || !missing.every((one) => one !== null)) return undefined;
  return [...new Map(missing.map((one) => [JSON.stringify(one), one])).values()];
}

/** Each error as its lines. */
function errorsIn(output: string): string[][] {
  const items: string[][] = [];
  for (const raw of stripVTControlCharacters(output).split("\n")) {
    const line = raw.replace(PREFIX, "").trimEnd();
    if (HEADING.test(line)) items.push([line.trimStart()]);
    else items.at(-1)?.push(line);
  }
  return items.filter((lines, index) => {
    const text = lines.join("\n");
    // Terragrunt quotes the errors of a command that failed. One that has none is an error itself.
    const quotesErrors =
      /^\* .*Failed to execute [^\n]*\s*$/.test(text) && /^(Error|Warning)/.test(items[index + 1]?.[0] ?? "");
    return !text.startsWith("Warning") && !quotesErrors && !CONSEQUENCES.some((one) => one.test(text));
  });
}

function missingOf(lines: string[]): Missing | null {
  const [summary = ""] = lines;
  const dependency = NO_OUTPUTS.exec(lines.join("\n"))?.[1];
  if (dependency) return { what: "state", block: dependency };
  if (summary === "Error: Unsupported attribute" || summary === "Error: Invalid index")
    return missingOutput(lines);

  // Only what a provider reports has an address. An error of the backend, or of `init`, has none.
  const address = lines.map((line) => ADDRESS_LINE.exec(line)?.[1]).find(Boolean);
  if (!address) return null;
  const block = REMOTE_STATE.exec(address)?.[1];
  if (block && summary === "Error: Unable to find remote state") return { what: "state", block };
  const words = lines
    .filter(
      (line) => ![SOURCE_LINE, VALUE_LINE, ADDRESS_LINE, /^ *on .* line \d+/].some((one) => one.test(line)),
    )
    .join(" ")
    .replace(/\s+/g, " ");
  const looksUp = /(^|\.)(data\.|ephemeral\.|provider\[)/.test(address);
  return UNREACHABLE.test(words) || (looksUp && NOT_FOUND.test(words)) ? { what: "service" } : null;
}

function missingOutput(lines: string[]): Missing | null {
  const attribute = /does not have an attribute named\s+"([^"]+)"/.exec(lines.join("\n"))?.[1];
  const matching = (pattern: RegExp): string => lines.filter((line) => pattern.test(line)).join("\n");
  const [source, values] = [matching(SOURCE_LINE), matching(VALUE_LINE)];
  const namesIn = (path = ""): string[] => path.match(/[\w-]+/g) ?? [];
  // The values are those of the expression that failed. Terragrunt prints none, and a line may hold other expressions.
  const [, block, path] =
    [...source.matchAll(OUTPUT_REFERENCE)].find(
      ([reference, , path]) =>
        (attribute === undefined || namesIn(path).includes(attribute)) &&
        (values === "" || values.includes(reference.slice(0, reference.length - (path?.length ?? 0)))),
    ) ??
    [...values.matchAll(OUTPUT_REFERENCE)][0] ??
    [];
  if (block) return { what: "output", block, output: namesIn(path)[0] ?? attribute };
  // A local may stand for a remote state's outputs.
  const isOfLocal = [...source.matchAll(LOCAL_REFERENCE)].some(([, path]) =>
    namesIn(path).includes(attribute ?? ""),
  );
  return isOfLocal ? { what: "output", output: attribute } : null;
}
