import type { CommandAnswer, CommentContent, Row } from "../../core/reports.ts";
import { renderCommand, rowsWithText } from "./command-comment.ts";
import { helpMessage } from "./help.ts";
import { folded, renderMessage, type Style } from "./markdown.ts";
import { type OutputSummary, type RowWithOutput, summarise } from "./sharing.ts";

/** Left free in every comment for its marker, and for the words that later call it outdated. */
const RESERVED = 400;

/** One for each row that has one. */
type Outputs = (OutputSummary | undefined)[];

export function renderAnswer(answer: CommentContent, outputs: Outputs, style: Style): string {
  const room = style.limit - RESERVED;
  if (answer.type === "help") return renderMessage(helpMessage(style), style);
  if (answer.type === "notice") return renderMessage(answer.message, style, room);
  return renderCommand(answer, withOutputs(answer, outputs), style, room);
}

/** The rows whose text `renderAnswer` would show. */
export function rowsShown(answer: CommandAnswer, outputs: Outputs, style: Style): Row[] {
  const rows = withOutputs(answer, outputs);
  const shown = new Set(rowsWithText(answer, rows, style, style.limit - RESERVED));
  return answer.rows.filter((_row, index) => rows[index] && shown.has(rows[index]));
}

function withOutputs({ rows }: CommandAnswer, outputs: Outputs): RowWithOutput[] {
  return rows.map((row, index) => ({ ...row, output: outputs[index] ?? summarise(row, null) }));
}

export function renderOutdated(body: string, style: Style): string {
  return `**Outdated.** A newer plan replaces this one.\n\n${folded("Show the old comment", body, style)}`;
}

/** A link definition that nothing uses is invisible, even where HTML comments are shown. */
export function marker(id: string): string {
  return `[//]: # (landfall ${id})`;
}
