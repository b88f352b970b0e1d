import { stripVTControlCharacters } from "node:util";
import { comment, listOf, type Message, say } from "../core/message.ts";
import { projectLabel, type Stage } from "../core/project.ts";
import { shortCommit } from "../core/pull.ts";
import type { CommandAnswer, Row } from "../core/reports.ts";
import type { RunOutput } from "../core/runs.ts";
import { endOfOutput, shareOut, startOfPlan, takeWhileFits } from "./fit.ts";
import { code, fenced, folded, link, renderMessage, runUrl, type Style, tableRow } from "./markdown.ts";
import { formatPlan } from "./plan-diff.ts";
import { commandFor, explanation, resultWord } from "./result-words.ts";

const FOLD_OVER_LINES = 50;
/** Room for a project's fence, fold and "cut" line. */
const BLOCK_OVERHEAD = 150;
/** Room for the lines that say what was left out. */
const OMISSION_ROOM = 400;

export interface RowWithOutput extends Row {
  output: RunOutput | null;
}

interface Section {
  before: string[];
  after: string[];
  text: string;
  isPlan: boolean;
  logUrl: string;
}

/** One command's comment, no longer than `room`. */
export function renderCommand(
  answer: CommandAnswer,
  rows: RowWithOutput[],
  style: Style,
  room: number,
): string {
  const title = `### ${answer.type === "plan" ? "Plan" : "Apply"} at ${code(shortCommit(answer.head))}${answer.done ? "" : " (in progress)"}`;
  const top = [
    title,
    ...(rows.length > 0 ? table(answer.type, rows, style, room / 2) : []),
    ...takeWhileFits(
      [...answer.notes, ...losses(answer.type, rows)].map((note) => renderMessage(note, style)),
      room / 4,
      paragraphLength,
    ),
    ...(answer.error === null
      ? []
      : ["**No project could be planned.**", fenced(endOfOutput(`\n${answer.error}`, room / 8))]),
  ];
  if (answer.done && top.length === 1)
    top.push("This pull request changes no project, so there is nothing to plan.");
  const appliable = rows.filter((row) => row.appliable && row.changes?.any !== false);
  const footer =
    answer.done && answer.type === "plan" && appliable.length > 0
      ? [renderMessage(nextStep(answer), style)]
      : [];

  const left = room - OMISSION_ROOM - total([...top, ...footer]);
  const all = byImportance(rows).flatMap((row) => toSection(answer.type, row, rows.length > 1, style));
  const sections = takeWhileFits(all, left, frameLength);
  const share = shareOut(
    sections.map(({ text }) => fenced(text).length),
    left - sections.reduce((sum, section) => sum + frameLength(section), 0),
  );
  const omitted =
    all.length > sections.length
      ? [
          `${all.length - sections.length} more projects do not fit here. Each one's commit status links to its log.`,
        ]
      : [];
  const body = sections.flatMap((section) => [
    ...section.before,
    ...outputBlock(section, share, style),
    ...section.after,
  ]);
  return [...top, ...body, ...omitted, ...footer].join("\n\n");
}

function nextStep({ whole }: CommandAnswer): Message {
  const scope = whole ? say`everything above` : say`every plan of this pull request`;
  return say`Comment ${comment("apply")} to apply ${scope}, ${comment("plan")} to plan again, or ${comment("unlock")} to discard the plans and free the locks.`;
}

/** Trouble first, then whatever destroys, so that these are the last to be cut. */
function byImportance(rows: RowWithOutput[]): RowWithOutput[] {
  const rank = ({ result, changes }: Row): number => {
    if (result && result.outcome !== "planned" && result.outcome !== "applied") return 0;
    return changes?.destroy ? 1 : changes?.any === false ? 3 : 2;
  };
  return rows.toSorted((a, b) => rank(a) - rank(b));
}

function table(stage: Stage, rows: RowWithOutput[], style: Style, room: number): string[] {
  const lines = byImportance(rows).map((row) => {
    const counts = row.changes
      ? [row.changes.add, row.changes.change, row.changes.destroy].map(String)
      : ["", "", ""];
    const word = resultWord(stage, row);
    return tableRow([
      code(projectLabel(row.project)),
      ...counts,
      row.runId ? link(word, runUrl(style, row.runId)) : word,
    ]);
  });
  const shown = takeWhileFits(lines, room, paragraphLength);
  const head = [tableRow(["Project", "Add", "Change", "Destroy", "Result"]), "|---|--:|--:|--:|---|"];
  const rest =
    shown.length < lines.length ? [`The table leaves out ${lines.length - shown.length} more projects.`] : [];
  return [[...head, ...shown].join("\n"), ...rest];
}

function losses(stage: Stage, rows: RowWithOutput[]): Message[] {
  if (stage !== "plan") return [];
  return rows.flatMap(({ output, project }) => [
    ...(output?.destroyed.length
      ? [say`**Destroys** in ${projectLabel(project)}: ${listOf(output.destroyed)}`]
      : []),
    ...(output?.replaced.length
      ? [say`**Replaces** in ${projectLabel(project)}: ${listOf(output.replaced)}`]
      : []),
  ]);
}

function toSection(stage: Stage, row: RowWithOutput, isOneOfMany: boolean, style: Style): Section[] {
  const { result, output, project, changes } = row;
  const isPlan = result?.outcome === "planned";
  if (!result || (isPlan && changes?.any === false && isOneOfMany && !output?.notes.length)) return [];
  const printed = stripVTControlCharacters(result.outcome === "cancelled" ? "" : (output?.text ?? ""));
  const text = isPlan
    ? formatPlan(printed)
    : [printed.trim(), "reason" in result ? result.reason : ""].filter(Boolean).join("\n\n");
  const remarks = [
    explanation(stage, row),
    changes?.import ? say`It imports ${changes.import}.` : null,
    changes?.forget ? say`It forgets ${changes.forget}, without destroying.` : null,
    isPlan && row.partial
      ? say`This plan is partial. Applying it does not count the project as applied.`
      : null,
    ...(output?.notes ?? []),
    isOneOfMany && isPlan && row.appliable
      ? say`To apply only this, comment ${comment(commandFor("apply", project))}.`
      : null,
  ];
  const after = remarks.flatMap((remark) => (remark ? [renderMessage(remark, style)] : []));
  return [
    {
      before: [`#### ${code(projectLabel(project))}`],
      after,
      text,
      isPlan,
      logUrl: runUrl(style, row.runId),
    },
  ];
}

function outputBlock({ text, isPlan, logUrl }: Section, share: number, style: Style): string[] {
  if (text === "") return [];
  const room = share - (fenced(text).length - text.length);
  const shown = text.length <= room ? text : isPlan ? startOfPlan(text, room) : endOfOutput(text, room);
  const block = fenced(shown, isPlan ? "diff" : "text");
  const long = shown.split("\n").length > FOLD_OVER_LINES && isPlan;
  return [
    ...(shown === "" ? [] : [long ? folded("Show the plan", block, style) : block]),
    ...(shown === text ? [] : [`Cut to fit. ${link("Read the whole output", logUrl)}.`]),
  ];
}

function frameLength({ before, after, text, logUrl }: Section): number {
  return total([...before, ...after]) + (text === "" ? 0 : BLOCK_OVERHEAD + logUrl.length);
}

function paragraphLength(paragraph: string): number {
  return paragraph.length + 2;
}

function total(paragraphs: string[]): number {
  return paragraphs.reduce((sum, paragraph) => sum + paragraphLength(paragraph), 0);
}
