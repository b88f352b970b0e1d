import type { CommandAnswer, Row } from "../../core/reports.ts";
import type { RunOutput } from "../../core/runs.ts";
import { sliceWhole } from "./fit.ts";
import type { Style } from "./markdown.ts";
import { LEAST_OUTPUT_ROOM } from "./project-sections.ts";
import { renderAnswer, rowsShown } from "./render.ts";
import { hasProblem } from "./result-words.ts";
import { type OutputSummary, summarise } from "./sharing.ts";

/** Each is summarised as it arrives, so other work goes on between them. */
const READ_AT_ONCE = 8;
/** Of all the texts of one comment. */
const KEPT_CHARACTERS = 4_000_000;
/** Each edit reads them again. */
const SHOWN_IN_PROGRESS = 10;

type ReadOutput = (runId: string) => Promise<RunOutput | null>;

/** Reads a command's outputs, and returns the function that renders its comment. It never holds all their texts. */
export async function readOutputs(
  answer: CommandAnswer,
  read: ReadOutput,
): Promise<(style: Style) => Promise<string>> {
  const { rows } = answer;
  const summaries = new Map<Row, OutputSummary>();
  const clipped = new Set<Row>();
  const load = async (some: Row[], room: number): Promise<void> => {
    let left = room;
    const loadOne = async (row: Row): Promise<void> => {
      const summary = summarise(row, await read(row.runId ?? ""));
      left -= summary.text.length;
      if (left < 0 && summary.text.length > 2 * LEAST_OUTPUT_ROOM) clipped.add(row);
      else clipped.delete(row);
      summaries.set(row, clipped.has(row) ? { ...summary, text: startOf(summary.text) } : summary);
    };
    for (let start = 0; start < some.length; start += READ_AT_ONCE)
      await Promise.all(some.slice(start, start + READ_AT_ONCE).map(loadOne));
  };

  const ended = rows
    .filter(({ runId, result }) => runId && result)
    .sort((a, b) => Number(hasProblem(b)) - Number(hasProblem(a)));
  const withheld = answer.done ? [] : ended.splice(SHOWN_IN_PROGRESS);
  for (const row of withheld) summaries.set(row, { ...summarise(row, null), isWithheld: true });
  await load(ended, KEPT_CHARACTERS);

  const outputs = (): (OutputSummary | undefined)[] => rows.map((row) => summaries.get(row));
  return async (style) => {
    if (clipped.size > 0) {
      const shown = rowsShown(answer, outputs(), style);
      await load(
        shown.filter((row) => clipped.has(row)),
        Infinity,
      );
    }
    return renderAnswer(answer, outputs(), style);
  };
}

/** Enough to tell which sections fit. It is a copy, since a slice keeps the whole text in memory. */
function startOf(text: string): string {
  return structuredClone(sliceWhole(text, 0, 2 * LEAST_OUTPUT_ROOM));
}
