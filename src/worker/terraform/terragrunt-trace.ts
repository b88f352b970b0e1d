import { z } from "zod";
import { boundedJson, parseJsonOrNull } from "../../core/text/json.ts";

/** Has Terragrunt print its trace to stdout. */
export const TRACED = { TG_TELEMETRY_TRACE_EXPORTER: "console" };

/** How OpenTelemetry's console exporter starts each span, which takes the rest of the line. Tags have a Name too. */
export const SPAN_START = /\{"Name":"[^"]*","SpanContext":\{/;

const spanSchema = z.object({
  Name: z.string(),
  SpanContext: z.object({ SpanID: z.string() }),
  Parent: z.object({ SpanID: z.string() }),
  Attributes: z.array(z.object({ Key: z.string(), Value: z.object({ Value: z.unknown() }) })).nullish(),
});

type Span = z.output<typeof spanSchema>;

/** The files that a configuration was made from, at any depth. Those of its dependencies are not among them. */
export interface ParsedFiles {
  /** By `read_terragrunt_config`. */
  read: string[];
  included: string[];
}

/** Reads Terragrunt's trace, which alone says what a computed path came to. Null before Terragrunt 0.97.2. */
export function parsedFiles(lines: string[]): ParsedFiles | null {
  const spans = lines.flatMap((line) => {
    const at = line.search(SPAN_START);
    const json = at < 0 ? "" : line.slice(at);
    return spanSchema.safeParse(parseJsonOrNull(boundedJson("Terragrunt's trace", json))).data ?? [];
  });
  const byId = new Map(spans.map((span) => [span.SpanContext.SpanID, span]));
  const ancestorsOf = (span: Span): Span[] => {
    const found = new Set([span]);
    for (const one of found) found.add(byId.get(one.Parent.SpanID) ?? one);
    return [...found].slice(1);
  };
  const isFullParse = (span: Span): boolean =>
    span.Name === "parse_config_file" && attribute(span, "is_partial") === false;
  // Terragrunt 0.97.1 does not nest the spans, so nothing tells a unit's files from those of its dependencies.
  const parts = spans.filter(({ Name }) => Name === "parse_base_blocks");
  const isFlat = parts.length > 0 && !parts.some((span) => ancestorsOf(span).some(isFullParse));
  if (isFlat || !spans.some(isFullParse)) return null;
  const own = spans.filter(isFullParse).filter((span) => {
    const above = ancestorsOf(span);
    return above.some(isFullParse) && !above.some(({ Name }) => /dependenc/.test(Name));
  });
  const paths = (areIncluded: boolean): string[] => [
    ...new Set(
      own
        .filter((span) => attribute(span, "include_from_child") === areIncluded)
        .map((span) => String(attribute(span, "config_path"))),
    ),
  ];
  return { read: paths(false), included: paths(true) };
}

function attribute({ Attributes }: Span, name: string): unknown {
  return Attributes?.find(({ Key }) => Key === name)?.Value.Value;
}
